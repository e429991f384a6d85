#include <png.h>
#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>

#include <cstring>

namespace ramet::io {

namespace {

constexpr int64_t kRgba = 4;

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
    RAMET_CHECK(info_ != nullptr, "libpng does not start");
    call([&] {
      png_set_read_fn(png_, this, supply);
      png_read_info(png_, info_);
    });
    Image image{png_get_image_height(png_, info_), png_get_image_width(png_, info_)};
    check_image_size(image.height, image.width);
    int passes = 0;
    call([&] {
      png_set_expand(png_);
      png_set_scale_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const size_t row_size = png_get_rowbytes(png_, info_);
    image.pixels.resize(image.height * row_size);
    call([&] {
      for (int64_t row = 0; row < passes * image.height; ++row) {
        png_read_row(png_, &image.pixels[row % image.height * row_size], nullptr);
      }
      png_read_end(png_, info_);
    });
    if (png_get_channels(png_, info_) == kRgba) put_on_white(image.pixels);

    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    // EXIF data may follow the pixels, so all of them are decoded before the region is known.
    choose({image.height, image.width, std::string(exif, exif + size)});
    return {std::move(image)};
  }

 private:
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

ImagePart decode_png(std::string_view bytes, const ChooseStoredRegion& choose) {
  return PngReader(bytes).read(choose);
}

}  // namespace ramet::io
