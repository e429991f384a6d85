#pragma once

#include <ramet/nn/call_forward.h>
#include <ramet/nn/normalization.h>

namespace ramet::nn {

/// The running sum of a network whose branches each start with a norm. An addition waits for the next norm,
/// and the two run as one op unless the norm is a subclass with a `forward` of its own.
///
///     stream += mlp(stream.normalized(*norm));  // x = x + mlp(norm(x))
class ResidualStream {
 public:
  explicit ResidualStream(Tensor start) : sum_(std::move(start)) {}

  /// `branch` must not be changed in place before the stream is next read.
  ResidualStream& operator+=(Tensor branch);

  /// For a matrix product: under an `AutocastGuard` it may be rounded to bfloat16 already.
  Tensor normalized(const LayerNorm& norm);
  Tensor normalized(const RMSNorm& norm);
  template <class Norm>
    requires std::derived_from<Norm, LayerNorm> || std::derived_from<Norm, RMSNorm>
  Tensor normalized(const Norm& norm) {
    detail::remember_class<Norm>();
    using Base = std::conditional_t<std::derived_from<Norm, LayerNorm>, LayerNorm, RMSNorm>;
    return normalized(static_cast<const Base&>(norm));
  }
  Tensor value();

 private:
  Tensor sum_;
  Tensor waiting_;
};

}  // namespace ramet::nn
