// Every formula is a line, slope * term + offset, in one simple term of the sizes.

#include <ramet/core/check.h>
#include <ramet/onnx/formulas.h>

namespace ramet::onnx {
namespace {

using Sample = Number::Sample;

constexpr int64_t kLargestDivisor = 256;
/// The forward may have computed a real number in float32.
constexpr Sample kRelativeTolerance = 1e-6;

struct Line {
  Sample slope;
  Sample offset;
  bool whole;

  Wire at(const Wire& term) const {
    if (whole) return term * static_cast<int64_t>(slope) + static_cast<int64_t>(offset);
    return term.to(kFloat64) * static_cast<double>(slope) + static_cast<double>(offset);
  }
};

/// Draws the line through the term's extremes, and checks it in all other probes.
std::optional<Line> fit_line(const Number& number, const Number& term) {
  const std::span<const Sample> terms = term.samples();
  const size_t low = std::ranges::min_element(terms) - terms.begin();
  const size_t high = std::ranges::max_element(terms) - terms.begin();
  if (std::ranges::none_of(terms, [&](Sample x) { return terms[low] < x && x < terms[high]; }))
    return std::nullopt;
  const Sample slope = (number[high] - number[low]) / (terms[high] - terms[low]);
  const Line line{slope, number[low] - slope * terms[low], number.is_whole() && term.is_whole()};
  if (line.whole && slope != std::floor(slope)) return std::nullopt;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Sample error = std::abs(slope * terms[i] + line.offset - number[i]);
    const Sample allowed =
        line.whole ? 0 : kRelativeTolerance * (std::abs(number[i]) + std::abs(line.offset));
    if (!(error <= allowed)) return std::nullopt;
  }
  return line;
}

}  // namespace

Wire Formulas::Size::read() const {
  return tensor.graph->add("Shape", {tensor}, {{"start", dim}, {"end", dim + 1}}, kInt64)[0].squeeze({0});
}

void Formulas::offer(const Wire& tensor, const Numbers& sizes) {
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    const Number& size = sizes[dim];
    const auto is_same = [&](const Size& known) { return known.number == size; };
    if (!size.is_fixed() && std::ranges::none_of(sizes_, is_same)) sizes_.push_back({size, tensor, dim});
  }
}

/// Such as T - 1, B * T or T + S.
std::optional<Wire> Formulas::fit_polynomial(const Number& number) const {
  for (const Size& a : sizes_) {
    if (a.number == number) return a.read();
  }
  for (const Size& a : sizes_) {
    if (const auto line = fit_line(number, a.number)) return line->at(a.read());
  }
  for (const Size& a : sizes_) {
    for (const Size& b : sizes_) {
      if (const auto line = fit_line(number, a.number * b.number)) return line->at(a.read() * b.read());
      if (const auto line = fit_line(number, a.number + b.number)) return line->at(a.read() + b.read());
      if (const auto line = fit_line(number, a.number - b.number)) return line->at(a.read() - b.read());
      for (const Size& c : sizes_) {
        if (const auto line = fit_line(number, a.number * b.number * c.number))
          return line->at(a.read() * b.read() * c.read());
      }
    }
  }
  return std::nullopt;
}

/// Such as T / 2, T % 8, or what T lacks of a multiple of 8.
std::optional<Wire> Formulas::fit_quotient(const Number& number) const {
  for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
    for (const Size& size : sizes_) {
      for (const int64_t rounding : {int64_t{0}, divisor - 1}) {
        const Number quotient = Number::combine(size.number + rounding, divisor,
                                                [](Sample x, Sample y) { return std::floor(x / y); });
        for (const int sign : {0, 1, -1}) {
          const auto line = fit_line(number - size.number * sign, quotient);
          if (!line) continue;
          const Wire read = size.read();
          const Wire steps = line->at((read + rounding) / read.scalar(divisor));
          return sign == 0 ? steps : steps + read.to(steps.dtype) * sign;
        }
      }
    }
  }
  return std::nullopt;
}

/// Such as 1 / sqrt(T).
std::optional<Wire> Formulas::fit_power(const Number& number) const {
  if (number.is_whole()) return std::nullopt;
  for (const Size& size : sizes_) {
    for (const double exponent : {-1.0, 0.5, -0.5}) {
      const auto line = fit_line(
          number, Number::combine(size.number, exponent, [](Sample x, Sample y) { return std::pow(x, y); }));
      if (!line) continue;
      const Wire base = size.read().to(kFloat64);
      return line->at(node("Pow", {base, base.scalar(exponent)}));
    }
  }
  return std::nullopt;
}

Wire Formulas::compute(const Number& number) const {
  for (const auto fit : {&Formulas::fit_polynomial, &Formulas::fit_power, &Formulas::fit_quotient}) {
    if (const std::optional<Wire> found = (this->*fit)(number)) return *found;
  }
  fail("one of its numbers varies from {} to {} with the dynamic sizes, by no formula that the export knows",
       static_cast<double>(number.lowest()), static_cast<double>(std::ranges::max(number.samples())));
}

}  // namespace ramet::onnx
