#include <png.h>
#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>

#include <cstring>

namespace ramet::io {

namespace {

/// libpng's simplified interface will not do: it takes 16-bit files for linear light, and brightens them.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  ImagePart read(const ChooseStoredRegion& choose) {
    read_header();
    call([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
    });
    Image image{height(), width(), read_rows()};
    if (png_get_channels(png_, info_) == kRgba) put_on_white(image.pixels);
    // EXIF data may follow the pixels, so all of them are decoded before the region is known.
    choose({image.height, image.width, orientation()});
    return {std::move(image)};
  }

  StoredMask read_mask() {
    read_header();
    Mask mask{height(), width()};
    const int type = png_get_color_type(png_, info_);
    if (type == PNG_COLOR_TYPE_PALETTE) mask.palette = palette();
    call([&] {
      if (type == PNG_COLOR_TYPE_PALETTE) return png_set_packing(png_);
      if (type == PNG_COLOR_TYPE_GRAY) return png_set_expand_gray_1_2_4_to_8(png_);
      png_set_gray_to_rgb(png_);
    });
    const std::vector<uint8_t> bytes = read_rows();
    const int channels = png_get_channels(png_, info_);
    if (png_get_bit_depth(png_, info_) == 16) {
      mask.values = wide_values(bytes, channels);
    } else if (channels == 1) {
      mask.values.assign(bytes.begin(), bytes.end());
    } else {
      mask.values = mask_colors(bytes, channels);
    }
    return {std::move(mask), orientation()};
  }

 private:
  int64_t height() const { return png_get_image_height(png_, info_); }
  int64_t width() const { return png_get_image_width(png_, info_); }

  void read_header() {
    RAMET_CHECK(info_ != nullptr, "libpng does not start");
    call([&] {
      png_set_read_fn(png_, this, supply);
      png_read_info(png_, info_);
    });
    check_image_size(height(), width());
  }

  std::vector<uint8_t> read_rows() {
    int passes = 0;
    call([&] {
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t row_size = png_get_rowbytes(png_, info_);
    const int64_t rows = height();
    std::vector<uint8_t> bytes(rows * row_size);
    call([&] {
      for (int64_t row = 0; row < passes * rows; ++row)
        png_read_row(png_, &bytes[row % rows * row_size], nullptr);
      png_read_end(png_, info_);
    });
    return bytes;
  }

  int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return orientation_in({reinterpret_cast<const char*>(exif), size});
  }

  /// An index beyond the file's colours is black, as in viewers.
  std::vector<MaskValue> palette() const {
    png_colorp colors = nullptr;
    png_bytep alphas = nullptr;
    int count = 0;
    int with_alpha = 0;
    png_get_PLTE(png_, info_, &colors, &count);
    png_get_tRNS(png_, info_, &alphas, &with_alpha, nullptr);
    std::vector<MaskValue> values(PNG_MAX_PALETTE_LENGTH);
    for (int i = 0; i < count; ++i)
      values[i] =
          mask_color(colors[i].red, colors[i].green, colors[i].blue, i < with_alpha ? alphas[i] : UINT8_MAX);
    return values;
  }

  /// Of 16 bits in each channel. A grey keeps all of them, and a colour the upper half.
  static std::vector<MaskValue> wide_values(const std::vector<uint8_t>& bytes, int channels) {
    std::vector<MaskValue> values(bytes.size() / 2 / channels);
    for (const uint8_t* in = bytes.data(); MaskValue& value : values) {
      const auto channel = [&](int index) { return png_get_uint_16(in + 2 * index); };
      const uint8_t alpha = channels == kRgba ? channel(3) >> 8 : UINT8_MAX;
      const bool is_grey = channels == 1 || (channel(0) == channel(1) && channel(1) == channel(2));
      value = is_grey && alpha > UINT8_MAX / 2 ? channel(0) : mask_color(in[0], in[2], in[4], alpha);
      in += 2 * static_cast<ptrdiff_t>(channels);
    }
    return values;
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (!completes(landing_, calls)) fail<InputError>("cannot decode the PNG: {}", problem_);
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    reader.problem_ = message;
    std::longjmp(reader.landing_, 1);
  }

  static void supply(png_structp png, png_bytep destination, size_t size) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (size > unread.size()) png_error(png, "the file is cut off");
    std::memcpy(destination, unread.data(), size);
    unread.remove_prefix(size);
  }

  std::string_view unread_;
  std::string problem_;
  std::jmp_buf landing_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

ImagePart decode_png(std::string_view bytes, const ImageOptions& /*options*/,
                     const ChooseStoredRegion& choose) {
  return PngReader(bytes).read(choose);
}

StoredMask decode_png_mask(std::string_view bytes) { return PngReader(bytes).read_mask(); }

}  // namespace ramet::io
