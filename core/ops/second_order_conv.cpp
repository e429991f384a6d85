// sum(output * conv(images, filters)) is linear in each of the three. A convolution and its two gradients are
// that sum's derivatives, so the gradients of each of them are the other two.

#include <ramet/core/ops.h>
#include <ramet/core/ops/conv_support.h>
#include <ramet/core/ops/precision.h>

namespace ramet {

Tensor conv_derivative(std::string_view name, ConvRole role, const Dims& sizes, const ConvOperands& operands,
                       const kernels::ConvGeometry& geometry) {
  const size_t first = role == kConvOutput ? kConvImages : kConvOutput;
  const size_t second = role == kConvFilters ? kConvImages : kConvFilters;
  Op op(name, {operands[first], operands[second]});
  const DType dtype = operands[first].dtype();
  const Tensor a = operands[first].detach().contiguous(kChannelsLast);
  const Tensor b = operands[second].detach().to(dtype).contiguous(kChannelsLast);
  Tensor out = empty(sizes, a.options(), kChannelsLast);
  if (a.numel() == 0 || b.numel() == 0 || out.numel() == 0) {
    out.zero_();
  } else if (role == kConvOutput) {
    kernels::conv(out, a, b, {}, geometry);
  } else {
    (role == kConvImages ? kernels::conv_input_gradient : kernels::conv_weight_gradient)(out, a, b, geometry);
  }
  if (!needs_grad(operands[first], operands[second])) return out;

  op.record_differentiable(
      out, {operands[first], operands[second]},
      [=, saved = std::array{op.save(a), op.save(b)}](const Tensor& grad, const Node& node) {
        ConvOperands known;
        known[role] = grad;
        known[first] = node.input(0, saved[0].get());
        known[second] = node.input(1, saved[1].get());
        const auto gradient = [&](size_t input, size_t of) {
          if (!node.needs(input)) return Tensor();
          return conv_derivative(name, static_cast<ConvRole>(of), known[of].sizes(), known, geometry);
        };
        return Gradients{gradient(0, first), gradient(1, second)};
      });
  return out;
}

Gradients recorded_conv_gradients(const Node& node, ConvRole input_role, const Tensor& grad,
                                  const Tensor& input, const Tensor& filters,
                                  const kernels::ConvGeometry& geometry) {
  ConvOperands known;
  known[input_role] = node.input(0, input);
  known[input_role == kConvImages ? kConvOutput : kConvImages] = grad;
  known[kConvFilters] = node.input(1, filters);
  const auto gradient = [&](size_t edge, ConvRole role) {
    if (!node.needs(edge)) return Tensor();
    return conv_derivative(node.name(), role, node.edges()[edge].sizes, known, geometry);
  };
  return {gradient(0, input_role), gradient(1, kConvFilters),
          node.needs(2) ? sum(widened(grad), {0, 2, 3}) : Tensor()};
}

}  // namespace ramet
