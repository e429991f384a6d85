#include <ramet/io/arrays/stored_array.h>
#include <ramet/io/images/image_formats.h>

namespace ramet::io {

namespace {

constexpr int64_t kMostPixels = int64_t{1} << 28;
constexpr int kUpright = 1;

/// From 1 to 8. Viewers show a photo with damaged EXIF data as it is stored, and so does this.
int orientation_in(std::string_view tiff) {
  constexpr uint16_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  if (tiff.size() < 8) return kUpright;
  const std::endian order = tiff.starts_with("MM") ? std::endian::big : std::endian::little;
  const size_t directory = load<uint32_t>(tiff, 4, order);
  if (directory + 2 > tiff.size()) return kUpright;
  const size_t end =
      std::min(tiff.size(), directory + 2 + kEntrySize * load<uint16_t>(tiff, directory, order));
  for (size_t entry = directory + 2; entry + kEntrySize <= end; entry += kEntrySize) {
    if (load<uint16_t>(tiff, entry, order) != kOrientationTag) continue;
    const int orientation = load<uint16_t>(tiff, entry + 8, order);
    return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
  }
  return kUpright;
}

/// How an upright image lies in the stored one.
struct Turn {
  bool transposed = false;
  bool from_right = false;
  bool from_bottom = false;
};

Turn turn_of(int orientation) {
  return {.transposed = orientation >= 5,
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

Image turned(Image stored, Turn turn) {
  if (!turn.transposed && !turn.from_right && !turn.from_bottom) return stored;
  Image upright{turn.transposed ? stored.width : stored.height,
                turn.transposed ? stored.height : stored.width, std::vector<uint8_t>(stored.pixels.size())};
  uint8_t* out = upright.pixels.data();
  for (int64_t y = 0; y < upright.height; ++y) {
    for (int64_t x = 0; x < upright.width; ++x) {
      int64_t row = turn.transposed ? x : y;
      int64_t column = turn.transposed ? y : x;
      if (turn.from_bottom) row = stored.height - 1 - row;
      if (turn.from_right) column = stored.width - 1 - column;
      out = std::copy_n(&stored.pixels[(row * stored.width + column) * Image::kChannels], Image::kChannels,
                        out);
    }
  }
  return upright;
}

ImagePart decode_stored(std::string_view bytes, const ImageOptions& options,
                        const ChooseStoredRegion& choose) {
  if (bytes.starts_with("\xFF\xD8")) return decode_jpeg(bytes, options, choose);
  if (bytes.starts_with("\x89PNG")) return decode_png(bytes, choose);
  if (bytes.empty()) fail<InputError>("the file is empty");
  const std::string_view start = bytes.substr(0, 16);
  for (const auto& [mark, format] : {std::pair{"WEBP", "WebP"}, {"GIF8", "GIF"}, {"ftyp", "HEIC or AVIF"}}) {
    if (start.find(mark) != std::string_view::npos)
      fail<InputError>("this is {}; convert it to JPEG or PNG", format);
  }
  fail<InputError>("not a JPEG or PNG image");
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  if (height * width > kMostPixels) {
    fail<InputError>("the image has {} x {} pixels; the limit is {} in all", width, height, kMostPixels);
  }
}

ImagePart decode_image_part(std::string_view bytes, const std::string& name, const ImageOptions& options,
                            const ChooseRegion& choose) {
  Turn turn;
  ImageRegion whole;
  const auto choose_stored = [&](const StoredImage& stored) {
    turn = turn_of(orientation_in(stored.exif));
    whole = {.height = stored.height, .width = stored.width};
    const ImageRegion upright = transposed(whole, turn);
    return mirrored(transposed(choose(upright.height, upright.width), turn), whole, turn);
  };
  try {
    ImagePart part = decode_stored(bytes, options, choose_stored);
    const ImageRegion place =
        transposed(mirrored({part.top, part.left, part.image.height, part.image.width}, whole, turn), turn);
    return {turned(std::move(part.image), turn), place.top, place.left};
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

Image decode_image(std::string_view bytes, const std::string& name, const ImageOptions& options) {
  const auto all = [](int64_t height, int64_t width) { return ImageRegion{0, 0, height, width}; };
  return decode_image_part(bytes, name, options, all).image;
}

Image read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return decode_image(InputFile(path).bytes(), path.string(), options);
}

}  // namespace ramet::io
