#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/arrays/column.h>
#include <ramet/data/checks.h>
#include <ramet/data/table/categories.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/targets.h>
#include <ramet/data/table/words.h>
#include <ramet/io/checksum.h>
#include <ramet/io/text/number_text.h>

#include <cmath>
#include <limits>

namespace ramet::data {

namespace {

constexpr int64_t kUnknown = -1;
constexpr size_t kMostListed = 10;
/// In standard deviations. It takes 100 million training rows for one of them to lie this far out.
constexpr double kFarOut = 1e4;

/// A column as standardised numbers, or as indices of categories.
struct Encoded {
  std::vector<double> values;
  std::vector<int64_t> missing_rows = {};
  /// Those with a new category, or with another number than a constant column had.
  std::vector<int64_t> unknown_rows = {};
  std::vector<int64_t> far_rows = {};
  /// Those with a 0 in a flag that was set or blank. They count as missing too.
  std::vector<int64_t> unset_rows = {};
};

Encoded encode_numbers(const Cells& cells, size_t column, const ColumnEncoding& encoding, Numbers numbers) {
  Encoded encoded{std::move(numbers.values)};
  // A unit may be left out, unless 0.5 could then mean 50%.
  const bool same_unit = numbers.unit == encoding.unit || (numbers.unit.empty() && encoding.unit != "%");
  for (int64_t row = 0; double& value : encoded.values) {
    if (std::isnan(value)) {
      encoded.missing_rows.push_back(row);
      value = encoding.mean;
    } else if (!same_unit) {
      cells.reject(row, column,
                   "differs from the training data, whose numbers have " +
                       (encoding.unit.empty() ? "no unit" : "the unit " + encoding.unit));
    }
    if (encoding.constant && !is_rounding(value - encoding.mean, encoding.mean)) {
      const bool is_unset = value == 0 && encoding.missing_indicator;
      (is_unset ? encoded.unset_rows : encoded.unknown_rows).push_back(row);
      if (is_unset) encoded.missing_rows.push_back(row);
    }
    value = encoding.constant ? 0 : (value - encoding.mean) / encoding.std;
    if (std::abs(value) > kFarOut) encoded.far_rows.push_back(row);
    if (std::abs(value) > std::numeric_limits<float>::max()) {
      cells.reject(row, column, "is too far from the training data for float32");
    }
    ++row;
  }
  return encoded;
}

Encoded encode_categories(const Cells& cells, size_t column, const ColumnEncoding& encoding, bool is_target) {
  const CategoryIndex categories(encoding.categories, /*by_value=*/is_target);
  Encoded encoded{std::vector<double>(cells.table().size())};
  for (int64_t row = 0; row < cells.table().size(); ++row) {
    const std::string name = category_name(cells.table().cell(row, column));
    const bool is_missing = name.empty() || (io::is_missing(name) && !categories.find_exactly(name));
    const std::optional<int64_t> index = is_missing ? categories.find_exactly("") : categories.find(name);
    if (is_missing) encoded.missing_rows.push_back(row);
    if (!is_missing && !index) encoded.unknown_rows.push_back(row);
    encoded.values[row] = encoding.constant ? 0 : static_cast<double>(index.value_or(kUnknown));
  }
  return encoded;
}

Encoded encode(const Cells& cells, size_t column, const ColumnEncoding& encoding, bool is_target) {
  return encoding.is_numeric() ? encode_numbers(cells, column, encoding, cells.numbers(column))
                               : encode_categories(cells, column, encoding, is_target);
}

Encoded encode_date_part(const Cells& cells, size_t column, const ColumnEncoding& encoding, Dates& dates) {
  const DateEncoding& date = encoding.date.value();
  std::vector<double> values = date_part_values(dates.read(column, &date), date.part);
  if (encoding.is_numeric()) return encode_numbers(cells, column, encoding, {std::move(values), ""});
  Encoded encoded{std::move(values)};
  for (int64_t row = 0; double& value : encoded.values) {
    const std::string_view day = std::isnan(value) ? "" : kWeekdays[static_cast<size_t>(value) % 7];
    const auto found = std::ranges::find(encoding.categories, day);
    value = static_cast<double>(found == encoding.categories.end() ? kUnknown
                                                                   : found - encoding.categories.begin());
    if (value == kUnknown && !day.empty()) encoded.unknown_rows.push_back(row);
    ++row;
  }
  return encoded;
}

/// A table's features as the model is to get them.
struct EncodedFeatures {
  /// Row by row, a number for each feature and each indicator. For a text it is its place in `texts`.
  std::vector<double> cells;
  std::vector<WordCounts> texts = {};
};

Column encode_targets(const Cells& cells, const ColumnEncoding& encoding, const TableOptions& options) {
  const io::Table& table = cells.table();
  if (options.target.empty()) return {zeros({table.size()}, {kUInt8, kCPU}), table.source().name, {}};
  return {tensor(encoded_targets(cells, encoding, options, {}), {kFloat64, kCPU}),
          table.source().name,
          {.dtype = encoding.is_numeric() ? options.dtype : kInt64}};
}

/// Keeps one number for each cell, and spreads the categories out only for a batch.
class TableDataset final : public Dataset {
 public:
  TableDataset(EncodedFeatures features, const TableEncoding& encoding, Column targets, DType dtype)
      : cells_(std::move(features.cells)),
        texts_(std::move(features.texts)),
        targets_(std::move(targets)),
        dtype_(dtype) {
    for (const std::string& name : encoding.target.categories) classes_.push_back(in_quotes(name));
    for (const ColumnEncoding& feature : encoding.features) {
      categories_.push_back(feature.is_text() ? kText : std::ssize(feature.categories));
      width_ += std::max<int64_t>({categories_.back(), feature.buckets, 1});
      if (!feature.missing_indicator) continue;
      categories_.push_back(0);
      ++width_;
    }
  }

  int64_t size() const override { return targets_.size(); }

  DatasetInfo info() const override {
    return {.input_shape = {width_},
            .input_dtype = dtype_,
            .target_dtype = targets_.dtype(),
            .classes = std::ssize(classes_)};
  }

  Batch get_batch(const BatchRequest& request) const override {
    const Tensor targets = targets_.gather(request.indices);  // It checks the indices.
    return {dtype_ == kFloat32 ? gather<float>(request.indices) : gather<double>(request.indices), targets};
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    checksum.update({reinterpret_cast<const char*>(cells_.data()), cells_.size() * sizeof(double)});
    for (const WordCounts& text : texts_) {
      for (int64_t row = 0; row < size(); ++row)
        checksum.update(fmt::format("{};", io::hash(std::as_bytes(text.of_row(row)))));
    }
    targets_.add_to(checksum);
    return checksum.str();
  }

  void check(const Limits& limits) const override {
    // The names show a class that is only another spelling.
    const std::string source =
        fmt::format("{}, whose targets are {}", targets_.source(), first_few(classes_, ", "));
    check_class_count(source, std::ssize(classes_), limits);
    targets_.check_probabilities(limits);
  }

  /// The cells are encoded, so the form in which the table was saved does not matter. They are rounded
  /// to float32, since spreadsheets and R drop a double's last digits.
  std::vector<uint64_t> sample_keys(std::span<const int64_t> rows) const override {
    std::vector<uint64_t> keys = targets_.hashes(rows);  // It checks the indices.
    std::vector<float> cells(categories_.size());
    std::vector<std::byte> inputs;
    for (size_t i = 0; i < keys.size(); ++i) {
      std::copy_n(&cells_[rows[i] * cells.size()], cells.size(), cells.begin());
      const std::span<const std::byte> numbers = std::as_bytes(std::span(cells));
      inputs.assign(numbers.begin(), numbers.end());
      for (const WordCounts& text : texts_) {
        const uint64_t words = io::hash(std::as_bytes(text.of_row(rows[i])));
        std::ranges::copy(std::as_bytes(std::span(&words, 1)), std::back_inserter(inputs));
      }
      keys[i] = sample_key(inputs, std::as_bytes(std::span(&keys[i], 1)));
    }
    return keys;
  }

 private:
  static constexpr int64_t kText = -1;

  template <class Real>
  Tensor gather(std::span<const int64_t> rows) const {
    Tensor inputs = empty({std::ssize(rows), width_}, {dtype_, kCPU});
    Real* out = inputs.data_ptr<Real>();
    std::fill_n(out, inputs.numel(), 0);
    for (const int64_t row : rows) {
      const double* cell = &cells_[row * categories_.size()];
      for (const int64_t count : categories_) {
        if (count == kText) {
          const WordCounts& text = texts_[static_cast<size_t>(*cell++)];
          text.write(row, out);
          out += text.buckets();
          continue;
        }
        if (count == 0) *out++ = *cell;
        if (count > 0 && *cell != kUnknown) out[static_cast<int64_t>(*cell)] = 1;
        out += count;
        ++cell;
      }
    }
    return inputs;
  }

  std::vector<double> cells_;
  std::vector<WordCounts> texts_;
  Column targets_;
  std::vector<std::string> classes_;  ///< In quotes.
  DType dtype_;
  std::vector<int64_t> categories_;  ///< Of each cell of a row; 0 for a number or an indicator, or `kText`.
  int64_t width_ = 0;
};

std::string rows_text(const Cells& cells, size_t column, const std::vector<int64_t>& rows) {
  return fmt::format("{} row{}, first {} in {}", rows.size(), rows.size() == 1 ? "" : "s",
                     in_quotes(cells.table().cell(rows[0], column)), cells.table().where(rows[0]));
}

/// Cells of one kind in many columns, which share a warning.
class Tally {
 public:
  void add(size_t cells, const std::string& column) {
    total_ += cells;
    if (cells == 0 || columns_.size() > kMostListed) return;
    columns_.push_back(columns_.size() < kMostListed ? fmt::format("{} in {}", cells, in_quotes(column))
                                                     : "...");
  }

  bool empty() const { return total_ == 0; }
  /// "3 <noun>s<rest>: 1 in "a", 2 in "b""
  std::string str(std::string_view noun, std::string_view rest = "") const {
    return fmt::format("{} {}{}{}: {}", total_, noun, total_ == 1 ? "" : "s", rest,
                       fmt::join(columns_, ", "));
  }

 private:
  size_t total_ = 0;
  std::vector<std::string> columns_;
};

Dates dates_of(const Cells& cells, const std::vector<ColumnEncoding>& features, const TableOptions& options) {
  std::vector<size_t> columns;
  for (const ColumnEncoding& feature : features) {
    if (feature.date && feature.date->part == date_part::kTrend) columns.push_back(cells.find(feature.name));
  }
  return {cells, columns, options};
}

EncodedFeatures encode_features(const Cells& cells, const std::vector<ColumnEncoding>& features,
                                const TableOptions& options, std::vector<std::string>& warnings) {
  const io::Table& table = cells.table();
  const size_t width =
      features.size() + std::ranges::count(features, true, &ColumnEncoding::missing_indicator);
  std::vector<double> values(table.size() * width);
  std::vector<WordCounts> texts;
  Dates dates = dates_of(cells, features, options);
  Tally filled;
  Tally ignored;
  for (size_t at = 0; const ColumnEncoding& feature : features) {
    const size_t column = cells.find(feature.name);
    const Encoded encoded = feature.is_text()
                                ? Encoded{std::vector(table.size(), static_cast<double>(texts.size()))}
                            : feature.date ? encode_date_part(cells, column, feature, dates)
                                           : encode(cells, column, feature, /*is_target=*/false);
    if (feature.is_text()) texts.emplace_back(table, column, feature);
    if (feature.is_text() && texts.back().has_no_words())
      warnings.push_back(fmt::format("{} has no word that training had", cells.place(column)));
    if (feature.date && lacks_times(dates.read(column, &*feature.date), *feature.date))
      warnings.push_back(
          fmt::format("{} has no time of day but midnight, unlike in training", cells.place(column)));
    for (int64_t row = 0; row < table.size(); ++row) values[row * width + at] = encoded.values[row];
    ++at;
    if (feature.missing_indicator) {
      for (const int64_t row : encoded.missing_rows) values[row * width + at] = 1;
      ++at;
    } else if (!feature.date || feature.date->part == date_part::kTrend) {
      filled.add(encoded.missing_rows.size(), table.columns()[column]);
    }
    if (!encoded.unset_rows.empty()) {
      warnings.push_back(fmt::format("{} was {:g} or blank in training, so 0 is read as blank in {}",
                                     cells.place(column), feature.mean,
                                     rows_text(cells, column, encoded.unset_rows)));
    }
    if (feature.is_numeric()) {
      ignored.add(encoded.unknown_rows.size(), table.columns()[column]);
    } else if (!encoded.unknown_rows.empty()) {
      warnings.push_back(fmt::format("{} has a {} that training did not have in {}", cells.place(column),
                                     feature.date ? "weekday" : "category",
                                     rows_text(cells, column, encoded.unknown_rows)));
    }
    if (!encoded.far_rows.empty()) {
      warnings.push_back(
          fmt::format("{} is far outside the training data, whose {} is {:g} and deviation {:g}, in {}",
                      cells.place(column), feature.edges.empty() ? "mean" : "median", feature.mean,
                      feature.std, rows_text(cells, column, encoded.far_rows)));
    }
  }
  const std::string& file = table.source().name;
  if (!filled.empty()) warnings.push_back(fmt::format("{}: filled in {}", file, filled.str("missing cell")));
  if (!ignored.empty()) {
    warnings.push_back(fmt::format("{}: the model ignores {}", file,
                                   ignored.str("new number", " where the training rows had only one")));
  }
  return {std::move(values), std::move(texts)};
}

}  // namespace

std::vector<double> encoded_targets(const Cells& cells, const ColumnEncoding& encoding,
                                    const TableOptions& options, const std::vector<bool>& unlabeled) {
  const io::Table& table = cells.table();
  const size_t column = cells.find(options.target);
  Encoded encoded = encode(cells, column, encoding, /*is_target=*/true);
  const auto is_unlabeled = [&](int64_t row) { return !unlabeled.empty() && unlabeled[row]; };
  std::erase_if(encoded.missing_rows, is_unlabeled);
  if (!encoded.missing_rows.empty()) {
    const bool may_be_class = !encoding.is_numeric() && !table.cell(encoded.missing_rows[0], column).empty();
    cells.reject(
        encoded.missing_rows[0], column,
        fmt::format("counts as missing, and a row needs its target ({} in all have none); set "
                    "data.skip_unlabeled to leave them out{}",
                    encoded.missing_rows.size(),
                    may_be_class ? ", or list the column in data.categorical to make it a class" : ""));
  }
  if (options.probability_targets && encoding.is_numeric()) {
    const std::vector<double> values = cells.numbers(column).values;
    const auto is_bad = [](double value) { return !std::isnan(value) && !is_probability(value); };
    if (const auto bad = std::ranges::find_if(values, is_bad); bad != values.end())
      cells.reject(bad - values.begin(), column, "is no probability; the loss takes targets from 0 to 1");
  }
  if (!encoded.unknown_rows.empty()) {
    cells.reject(encoded.unknown_rows[0], column, "is not a class of the training data");
  }
  for (int64_t row = 0; row < table.size(); ++row) {
    if (is_unlabeled(row)) encoded.values[row] = NAN;
  }
  return std::move(encoded.values);
}

DatasetPtr table_dataset(const io::Table& table, const TableEncoding& encoding, const TableOptions& options,
                         std::vector<std::string>& warnings) {
  const Cells cells(table, options, &encoding);
  EncodedFeatures features = encode_features(cells, encoding.features, options, warnings);
  return std::make_shared<TableDataset>(std::move(features), encoding,
                                        encode_targets(cells, encoding.target, options),
                                        checked_value_dtype(options.dtype));
}

}  // namespace ramet::data
