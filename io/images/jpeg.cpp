#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>

#include <algorithm>
#include <array>
#include <cstdio>

// Each of these needs what stands before it.
#include <jpeglib.h>

#include <jerror.h>

namespace ramet::io {

namespace {

using namespace std::string_view_literals;

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifStart = "Exif\0\0"sv;
/// Each scan of a progressive JPEG passes over the whole image. Ordinary files have about ten.
constexpr int kMostScans = 500;
/// libjpeg interpolates colour as if the image ended where a crop does, which changes the outermost columns.
constexpr int64_t kCropMargin = 8;

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = on_message;
    progress_.progress_monitor = count_scans;
    call([&] { jpeg_create_decompress(&jpeg_); });
    jpeg_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  ImagePart read(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose) {
    call([&] {
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_save_markers(&jpeg_, kExifMarker, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
    check_image_size(jpeg_.image_height, jpeg_.image_width);
    const bool inks = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    const int64_t shorter = std::min(jpeg_.image_height, jpeg_.image_width);
    while (options.shortest_side > 0 && jpeg_.scale_denom < DCTSIZE &&
           shorter / (2 * jpeg_.scale_denom) >= options.shortest_side) {
      jpeg_.scale_denom *= 2;
    }
    call([&] { jpeg_start_decompress(&jpeg_); });

    const ImageRegion wanted = choose({jpeg_.output_height, jpeg_.output_width, orientation_in(exif()),
                                       ImageRegion{0, 0, jpeg_.image_height, jpeg_.image_width}});
    const JDIMENSION left = can_skip() ? skip_to(wanted) : 0;
    const int64_t top = jpeg_.output_scanline;
    Image image{wanted.top + wanted.height - top, jpeg_.output_width};
    const int64_t row_size = image.width * jpeg_.output_components;
    image.pixels.resize(image.height * row_size);
    call([&] {
      while (jpeg_.output_scanline < top + image.height) {
        JSAMPROW row = &image.pixels[(jpeg_.output_scanline - top) * row_size];
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    if (inks) inks_to_rgb(image.pixels);
    return {std::move(image), top, left};
  }

 private:
  /// Only in sequential files. A progressive one may be smoothed across blocks, which a crop would change,
  /// and libjpeg cannot crop a lossless one, where `Ss` names a predictor.
  bool can_skip() const { return jpeg_.progressive_mode == FALSE && jpeg_.Ss == 0; }

  /// Skips the rows above `wanted`, and narrows the others. Returns the column at which they now start.
  JDIMENSION skip_to(const ImageRegion& wanted) {
    JDIMENSION left = std::max<int64_t>(wanted.left - kCropMargin, 0);
    JDIMENSION width = std::min<int64_t>(wanted.left + wanted.width + kCropMargin, jpeg_.output_width) - left;
    call([&] {
      jpeg_crop_scanline(&jpeg_, &left, &width);
      jpeg_skip_scanlines(&jpeg_, wanted.top);
    });
    return left;
  }

  template <class Calls>
  void call(const Calls& calls) {
    if (completes(landing_, calls)) return;
    if (jpeg_.input_scan_number > kMostScans) fail<InputError>("the JPEG has more than {} scans", kMostScans);
    if (errors_.msg_code == JWRN_JPEG_EOF) fail<InputError>("the JPEG is cut off");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    fail<InputError>("cannot decode the JPEG: {}", message.data());
  }

  static JpegReader& owner(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }
  [[noreturn]] static void give_up(j_common_ptr jpeg) { std::longjmp(owner(jpeg).landing_, 1); }

  /// libjpeg only warns where it makes pixels up. Its other warnings are quirks of ordinary cameras.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
      if (jpeg->err->msg_code == code) give_up(jpeg);
    }
  }

  static void count_scans(j_common_ptr jpeg) {
    if (owner(jpeg).jpeg_.input_scan_number > kMostScans) give_up(jpeg);
  }

  void inks_to_rgb(std::vector<uint8_t>& pixels) const {
    // Adobe's programs store how much light each ink lets through, and others how much it takes away.
    const int invert = jpeg_.saw_Adobe_marker != 0 ? 0 : UINT8_MAX;
    size_t out = 0;
    for (size_t in = 0; in < pixels.size(); in += 4) {
      const int light = pixels[in + 3] ^ invert;
      for (size_t channel = 0; channel < 3; ++channel) {
        pixels[out++] = ((pixels[in + channel] ^ invert) * light + UINT8_MAX / 2) / UINT8_MAX;
      }
    }
    pixels.resize(out);
  }

  std::string exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (content.starts_with(kExifStart)) return std::string(content.substr(kExifStart.size()));
    }
    return "";
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf landing_{};
};

}  // namespace

ImagePart decode_jpeg(std::string_view bytes, const ImageOptions& options, const ChooseStoredRegion& choose) {
  return JpegReader().read(bytes, options, choose);
}

StoredMask decode_jpeg_mask(std::string_view bytes) {
  int orientation = kUpright;
  const auto all = [&](const StoredImage& stored) {
    orientation = stored.orientation;
    return ImageRegion{0, 0, stored.height, stored.width};
  };
  const Image image = decode_jpeg(bytes, {}, all).image;
  return {{image.height, image.width, mask_colors(image.pixels, Image::kChannels), {}, /*is_lossy=*/true},
          orientation};
}

}  // namespace ramet::io
