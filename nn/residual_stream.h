#pragma once

#include <ramet/nn/normalization.h>

namespace ramet::nn {

/// The running sum of a network whose branches each start with a norm. An addition waits for the next norm,
/// and the two run as one op.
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
  Tensor value();

 private:
  Tensor sum_;
  Tensor waiting_;
};

}  // namespace ramet::nn
