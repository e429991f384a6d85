#pragma once

#include <ramet/core/scalar.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace ramet::onnx {

/// A size or an argument of an op, with the value that it had in each probe: each trace at other input sizes.
/// Arithmetic goes probe by probe, and a single value stands for all.
class Number {
 public:
  /// Holds every int64 and every double.
  using Sample = long double;

  template <class T>
    requires std::is_arithmetic_v<T>
  Number(T value) : samples_{static_cast<Sample>(value)} {}
  Number(Scalar value)
      : Number(value.dtype() == kFloat64 ? value.to<Sample>() : static_cast<Sample>(value.to<int64_t>())) {}

  const std::vector<Sample>& samples() const { return samples_; }
  Sample operator[](size_t probe) const { return samples_[samples_.size() == 1 ? 0 : probe]; }
  Sample lowest() const { return std::ranges::min(samples_); }
  bool is_fixed() const { return *this == samples_[0]; }
  bool is_whole() const {
    return std::ranges::all_of(samples_, [](Sample x) { return std::isfinite(x) && x == std::floor(x); });
  }
  void append(const Number& other) {
    samples_.insert(samples_.end(), other.samples_.begin(), other.samples_.end());
  }

  static Number combine(const Number& a, const Number& b, Sample (*function)(Sample, Sample)) {
    Number result = a.samples_.size() == 1 ? b : a;
    for (size_t i = 0; i < result.samples_.size(); ++i) result.samples_[i] = function(a[i], b[i]);
    return result;
  }
  friend Number operator+(const Number& a, const Number& b) {
    return combine(a, b, [](Sample x, Sample y) { return x + y; });
  }
  friend Number operator-(const Number& a, const Number& b) {
    return combine(a, b, [](Sample x, Sample y) { return x - y; });
  }
  friend Number operator*(const Number& a, const Number& b) {
    return combine(a, b, [](Sample x, Sample y) { return x * y; });
  }
  friend Number operator/(const Number& a, const Number& b) {
    return combine(a, b, [](Sample x, Sample y) { return x / y; });
  }
  /// In every probe. NaN equals itself here.
  friend bool operator==(const Number& a, const Number& b) {
    for (size_t i = 0; i < std::max(a.samples_.size(), b.samples_.size()); ++i) {
      if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) return false;
    }
    return true;
  }

 private:
  std::vector<Sample> samples_;
};

using Numbers = std::vector<Number>;

}  // namespace ramet::onnx
