#pragma once

#include <ramet/core/scalar.h>

#include <algorithm>
#include <cmath>
#include <span>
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
  Number(T value) : first_(static_cast<Sample>(value)) {}
  Number(Scalar value)
      : Number(value.dtype() == kFloat64 ? value.to<Sample>() : static_cast<Sample>(value.to<int64_t>())) {}
  explicit Number(std::vector<Sample> samples) : first_(samples[0]), varying_(std::move(samples)) {}

  std::span<const Sample> samples() const { return varying_.empty() ? std::span(&first_, 1) : varying_; }
  Sample operator[](size_t probe) const { return varying_.empty() ? first_ : varying_[probe]; }
  Sample lowest() const { return std::ranges::min(samples()); }
  bool is_fixed() const { return *this == first_; }
  bool is_whole() const {
    return std::ranges::all_of(samples(), [](Sample x) { return std::isfinite(x) && x == std::floor(x); });
  }

  static Number combine(const Number& a, const Number& b, Sample (*function)(Sample, Sample)) {
    Number result = function(a.first_, b.first_);
    result.varying_.resize(std::max(a.varying_.size(), b.varying_.size()));
    for (size_t i = 0; i < result.varying_.size(); ++i) result.varying_[i] = function(a[i], b[i]);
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
    for (size_t i = 0; i < std::max(a.samples().size(), b.samples().size()); ++i) {
      if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) return false;
    }
    return true;
  }

 private:
  Sample first_;
  // Empty while all probes agree. Most numbers never vary, and a deep model has many thousands.
  std::vector<Sample> varying_;
};

using Numbers = std::vector<Number>;
using Samples = std::vector<Number::Sample>;

}  // namespace ramet::onnx
