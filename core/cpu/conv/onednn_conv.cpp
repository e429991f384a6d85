#include <ramet/core/cpu/conv/onednn_conv.h>
#include <ramet/core/cpu/runtime/onednn.h>
#include <ramet/core/strides.h>

namespace ramet::cpu {
namespace {

using dnnl::memory;
using kernels::ConvGeometry;

/// Runs `tuned(out, a, b)` on the factors as they are if oneDNN is fast at their dtype, else on float32
/// copies.
template <class Tuned>
bool widening_if_needed(const Tensor& out, const Tensor& a, const Tensor& b, const Tuned& tuned) {
  if (a.dtype() == kFloat32) return tuned(out, a, b);
  if (a.dtype() == kBFloat16 && has_native_bfloat16() && tuned(out, a, b)) return true;
  const Tensor wide = out.dtype() == kFloat32 ? out : empty_like(out, kFloat32);
  if (!tuned(wide, a.to(kFloat32), b.to(kFloat32))) return false;
  if (!wide.is_same(out)) out.copy_(wide);
  return true;
}

/// The three tensors of a convolution, or their gradients, as oneDNN takes them.
class Convolution {
 public:
  Convolution(const Tensor& x, const Tensor& weight, const Tensor& y, const ConvGeometry& geometry)
      : x_(as_images(x)), weight_(as_images(weight)), y_(as_images(y)), geometry_(geometry) {
    if (geometry.groups == 1) return;
    Dims sizes = weight_.sizes();
    Dims strides = weight_.strides();
    sizes[0] /= geometry.groups;
    strides.insert(0, strides[0] * sizes[0]);
    sizes.insert(0, geometry.groups);
    weight_ = alias(weight_, sizes, strides, weight_.storage_offset());
  }

  bool forward(const Tensor& bias) const {
    return run("conv", Reference::Accept,
               {{DNNL_ARG_DST, y_}, {DNNL_ARG_SRC, x_}, {DNNL_ARG_WEIGHTS, weight_}, {DNNL_ARG_BIAS, bias}},
               [&](const auto& engine, const auto& attributes) {
                 return describe_forward(engine, attributes, bias);
               });
  }

  bool input_gradient(Reference reference) const {
    return run("conv_input_gradient", reference,
               {{DNNL_ARG_DIFF_SRC, x_}, {DNNL_ARG_DIFF_DST, y_}, {DNNL_ARG_WEIGHTS, weight_}},
               [&](const auto& engine, const auto& attributes) {
                 return describe_backward<dnnl::convolution_backward_data>(engine, attributes);
               });
  }

  bool weight_gradient() const {
    return run("conv_weight_gradient", Reference::Refuse,
               {{DNNL_ARG_DIFF_WEIGHTS, weight_}, {DNNL_ARG_DIFF_DST, y_}, {DNNL_ARG_SRC, x_}},
               [&](const auto& engine, const auto& attributes) {
                 return describe_backward<dnnl::convolution_backward_weights>(engine, attributes);
               });
  }

 private:
  static constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  static Tensor as_images(const Tensor& tensor) {
    return with_strides(tensor, dense_strides(tensor.sizes(), MemoryFormat::ChannelsLast));
  }

  bool run(std::string_view kind, Reference reference, std::initializer_list<PrimitiveArgument> arguments,
           const PrimitiveFactory& factory) const {
    const ConvGeometry& g = geometry_;
    const Dims settings = {g.stride[0],  g.stride[1],   g.padding[0],
                           g.padding[1], g.dilation[0], g.dilation[1]};
    return run_primitive({kind, settings, reference}, {arguments.begin(), arguments.size()},
                         y_.numel() / y_.size(1) * weight_.numel(), factory);
  }

  memory::dims stride() const { return {geometry_.stride[0], geometry_.stride[1]}; }
  memory::dims padding() const { return {geometry_.padding[0], geometry_.padding[1]}; }
  memory::dims gaps() const { return {geometry_.dilation[0] - 1, geometry_.dilation[1] - 1}; }

  /// The weights take whatever layout the primitive is fastest with.
  memory::desc any_layout(memory::data_type type) const {
    return {weight_.sizes().vec(), type, memory::format_tag::any};
  }

  /// Also the hint that the backward primitives need, which is why it takes every dtype from `y_`, always a
  /// factor's.
  dnnl::convolution_forward::primitive_desc describe_forward(const dnnl::engine& engine,
                                                             const dnnl::primitive_attr& attributes,
                                                             const Tensor& bias) const {
    const memory::desc dst = describe_for_onednn(y_);
    const memory::desc src(x_.sizes().vec(), dst.get_data_type(), x_.strides().vec());
    return {engine,
            dnnl::prop_kind::forward_training,
            kDirect,
            src,
            any_layout(dst.get_data_type()),
            describe_for_onednn(bias),
            dst,
            stride(),
            gaps(),
            padding(),
            padding(),
            attributes};
  }

  template <class Backward>
  typename Backward::primitive_desc describe_backward(const dnnl::engine& engine,
                                                      const dnnl::primitive_attr& attributes) const {
    return {engine,
            kDirect,
            describe_for_onednn(x_),
            any_layout(describe_for_onednn(weight_).get_data_type()),
            describe_for_onednn(y_),
            stride(),
            gaps(),
            padding(),
            padding(),
            describe_forward(engine, attributes, {}),
            attributes};
  }

  Tensor x_;
  Tensor weight_;
  Tensor y_;
  ConvGeometry geometry_;
};

/// Room for images like these with their padding.
Tensor empty_padded(const Tensor& images, const ConvGeometry& geometry) {
  const auto [rows, columns] = geometry.padding;
  return empty({images.size(0), images.size(1), images.size(2) + 2 * rows, images.size(3) + 2 * columns},
               images.options(), MemoryFormat::ChannelsLast);
}

Tensor without_padding(const Tensor& padded, const ConvGeometry& geometry) {
  const auto [rows, columns] = geometry.padding;
  return padded.slice(2, rows, padded.size(2) - rows).slice(3, columns, padded.size(3) - columns);
}

bool try_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                        const ConvGeometry& geometry, Reference reference) {
  return widening_if_needed(grad_x, grad_y, weight,
                            [&](const Tensor& out, const Tensor& grads, const Tensor& filters) {
                              return Convolution(out, filters, grads, geometry).input_gradient(reference);
                            });
}

}  // namespace

void onednn_conv(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const ConvGeometry& geometry) {
  widening_if_needed(y, x, weight, [&](const Tensor& out, const Tensor& images, const Tensor& filters) {
    return Convolution(images, filters, out, geometry).forward(bias);
  });
}

void onednn_input_gradient(const Tensor& grad_x, const Tensor& grad_y, const Tensor& weight,
                           const ConvGeometry& geometry) {
  if (try_input_gradient(grad_x, grad_y, weight, geometry, Reference::Refuse)) return;
  // oneDNN is fast at any dilation if the stride is 1 and there is no padding. So pad the input, and give the
  // outputs that the stride skips a gradient of zero.
  const Tensor padded = empty_padded(grad_x, geometry);
  Dims sizes = grad_y.sizes();
  for (int64_t axis = 0; axis < 2; ++axis)
    sizes[2 + axis] = padded.size(2 + axis) - (weight.size(2 + axis) - 1) * geometry.dilation[axis];
  const Tensor spread = empty(sizes, grad_y.options(), MemoryFormat::ChannelsLast);
  spread.zero_()
      .slice(2, 0, sizes[2], geometry.stride[0])
      .slice(3, 0, sizes[3], geometry.stride[1])
      .copy_(grad_y);
  try_input_gradient(padded, spread, weight, {{1, 1}, {0, 0}, geometry.dilation, geometry.groups},
                     Reference::Accept);
  grad_x.copy_(without_padding(padded, geometry));
}

bool onednn_weight_gradient(const Tensor& grad_weight, const Tensor& grad_y, const Tensor& x,
                            const ConvGeometry& geometry) {
  // For a padded image that is smaller than the kernel, oneDNN has only its reference loop.
  if (geometry.padding[0] + geometry.padding[1] > 0 &&
      (x.size(2) < grad_weight.size(2) || x.size(3) < grad_weight.size(3))) {
    const Tensor padded = empty_padded(x, geometry);
    without_padding(padded.zero_(), geometry).copy_(x);
    return onednn_weight_gradient(grad_weight, grad_y, padded,
                                  {geometry.stride, {0, 0}, geometry.dilation, geometry.groups});
  }
  return widening_if_needed(grad_weight, grad_y, x,
                            [&](const Tensor& out, const Tensor& grads, const Tensor& images) {
                              return Convolution(images, out, grads, geometry).weight_gradient();
                            });
}

}  // namespace ramet::cpu
