// Convolutions of images with few channels. The input rows under one row of the output are interleaved into a
// strip of [column, filter row, channel]. There each pixel's patch is one run of numbers, which overlaps the
// next pixel's, so the strip is the left factor of a matrix product as it stands.

#include <ramet/core/cpu/conv/direct_conv.h>
#include <ramet/core/cpu/conv/staged_plan.h>
#include <ramet/core/cpu/convert.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops/factories.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/conv/thin_conv.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/block_walk-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::ConvGeometry;

/// The output's rows, cut into runs of pixels that are short enough for the first cache.
class Strips {
 public:
  Strips(const Tensor& x, const Tensor& weight, const Tensor& y, const ConvGeometry& geometry)
      : images_(x.to(kFloat32)),
        data_(images_.data_ptr<float>()),
        geometry_(geometry),
        channels_(x.size(1)),
        height_(x.size(2)),
        width_(x.size(3)),
        filter_height_(weight.size(2)),
        filter_width_(weight.size(3)),
        out_height_(y.size(2)),
        out_width_(y.size(3)),
        runs_(out_width_, 64, 1) {}

  int64_t count() const { return images_.size(0) * out_height_ * runs_.parts(); }
  int64_t max_pixels() const { return runs_.longest(); }
  int64_t max_size() const { return columns_under(max_pixels()) * column_size(); }
  int64_t patch_size() const { return filter_width_ * column_size(); }
  int64_t patch_step() const { return geometry_.stride[1] * column_size(); }

  /// Returns the strip's pixels, numbered through the batch.
  Span gather(float* HWY_RESTRICT strip, int64_t index) const {
    const int64_t out_row = index / runs_.parts();
    const Span run = runs_[index % runs_.parts()];
    const float* const image = data_ + out_row / out_height_ * height_ * width_ * channels_;
    const int64_t top = out_row % out_height_ * geometry_.stride[0] - geometry_.padding[0];
    const int64_t left = run.first * geometry_.stride[1] - geometry_.padding[1];
    const int64_t columns = columns_under(run.size);
    const int64_t begin = std::max<int64_t>(-left, 0);
    const int64_t end = std::min(columns, width_ - left);
    const int64_t step = column_size();
    std::fill_n(strip, columns * step, 0.0F);
    for (int64_t i = 0; i < filter_height_; ++i) {
      const int64_t row = top + i * geometry_.dilation[0];
      if (row < 0 || row >= height_) continue;
      for (int64_t c = 0; c < channels_; ++c) {
        const float* from = image + row * width_ * channels_ + c;
        float* to = strip + i * channels_ + c;
        HWY_UNROLL(4)
        for (int64_t column = begin; column < end; ++column)
          to[column * step] = from[(left + column) * channels_];
      }
    }
    return {out_row * out_width_ + run.first, run.size};
  }

 private:
  int64_t column_size() const { return filter_height_ * channels_; }
  int64_t columns_under(int64_t pixels) const { return (pixels - 1) * geometry_.stride[1] + filter_width_; }

  Tensor images_;
  const float* data_;
  ConvGeometry geometry_;
  int64_t channels_, height_, width_;
  int64_t filter_height_, filter_width_;
  int64_t out_height_, out_width_;
  Partition runs_;
};

/// A weight in the order of a patch, with its filters last.
Tensor by_patch(const Tensor& weight) { return weight.permute({3, 2, 1, 0}); }

int64_t whole_packs(int64_t size) { return ceil_div(size, kPackSize) * kPackSize; }

/// Fetches the output's pixels for the next strip, which follow this one's.
Prefetcher fetch_ahead(const std::byte* pixels, int64_t bytes, const BlockWalk& walk) {
  return {Patch{.data = pixels + bytes, .element_size = 1, .count = 1, .length = bytes}, walk.steps()};
}

/// Closes the gaps between the pixels. A pixel's last pack spills into the next one, which is written later.
template <class T>
void store_pixels(T* out, const float* sums, int64_t pixels, int64_t filters) {
  const int64_t stride = whole_packs(filters);
  for (int64_t i = 0; i < pixels; ++i) {
    const int64_t count = std::min(stride, (pixels - i) * filters);
    for_each_pack<T>(count, [=](int64_t c, auto lanes) {
      lanes.store(out + i * filters + c, AllLanes::load(sums + i * stride + c));
    });
  }
}

void convolve_strips(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                     const ConvGeometry& geometry) {
  const Strips strips(x, weight, y, geometry);
  const int64_t filters = y.size(1);
  const int64_t stride = whole_packs(filters);
  // The bias is the last row.
  const Tensor factor = zeros({strips.patch_size() + 1, stride}, {kFloat32, y.device()});
  const Tensor used = factor.narrow(1, 0, filters);
  used.narrow(0, 0, strips.patch_size()).copy_(by_patch(weight).reshape({-1, filters}));
  if (bias.defined()) used.select(0, -1).copy_(bias);

  const bool in_place = y.dtype() == kFloat32 && stride == filters;
  const int64_t pixel_bytes = filters * element_size(y.dtype());
  auto* const all_pixels = static_cast<std::byte*>(y.data_ptr());
  const float* const weights = factor.data_ptr<float>();
  const int64_t cost = strips.max_pixels() * stride * strips.patch_size() / 8;
  parallel_for(y.device(), strips.count(), cost, [&](int64_t begin, int64_t end) {
    std::vector<float> strip(strips.max_size());
    std::vector<float> sums(in_place ? 0 : strips.max_pixels() * stride);
    for (int64_t index = begin; index < end; ++index) {
      const Span pixels = strips.gather(strip.data(), index);
      std::byte* out = all_pixels + pixels.first * pixel_bytes;
      const BlockWalk walk(pixels.size, strips.patch_size(), stride);
      Prefetcher prefetcher = fetch_ahead(out, pixels.size * pixel_bytes, walk);
      walk.multiply({.out = in_place ? reinterpret_cast<float*>(out) : sums.data(),
                     .out_stride = stride,
                     .a = strip.data(),
                     .a_row_step = strips.patch_step(),
                     .a_depth_step = 1,
                     .b = weights,
                     .b_stride = stride,
                     .depth = strips.patch_size(),
                     .addend = bias.defined() ? weights + strips.patch_size() * stride : nullptr},
                    {&prefetcher, 1});
      if (in_place) continue;
      y.dtype() == kFloat32
          ? store_pixels(reinterpret_cast<float*>(out), sums.data(), pixels.size, filters)
          : store_pixels(reinterpret_cast<BFloat16*>(out), sums.data(), pixels.size, filters);
    }
  });
}

void correlate_strips(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                      const ConvGeometry& geometry) {
  const Strips strips(x, grad_weight, grad_y, geometry);
  const int64_t filters = grad_y.size(1);
  const int64_t stride = whole_packs(filters);
  const int64_t size = strips.patch_size() * stride;
  const Partition shares(strips.count(), std::max<int64_t>(ceil_div(strips.count(), 64), 16), 1);
  const Tensor partials = empty({shares.parts(), size}, {kFloat32, x.device()});

  // The last pack of a pixel may reach into the next pixel, but not beyond the tensor.
  const bool in_place = grad_y.dtype() == kFloat32;
  const Converter convert = converter_for(kFloat32, grad_y.dtype());
  const int64_t pixel_bytes = filters * element_size(grad_y.dtype());
  const auto* const all_grads = static_cast<const std::byte*>(grad_y.data_ptr());
  parallel_for_each(
      x.device(), shares.parts(), shares.longest() * strips.max_pixels() * size / 8, [&](int64_t part) {
        std::vector<float> strip(strips.max_size());
        std::vector<float> widened(strips.max_pixels() * filters + kPackSize);
        float* sums = partials.data_ptr<float>() + part * size;
        const Span share = shares[part];
        for (int64_t index = share.first; index < share.first + share.size; ++index) {
          const Span pixels = strips.gather(strip.data(), index);
          const std::byte* grads = all_grads + pixels.first * pixel_bytes;
          const BlockWalk walk(strips.patch_size(), pixels.size, stride);
          Prefetcher prefetcher = fetch_ahead(grads, pixels.size * pixel_bytes, walk);
          if (!in_place || (pixels.first + pixels.size) * filters + kPackSize > grad_y.numel()) {
            convert(widened.data(), 1, grads, 1, pixels.size * filters);
            grads = reinterpret_cast<const std::byte*>(widened.data());
          }
          walk.multiply({.out = sums,
                         .out_stride = stride,
                         .a = strip.data(),
                         .a_row_step = 1,
                         .a_depth_step = strips.patch_step(),
                         .b = reinterpret_cast<const float*>(grads),
                         .b_stride = filters,
                         .depth = pixels.size,
                         .addend = index > share.first ? sums : nullptr,
                         .addend_stride = stride},
                        {&prefetcher, 1});
        }
      });
  const Tensor total =
      empty({grad_weight.size(3), grad_weight.size(2), x.size(1), stride}, partials.options());
  kernels::sum(total, partials, {.extent = shares.parts(), .inner = size}, 1);
  by_patch(grad_weight).copy_(total.narrow(3, 0, filters));
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

HWY_EXPORT(convolve_strips);
HWY_EXPORT(correlate_strips);

bool has_thin_input(const Tensor& weight, const kernels::ConvGeometry& geometry) {
  // The whole weight is read for each strip, so it has to stay in the second cache.
  return geometry.groups == 1 && geometry.dilation[1] == 1 && weight.size(1) <= 4 &&
         weight.numel() <= 1 << 15;
}

void thin_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
               const kernels::ConvGeometry& geometry) {
  HWY_DYNAMIC_DISPATCH(convolve_strips)(y, x, weight, bias, geometry);
}

void thin_conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                               const kernels::ConvGeometry& geometry) {
  HWY_DYNAMIC_DISPATCH(correlate_strips)(grad_weight, grad_y, x, geometry);
}

}  // namespace ramet::cpu
#endif
