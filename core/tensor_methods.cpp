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
Tensor Tensor::neg() const { return ramet::neg(*this); }
Tensor Tensor::sign() const { return ramet::sign(*this); }
Tensor Tensor::floor() const { return ramet::floor(*this); }
Tensor Tensor::ceil() const { return ramet::ceil(*this); }
Tensor Tensor::round() const { return ramet::round(*this); }
Tensor Tensor::reciprocal() const { return ramet::reciprocal(*this); }
Tensor Tensor::expm1() const { return ramet::expm1(*this); }
Tensor Tensor::log1p() const { return ramet::log1p(*this); }
Tensor Tensor::sin() const { return ramet::sin(*this); }
Tensor Tensor::cos() const { return ramet::cos(*this); }
Tensor Tensor::erf() const { return ramet::erf(*this); }
Tensor Tensor::logical_not() const { return ramet::logical_not(*this); }
Tensor Tensor::isnan() const { return ramet::isnan(*this); }
Tensor Tensor::isinf() const { return ramet::isinf(*this); }
Tensor Tensor::isfinite() const { return ramet::isfinite(*this); }
Tensor Tensor::add(const Operand& other, Scalar alpha) const { return ramet::add(*this, other, alpha); }
Tensor Tensor::sub(const Operand& other, Scalar alpha) const { return ramet::sub(*this, other, alpha); }
Tensor Tensor::mul(const Operand& other) const { return ramet::mul(*this, other); }
Tensor Tensor::div(const Operand& other) const { return ramet::div(*this, other); }
Tensor Tensor::eq(const Operand& other) const { return ramet::eq(*this, other); }
Tensor Tensor::ne(const Operand& other) const { return ramet::ne(*this, other); }
Tensor Tensor::lt(const Operand& other) const { return ramet::lt(*this, other); }
Tensor Tensor::le(const Operand& other) const { return ramet::le(*this, other); }
Tensor Tensor::gt(const Operand& other) const { return ramet::gt(*this, other); }
Tensor Tensor::ge(const Operand& other) const { return ramet::ge(*this, other); }
Tensor Tensor::logical_and(const Tensor& other) const { return ramet::logical_and(*this, other); }
Tensor Tensor::logical_or(const Tensor& other) const { return ramet::logical_or(*this, other); }
Tensor Tensor::logical_xor(const Tensor& other) const { return ramet::logical_xor(*this, other); }
Tensor Tensor::prod(const Dims& dims, bool keepdim) const { return ramet::prod(*this, dims, keepdim); }
Tensor Tensor::logsumexp(const Dims& dims, bool keepdim) const {
  return ramet::logsumexp(*this, dims, keepdim);
}
Tensor Tensor::var(const Dims& dims, bool unbiased, bool keepdim) const {
  return ramet::var(*this, dims, {.correction = unbiased ? 1 : 0, .keepdim = keepdim});
}
Tensor Tensor::std(const Dims& dims, bool unbiased, bool keepdim) const {
  return stddev(*this, dims, {.correction = unbiased ? 1 : 0, .keepdim = keepdim});
}
ValuesAndIndices Tensor::max(int64_t dim, bool keepdim) const { return ramet::max(*this, dim, keepdim); }
ValuesAndIndices Tensor::min(int64_t dim, bool keepdim) const { return ramet::min(*this, dim, keepdim); }
Tensor Tensor::flip(const Dims& dims) const { return ramet::flip(*this, dims); }
Tensor Tensor::tril(int64_t diagonal) const { return ramet::tril(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return ramet::triu(*this, diagonal); }
Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const {
  return ramet::scatter_add(*this, dim, index, source);
}
Tensor Tensor::index_add(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha) const {
  return ramet::index_add(*this, dim, index, source, alpha);
}
Tensor Tensor::mm(const Tensor& other) const { return ramet::mm(*this, other); }
Tensor Tensor::bmm(const Tensor& other) const { return ramet::bmm(*this, other); }
Tensor Tensor::dot(const Tensor& other) const { return ramet::dot(*this, other); }
Tensor Tensor::nan_to_num(double nan, std::optional<double> posinf, std::optional<double> neginf) const {
  return ramet::nan_to_num(*this, nan, posinf, neginf);
}
Tensor Tensor::new_empty(const Dims& sizes) const { return empty(sizes, {dtype(), device()}); }
Tensor Tensor::new_full(const Dims& sizes, Scalar value) const {
  return full(sizes, value, {dtype(), device()});
}
bool Tensor::equal(const Tensor& other) const { return ramet::equal(*this, other); }
bool Tensor::allclose(const Tensor& other, double rtol, double atol) const {
  return ramet::allclose(*this, other, rtol, atol);
}

}  // namespace ramet
