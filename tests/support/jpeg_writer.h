#pragma once

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

// It needs what stands before it.
#include <jpeglib.h>

namespace ramet::testing {

struct JpegOptions {
  int height = 64;
  int width = 64;
  unsigned seed = 0;
  J_COLOR_SPACE colours = JCS_RGB;
  /// Samples of brightness for each one of colour, across and down.
  std::array<int, 2> sampling = {2, 2};
  bool progressive = false;
  bool arithmetic = false;
  unsigned restart_interval = 0;
  int orientation = 1;  ///< As in EXIF.
};

/// Waves with grain, which compress about as well as a photo.
inline std::string make_jpeg(const JpegOptions& options) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = options.height;
  jpeg.image_width = options.width;
  jpeg.in_color_space = options.colours;
  jpeg.input_components = options.colours == JCS_GRAYSCALE ? 1 : options.colours == JCS_CMYK ? 4 : 3;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 90, TRUE);
  jpeg.comp_info[0].h_samp_factor = options.sampling[0];
  jpeg.comp_info[0].v_samp_factor = options.sampling[1];
  jpeg.arith_code = options.arithmetic ? TRUE : FALSE;
  jpeg.restart_interval = options.restart_interval;
  if (options.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);

  // A big-endian TIFF structure with one entry.
  std::string exif("Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0", 25);
  exif += static_cast<char>(options.orientation) + std::string(6, '\0');
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());

  std::minstd_rand grain(options.seed + 1);
  std::vector<JSAMPLE> line(options.width * jpeg.input_components);
  for (int y = 0; y < options.height; ++y) {
    for (int i = 0; i < std::ssize(line); ++i) {
      const int x = i / jpeg.input_components;
      const int channel = i % jpeg.input_components;
      const double wave = std::sin(0.05 * x * (channel + 1) + 0.11 * y * (2 - channel) + options.seed);
      line[i] = static_cast<JSAMPLE>(90 + 85 * wave) + grain() % 64;
    }
    JSAMPROW row = line.data();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

}  // namespace ramet::testing
