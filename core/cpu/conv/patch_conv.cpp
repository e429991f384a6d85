#include <ramet/core/cpu/conv/direct_conv.h>
#include <ramet/core/cpu/conv/staged_product.h>
#include <ramet/core/cpu/convert.h>
#include <ramet/core/cpu/runtime/parallel.h>

#include <algorithm>

namespace ramet::cpu {
namespace {

using kernels::ConvGeometry;

/// Copies runs of a dense tensor's elements to float32.
class Reader {
 public:
  explicit Reader(const Tensor& tensor)
      : data_(static_cast<const std::byte*>(tensor.data_ptr())),
        element_size_(element_size(tensor.dtype())),
        convert_(converter_for(kFloat32, tensor.dtype())) {}

  void read(float* to, int64_t first, int64_t count) const {
    convert_(to, 1, data_ + first * element_size_, 1, count);
  }

 private:
  const std::byte* data_;
  int64_t element_size_;
  Converter convert_;
};

/// Each group is a plane. It reads blocks of [output pixels, filters].
StagedOperand read_pixels(const Tensor& y, int64_t groups) {
  const int64_t width = y.size(1);
  const auto read = [=](const Tensor& images, const Stage& stage, Span pixels, Span filters) {
    const Reader reader(images);
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = pixels.first * width + group * (width / groups) + filters.first;
      for (int64_t i = 0; i < pixels.size; ++i)
        reader.read(stage[i] + group * stage.plane_stride, first + i * width, filters.size);
    }
  };
  return {y, read, [=](const Tensor& images, Span pixels, Span filters) {
            return region_of(images, width, pixels, filters);
          }};
}

/// Reads blocks of [output pixels, patch size]. A patch has the order of a filter: row, column, channel.
class PatchReader {
 public:
  PatchReader(const Tensor& x, const Tensor& weight, const Tensor& y, const ConvGeometry& geometry)
      : reader_(x),
        geometry_(geometry),
        channels_(weight.size(1)),
        height_(x.size(2)),
        width_(x.size(3)),
        filter_width_(weight.size(3)),
        out_height_(y.size(2)),
        out_width_(y.size(3)) {}

  void read(const Tensor& /*x*/, const Stage& stage, Span pixels, Span part) const {
    for (int64_t done = 0; done < part.size;) {
      const int64_t channel = (part.first + done) % channels_;
      const Span channels{channel, std::min(channels_ - channel, part.size - done)};
      read_tap({stage.data + done, stage.row_stride, stage.plane_stride}, pixels,
               (part.first + done) / channels_, channels);
      done += channels.size;
    }
  }

  /// The input's rows that lie as far through the batch as the output's do.
  Patch region(const Tensor& x, Span pixels, Span /*part*/) const {
    const int64_t first = pixels.first / out_width_ * height_ / out_height_;
    const int64_t end = ceil_div(pixels.first + pixels.size, out_width_) * height_ / out_height_;
    const int64_t row_size = width_ * x.size(1);
    return region_of(x, row_size, {first, end - first}, {0, row_size});
  }

 private:
  void read_tap(const Stage& stage, Span pixels, int64_t tap, Span channels) const {
    const ConvGeometry& g = geometry_;
    const int64_t top = tap / filter_width_ * g.dilation[0] - g.padding[0];
    const int64_t left = tap % filter_width_ * g.dilation[1] - g.padding[1];
    for (int64_t i = 0; i < pixels.size; ++i) {
      const int64_t out_row = (pixels.first + i) / out_width_;
      const int64_t row = top + out_row % out_height_ * g.stride[0];
      const int64_t column = left + (pixels.first + i) % out_width_ * g.stride[1];
      const bool inside = row >= 0 && row < height_ && column >= 0 && column < width_;
      const int64_t pixel = (out_row / out_height_ * height_ + row) * width_ + column;
      for (int64_t group = 0; group < g.groups; ++group) {
        float* to = stage[i] + group * stage.plane_stride;
        if (inside) {
          reader_.read(to, (pixel * g.groups + group) * channels_ + channels.first, channels.size);
        } else {
          std::fill_n(to, channels.size, 0.0F);
        }
      }
    }
  }

  Reader reader_;
  ConvGeometry geometry_;
  int64_t channels_, height_, width_;
  int64_t filter_width_;
  int64_t out_height_, out_width_;
};

StagedOperand written_filters(const Tensor& target, int64_t groups) {
  const int64_t patch_size = target.numel() / target.size(0);
  const auto write = [=](const Tensor& weight, const Stage& stage, Span filters, Span part) {
    for (int64_t group = 0; group < groups; ++group) {
      float* to = weight.data_ptr<float>() + (group * weight.size(0) / groups + filters.first) * patch_size +
                  part.first;
      for (int64_t i = 0; i < filters.size; ++i)
        std::copy_n(stage[i] + group * stage.plane_stride, part.size, to + i * patch_size);
    }
  };
  return {target, write, [=](const Tensor& weight, Span filters, Span part) {
            return region_of(weight, patch_size, filters, part);
          }};
}

}  // namespace

void patch_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                           const ConvGeometry& geometry) {
  const int64_t filters = grad_y.size(1);
  const PatchReader patches(x, grad_weight, grad_y, geometry);
  run_staged_product({.planes = geometry.groups,
                      .rows = filters / geometry.groups,
                      .depth = grad_y.numel() / filters,
                      .columns = grad_weight.numel() / filters,
                      .sums_over_batch = true,
                      .left = read_pixels(grad_y, geometry.groups),
                      .right = {x, std::bind_front(&PatchReader::read, &patches),
                                std::bind_front(&PatchReader::region, &patches)},
                      .result = written_filters(grad_weight, geometry.groups)});
}

}  // namespace ramet::cpu
