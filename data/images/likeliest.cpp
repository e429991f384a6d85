#include <ramet/data/images/likeliest.h>

#include <algorithm>

namespace ramet::data {

namespace {

/// The two scores that a pixel lies between along one axis.
struct Between {
  int64_t first;
  int64_t second;
  float share_of_second;
};

std::vector<Between> neighbours(int64_t scores, int64_t pixels) {
  std::vector<Between> all(pixels);
  const double step = static_cast<double>(scores) / static_cast<double>(pixels);
  for (int64_t i = 0; i < pixels; ++i) {
    const double place = std::max((static_cast<double>(i) + 0.5) * step - 0.5, 0.0);
    const auto first = static_cast<int64_t>(place);
    all[i] = {first, std::min(first + 1, scores - 1), static_cast<float>(place - static_cast<double>(first))};
  }
  return all;
}

}  // namespace

io::Mask likeliest_classes(ImageView<const float> scores, int64_t classes, ImageSize size) {
  const int64_t channels = scores.channels;
  const std::vector<Between> columns = neighbours(scores.size.width, size.width);
  io::Mask mask{size.height, size.width};
  mask.values.reserve(size.height * size.width);
  std::vector<float> line(scores.size.width * channels);
  std::vector<float> pixel(std::min(classes, channels));
  const auto blend = [](const float* first, const float* second, float share, std::vector<float>& out) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = first[i] + share * (second[i] - first[i]);
  };
  for (const Between& row : neighbours(scores.size.height, size.height)) {
    blend(scores.pixels + row.first * std::ssize(line), scores.pixels + row.second * std::ssize(line),
          row.share_of_second, line);
    for (const Between& column : columns) {
      blend(&line[column.first * channels], &line[column.second * channels], column.share_of_second, pixel);
      mask.values.push_back(channels == 1 ? (pixel[0] > 0 ? 1 : 0)
                                          : std::ranges::max_element(pixel) - pixel.begin());
    }
  }
  return mask;
}

}  // namespace ramet::data
