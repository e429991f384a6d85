#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/images/mask_encoding.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace ramet::data {

namespace {

using io::kMaskColor;
using io::kMaskTransparent;
using io::MaskValue;

constexpr MaskValue kWhiteValue = UINT8_MAX;
constexpr MaskValue kNear = 32;
/// Few datasets number their classes this far.
constexpr MaskValue kBright = kWhiteValue - 2 * kNear;
constexpr size_t kMostClasses = 1024;
constexpr std::string_view kTransparentName = "transparent";

bool contains(std::span<const MaskValue> values, MaskValue value) {
  return std::ranges::count(values, value) > 0;
}

bool is_stated(const MaskOptions& options, MaskValue value) {
  return contains(options.ignore, value) || std::ranges::any_of(options.classes, [&](const MaskClass& each) {
           return contains(each.values, value);
         });
}

/// A colour may name an index too. A number may not, since it is one itself.
bool is_ignored(const MaskOptions& options, MaskShade shade) {
  return contains(options.ignore, shade.value) ||
         (shade.shown() >= kMaskColor && contains(options.ignore, shade.shown()));
}

/// Programs that shrink PNG files give each a palette of its own, and then only the colours have a meaning.
bool goes_by_index(const MaskTally& tally, const MaskOptions& options) {
  std::set<MaskValue> indices;
  std::set<MaskValue> greys;
  for (const auto& [shade, use] : tally.shades) {
    if (!shade.is_index()) continue;
    if (!indices.insert(shade.value).second) return false;
    if (!options.classes.empty() && !is_stated(options, shade.value) && !is_ignored(options, shade))
      return false;
    if (shade.color < kMaskColor) greys.insert(shade.color);
  }
  // A palette of different greys is a grey image that was stored in fewer bits.
  return !indices.empty() && (!options.classes.empty() || greys.size() < indices.size());
}

/// Black and white, with the greys that smoothing or JPEG leaves along their edges. Greys that are classes
/// fill areas, and so come in long runs.
bool is_blurred_binary(const MaskTally& tally) {
  constexpr size_t kFewestGreys = 8;
  constexpr int64_t kLongestMeanRun = 4;
  std::set<MaskValue> greys;
  int64_t pixels = 0;
  MaskTally::Use between;
  for (const auto& [shade, use] : tally.shades) {
    if (shade.shown() > kWhiteValue) return false;
    greys.insert(shade.shown());
    pixels += use.pixels;
    if (shade.shown() < kNear || shade.shown() > kWhiteValue - kNear) continue;
    between.pixels += use.pixels;
    between.runs += use.runs;
  }
  const auto bright = std::distance(greys.lower_bound(kBright), greys.lower_bound(kWhiteValue));
  return greys.size() >= kFewestGreys && bright >= 2 && 5 * between.pixels <= pixels &&
         between.pixels <= kLongestMeanRun * between.runs;
}

void add_stated_classes(const MaskTally& tally, const MaskOptions& options, MaskEncoding& encoding,
                        std::vector<std::string>& classes) {
  std::set<MaskValue> values(options.ignore.begin(), options.ignore.end());
  for (const MaskClass& each : options.classes) {
    if (std::ranges::count(classes, each.name) > 0)
      fail<InputError>("data.mask_classes has the name {:?} twice", each.name);
    for (const MaskValue value : each.values) {
      if (!values.insert(value).second)
        fail<InputError>("data.mask_classes and data.mask_ignore have the value {} twice",
                         mask_value_name(value));
      encoding.entries.push_back({value, static_cast<int32_t>(classes.size())});
    }
    classes.push_back(each.name);
  }
  for (const auto& [shade, use] : tally.shades) {
    const auto entry = std::ranges::find(encoding.entries, shade.value, &MaskEncoding::Entry::value);
    if (encoding.by_index && shade.is_index() && entry != encoding.entries.end()) entry->color = shade.color;
  }
}

void add_found_classes(const MaskTally& tally, const MaskOptions& options, MaskEncoding& encoding,
                       std::vector<std::string>& classes) {
  const auto add = [&](MaskValue value, std::optional<MaskValue> color) {
    encoding.entries.push_back({value, static_cast<int32_t>(classes.size()), color});
    classes.push_back(mask_value_name(value));
  };
  for (const auto& [shade, use] : tally.shades) {
    if (encoding.by_index && shade.is_index() && !is_ignored(options, shade)) add(shade.value, shade.color);
  }
  const MaskLookup so_far(encoding);
  std::set<MaskValue> others;
  for (const auto& [shade, use] : tally.shades) {
    if (!encoding.thresholded && !so_far.label_of(shade)) others.insert(shade.shown());
  }
  if (encoding.thresholded) others = {0, kWhiteValue};
  // What is transparent is the background, which comes first.
  if (others.erase(kMaskTransparent) > 0) add(kMaskTransparent, std::nullopt);
  for (const MaskValue value : others) add(value, std::nullopt);
}

const std::string& file_with(const MaskTally& tally, MaskValue shown) {
  return std::ranges::find(tally.shades, shown, [](const auto& entry) { return entry.first.shown(); })
      ->second.first_file;
}

/// Smoothing leaves many colours that each cover only a few pixels.
bool has_rare_colors(const MaskTally& tally) {
  constexpr int64_t kPixelsForEachRare = 2000;
  int64_t pixels = 0;
  for (const auto& [shade, use] : tally.shades) pixels += use.pixels;
  return std::ranges::count_if(tally.shades, [&](const auto& entry) {
           return entry.first.shown() >= kBright && entry.second.pixels * kPixelsForEachRare < pixels;
         }) > 16;
}

/// It also leaves them in lines along the edges, which a row crosses in a pixel or two.
bool has_thin_colors(const MaskTally& tally) {
  constexpr int64_t kFewest = 6;
  constexpr int64_t kLongestMeanRun = 3;
  const auto is_thin = [](const auto& entry) {
    return entry.second.pixels <= kLongestMeanRun * entry.second.runs;
  };
  const int64_t thin = std::ranges::count_if(tally.shades, is_thin);
  return thin >= kFewest && 2 * thin > std::ssize(tally.shades) && thin < std::ssize(tally.shades);
}

/// Black and white masks from several programs would have a class for the white of each.
void refuse_several_whites(const MaskTally& tally, const MaskEncoding& encoding) {
  std::vector<MaskValue> whites;
  for (const MaskEncoding::Entry& entry : encoding.entries) {
    if (entry.label == kIgnoredPixel || entry.value == 0) continue;
    if (!contains(kWhites, entry.value)) return;
    whites.push_back(entry.value);
  }
  const bool has_black = std::ranges::count(encoding.entries, 0U, &MaskEncoding::Entry::value) > 0;
  if (whites.size() < 2 || !has_black || tally.has_two_whites) return;
  fail<InputError>(
      "{0} has the value {1} and {2} has {3}, and no mask has both; if they mean the same, set "
      "data.mask_classes to "
      R"(["background", {{"name": "object", "value": {4}}}], and if {3} is unlabelled, data.mask_ignore)",
      file_with(tally, whites.front()), whites.front(), file_with(tally, whites.back()), whites.back(),
      whites);
}

void check_found_classes(const MaskTally& tally, const MaskEncoding& encoding,
                         const std::vector<std::string>& classes, std::vector<std::string>& warnings) {
  const std::string& first = tally.shades.begin()->second.first_file;
  if (classes.size() < 2) {
    fail<InputError>("{}: this and all other masks have only {}, so there is nothing to learn", first,
                     classes.empty() ? "ignored values" : "the value " + classes.front());
  }
  if (!tally.lossy_file.empty() && classes.size() > 2) {
    fail<InputError>(
        "{}: lossy compression has blurred the masks into {} values; save them as PNG from their source",
        tally.lossy_file, classes.size());
  }
  if (classes.size() > kMostClasses) {
    fail<InputError>(
        "{}: the masks have {} different values, and the limit is {}; save them without smoothing", first,
        classes.size(), kMostClasses);
  }
  if (!encoding.by_index) refuse_several_whites(tally, encoding);
  if (encoding.seems_to_have_void())
    warnings.emplace_back(
        "the masks' value 255 counts as a class; if it marks unlabelled pixels, set data.mask_ignore");
  if (!encoding.by_index && !encoding.thresholded && (has_rare_colors(tally) || has_thin_colors(tally))) {
    warnings.push_back(fmt::format(
        "the masks have {} values, many of them rare or only along edges, and each counts as a class; were "
        "they saved with smoothing?",
        classes.size()));
  }
}

}  // namespace

void MaskEncoding::ignore(std::span<const MaskValue> values) {
  for (const MaskValue value : values) {
    const auto entry = std::ranges::find(entries, value, &Entry::value);
    if (entry == entries.end() || entry->label != kIgnoredPixel)
      entries.insert(entry, {value, kIgnoredPixel});
  }
}

bool MaskEncoding::seems_to_have_void() const {
  const auto is_class = [](const Entry& entry) { return entry.label != kIgnoredPixel; };
  const auto is_void = [&](const Entry& entry) { return is_class(entry) && entry.value == kWhiteValue; };
  // Greys that are meant to be seen, such as 0, 128 and 255, are far apart.
  const auto classes = static_cast<MaskValue>(std::ranges::count_if(entries, is_class));
  return classes > 2 && std::ranges::any_of(entries, is_void) &&
         std::ranges::all_of(entries, [&](const Entry& entry) {
           return !is_class(entry) || is_void(entry) || entry.value < 8 * classes;
         });
}

std::string mask_value_name(MaskValue value) {
  if (value == kMaskTransparent) return std::string(kTransparentName);
  return value < kMaskColor ? std::to_string(value) : fmt::format("#{:06x}", value - kMaskColor);
}

std::optional<MaskValue> parse_mask_value(std::string_view name) {
  if (name == kTransparentName) return kMaskTransparent;
  const bool is_color = name.starts_with('#') && name.size() == 7;
  if (is_color) name.remove_prefix(1);
  MaskValue number = 0;
  const auto [end, error] =
      std::from_chars(name.data(), name.data() + name.size(), number, is_color ? 16 : 10);
  if (error != std::errc() || end != name.data() + name.size()) return std::nullopt;
  if (is_color) return io::mask_color(number >> 16, number >> 8, number);
  return number <= UINT16_MAX ? std::optional(number) : std::nullopt;
}

MaskEncoding fit_masks(const MaskTally& tally, const MaskOptions& options, std::vector<std::string>& classes,
                       std::vector<std::string>& warnings) {
  MaskEncoding encoding{.by_index = goes_by_index(tally, options)};
  const bool may_be_binary =
      options.classes.empty() ||
      (options.classes.size() == 2 && is_stated(options, 0) && is_stated(options, kWhiteValue));
  encoding.thresholded = !encoding.by_index && may_be_binary && is_blurred_binary(tally);
  for (const auto& [shade, use] : tally.shades) {
    if (encoding.by_index && shade.is_index() && is_ignored(options, shade))
      encoding.entries.push_back({shade.value, kIgnoredPixel, shade.color});
  }
  encoding.ignore(options.ignore);
  classes.clear();
  if (options.classes.empty()) {
    add_found_classes(tally, options, encoding, classes);
    check_found_classes(tally, encoding, classes, warnings);
  } else {
    add_stated_classes(tally, options, encoding, classes);
  }
  return encoding;
}

MaskLookup::MaskLookup(const MaskEncoding& encoding)
    : by_index_(encoding.by_index), thresholded_(encoding.thresholded) {
  for (const MaskEncoding::Entry& entry : encoding.entries) {
    const int32_t label = by_value_.emplace(entry.value, entry).first->second.label;
    if (!entry.color) continue;
    if (const auto [other, is_new] = by_color_.emplace(*entry.color, label); !is_new) other->second.reset();
  }
}

std::optional<int32_t> MaskLookup::label_of(MaskShade shade) const {
  const bool is_index = by_index_ && shade.is_index();
  if (const auto entry = by_value_.find(shade.value);
      is_index && entry != by_value_.end() && entry->second.color.value_or(shade.color) == shade.color)
    return entry->second.label;
  if (const auto alike = by_color_.find(shade.shown()); alike != by_color_.end() && alike->second)
    return alike->second;
  if (is_index && shade.color < kMaskColor) return std::nullopt;  // The grey would be taken for an index.
  auto entry = by_value_.find(shade.shown());
  if (entry == by_value_.end() && thresholded_ && shade.shown() <= kWhiteValue)
    entry = by_value_.find(shade.shown() > kWhiteValue / 2 ? kWhiteValue : 0);
  return entry != by_value_.end() ? std::optional(entry->second.label) : std::nullopt;
}

std::string paint_mask(const MaskEncoding& encoding, io::Mask labels) {
  std::map<int32_t, MaskEncoding::Entry> first_entries;
  for (const MaskEncoding::Entry& entry : encoding.entries) {
    if (entry.label != kIgnoredPixel) first_entries.emplace(entry.label, entry);
  }
  const bool has_palette = encoding.by_index && std::ranges::all_of(first_entries, [](const auto& each) {
                             return each.second.value <= kWhiteValue;
                           });
  std::vector<MaskValue> values(first_entries.rbegin()->first + 1);
  if (has_palette) labels.palette.resize(kWhiteValue + 1);
  for (const auto& [label, entry] : first_entries) {
    const MaskValue color = entry.color.value_or(entry.value);
    values[label] = has_palette ? entry.value : color;
    if (has_palette) labels.palette[entry.value] = color;
  }
  for (MaskValue& value : labels.values) value = values[value];
  return io::encode_mask(labels, std::ranges::max(has_palette ? labels.palette : values));
}

}  // namespace ramet::data
