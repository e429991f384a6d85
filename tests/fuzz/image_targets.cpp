#include <ramet/core/check.h>
#include <ramet/data/images/labels.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/images/image_part.h>
#include <tiffio.h>
#include <webp/encode.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fuzz/targets.h"
#include "support/temp_folder.h"

namespace ramet::fuzz {
namespace {

constexpr int kSide = 16;

std::vector<uint8_t> ramp() {
  std::vector<uint8_t> bytes(size_t{8} * kSide * kSide);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

struct TiffForm {
  int photometric;
  int bands;
  int bits;
  int compression = COMPRESSION_NONE;
  bool is_tiled = false;
};

std::string tiff_bytes(const TiffForm& form) {
  const testing::TempFolder folder;
  const std::filesystem::path path = folder / "seed.tif";
  TIFF* tiff = TIFFOpen(path.c_str(), form.is_tiled ? "wb8" : "w");
  const std::pair<uint32_t, int> tags[] = {
      {TIFFTAG_IMAGEWIDTH, kSide},
      {TIFFTAG_IMAGELENGTH, kSide},
      {TIFFTAG_ORIENTATION, ORIENTATION_RIGHTTOP},
      {TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG},
      {TIFFTAG_PHOTOMETRIC, form.photometric},
      {TIFFTAG_SAMPLESPERPIXEL, form.bands},
      {TIFFTAG_BITSPERSAMPLE, form.bits},
      {TIFFTAG_COMPRESSION, form.compression},
      {form.is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, kSide}};
  for (const auto& [tag, value] : tags) TIFFSetField(tiff, tag, value);
  if (form.is_tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, kSide);
  const std::vector<uint16_t> colors(16, 0x8000);
  if (form.photometric == PHOTOMETRIC_PALETTE)
    TIFFSetField(tiff, TIFFTAG_COLORMAP, colors.data(), colors.data(), colors.data());
  const uint16_t alpha = EXTRASAMPLE_UNASSALPHA;
  if (form.bands % 2 == 0) TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &alpha);
  (form.is_tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, 0, ramp().data(),
                                                                 kSide * kSide * form.bands * form.bits / 8);
  TIFFClose(tiff);
  return std::string(io::InputFile(path).bytes());
}

std::vector<std::string> tiff_seeds() {
  return {tiff_bytes({PHOTOMETRIC_RGB, 3, 8}),
          tiff_bytes({PHOTOMETRIC_RGB, 4, 8, COMPRESSION_LZW, true}),
          tiff_bytes({PHOTOMETRIC_MINISBLACK, 1, 16, COMPRESSION_PACKBITS}),
          tiff_bytes({PHOTOMETRIC_MINISBLACK, 1, 8, COMPRESSION_NONE, true}),
          tiff_bytes({PHOTOMETRIC_MINISBLACK, 2, 8}),
          tiff_bytes({PHOTOMETRIC_MINISWHITE, 1, 1, COMPRESSION_CCITTFAX4}),
          tiff_bytes({PHOTOMETRIC_PALETTE, 1, 4})};
}

std::vector<std::string> webp_seeds() {
  std::vector<std::string> seeds;
  for (const bool is_lossy : {false, true}) {
    uint8_t* file = nullptr;
    const size_t size = is_lossy ? WebPEncodeRGBA(ramp().data(), kSide, kSide, 4 * kSide, 80, &file)
                                 : WebPEncodeLosslessRGBA(ramp().data(), kSide, kSide, 4 * kSide, &file);
    seeds.emplace_back(reinterpret_cast<const char*>(file), size);
    WebPFree(file);
  }
  return seeds;
}

std::vector<std::string> mask_seeds() {
  const io::MaskValue red = io::mask_color(200, 0, 0);
  return {io::encode_mask({2, 2, {0, 1, 255, 1}}, 255), io::encode_mask({1, 3, {0, 300, 7}}, 300),
          io::encode_mask({2, 1, {red, io::kMaskTransparent}}, io::kMaskTransparent),
          io::encode_mask({2, 2, {0, 1, 2, 1}, {0, red, 9}}, red), tiff_seeds().back()};
}

void read_mask(std::string_view bytes) {
  const io::Mask mask = io::decode_mask(bytes, "mask");
  RAMET_CHECK(std::ssize(mask.values) == mask.height * mask.width, "the mask lacks some values");
  RAMET_CHECK(mask.palette.empty() || std::ranges::max(mask.values) < mask.palette.size(),
              "an index lies beyond the palette");
}

void read_image(std::string_view bytes) {
  const io::Image image = io::decode_image(bytes, "image");
  RAMET_CHECK(std::ssize(image.pixels) == image.height * image.width * io::Image::kChannels,
              "the image lacks some pixels");
  read_mask(bytes);
}

std::vector<std::string> label_seeds() {
  return {"id,label\n1,cat\nb,dog\nsub\\c.jpg,cat\n", "1.png;x y\nb.png;y\nc;x\n",
          "file,x,y\n001,1,0\nb,1,1\nphotos/sub/c,0,0\n", "name,tags\nb,\"['x', 'y']\"\nc,[]\nc,['x']\n",
          ";photo;mass\n1;b;1,5 kg\n2;c;3 kg\n"};
}

void read_labels(std::string_view bytes) {
  data::ImageListing images("photos");
  for (const char* name : {"001.png", "b.png", "b2.png", "sub/c.jpg"}) images.add(name, 0);
  data::TargetEncoding encoding;
  std::vector<std::string> warnings;
  const auto [listing, targets] = data::match_table(images, bytes, "labels", {}, encoding, warnings).images;
  std::vector<int64_t> target(targets->shape({}).product());
  for (int64_t i = 0; i < listing.size(); ++i) {
    targets->write(listing.label(i), {}, target.data());
    RAMET_CHECK(!std::isnan(targets->value(listing.label(i))), "a quantity is not a number");
    RAMET_CHECK(!targets->key(listing.label(i)).empty() || encoding.multi_label == true,
                "a label has no name");
  }
}

}  // namespace

const Target kTiff{"tiff", tiff_seeds, read_image};
const Target kWebp{"webp", webp_seeds, read_image};
const Target kMask{"mask", mask_seeds, read_mask};
const Target kImageLabels{"image_labels", label_seeds, read_labels};

}  // namespace ramet::fuzz
