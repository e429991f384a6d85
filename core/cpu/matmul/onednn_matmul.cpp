#include <ramet/core/cpu/matmul/matmul.h>
#include <ramet/core/cpu/runtime/onednn.h>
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

}  // namespace

bool onednn_matmul(const Product& product) {
  const Tensor& bias = product.bias;
  const Tensor out = with_strides(product.out, dense_strides(product.out.sizes()));
  const Tensor a = as_matrices(product.a);
  const Tensor b = as_matrices(product.b);
  Dims bias_sizes = Dims::filled(out.sizes().size(), 1);
  bias_sizes.back() = out.size(-1);
  const Tensor row =
      bias.defined() ? alias(bias, bias_sizes, dense_strides(bias_sizes), bias.storage_offset()) : bias;
  const std::array<PrimitiveArgument, 4> arguments = {
      {{DNNL_ARG_DST, out}, {DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, row}}};
  return run_primitive(
      {product.accumulates ? "add_matmul" : "matmul", {}}, arguments, out.numel() * a.size(-1),
      [&](const dnnl::engine& engine, dnnl::primitive_attr attributes) {
        dnnl::post_ops afterwards;
        if (product.accumulates) afterwards.append_sum();
        attributes.set_post_ops(afterwards);
        return dnnl::matmul::primitive_desc(engine, describe_for_onednn(a), describe_for_onednn(b),
                                            describe_for_onednn(row), describe_for_onednn(out), attributes);
      });
}

}  // namespace ramet::cpu
