// The methods that only forward to a function.

#include <ramet/core/ops.h>

namespace ramet {

Tensor Tensor::abs() const { return ramet::abs(*this); }
Tensor Tensor::exp() const { return ramet::exp(*this); }
Tensor Tensor::log() const { return ramet::log(*this); }
Tensor Tensor::sqrt() const { return ramet::sqrt(*this); }
Tensor Tensor::rsqrt() const { return ramet::rsqrt(*this); }
Tensor Tensor::square() const { return ramet::square(*this); }
Tensor Tensor::tanh() const { return ramet::tanh(*this); }
Tensor Tensor::sigmoid() const { return ramet::sigmoid(*this); }
Tensor Tensor::relu() const { return ramet::relu(*this); }
Tensor Tensor::pow(const Operand& exponent) const { return ramet::pow(*this, exponent); }
Tensor Tensor::clamp(std::optional<Scalar> min, std::optional<Scalar> max) const {
  return ramet::clamp(*this, min, max);
}
Tensor Tensor::masked_fill(const Tensor& mask, Scalar value) const {
  return ramet::masked_fill(*this, mask, value);
}
Tensor Tensor::matmul(const Tensor& other) const { return ramet::matmul(*this, other); }
Tensor Tensor::softmax(int64_t dim) const { return ramet::softmax(*this, dim); }
Tensor Tensor::log_softmax(int64_t dim) const { return ramet::log_softmax(*this, dim); }
Tensor Tensor::gather(int64_t dim, const Tensor& index) const { return ramet::gather(*this, dim, index); }
Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return ramet::index_select(*this, dim, index);
}
Tensor Tensor::sum(const Dims& dims, bool keepdim) const { return ramet::sum(*this, dims, keepdim); }
Tensor Tensor::mean(const Dims& dims, bool keepdim) const { return ramet::mean(*this, dims, keepdim); }
Tensor Tensor::amax(const Dims& dims, bool keepdim) const { return ramet::amax(*this, dims, keepdim); }
Tensor Tensor::amin(const Dims& dims, bool keepdim) const { return ramet::amin(*this, dims, keepdim); }
Tensor Tensor::all(const Dims& dims, bool keepdim) const { return ramet::all(*this, dims, keepdim); }
Tensor Tensor::any(const Dims& dims, bool keepdim) const { return ramet::any(*this, dims, keepdim); }
Tensor Tensor::max() const { return ramet::max(*this); }
Tensor Tensor::min() const { return ramet::min(*this); }
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return ramet::argmax(*this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return ramet::argmin(*this, dim, keepdim);
}
bool Tensor::equal(const Tensor& other) const { return ramet::equal(*this, other); }
bool Tensor::allclose(const Tensor& other, double rtol, double atol) const {
  return ramet::allclose(*this, other, rtol, atol);
}

}  // namespace ramet
