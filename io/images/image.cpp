#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/images/image_formats.h>

#include <algorithm>

namespace ramet::io {

namespace {

using namespace std::string_view_literals;

constexpr int64_t kMostPixels = int64_t{1} << 28;

struct Format {
  /// Its files have `mark` at `offset`.
  size_t offset;
  std::string_view mark;
  ImageFormat format;
  ImagePart (*decode)(std::string_view, const ImageOptions&, const ChooseStoredRegion&);
  StoredMask (*decode_mask)(std::string_view);
};

constexpr Format kFormats[] = {{0, "\xFF\xD8", ImageFormat::Jpeg, decode_jpeg, decode_jpeg_mask},
                               {0, "\x89PNG", ImageFormat::Png, decode_png, decode_png_mask},
                               {8, "WEBP", ImageFormat::Webp, decode_webp, decode_webp_mask},
                               {0, "II*\0"sv, ImageFormat::Tiff, decode_tiff, decode_tiff_mask},
                               {0, "MM\0*"sv, ImageFormat::Tiff, decode_tiff, decode_tiff_mask},
                               {0, "II+\0"sv, ImageFormat::Tiff, decode_tiff, decode_tiff_mask},
                               {0, "MM\0+"sv, ImageFormat::Tiff, decode_tiff, decode_tiff_mask}};

struct OtherFormat {
  size_t offset;
  std::string_view mark;
  std::string_view name;
};

constexpr OtherFormat kOtherFormats[] = {
    {4, "ftypavi", "AVIF"}, {4, "ftyphe", "HEIC"},    {4, "ftyp", "HEIF or a video"},
    {0, "GIF8", "GIF"},     {0, "BM", "BMP"},         {0, "\xFF\x0A", "JPEG XL"},
    {4, "JXL ", "JPEG XL"}, {4, "jP  ", "JPEG 2000"}, {0, "8BPS", "Photoshop's PSD"},
    {128, "DICM", "DICOM"}, {0, "P1", "PBM"},         {0, "P4", "PBM"},
    {0, "P2", "PGM"},       {0, "P5", "PGM"},         {0, "P3", "PPM"},
    {0, "P6", "PPM"}};

const Format& format_of(std::string_view bytes) {
  const auto fits = [&](const auto& format) {
    return bytes.substr(std::min(format.offset, bytes.size())).starts_with(format.mark);
  };
  if (const auto* known = std::ranges::find_if(kFormats, fits); known != std::end(kFormats)) return *known;
  if (bytes.empty()) fail<InputError>("the file is empty");
  if (const auto* other = std::ranges::find_if(kOtherFormats, fits); other != std::end(kOtherFormats))
    fail<InputError>("this is {}; {}", other->name, kHowToConvert);
  fail<InputError>("not a JPEG, PNG, WebP or TIFF image");
}

/// How an upright image lies in the stored one.
struct Turn {
  bool transposed = false;
  bool from_right = false;
  bool from_bottom = false;
};

int known_orientation(int stored) { return stored >= kUpright && stored <= 8 ? stored : kUpright; }

Turn turn_of(int orientation) {
  return {.transposed = orientation >= 5 && orientation <= 8,
          .from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8,
          .from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7};
}

/// `region` with its rows and columns swapped, if `turn` does that.
ImageRegion transposed(const ImageRegion& region, Turn turn) {
  return turn.transposed ? ImageRegion{region.left, region.top, region.width, region.height} : region;
}

/// `region` mirrored within `whole`, as `turn` does it.
ImageRegion mirrored(ImageRegion region, const ImageRegion& whole, Turn turn) {
  if (turn.from_bottom) region.top = whole.height - region.top - region.height;
  if (turn.from_right) region.left = whole.width - region.left - region.width;
  return region;
}

/// Turns `pixels`, which have `kChannels` values each, and swaps `height` and `width` if that transposes.
template <int64_t kChannels, class T>
void turn_upright(std::vector<T>& pixels, int64_t& height, int64_t& width, Turn turn) {
  if (!turn.transposed && !turn.from_right && !turn.from_bottom) return;
  const ImageRegion upright = transposed({0, 0, height, width}, turn);
  std::vector<T> turned(pixels.size());
  T* out = turned.data();
  for (int64_t y = 0; y < upright.height; ++y) {
    for (int64_t x = 0; x < upright.width; ++x) {
      int64_t row = turn.transposed ? x : y;
      int64_t column = turn.transposed ? y : x;
      if (turn.from_bottom) row = height - 1 - row;
      if (turn.from_right) column = width - 1 - column;
      out = std::copy_n(&pixels[(row * width + column) * kChannels], kChannels, out);
    }
  }
  pixels = std::move(turned);
  height = upright.height;
  width = upright.width;
}

template <class Decode>
auto named(const std::string& name, const Decode& decode) {
  try {
    return decode();
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  if (height > kMostPixels || width > kMostPixels || height * width > kMostPixels) {
    fail<InputError>("the image has {} x {} pixels; the limit is {} in all", width, height, kMostPixels);
  }
}

int orientation_in(std::string_view exif) {
  constexpr uint16_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  if (exif.size() < 8) return kUpright;
  const std::endian order = exif.starts_with("MM") ? std::endian::big : std::endian::little;
  const size_t directory = load<uint32_t>(exif, 4, order);
  if (directory + 2 > exif.size()) return kUpright;
  const size_t end =
      std::min(exif.size(), directory + 2 + kEntrySize * load<uint16_t>(exif, directory, order));
  for (size_t entry = directory + 2; entry + kEntrySize <= end; entry += kEntrySize) {
    if (load<uint16_t>(exif, entry, order) == kOrientationTag) return load<uint16_t>(exif, entry + 8, order);
  }
  return kUpright;
}

void put_on_white(std::vector<uint8_t>& pixels) {
  size_t out = 0;
  for (size_t in = 0; in < pixels.size(); in += kRgba) {
    const int alpha = pixels[in + 3];
    for (size_t channel = 0; channel < 3; ++channel) {
      pixels[out++] = UINT8_MAX - ((UINT8_MAX - pixels[in + channel]) * alpha + UINT8_MAX / 2) / UINT8_MAX;
    }
  }
  pixels.resize(out);
}

std::vector<MaskValue> mask_colors(std::span<const uint8_t> pixels, int64_t channels) {
  std::vector<MaskValue> values(pixels.size() / channels);
  for (const uint8_t* in = pixels.data(); MaskValue& value : values) {
    value = mask_color(in[0], in[1], in[2], channels == kRgba ? in[3] : UINT8_MAX);
    in += channels;
  }
  return values;
}

ImagePart decode_image_part(std::string_view bytes, const std::string& name, const ImageOptions& options,
                            const ChooseRegion& choose) {
  Turn turn;
  ImageRegion whole;
  const auto choose_stored = [&](const StoredImage& stored) {
    turn = turn_of(stored.orientation);
    whole = {.height = stored.height, .width = stored.width};
    const ImageRegion upright = transposed(whole, turn);
    return mirrored(transposed(choose(upright.height, upright.width), turn), whole, turn);
  };
  return named(name, [&] {
    const Format& format = format_of(bytes);
    ImagePart part = format.decode(bytes, options, choose_stored);
    Image& image = part.image;
    const ImageRegion place =
        transposed(mirrored({part.top, part.left, image.height, image.width}, whole, turn), turn);
    turn_upright<Image::kChannels>(image.pixels, image.height, image.width, turn);
    return ImagePart{std::move(image), place.top, place.left};
  });
}

ImageSummary summarize_image(std::string_view bytes, const std::string& name) {
  ImageRegion whole;
  int orientation = kUpright;
  const auto all = [&](const StoredImage& stored) {
    orientation = known_orientation(stored.orientation);
    whole = transposed(stored.unreduced.value_or(ImageRegion{0, 0, stored.height, stored.width}),
                       turn_of(orientation));
    return ImageRegion{0, 0, stored.height, stored.width};
  };
  return named(name, [&] {
    const Format& format = format_of(bytes);
    Image image = format.decode(bytes, {.shortest_side = 1}, all).image;
    turn_upright<Image::kChannels>(image.pixels, image.height, image.width, turn_of(orientation));
    return ImageSummary{format.format, whole.height, whole.width, std::move(image), orientation};
  });
}

Mask decode_mask(std::string_view bytes, const std::string& name) {
  StoredMask stored = named(name, [&] { return format_of(bytes).decode_mask(bytes); });
  Mask& mask = stored.mask;
  turn_upright<1>(mask.values, mask.height, mask.width, turn_of(stored.orientation));
  mask.orientation = known_orientation(stored.orientation);
  return std::move(mask);
}

Image decode_image(std::string_view bytes, const std::string& name, const ImageOptions& options) {
  const auto all = [](int64_t height, int64_t width) { return ImageRegion{0, 0, height, width}; };
  return decode_image_part(bytes, name, options, all).image;
}

Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return decode_image(InputFile(path).bytes(), path.string(), options);
}

}  // namespace ramet::io
