#include <ramet/core/cpu/matmul/plain_products.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/ops/factories.h>

namespace ramet::cpu {
namespace {

using kernels::ConvGeometry;

/// out += factor * row
void add_scaled(double* __restrict out, double factor, const double* row, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] += factor * row[i];
}

/// Pairs each output pixel with the input pixel under each tap of the kernel.
class ConvLoop {
 public:
  ConvLoop(const Tensor& x, const Tensor& weight, const Tensor& y, const ConvGeometry& geometry)
      : images(x.size(0)),
        taps(weight.size(2) * weight.size(3)),
        groups(geometry.groups),
        inputs(weight.size(1)),
        outputs(weight.size(0) / groups),
        x_(x.sizes()),
        y_(y.sizes()),
        kernel_width_(weight.size(3)),
        geometry_(geometry) {}

  /// Calls `body(x offset, y offset, group)` for the first channel of each group of each such pair.
  template <class Body>
  void for_each_pair(int64_t image, int64_t tap, const Body& body) const {
    for (int64_t row = 0; row < y_[2]; ++row) {
      const int64_t x_row = source(0, row, tap / kernel_width_);
      if (x_row < 0 || x_row >= x_[2]) continue;
      for (int64_t column = 0; column < y_[3]; ++column) {
        const int64_t x_column = source(1, column, tap % kernel_width_);
        if (x_column < 0 || x_column >= x_[3]) continue;
        const int64_t x_offset = ((image * x_[2] + x_row) * x_[3] + x_column) * x_[1];
        const int64_t y_offset = ((image * y_[2] + row) * y_[3] + column) * y_[1];
        for (int64_t group = 0; group < groups; ++group)
          body(x_offset + group * inputs, y_offset + group * outputs, group);
      }
    }
  }

  /// Of the `inputs` weights that join one output channel to one tap.
  int64_t weight_offset(int64_t group, int64_t output, int64_t tap) const {
    return ((group * outputs + output) * taps + tap) * inputs;
  }
  /// In weights laid out as [tap, input, output]: of the `outputs` weights that one input channel has at one
  /// tap.
  int64_t transposed_offset(int64_t group, int64_t input, int64_t tap) const {
    return ((tap * inputs + input) * groups + group) * outputs;
  }
  /// The multiplications for one image and one tap.
  int64_t cost() const { return y_.slice(1).product() * inputs; }

  int64_t images;
  int64_t taps;
  int64_t groups;
  int64_t inputs;   // Channels in a group.
  int64_t outputs;  // Channels in a group.

 private:
  int64_t source(size_t axis, int64_t position, int64_t tap) const {
    return position * geometry_.stride[axis] - geometry_.padding[axis] + tap * geometry_.dilation[axis];
  }

  Dims x_;
  Dims y_;
  int64_t kernel_width_;
  ConvGeometry geometry_;
};

}  // namespace

void plain_matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  const Tensor left = a.contiguous();
  const Tensor right = b.contiguous();
  const int64_t rows = a.size(-2);
  const int64_t depth = a.size(-1);
  const int64_t columns = b.size(-1);
  bias.defined() ? out.copy_(bias.detach()) : out.zero_();
  parallel_for_each(out.device(), out.numel() / columns, depth * columns, [&](int64_t row) {
    const double* factors = left.data_ptr<double>() + row * depth;
    const double* matrix = right.data_ptr<double>() + row / rows * depth * columns;
    double* line = out.data_ptr<double>() + row * columns;
    for (int64_t k = 0; k < depth; ++k) add_scaled(line, factors[k], matrix + k * columns, columns);
  });
}

void plain_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvGeometry& geometry) {
  const ConvLoop loop(x, weight, y, geometry);
  const Tensor by_input = weight.permute({2, 3, 1, 0}).contiguous();
  const auto* weights = by_input.data_ptr<double>();
  const auto* in = x.data_ptr<double>();
  auto* out = y.data_ptr<double>();
  bias.defined() ? y.copy_(bias.detach().view({-1, 1, 1})) : y.zero_();
  parallel_for_each(y.device(), loop.images, loop.taps * loop.cost(), [&](int64_t image) {
    for (int64_t tap = 0; tap < loop.taps; ++tap) {
      loop.for_each_pair(image, tap, [&](int64_t x_offset, int64_t y_offset, int64_t group) {
        for (int64_t i = 0; i < loop.inputs; ++i) {
          add_scaled(out + y_offset, in[x_offset + i], weights + loop.transposed_offset(group, i, tap),
                     loop.outputs);
        }
      });
    }
  });
}

void plain_conv_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                               const ConvGeometry& geometry) {
  const ConvLoop loop(grad_x, weight, grad_y, geometry);
  const auto* weights = weight.data_ptr<double>();
  const auto* grads = grad_y.data_ptr<double>();
  auto* out = grad_x.zero_().data_ptr<double>();
  parallel_for_each(grad_x.device(), loop.images, loop.taps * loop.cost(), [&](int64_t image) {
    for (int64_t tap = 0; tap < loop.taps; ++tap) {
      loop.for_each_pair(image, tap, [&](int64_t x_offset, int64_t y_offset, int64_t group) {
        for (int64_t o = 0; o < loop.outputs; ++o) {
          add_scaled(out + x_offset, grads[y_offset + o], weights + loop.weight_offset(group, o, tap),
                     loop.inputs);
        }
      });
    }
  });
}

void plain_conv_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                                const ConvGeometry& geometry) {
  const ConvLoop loop(x, grad_weight, grad_y, geometry);
  const auto* in = x.data_ptr<double>();
  const auto* grads = grad_y.data_ptr<double>();
  const Tensor by_input = zeros(grad_weight.permute({2, 3, 1, 0}).sizes(), x.options());
  auto* totals = by_input.data_ptr<double>();
  parallel_for_each(x.device(), loop.taps, loop.images * loop.cost(), [&](int64_t tap) {
    for (int64_t image = 0; image < loop.images; ++image) {
      loop.for_each_pair(image, tap, [&](int64_t x_offset, int64_t y_offset, int64_t group) {
        for (int64_t i = 0; i < loop.inputs; ++i) {
          add_scaled(totals + loop.transposed_offset(group, i, tap), in[x_offset + i], grads + y_offset,
                     loop.outputs);
        }
      });
    }
  });
  grad_weight.permute({2, 3, 1, 0}).copy_(by_input);
}

}  // namespace ramet::cpu
