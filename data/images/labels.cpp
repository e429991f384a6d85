#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/images/label_table.h>
#include <ramet/data/images/labels.h>
#include <ramet/data/table/categories.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/files/input_file.h>

#include <algorithm>
#include <map>
#include <set>

namespace ramet::data {

namespace {

/// The numbers of some classes, ascending.
using LabelSet = std::vector<int32_t>;

/// Each label is the number of a set, and its target has a 1 for each class in that.
class SetTargets final : public ImageTargets {
 public:
  SetTargets(std::vector<std::string> classes, std::vector<LabelSet> sets)
      : classes_(std::move(classes)), sets_(std::move(sets)) {}

  Dims shape(ImageSize /*sample*/) const override { return Dims{std::ssize(classes_)}; }
  int64_t classes(int64_t /*named*/) const override { return 2; }
  std::string fingerprint(int32_t label) const override { return fmt::format("{}", sets_[label]); }

  std::string key(int32_t label) const override {
    std::set<std::string_view> names;
    for (const int32_t number : sets_[label]) names.insert(classes_[number]);
    return fmt::to_string(fmt::join(names, "\n"));
  }

  void write(int32_t label, const Placement& /*placement*/, int64_t* out) const override {
    std::fill_n(out, classes_.size(), 0);
    for (const int32_t number : sets_[label]) out[number] = 1;
  }

 private:
  std::vector<std::string> classes_;
  std::vector<LabelSet> sets_;
};

/// Joins the rows of a table to the images that they name.
class Matcher {
 public:
  Matcher(const ImageListing& images, LabelTable& table, const std::string& name,
          std::vector<std::string>& warnings)
      : images_(images), table_(table), name_(name), warnings_(warnings), rows_(images.size()) {}

  /// Of rows that name one image in different ways, only the closest count.
  void find_rows(const ImageFinder& finder) {
    std::vector<int> distances(images_.size(), INT_MAX);
    std::vector<std::optional<ImageFinder::Match>> matches(table_.size());
    for (int64_t row = 0; row < table_.size(); ++row) {
      const std::optional<ImageFinder::Match>& match = matches[row] = finder.find(table_.file(row));
      if (!match) continue;
      if (match->image == ImageFinder::kSeveral) {
        fail<InputError>("{}: several files in {} go by the name {}; give its subfolder and its extension",
                         table_.place(row), images_.folder().string(), in_quotes(table_.file(row)));
      }
      distances[match->image] = std::min(distances[match->image], match->distance);
    }
    std::vector<int64_t> matched;
    for (int64_t row = 0; row < table_.size(); ++row) {
      if (!matches[row] || matches[row]->distance > distances[matches[row]->image]) {
        unmatched_.targets.push_back(
            fmt::format("{}: there is no image {}", table_.place(row), in_quotes(table_.file(row))));
        continue;
      }
      std::vector<int64_t>& rows = rows_[matches[row]->image];
      if (!rows.empty() && table_.file(rows.front()) != table_.file(row)) {
        fail<InputError>("{}: both {} and {}'s {} could be {}", table_.place(row),
                         in_quotes(table_.file(row)), table_.table().where(rows.front()),
                         in_quotes(table_.file(rows.front())), images_.path(matches[row]->image).string());
      }
      rows.push_back(row);
      matched.push_back(row);
    }
    if (const std::optional<std::string> column = table_.mixed_parts(matched)) {
      warnings_.push_back(fmt::format(
          "{}: the column {} divides the rows into parts such as train and test, but all are used alike; "
          "give data.train and data.validation a table each",
          name_, in_quotes(*column)));
    }
  }

  /// Decides what `encoding` leaves open.
  void fit(TargetEncoding& encoding) {
    const bool is_stated = encoding.multi_label.has_value() || encoding.separator.has_value();
    if (!encoding.separator && encoding.multi_label == false) encoding.separator = "";
    if (!encoding.separator) {
      const bool repeats = std::ranges::any_of(rows_, [](const auto& rows) { return rows.size() > 1; });
      encoding.separator =
          table_.likely_separator(/*expects_several=*/encoding.multi_label == true && !repeats);
    }
    separator_ = *encoding.separator;
    if (!encoding.multi_label) encoding.multi_label = !separator_.empty() || often_has_not_one_label();
    multi_label_ = *encoding.multi_label;
    if (multi_label_ && !is_stated && table_.target().size() == 1 && !table_.lists_several_names()) {
      warnings_.push_back(fmt::format(
          "{}: took {} for several labels of one image; data.multi_label says whether that is meant", name_,
          separator_.empty() ? "rows with the same file"
                             : "cells with " + in_quotes(separator_) + " in them"));
    }
    // Among several labels, "None" says that there are none.
    if (!multi_label_) table_.take_words_as_labels(encoding.classes);
    if (encoding.classes.empty()) {
      std::vector<int64_t> matched;
      for (const std::vector<int64_t>& rows : rows_) matched.insert(matched.end(), rows.begin(), rows.end());
      encoding.classes = table_.find_classes(matched, separator_, multi_label_, warnings_);
    }
    if (multi_label_) table_.require_columns(encoding.classes);
  }

  /// Nothing for an image without a label, which joins the unmatched.
  std::optional<LabelSet> labels_of(int64_t image, const CategoryIndex& classes) {
    const std::vector<int64_t>& rows = rows_[image];
    if (rows.empty()) return leave_unmatched(image);
    std::set<int32_t> numbers;
    bool is_filled = false;
    for (const int64_t row : rows) {
      const std::optional<std::vector<std::string>> labels = table_.labels(row, separator_);
      is_filled |= labels.has_value();
      for (const std::string& label : labels.value_or(std::vector<std::string>())) {
        const std::optional<int64_t> number = classes.find(label);
        if (!number)
          fail<InputError>("{}: the training data has no class {}", table_.place(row), in_quotes(label));
        numbers.insert(static_cast<int32_t>(*number));
      }
      if (numbers.size() > 1 && !multi_label_) reject_second_label(row, rows.front());
    }
    if (multi_label_ && !is_filled && empty_rows_++ == 0) first_empty_row_ = rows.front();
    if (multi_label_ || !numbers.empty()) return LabelSet(numbers.begin(), numbers.end());
    return leave_unmatched(image);
  }

  /// Likewise. `values` are those of the rows.
  std::optional<double> value_of(int64_t image, std::span<const double> values) {
    std::optional<int64_t> first;
    for (const int64_t row : rows_[image]) {
      if (std::isnan(values[row])) continue;
      if (!first) first = row;
      if (values[row] == values[*first]) continue;
      fail<InputError>("{}: {} has another value in {}", table_.place(row), in_quotes(table_.file(row)),
                       table_.table().where(*first));
    }
    return first ? std::optional(values[*first]) : leave_unmatched(image);
  }

  Unmatched finish() {
    if (empty_rows_ > 0) {
      warnings_.push_back(
          fmt::format("{}: {} has no label, which counts as having none of the classes{}",
                      table_.place(first_empty_row_), in_quotes(table_.file(first_empty_row_)),
                      empty_rows_ > 1 ? fmt::format("; so do {} more", empty_rows_ - 1) : ""));
    }
    return std::move(unmatched_);
  }

 private:
  std::nullopt_t leave_unmatched(int64_t image) {
    if (const std::vector<int64_t>& rows = rows_[image]; rows.empty()) {
      unmatched_.images.push_back(images_.path(image).string() + ": no row has a label for it");
    } else {
      unmatched_.blanks.push_back(fmt::format("{}: {} has no label", table_.place(rows.front()),
                                              in_quotes(table_.file(rows.front()))));
    }
    return std::nullopt;
  }

  /// A few images with two labels are more likely mistakes.
  bool often_has_not_one_label() const {
    constexpr int64_t kImagesForEachMistake = 20;
    int64_t labeled = 0;
    int64_t others = 0;
    for (const std::vector<int64_t>& rows : rows_) {
      std::optional<std::set<std::string>> names;
      for (const int64_t row : rows) {
        const std::optional<std::vector<std::string>> labels = table_.labels(row, separator_);
        if (labels && !names) names.emplace();
        if (labels) names->insert(labels->begin(), labels->end());
      }
      labeled += names ? 1 : 0;
      others += names && names->size() != 1 ? 1 : 0;
    }
    return others > 1 && others * kImagesForEachMistake >= labeled;
  }

  [[noreturn]] void reject_second_label(int64_t row, int64_t first_row) const {
    fail<InputError>("{}: {} has {}; if an image may have several, train with data.multi_label",
                     table_.place(row), in_quotes(table_.file(row)),
                     row == first_row ? "several labels"
                                      : fmt::format("another label in {}", table_.table().where(first_row)));
  }

  const ImageListing& images_;
  LabelTable& table_;
  const std::string& name_;
  std::vector<std::string>& warnings_;
  std::vector<std::vector<int64_t>> rows_;  ///< Of each image.
  std::string separator_;
  bool multi_label_ = false;
  Unmatched unmatched_;
  int64_t empty_rows_ = 0;
  int64_t first_empty_row_ = 0;
};

constexpr int32_t kNoLabel = -1;

/// Sets the label of each image, or `kNoLabel`, and gives what those labels stand for.
std::shared_ptr<const ImageTargets> label_with_classes(ImageListing& images, Matcher& matcher,
                                                       TargetEncoding& encoding) {
  matcher.fit(encoding);
  const bool multi_label = encoding.multi_label == true;
  const CategoryIndex classes(encoding.classes, /*by_value=*/true);
  std::map<LabelSet, int32_t> numbers;
  std::vector<LabelSet> sets;
  for (int64_t i = 0; i < images.size(); ++i) {
    const std::optional<LabelSet> labels = matcher.labels_of(i, classes);
    if (labels && multi_label) {
      const auto [entry, is_new] = numbers.emplace(*labels, sets.size());
      if (is_new) sets.push_back(*labels);
      images.set_label(i, entry->second);
    } else {
      images.set_label(i, labels ? labels->front() : kNoLabel);
    }
  }
  images.set_classes(encoding.classes);
  return multi_label ? std::make_shared<SetTargets>(encoding.classes, std::move(sets))
                     : class_targets(encoding.classes);
}

/// Likewise.
std::shared_ptr<const ImageTargets> label_with_quantities(ImageListing& images, Matcher& matcher,
                                                          const LabelTable& table, TargetEncoding& encoding) {
  const Numbers numbers = table.numbers();
  std::vector<double> values;
  for (int64_t i = 0; i < images.size(); ++i) {
    const std::optional<double> value = matcher.value_of(i, numbers.values);
    images.set_label(i, value ? static_cast<int32_t>(values.size()) : kNoLabel);
    if (value) values.push_back(*value);
  }
  if (!encoding.quantity) encoding.quantity = fit_quantity(table.target().front(), numbers.unit, values);
  table.require_unit(numbers, *encoding.quantity);
  return quantity_targets(std::move(values), *encoding.quantity);
}

}  // namespace

MatchedLabels match_table(ImageListing images, std::string_view table, const std::string& name,
                          const SourceOptions& options, TargetEncoding& encoding,
                          std::vector<std::string>& warnings) {
  const ImageFinder finder(images);
  LabelTable rows(table, name, options, finder, warnings);
  Matcher matcher(images, rows, name, warnings);
  matcher.find_rows(finder);
  const bool is_open = encoding.classes.empty() && !encoding.multi_label && !encoding.separator;
  const bool has_quantities =
      encoding.quantity || options.wants_quantities || (is_open && rows.has_fractions());
  std::shared_ptr<const ImageTargets> targets = has_quantities
                                                    ? label_with_quantities(images, matcher, rows, encoding)
                                                    : label_with_classes(images, matcher, encoding);
  std::vector<int64_t> unlabeled;
  for (int64_t i = 0; i < images.size(); ++i) {
    if (images.label(i) == kNoLabel) unlabeled.push_back(i);
  }
  if (std::ssize(unlabeled) == images.size())
    fail<InputError>("{}: no row has a label for an image of {}", name, images.folder().string());
  images.remove(unlabeled);
  return {{std::move(images), std::move(targets)}, matcher.finish(), rows.target()};
}

MatchedLabels match_labels(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                           std::vector<std::string>& warnings) {
  if (!source.labels.empty()) {
    return match_table(list_folder(source.images, warnings), io::InputFile(source.labels).bytes(),
                       source.labels.string(), options, encoding, warnings);
  }
  if (encoding.quantity) {
    fail<InputError>(R"({}: the target is a quantity, so give {{"images": FOLDER, "labels": FILE}})",
                     source.images.string());
  }
  LabeledImages images{list_classes(source.images, encoding.classes, warnings)};
  encoding.classes = images.listing.classes();
  encoding.multi_label = encoding.multi_label.value_or(false);
  if (encoding.multi_label == true) {
    std::vector<LabelSet> sets(encoding.classes.size());
    for (int32_t number = 0; LabelSet& set : sets) set = {number++};
    images.targets = std::make_shared<SetTargets>(encoding.classes, std::move(sets));
  }
  return {std::move(images)};
}

}  // namespace ramet::data
