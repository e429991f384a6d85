#include <ramet/core/check.h>
#include <ramet/data/images/labels.h>
#include <ramet/data/images/masks.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::data {

namespace {

using Lines = std::vector<std::string>;

bool is_same(const std::filesystem::path& first, const std::filesystem::path& second) {
  std::error_code error;
  return std::filesystem::equivalent(first, second, error);
}

Lines joined(Lines first, const Lines& second, bool only_common) {
  if (only_common) {
    const std::unordered_set<std::string_view> others(second.begin(), second.end());
    std::erase_if(first, [&](const std::string& line) { return !others.contains(line); });
  } else {
    first.insert(first.end(), second.begin(), second.end());
  }
  return first;
}

}  // namespace

void Unmatched::settle(bool skip, std::vector<std::string>& warnings) const {
  constexpr size_t kMostNamed = 5;
  if (size() == 0) return;
  std::string lines;
  for (const Lines* kind : {&images, &blanks, &targets}) {
    for (size_t i = 0; i < std::min(kind->size(), kMostNamed); ++i) lines += "\n  " + (*kind)[i];
    if (kind->size() > kMostNamed) lines += fmt::format("\n  ... and {} more", kind->size() - kMostNamed);
  }
  const auto counted = [](size_t count, std::string_view noun, std::string_view lack) {
    return count == 0 ? "" : fmt::format("{} {}{} without {}", count, noun, count == 1 ? "" : "s", lack);
  };
  const std::string first = counted(images.size() + blanks.size(), "image", "a target");
  const std::string second = counted(targets.size(), "target", "an image");
  const std::string both = first + (first.empty() || second.empty() ? "" : " and ") + second;
  if (!skip) fail<InputError>("found {}; set data.skip_unmatched to leave such out:{}", both, lines);
  warnings.push_back(fmt::format("left out {}:{}", both, lines));
}

OpenedSource open_source(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                         std::vector<std::string>& warnings) {
  if (!source.masks.empty()) return open_masked(source, options, encoding, warnings);
  MatchedLabels matched = match_labels(source, options, encoding, warnings);
  verify_images(matched.images.listing, options.skip_corrupt, warnings, options.only_jpeg_and_png);
  return {source, std::move(matched.images), std::move(matched.unmatched), std::move(matched.target)};
}

std::vector<std::string> classes_of(const ImageSource& source, const SourceOptions& options,
                                    TargetEncoding encoding) {
  std::vector<std::string> unused;
  encoding.classes.clear();
  match_labels(source, options, encoding, unused);
  return encoding.classes;
}

Unmatched unmatched_in_both(const ImageSource& train, const Unmatched* of_train,
                            const OpenedSource& validation) {
  const Unmatched none;
  const Unmatched& other = of_train != nullptr ? *of_train : none;
  const ImageSource& source = validation.source;
  const Unmatched& own = validation.unmatched;
  const bool share_targets = is_same(train.labels, source.labels) || is_same(train.masks, source.masks);
  return {joined(other.images, own.images, is_same(train.images, source.images)),
          joined(other.targets, own.targets, share_targets), joined(other.blanks, own.blanks, false)};
}

}  // namespace ramet::data
