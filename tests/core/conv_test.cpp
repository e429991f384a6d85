// The CPU's own convolution kernels, at sizes that the op table is too small to reach.

#include <ramet/core/random.h>
#include <ramet/core/threads.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet {
namespace {

struct Layer {
  Dims x;
  Dims weight;
  ConvOptions options;
};

const std::vector<Layer> kWinogradLayers = {
    {{3, 33, 13, 10}, {17, 33, 3, 3}, {.padding = 1}},        // Ragged tiles and channels.
    {{2, 16, 9, 14}, {16, 16, 3, 3}, {.padding = {0, 3}}},    // Less padding than a tile overlaps, and more.
    {{9, 16, 31, 30}, {16, 16, 3, 3}, {.padding = 1}},        // Several shares of the weight's gradient.
    {{2, 150, 5, 6}, {137, 150, 3, 3}, {.padding = {2, 1}}},  // Fewer tiles than channels.
    {{2, 70, 6, 7}, {75, 70, 3, 3}, {.padding = 1}}           // And more filters than channels.
};
const std::vector<Layer> kThinLayers = {
    {{5, 1, 12, 11}, {33, 1, 3, 3}, {.padding = 1}},
    {{2, 3, 20, 150}, {16, 3, 7, 7}, {.stride = 2, .padding = 3}},
    {{2, 4, 9, 3}, {1, 4, 2, 5}, {.stride = {1, 3}, .padding = {0, 7}, .dilation = {3, 1}}}};
const std::vector<Layer> kDirectLayers = {
    {{9, 33, 31, 33}, {32, 33, 2, 2}, {.stride = 2, .padding = 1}},
    {{2, 50, 7, 7}, {290, 50, 2, 3}, {.padding = {0, 2}, .dilation = 2}},
    {{2, 12, 16, 11}, {9, 4, 3, 2}, {.stride = {2, 3}, .padding = {4, 1}, .dilation = 2, .groups = 3}},
    {{3, 130, 6, 7}, {135, 130, 1, 1}, {.stride = {2, 3}}},
    {{3, 300, 5, 1}, {35, 300, 1, 1}, {.stride = {1, 2}}}};

/// The output, and the gradients of the input and of the weight. All inputs are exact in bfloat16.
std::array<Tensor, 3> run(const Layer& layer, DType dtype, Device device = kCPU) {
  manual_seed(5);
  const auto draw = [&](const Dims& sizes) { return randn(sizes).to(kBFloat16).to(device, dtype); };
  const Tensor x = draw(layer.x).set_requires_grad();
  const Tensor weight = draw(layer.weight).set_requires_grad();
  const Tensor y = conv2d(x, weight, draw({layer.weight[0]}), layer.options);
  y.backward(draw(y.sizes()));
  return {y.detach(), x.grad(), weight.grad()};
}

void expect_like_float64(const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) {
    const std::array<Tensor, 3> expected = run(layer, kFloat64);
    for (const auto& [dtype, tolerance] : {std::pair{kFloat32, 5e-6}, std::pair{kBFloat16, 8e-3}}) {
      const std::array<Tensor, 3> actual = run(layer, dtype);
      for (size_t i = 0; i < actual.size(); ++i) {
        const Tensor error = max(abs(actual[i].to(kFloat64) - expected[i])) / max(abs(expected[i]));
        EXPECT_LT(error.item<double>(), tolerance)
            << dtype << ", weight " << layer.weight << ", result " << i;
      }
    }
  }
}

TEST(Conv, WinogradMatchesFloat64) { expect_like_float64(kWinogradLayers); }
TEST(Conv, FewInputChannelsMatchFloat64) { expect_like_float64(kThinLayers); }
TEST(Conv, OtherFiltersMatchFloat64) { expect_like_float64(kDirectLayers); }

TEST(Conv, WinogradGivesTheSameBitsOnAnyNumberOfThreads) {
  const Device one("cpu:20");
  const Device several("cpu:21");
  set_num_threads(one, 1);
  set_num_threads(several, 7);
  for (const Layer& layer : kWinogradLayers) {
    const std::array<Tensor, 3> expected = run(layer, kFloat32, one);
    const std::array<Tensor, 3> actual = run(layer, kFloat32, several);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_TRUE(equal(actual[i].to(one), expected[i])) << "weight " << layer.weight << ", result " << i;
  }
}

TEST(Conv, ANanShowsAndStaysInItsSample) {
  for (const int64_t channels : {1, 17}) {
    const Tensor x = randn({3, channels, 7, 7});
    const Tensor weight = randn({19, channels, 3, 3});
    const Tensor clean = conv2d(x, weight, {}, {.padding = 1});
    x.select(0, 1).select(0, 0).select(0, 0).select(0, 0).fill_(std::nan(""));
    const Tensor y = conv2d(x, weight, {}, {.padding = 1});
    EXPECT_TRUE(std::isnan(y.select(0, 1).select(0, 18).select(0, 1).select(0, 1).item<double>()));
    for (const int64_t sample : {0, 2}) EXPECT_TRUE(equal(y.select(0, sample), clean.select(0, sample)));
  }
}

}  // namespace
}  // namespace ramet
