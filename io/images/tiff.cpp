#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>

namespace ramet::io {

namespace {

/// What libtiff may allocate for one file, which covers the largest image as a single strip of RGBA.
constexpr tmsize_t kMostBytes = tmsize_t{1} << 30;
/// The size of the buffer that libtiff's RGBA interface writes its refusals to.
using Message = std::array<char, 1024>;

template <class T>
T element(const uint8_t* row, int64_t index) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return value;
}

/// The first page of a file in memory.
class TiffReader {
 public:
  explicit TiffReader(std::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMostBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, supply, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t self) -> toff_t { return owner(self).bytes_.size(); }, map,
        [](thandle_t, void*, toff_t) {}, options.get()));
    require(tiff_ != nullptr);
    problem_.clear();  // libtiff has got over whatever it found wrong with the tags.
    stored_ = {tag<uint32_t>(TIFFTAG_IMAGELENGTH), tag<uint32_t>(TIFFTAG_IMAGEWIDTH),
               tag<uint16_t>(TIFFTAG_ORIENTATION)};
    if (stored_.height == 0 || stored_.width == 0) fail<InputError>("the TIFF has no pixels");
    check_image_size(stored_.height, stored_.width);
    if (TIFFIsTiled(tiff_.get()) != 0)
      check_image_size(tag<uint32_t>(TIFFTAG_TILELENGTH), tag<uint32_t>(TIFFTAG_TILEWIDTH));
  }
  TiffReader(const TiffReader&) = delete;
  TiffReader& operator=(const TiffReader&) = delete;

  const StoredImage& stored() const { return stored_; }

  Image read_image() {
    std::vector<uint8_t> pixels = read_rgba();
    put_on_white(pixels);
    return {stored_.height, stored_.width, std::move(pixels)};
  }

  Mask read_mask() {
    const auto compression = tag<uint16_t>(TIFFTAG_COMPRESSION);
    Mask mask{.height = stored_.height,
              .width = stored_.width,
              .is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG};
    const auto photometric = tag<uint16_t>(TIFFTAG_PHOTOMETRIC);
    const auto bits = tag<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const bool has_one_band = tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1;
    if (has_one_band && photometric == PHOTOMETRIC_PALETTE && bits <= 8) {
      mask.palette = palette(bits);
      mask.values = read_numbers(bits);
    } else if (has_one_band && photometric == PHOTOMETRIC_MINISBLACK && bits >= 8) {
      mask.values = read_numbers(bits);
    } else {
      mask.values = mask_colors(read_rgba(), kRgba);
    }
    return mask;
  }

 private:
  /// 0 if it is absent and has no default.
  template <class T>
  T tag(uint32_t number) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), number, &value);
    return value;
  }

  /// Some codecs report damage and then go on with pixels of their own.
  void require(bool succeeded) const {
    if (succeeded && (!tiff_ || problem_.empty())) return;
    fail<InputError>("the TIFF is damaged, cut off or of an unusual kind{}{}", problem_.empty() ? "" : ": ",
                     problem_);
  }

  /// The kind of the first band after the colours.
  uint16_t extra_band() const {
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return count > 0 ? kinds[0] : EXTRASAMPLE_UNSPECIFIED;
  }

  /// Nothing tells which of such numbers are black and white, or which bands are the colours.
  void refuse_measurements(bool is_grey, bool has_alpha) const {
    const auto bits = tag<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto format = tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const auto bands = tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    constexpr std::string_view kAdvice = "scale it to 8 or 16 bits of grey or RGB, or save it as npy data";
    if (bits > 16 || (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
      fail<InputError>("the TIFF holds {} numbers of {} bits; {}",
                       format == SAMPLEFORMAT_IEEEFP ? "real"
                       : format == SAMPLEFORMAT_INT  ? "signed"
                                                     : "whole",
                       bits, kAdvice);
    }
    if (is_grey && bands > (has_alpha ? 2 : 1))
      fail<InputError>("the TIFF has {} bands that are not marked as colours; {}", bands, kAdvice);
  }

  std::vector<uint8_t> read_rgba() {
    const bool is_grey = tag<uint16_t>(TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_MINISBLACK;
    const uint16_t extra = extra_band();
    const bool has_alpha = extra != EXTRASAMPLE_UNSPECIFIED;
    refuse_measurements(is_grey, has_alpha);

    TIFFRGBAImage image{};
    Message refusal{};
    if (TIFFRGBAImageBegin(&image, tiff_.get(), /*stop on errors*/ 1, refusal.data()) == 0)
      fail<InputError>("cannot decode the TIFF: {}", refusal.data());
    const std::unique_ptr<TIFFRGBAImage, decltype(&TIFFRGBAImageEnd)> ending(&image, TIFFRGBAImageEnd);
    image.req_orientation = image.orientation;  // libtiff would mirror, but never transpose.
    std::vector<uint32_t> packed(stored_.height * stored_.width);
    require(TIFFRGBAImageGet(&image, packed.data(), stored_.width, stored_.height) != 0);

    // libtiff multiplies colours by their alpha, except greys that lie side by side with it.
    const bool is_multiplied = !(is_grey && extra == EXTRASAMPLE_UNASSALPHA && image.isContig != 0);
    std::vector<uint8_t> pixels(packed.size() * kRgba);
    for (uint8_t* out = pixels.data(); const uint32_t pixel : packed) {
      const uint32_t alpha = has_alpha ? TIFFGetA(pixel) : UINT8_MAX;
      const bool divides = is_multiplied && alpha > 0 && alpha < UINT8_MAX;
      for (const uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
        *out++ = divides ? std::min<uint32_t>((value * UINT8_MAX + alpha / 2) / alpha, UINT8_MAX) : value;
      *out++ = alpha;
    }
    // libtiff passes over the alpha beside a palette's indices.
    if (has_alpha && tag<uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_PALETTE &&
        tag<uint16_t>(TIFFTAG_BITSPERSAMPLE) == 8 &&
        tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG &&
        tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) > 1) {
      for (size_t i = 0; const MaskValue alpha : read_numbers(8, /*band=*/1)) pixels[kRgba * i++ + 3] = alpha;
    }
    return pixels;
  }

  std::vector<MaskValue> palette(int bits) const {
    std::array<const uint16_t*, 3> planes{};
    require(TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, planes.data(), &planes[1], &planes[2]) != 0);
    std::vector<MaskValue> colors(size_t{1} << bits);
    for (size_t i = 0; i < colors.size(); ++i)
      colors[i] = mask_color(planes[0][i] >> 8, planes[1][i] >> 8, planes[2][i] >> 8);
    return colors;
  }

  static double number_at(const uint8_t* row, int64_t x, int bits, uint16_t format) {
    const bool is_signed = format == SAMPLEFORMAT_INT;
    if (format == SAMPLEFORMAT_IEEEFP && (bits == 32 || bits == 64))
      return bits == 32 ? element<float>(row, x) : element<double>(row, x);
    if (is_signed || format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) {
      switch (bits) {
        case 1:
        case 2:
        case 4: return row[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1 << bits) - 1);
        case 8: return is_signed ? element<int8_t>(row, x) : row[x];
        case 16: return is_signed ? element<int16_t>(row, x) : element<uint16_t>(row, x);
        case 32: return element<int32_t>(row, x);
        case 64: return static_cast<double>(element<int64_t>(row, x));
        default: break;
      }
    }
    fail<InputError>("the TIFF's numbers of {} bits are of an unusual type; save it with 8 or 16 bits", bits);
  }

  /// One of the bands that lie side by side, as it is stored. A strip is read as a tile that is as wide as
  /// the image.
  std::vector<MaskValue> read_numbers(int bits, int band = 0) {
    TIFF* const tiff = tiff_.get();
    const bool is_tiled = TIFFIsTiled(tiff) != 0;
    const auto format = tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    const int64_t bands = tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const int64_t height = tag<uint32_t>(is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    const int64_t width = is_tiled ? tag<uint32_t>(TIFFTAG_TILEWIDTH) : stored_.width;
    const tmsize_t row_size = is_tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    const tmsize_t size = is_tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    require(height > 0 && width > 0 && size > 0 && size <= kMostBytes);
    std::vector<uint8_t> tile(size);
    std::vector<MaskValue> values(stored_.height * stored_.width);
    for (int64_t top = 0; top < stored_.height; top += height) {
      const int64_t rows = std::min(height, stored_.height - top);
      for (int64_t left = 0; left < stored_.width; left += width) {
        const tmsize_t read = is_tiled ? TIFFReadTile(tiff, tile.data(), left, top, 0, 0)
                                       : TIFFReadEncodedStrip(tiff, top / height, tile.data(), size);
        require(read >= rows * row_size);
        for (int64_t y = 0; y < rows; ++y) {
          for (int64_t x = 0; x < std::min(width, stored_.width - left); ++x) {
            const double number = number_at(&tile[y * row_size], x * bands + band, bits, format);
            if (!(number >= 0 && number <= UINT16_MAX) || number != std::trunc(number))
              fail<InputError>("a mask holds whole numbers from 0 to {}, and this has {}", UINT16_MAX,
                               number);
            values[(top + y) * stored_.width + left + x] = static_cast<MaskValue>(number);
          }
        }
      }
    }
    return values;
  }

  static TiffReader& owner(void* self) { return *static_cast<TiffReader*>(self); }

  static tmsize_t supply(thandle_t self, void* destination, tmsize_t size) {
    TiffReader& reader = owner(self);
    const size_t start = std::min<uint64_t>(reader.position_, reader.bytes_.size());
    const auto count =
        static_cast<tmsize_t>(reader.bytes_.copy(static_cast<char*>(destination), size, start));
    reader.position_ += count;
    return count;
  }

  /// libtiff only reads there. Without it, it refuses small tiles that are not compressed.
  static int map(thandle_t self, void** start, toff_t* size) {
    *start = const_cast<char*>(owner(self).bytes_.data());
    *size = owner(self).bytes_.size();
    return 1;
  }

  static toff_t seek(thandle_t self, toff_t offset, int whence) {
    TiffReader& reader = owner(self);
    const uint64_t base = whence == SEEK_SET   ? 0
                          : whence == SEEK_CUR ? reader.position_
                                               : reader.bytes_.size();
    return reader.position_ = base + offset;
  }

  /// A result of 1 keeps libtiff from printing the message.
  [[gnu::format(printf, 4, 0)]] static int on_error(TIFF* /*tiff*/, void* self, const char* /*module*/,
                                                    const char* format, va_list arguments) {
    Message message{};
    if (owner(self).problem_.empty() && std::vsnprintf(message.data(), message.size(), format, arguments) > 0)
      owner(self).problem_ = message.data();
    return 1;
  }

  /// Most warnings are about tags. Those of libjpeg and the fax codecs say that pixels were made up.
  [[gnu::format(printf, 4, 0)]] static int on_warning(TIFF* tiff, void* self, const char* module,
                                                      const char* format, va_list arguments) {
    const std::string_view source = module != nullptr ? module : "";
    const bool is_damage = source == "JPEGLib" || source.starts_with("Fax");
    return is_damage ? on_error(tiff, self, module, format, arguments) : 1;
  }

  std::string_view bytes_;
  uint64_t position_ = 0;
  std::string problem_;
  StoredImage stored_;
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
};

}  // namespace

ImagePart decode_tiff(std::string_view bytes, const ImageOptions& /*options*/,
                      const ChooseStoredRegion& choose) {
  TiffReader reader(bytes);
  choose(reader.stored());
  return {reader.read_image()};
}

StoredMask decode_tiff_mask(std::string_view bytes) {
  TiffReader reader(bytes);
  return {reader.read_mask(), reader.stored().orientation};
}

}  // namespace ramet::io
