#pragma once

#include <ramet/onnx/graph.h>
#include <ramet/onnx/number.h>

namespace ramet::onnx {

/// A forward sees sizes as plain integers, so a trace does not say where a number came from. This finds a
/// formula over the sizes of the graph's tensors that gives the number in every probe.
class Formulas {
 public:
  /// Lets later formulas use the sizes of `tensor`.
  void offer(const Wire& tensor, const Numbers& sizes);
  /// An int64 or a float64 without dimensions. It is an error if no formula fits.
  Wire compute(const Number& number) const;

 private:
  /// A size that varies unlike any before it.
  struct Size {
    Number number;
    Wire tensor;
    int64_t dim;

    Wire read() const;
  };

  std::optional<Wire> fit_polynomial(const Number& number) const;
  std::optional<Wire> fit_quotient(const Number& number) const;
  std::optional<Wire> fit_power(const Number& number) const;

  std::vector<Size> sizes_;
};

}  // namespace ramet::onnx
