// Matrix products, through oneDNN.

#include <ramet/core/cpu/onednn.h>
#include <ramet/core/cpu/plain_products.h>
#include <ramet/core/kernels/matrix_layout.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_making.h>

namespace ramet::cpu {
namespace {

Tensor as_matrices(const Tensor& x) {
  const kernels::MatrixLayout layout = kernels::matrix_layout(x);
  Dims strides = layout.row_major ? Dims{layout.line_stride, 1} : Dims{1, layout.line_stride};
  if (x.dim() == 3) strides.insert(0, layout.batch_stride);
  return with_strides(x, strides);
}

void tuned_matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias) {
  Dims bias_sizes = Dims::filled(out.sizes().size(), 1);
  bias_sizes.back() = out.size(-1);
  const Tensor row =
      bias.defined() ? alias(bias, bias_sizes, dense_strides(bias_sizes), bias.storage_offset()) : bias;
  widening_if_needed(out, a, b, [&](const Tensor& result, const Tensor& first, const Tensor& second) {
    const Tensor dst = with_strides(result, dense_strides(result.sizes()));
    const Tensor left = as_matrices(first);
    const Tensor right = as_matrices(second);
    const std::array<PrimitiveArgument, 4> arguments = {
        {{DNNL_ARG_DST, dst}, {DNNL_ARG_SRC, left}, {DNNL_ARG_WEIGHTS, right}, {DNNL_ARG_BIAS, row}}};
    return run_primitive(
        {"matmul", {}}, arguments, out.numel() * a.size(-1), [&](const auto& engine, const auto& attributes) {
          return dnnl::matmul::primitive_desc(engine, describe_for_onednn(left), describe_for_onednn(right),
                                              describe_for_onednn(row), describe_for_onednn(dst), attributes);
        });
  });
}

void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias,
            kernels::Activation activation) {
  a.dtype() == kFloat64 ? plain_matmul(out, a, b, bias) : tuned_matmul(out, a, b, bias);
  // oneDNN's own ReLU would turn a NaN into zero, and so hide a run that has diverged.
  if (activation == kernels::Activation::Relu) out.relu_();
}

RAMET_REGISTER_KERNEL(matmul, CPU, matmul);

}  // namespace
}  // namespace ramet::cpu
