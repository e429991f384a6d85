#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/nn/residual_stream.h>

namespace ramet::nn {

ResidualStream& ResidualStream::operator+=(Tensor branch) {
  value();
  waiting_ = std::move(branch);
  return *this;
}

Tensor ResidualStream::normalized(const LayerNorm& norm) {
  const detail::ModuleCall call(&norm);
  if (!has_forward_of<LayerNorm>(norm)) return call_forward(norm, value());
  auto [sum, rows] = add_layer_norm(sum_, std::exchange(waiting_, {}), norm.normalized_shape(), norm.weight,
                                    norm.bias, norm.options().eps);
  sum_ = std::move(sum);
  return rows;
}

Tensor ResidualStream::normalized(const RMSNorm& norm) {
  const detail::ModuleCall call(&norm);
  if (!has_forward_of<RMSNorm>(norm)) return call_forward(norm, value());
  auto [sum, rows] = add_rms_norm(sum_, std::exchange(waiting_, {}), norm.normalized_shape(), norm.weight,
                                  norm.options().eps);
  sum_ = std::move(sum);
  return rows;
}

Tensor ResidualStream::value() {
  if (waiting_.defined()) sum_ = sum_ + std::exchange(waiting_, {});
  return sum_;
}

}  // namespace ramet::nn
