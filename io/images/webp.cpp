#include <ramet/core/check.h>
#include <ramet/io/images/image_formats.h>
#include <webp/demux.h>

#include <memory>

namespace ramet::io {

namespace {

using namespace std::string_view_literals;

/// Some programs keep this from JPEG's form of EXIF data.
constexpr std::string_view kExifPrefix = "Exif\0\0"sv;
constexpr int kLossless = 2;

struct Webp {
  StoredImage stored;
  std::vector<uint8_t> rgba;
  bool is_lossy;
};

int orientation_of(const WebPDemuxer* file) {
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(file, "EXIF", 1, &exif) == 0) return kUpright;
  std::string_view content(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  if (content.starts_with(kExifPrefix)) content.remove_prefix(kExifPrefix.size());
  return orientation_in(content);
}

/// The decoder of animations takes still images too, and gives the first frame of either.
Webp read_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    fail<InputError>("cannot decode the WebP: its header is damaged or cut off");
  check_image_size(features.height, features.width);

  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  uint8_t* canvas = nullptr;
  int timestamp = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &canvas, &timestamp) == 0)
    fail<InputError>("cannot decode the WebP: it is damaged or cut off");
  return {{info.canvas_height, info.canvas_width, orientation_of(WebPAnimDecoderGetDemuxer(decoder.get()))},
          {canvas, canvas + kRgba * info.canvas_height * info.canvas_width},
          features.format != kLossless};
}

}  // namespace

ImagePart decode_webp(std::string_view bytes, const ImageOptions& /*options*/,
                      const ChooseStoredRegion& choose) {
  Webp webp = read_webp(bytes);
  put_on_white(webp.rgba);
  choose(webp.stored);
  return {{webp.stored.height, webp.stored.width, std::move(webp.rgba)}};
}

StoredMask decode_webp_mask(std::string_view bytes) {
  const auto [stored, rgba, is_lossy] = read_webp(bytes);
  return {{stored.height, stored.width, mask_colors(rgba, kRgba), {}, is_lossy}, stored.orientation};
}

}  // namespace ramet::io
