// The output is cut into tiles of 4x4 pixels. At each of the 36 points, a convolution is then the product
// [tiles, input channels] @ [input channels, output channels], and its gradients are that product's.

#include <ramet/core/cpu/conv/staged_product.h>
#include <ramet/core/cpu/conv/winograd.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/conv/winograd.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/conv/winograd_transforms-inl.h>
#include <ramet/core/cpu/matmul/packing-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE::winograd {
namespace {

static_assert(kPackSize <= kMinStageColumns);

using Padding = std::array<int64_t, 2>;
constexpr int64_t kPlanes = kPoints * kPoints;
constexpr int64_t kFilterSize = kTaps * kTaps;

template <class Body>
void visit_stored(const Tensor& tensor, const Body& body) {
  tensor.dtype() == kFloat32 ? body(tensor.data_ptr<float>()) : body(tensor.data_ptr<BFloat16>());
}

/// The tiles that cover a batch of outputs, numbered row by row.
struct Tiling {
  explicit Tiling(const Tensor& outputs)
      : rows(ceil_div(outputs.size(2), kOutputs)),
        columns(ceil_div(outputs.size(3), kOutputs)),
        count(outputs.size(0) * rows * columns) {}

  /// Calls `body(i, cells)` with a square of pixels of `images` for each tile. It begins `padding` before the
  /// tile, and its cells outside the image all point to one row of zeros.
  template <int64_t kSide, class Cell, class T, class Body>
  void for_each_square(const Tensor& images, T* data, Padding padding, Span tiles, Span channels,
                       const Body& body) const {
    const int64_t pixel = images.size(1);
    const int64_t height = images.size(2);
    const int64_t width = images.size(3);
    std::vector<T> outside(channels.size, T(0.0F));
    for (int64_t i = 0; i < tiles.size; ++i) {
      const int64_t tile_row = (tiles.first + i) / columns;
      const int64_t top = tile_row % rows * kOutputs - padding[0];
      const int64_t left = (tiles.first + i) % columns * kOutputs - padding[1];
      const int64_t corner = ((tile_row / rows * height + top) * width + left) * pixel + channels.first;
      Cells<Cell, kSide> cells;
      HWY_UNROLL(6)
      for (int64_t y = 0; y < kSide; ++y) {
        const auto inside = static_cast<uint64_t>(top + y >= 0 && top + y < height ? width : 0);
        HWY_UNROLL(6)
        for (int64_t x = 0; x < kSide; ++x) {
          cells[y * kSide + x] = static_cast<uint64_t>(left + x) < inside
                                     ? data + (corner + (y * width + x) * pixel)
                                     : outside.data();
        }
      }
      body(i, cells);
    }
  }

  /// The whole rows of pixels that the tiles lie in.
  Patch region(const Tensor& images, Span tiles, Span channels) const {
    const auto first_pixel = [&](int64_t tile_row) {
      const int64_t height = images.size(2);
      return (tile_row / rows * height + std::min(tile_row % rows * kOutputs, height)) * images.size(3);
    };
    const int64_t first = first_pixel(tiles.first / columns);
    const int64_t end = first_pixel(ceil_div(tiles.first + tiles.size, columns));
    return region_of(images, images.size(1), {first, end - first}, channels);
  }

  int64_t rows;
  int64_t columns;
  int64_t count;
};

/// In blocks of [tiles, channels].
template <class Transform>
StagedOperand read_tiles(const Tensor& source, Tiling tiling, Padding padding) {
  const auto read = [=](const Tensor& images, const Stage& stage, Span tiles, Span channels) {
    visit_stored(images, [&]<class T>(T* data) {
      tiling.for_each_square<Transform::kFrom, const T>(
          images, data, padding, tiles, channels, [&](int64_t i, const auto& cells) {
            to_points<Transform, T>(stage[i], stage.plane_stride, cells, channels.size);
          });
    });
  };
  return {source, read, std::bind_front(&Tiling::region, tiling)};
}

StagedOperand written_tiles(const Tensor& target, Tiling tiling, const float* bias) {
  const auto write = [=](const Tensor& images, const Stage& stage, Span tiles, Span channels) {
    visit_stored(images, [&]<class T>(T* data) {
      tiling.for_each_square<kOutputs, T>(
          images, data, {0, 0}, tiles, channels, [&](int64_t i, const auto& cells) {
            from_points<ToOutputs, T>(cells, stage[i], stage.plane_stride, channels.size,
                                      bias != nullptr ? bias + channels.first : nullptr);
          });
    });
  };
  return {target, write, std::bind_front(&Tiling::region, tiling)};
}

Patch filter_region(const Tensor& weight, Span filters, Span channels) {
  return region_of(weight, weight.size(1), {filters.first * kFilterSize, filters.size * kFilterSize},
                   channels);
}

Patch transposed_filter_region(const Tensor& weight, Span channels, Span filters) {
  return filter_region(weight, filters, channels);
}

template <class T>
Cells<T, kTaps> taps_from(T* first, int64_t step) {
  Cells<T, kTaps> cells;
  for (int64_t tap = 0; tap < kFilterSize; ++tap) cells[tap] = first + tap * step;
  return cells;
}

/// Makes blocks of [output channels, input channels], with each filter turned by half a circle.
void read_turned_filters(const Tensor& weight, const Stage& stage, Span filters, Span channels) {
  const int64_t step = weight.size(1);
  visit_stored(weight, [&]<class T>(const T* data) {
    for (int64_t i = 0; i < filters.size; ++i) {
      const T* last_tap = data + ((filters.first + i + 1) * kFilterSize - 1) * step + channels.first;
      to_points<FromTaps, T>(stage[i], stage.plane_stride, taps_from(last_tap, -step), channels.size);
    }
  });
}

/// Makes blocks of [input channels, output channels].
void read_transposed_filters(const Tensor& weight, const Stage& stage, Span channels, Span filters) {
  constexpr int64_t kChannelsAtOnce = 32;
  constexpr int64_t kTapSize = (kChannelsAtOnce + 1) * kBlockColumns;
  alignas(kCacheLine) std::array<float, kFilterSize * kTapSize> taps;
  const int64_t step = weight.size(1);
  for (int64_t c = 0; c < channels.size; c += kChannelsAtOnce) {
    for (int64_t f = 0; f < filters.size; f += kBlockColumns) {
      const int64_t rows = std::min(kChannelsAtOnce, channels.size - c);
      const int64_t columns = std::min(kBlockColumns, filters.size - f);
      visit_stored(weight, [&]<class T>(const T* data) {
        const T* first = data + (filters.first + f) * kFilterSize * step + channels.first + c;
        for (int64_t tap = 0; tap < kFilterSize; ++tap)
          pack_transposed<false, T>({&taps[tap * kTapSize], 0},
                                    {first + tap * step, kFilterSize * step, columns, rows});
      });
      for (int64_t i = 0; i < rows; ++i) {
        to_points<FromTaps, float>(stage[c + i] + f, stage.plane_stride,
                                   taps_from<const float>(&taps[i * kBlockColumns], kTapSize),
                                   std::max(columns, kPackSize));
      }
    }
  }
}

void write_filters(const Tensor& weight, const Stage& stage, Span filters, Span channels) {
  const int64_t step = weight.size(1);
  float* first = weight.data_ptr<float>() + filters.first * kFilterSize * step + channels.first;
  for (int64_t i = 0; i < filters.size; ++i) {
    from_points<ToTaps, float>(taps_from(first + i * kFilterSize * step, step), stage[i], stage.plane_stride,
                               channels.size, nullptr);
  }
}

/// With `turned`, the weight's two kinds of channels change places, which gives the input's gradient.
void convolve(const Tensor& out, const Tensor& images, const Tensor& weight, const float* bias,
              Padding padding, bool turned) {
  const Tiling tiling(out);
  run_staged_product({.planes = kPlanes,
                      .rows = tiling.count,
                      .depth = images.size(1),
                      .columns = out.size(1),
                      .sums_over_batch = false,
                      .left = read_tiles<FromInputs>(images, tiling, padding),
                      .right = turned
                                   ? StagedOperand{weight, read_turned_filters, filter_region}
                                   : StagedOperand{weight, read_transposed_filters, transposed_filter_region},
                      .result = written_tiles(out, tiling, bias)});
}

void correlate(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x, Padding padding) {
  const Tiling tiling(grad_y);
  run_staged_product({.planes = kPlanes,
                      .rows = grad_y.size(1),
                      .depth = tiling.count,
                      .columns = x.size(1),
                      .sums_over_batch = true,
                      .left = read_tiles<FromOutputs>(grad_y, tiling, {0, 0}),
                      .right = read_tiles<FromInputs>(x, tiling, padding),
                      .result = {grad_weight, write_filters, filter_region}});
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

HWY_EXPORT_T(kConvolve, winograd::convolve);
HWY_EXPORT_T(kCorrelate, winograd::correlate);

bool suits_winograd(const Tensor& y, const Tensor& weight, const kernels::ConvGeometry& geometry) {
  constexpr std::array<int64_t, 2> kOnes = {1, 1};
  if (weight.size(2) != 3 || weight.size(3) != 3 || geometry.stride != kOnes || geometry.dilation != kOnes ||
      geometry.groups != 1 || std::min(weight.size(0), weight.size(1)) < kMinStageColumns) {
    return false;
  }
  // A tile costs the multiplications of four pixels, and the filters' transform those of a few tiles.
  const int64_t tiles = y.size(0) * ceil_div(y.size(2), 4) * ceil_div(y.size(3), 4);
  return y.numel() / y.size(1) >= 6 * (tiles + 4);
}

void winograd_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                   const kernels::ConvGeometry& geometry) {
  HWY_DYNAMIC_DISPATCH_T(kConvolve)(y, x, weight, bias.defined() ? bias.data_ptr<float>() : nullptr,
                                    geometry.padding, false);
}

void winograd_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                             const kernels::ConvGeometry& geometry) {
  const auto [rows, columns] = geometry.padding;
  HWY_DYNAMIC_DISPATCH_T(kConvolve)(grad_x, grad_y, weight, nullptr, {2 - rows, 2 - columns}, true);
}

void winograd_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                              const kernels::ConvGeometry& geometry) {
  HWY_DYNAMIC_DISPATCH_T(kCorrelate)(grad_weight, grad_y, x, geometry.padding);
}

}  // namespace ramet::cpu
#endif
