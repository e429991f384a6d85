#include <ramet/core/check.h>
#include <ramet/data/images/masks.h>
#include <ramet/data/images/pairing.h>
#include <ramet/io/files/input_file.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

constexpr size_t kMostShades = 1024;

struct ShadeCount {
  MaskShade shade = {};
  int32_t pixels = 0;
  int32_t runs = 0;
};

/// A mask's record in the cache is this header, and then its `ShadeCount`s.
struct Census {
  struct Header {
    ImageFacts facts = {};
    int32_t is_lossy = 0;
    int32_t shades = 0;
  };

  Header header = {};
  std::vector<ShadeCount> counts = {};
  std::string problem = {};

  std::string packed() const {
    return std::string(reinterpret_cast<const char*>(&header), sizeof(header))
        .append(reinterpret_cast<const char*>(counts.data()), counts.size() * sizeof(ShadeCount));
  }

  static Census take(std::string_view& records) {
    Census census;
    records.remove_prefix(records.copy(reinterpret_cast<char*>(&census.header), sizeof(Header)));
    census.counts.resize(census.header.shades);
    records.remove_prefix(records.copy(reinterpret_cast<char*>(census.counts.data()),
                                       census.counts.size() * sizeof(ShadeCount)));
    return census;
  }

  bool has(io::MaskValue shown) const {
    return std::ranges::any_of(counts, [&](const ShadeCount& count) { return count.shade.shown() == shown; });
  }
};

MaskShade shade_of(const io::Mask& mask, io::MaskValue value) {
  return {value, mask.palette.empty() ? MaskShade::kNoPalette : mask.palette[value]};
}

Census take_census(const fs::path& path) {
  try {
    const io::InputFile file(path);
    const io::Mask mask = io::decode_mask(file.bytes(), path.string());
    std::map<io::MaskValue, ShadeCount> counts;
    for (auto run = mask.values.begin(); run != mask.values.end();) {
      const auto end =
          std::find_if(run, mask.values.end(), [&](io::MaskValue value) { return value != *run; });
      ShadeCount& count = counts[*run];
      count = {shade_of(mask, *run), count.pixels + static_cast<int32_t>(end - run), count.runs + 1};
      if (counts.size() > kMostShades)
        file.reject("it has more than {} different values; is it a photo, or was it smoothed?", kMostShades);
      run = end;
    }
    const std::string_view values(reinterpret_cast<const char*>(mask.values.data()),
                                  mask.values.size() * sizeof(io::MaskValue));
    Census census{{{ImageFacts::checksum_of(file.bytes()), ImageFacts::checksum_of(values),
                    static_cast<int32_t>(mask.height), static_cast<int32_t>(mask.width), /*format=*/0,
                    static_cast<uint8_t>(mask.orientation)},
                   mask.is_lossy ? 1 : 0,
                   static_cast<int32_t>(counts.size())}};
    for (const auto& [value, count] : counts) census.counts.push_back(count);
    return census;
  } catch (const InputError& error) {
    return {.problem = error.what()};
  }
}

/// A mask may be a smaller or a larger copy, each of whose sides was rounded.
std::string misfit(const ImageFacts& image, const ImageFacts& mask, std::string_view image_name) {
  const int64_t skew = int64_t{image.height} * mask.width - int64_t{image.width} * mask.height;
  const bool is_scaled = image.height != mask.height && image.width != mask.width;
  if (skew == 0 ||
      (is_scaled && std::abs(skew) < std::max({image.height, image.width, mask.height, mask.width})))
    return {};
  return fmt::format("it has {} x {} pixels, but the image {} has {} x {}{}", mask.width, mask.height,
                     image_name, image.width, image.height,
                     mask.width == image.height && mask.height == image.width
                         ? "; if EXIF data turns the image, the mask must be turned too"
                         : "");
}

/// For each pixel along one axis of the sample, the mask's pixel under its centre, or -1 for padding.
std::vector<int64_t> nearest(Extent part, int64_t image_size, int64_t mask_size, int64_t size, int64_t shift,
                             bool mirror) {
  const double scale = static_cast<double>(mask_size) / static_cast<double>(image_size);
  std::vector<int64_t> places(size, -1);
  for (int64_t i = std::max<int64_t>(0, -shift); i < std::min(size, size - shift); ++i) {
    const double centre =
        part.start + (static_cast<double>(i) + 0.5) * part.length / static_cast<double>(size);
    places[mirror ? size - 1 - (i + shift) : i + shift] =
        std::min(static_cast<int64_t>(centre * scale), mask_size - 1);
  }
  return places;
}

/// Each label is the number of a mask.
class MaskTargets final : public ImageTargets {
 public:
  MaskTargets(ImageListing masks, const MaskEncoding& encoding, int64_t classes, bool has_ignored)
      : masks_(std::move(masks)), lookup_(encoding), classes_(classes), has_ignored_(has_ignored) {}

  Dims shape(ImageSize sample) const override { return {sample.height, sample.width}; }
  std::string fingerprint(int32_t label) const override { return std::string(masks_.checksum(label)); }
  std::string key(int32_t label) const override { return std::string(masks_.pixel_checksum(label)); }

  void check(const Limits& limits, const Augment& augment) const override {
    if (!limits.classes || limits.ignore_index == kIgnoredPixel) return;
    if (limits.ignore_index) {
      fail<InputError>(
          "the masks' values are numbered anew as {} classes, so give the value to ignore as "
          "data.mask_ignore, and leave loss.ignore_index at {}",
          classes_, kIgnoredPixel);
    }
    if (has_ignored_ || augment.crop_padding > 0 || augment.rotation) {
      fail<InputError>(
          "{} pixels without a class, which only cross_entropy with an output for each class can ignore",
          has_ignored_ ? "the masks have" : "random_crop and random_rotation leave");
    }
  }

  void write(int32_t label, const Placement& placement, int64_t* out) const override {
    io::Mask mask;
    read_verified(masks_, label, [&](std::string_view bytes) {
      mask = io::decode_mask(bytes, masks_.path(label).string());
    });
    const auto& [image, sample, transform, degrees] = placement;
    const std::vector<int64_t> rows = nearest(transform.rows, image.height, mask.height, sample.height,
                                              transform.down, transform.mirror_rows);
    const std::vector<int64_t> columns = nearest(transform.columns, image.width, mask.width, sample.width,
                                                 transform.right, transform.mirror_columns);
    const auto source = [](const std::vector<int64_t>& places, double at) {
      const int64_t index = std::lrint(at);
      return index >= 0 && index < std::ssize(places) ? places[index] : -1;
    };
    const Rotation rotation(degrees, sample);
    io::MaskValue last = MaskShade::kNoPalette;
    int32_t last_label = kIgnoredPixel;
    for (int64_t y = 0; y < sample.height; ++y) {
      for (int64_t x = 0; x < sample.width; ++x) {
        const Rotation::Point point = rotation.source(y, x);
        const int64_t row = source(rows, point.y);
        const int64_t column = source(columns, point.x);
        if (row < 0 || column < 0) {
          *out++ = kIgnoredPixel;
          continue;
        }
        const io::MaskValue value = mask.values[row * mask.width + column];
        if (std::exchange(last, value) != value)
          last_label = lookup_.label_of(shade_of(mask, value)).value_or(kIgnoredPixel);
        *out++ = last_label;
      }
    }
  }

 private:
  ImageListing masks_;
  MaskLookup lookup_;
  int64_t classes_;
  bool has_ignored_;
};

/// The masks' folder may lie within that of the images, or be the same.
void separate(ImageListing& images, ImageListing& masks) {
  const std::string inner =
      fs::canonical(masks.folder()).lexically_relative(fs::canonical(images.folder())).string();
  std::vector<int64_t> no_images;
  std::vector<int64_t> no_masks;
  for (int64_t i = 0; i < images.size(); ++i) {
    const bool is_mask =
        inner == "." ? is_named_as_mask(images.name(i)) : images.name(i).starts_with(inner + '/');
    if (is_mask) no_images.push_back(i);
    if (!is_mask && inner == ".") no_masks.push_back(i);
  }
  images.remove(no_images);
  masks.remove(no_masks);
  if (images.size() == 0 || masks.size() == 0) {
    fail<InputError>(
        "{}: cannot tell the images from the masks; give each a folder, or end the masks' names in _mask",
        images.folder().string());
  }
}

/// Keeps the images that have a mask, and gives the masks of those that remain, each under its image's label.
ImageListing keep_pairs(ImageListing& images, const ImageListing& masks, Unmatched& unmatched) {
  const std::vector<int64_t> pairs = pair_masks(images, masks);
  ImageListing paired(masks.folder());
  std::vector<bool> taken(masks.size());
  std::vector<int64_t> lone;
  for (int64_t i = 0; i < images.size(); ++i) {
    if (pairs[i] < 0) {
      unmatched.images.push_back(images.path(i).string() + ": there is no mask for it");
      lone.push_back(i);
      continue;
    }
    taken[pairs[i]] = true;
    images.set_label(i, static_cast<int32_t>(paired.size()));
    paired.add(masks.name(pairs[i]), 0);
  }
  for (int64_t i = 0; i < masks.size(); ++i) {
    if (!taken[i]) unmatched.targets.push_back(masks.path(i).string() + ": there is no image for it");
  }
  images.remove(lone);
  return paired;
}

/// Sets the facts of `masks`, and settles the images whose masks are of no use.
MaskTally verify_masks(ImageListing& images, ImageListing& masks, bool skip_corrupt,
                       std::vector<std::string>& warnings) {
  const io::CacheEntry cached =
      cached_records(masks, "masks-v3", [](const fs::path& path) { return take_census(path).packed(); });
  std::string_view records = cached.bytes;
  std::vector<ImageFacts> facts(masks.size());
  MaskTally tally;
  Faults faults;
  for (int64_t mask = 0, image = 0; image < images.size(); ++mask) {
    Census census = Census::take(records);
    if (images.label(image) != mask) continue;  // Its image was corrupt.
    const std::string path = masks.path(mask).string();
    if (census.counts.empty()) census = take_census(path);  // The fault may have passed.
    facts[mask] = census.header.facts;
    const std::string wrong_size = misfit(images.facts(image), facts[mask], images.name(image));
    if (census.problem.empty() && !wrong_size.empty())
      census.problem = fmt::format("{}: {}", path, wrong_size);
    if (!census.problem.empty()) {
      faults.add(image++, census.problem);
      continue;
    }
    ++image;
    for (const auto& [shade, pixels, runs] : census.counts) {
      MaskTally::Use& use = tally.shades[shade];
      if (use.pixels == 0) use.first_file = path;
      use.pixels += pixels;
      use.runs += runs;
    }
    if (census.header.is_lossy != 0 && tally.lossy_file.empty()) tally.lossy_file = path;
    if (census.header.is_lossy == 0 && census.has(1) && census.counts.size() <= 2 &&
        tally.file_of_ones.empty() && (census.counts.size() == 1 || census.has(0)))
      tally.file_of_ones = path;
    tally.has_two_whites |=
        std::ranges::count_if(kWhites, [&](io::MaskValue white) { return census.has(white); }) > 1;
  }
  masks.set_facts(std::move(facts));
  faults.settle(images, "mask", skip_corrupt, warnings);
  return tally;
}

/// Some tools show the stored pixels and others the upright ones, and only a mask's size can tell which.
void warn_of_turned_images(const ImageListing& images, const ImageListing& masks,
                           std::vector<std::string>& warnings) {
  constexpr int kFirstThatTransposes = 5;
  int64_t turned = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < images.size(); ++i) {
    const ImageFacts& image = images.facts(i);
    if (image.orientation == masks.facts(images.label(i)).orientation || image.orientation == 1) continue;
    // This one fits only upright, so its tool drew all masks that way.
    if (image.orientation >= kFirstThatTransposes && image.height != image.width) return;
    if (turned++ == 0) first = i;
  }
  if (turned == 0) return;
  warnings.push_back(fmt::format(
      "{}: its EXIF data turns or mirrors this image{}, but not its mask, which must have been drawn on the "
      "upright image",
      images.path(first).string(), turned > 1 ? fmt::format(" and {} more", turned - 1) : ""));
}

/// Returns whether any pixel is ignored.
bool check_shades(const MaskTally& tally, const MaskEncoding& encoding, bool is_stated,
                  std::vector<std::string>& warnings) {
  const MaskLookup lookup(encoding);
  bool has_ignored = false;
  bool has_greys = false;
  for (const auto& [shade, use] : tally.shades) {
    const std::optional<int32_t> label = lookup.label_of(shade);
    has_ignored |= label == kIgnoredPixel;
    has_greys |= shade.shown() % UINT8_MAX != 0 && label != kIgnoredPixel;
    if (label) continue;
    fail<InputError>("{}: {} no class for the {}; data.mask_ignore can leave such pixels out", use.first_file,
                     is_stated ? "data.mask_classes has" : "the training data has",
                     shade.is_index() ? fmt::format("index {}, which shows as {}", shade.value,
                                                    mask_value_name(shade.color))
                                      : "value " + mask_value_name(shade.value));
  }
  if (!encoding.thresholded || !has_greys) return has_ignored;
  if (!tally.file_of_ones.empty())
    fail<InputError>("{}: this mask has 1 where others have 255; save it as they are", tally.file_of_ones);
  warnings.emplace_back(
      "the masks are black and white with blurred edges, so greys from 128 on count as 255, and others as 0");
  return has_ignored;
}

}  // namespace

OpenedSource open_masked(const ImageSource& source, const SourceOptions& options, TargetEncoding& encoding,
                         std::vector<std::string>& warnings) {
  ImageListing images = list_folder(source.images, warnings);
  ImageListing masks = list_folder(source.masks, warnings);
  separate(images, masks);
  Unmatched unmatched;
  masks = keep_pairs(images, masks, unmatched);
  verify_images(images, options.skip_corrupt, warnings);
  const MaskTally tally = verify_masks(images, masks, options.skip_corrupt, warnings);
  warn_of_turned_images(images, masks, warnings);
  if (!encoding.masks) encoding.masks = fit_masks(tally, options.masks, encoding.classes, warnings);
  encoding.masks->ignore(options.masks.ignore);
  const bool has_ignored = check_shades(tally, *encoding.masks, !options.masks.classes.empty(), warnings);
  images.set_classes(encoding.classes);
  auto targets =
      std::make_shared<MaskTargets>(std::move(masks), *encoding.masks, encoding.classes.size(), has_ignored);
  return {source, {std::move(images), std::move(targets)}, std::move(unmatched)};
}

}  // namespace ramet::data
