// A functor is generic over its value type. On a type whose arithmetic calls ops, the derivative that its
// kernels compute is recorded by autograd, so no elementwise op needs a second formula.

#include <ramet/core/autograd/second_order.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/functor_formulas.h>

namespace ramet {
namespace formulas {
namespace {

/// A number or a tensor. The result of a comparison is one too.
class Term {
 public:
  explicit Term(double number) : number_(number) {}
  explicit Term(Tensor tensor) : tensor_(std::move(tensor)) {}

  bool is_number() const { return !tensor_.defined(); }
  double number() const { return number_; }
  const Tensor& tensor() const { return tensor_; }
  Operand operand() const { return is_number() ? Operand(number_) : Operand(tensor_); }

 private:
  Tensor tensor_;
  double number_ = 0;
};

template <class OnNumbers>
Term combine(const Term& a, const Term& b, OnNumbers on_numbers,
             Tensor (*on_tensors)(const Operand&, const Operand&)) {
  if (a.is_number() && b.is_number()) return Term(static_cast<double>(on_numbers(a.number(), b.number())));
  return Term(on_tensors(a.operand(), b.operand()));
}

Term map(const Term& x, double (*on_number)(double), Tensor (*on_tensor)(const Tensor&)) {
  return x.is_number() ? Term(on_number(x.number())) : Term(on_tensor(x.tensor()));
}

Term operator+(const Term& a, const Term& b) {
  return combine(a, b, std::plus(), [](const Operand& x, const Operand& y) { return add(x, y); });
}
Term operator-(const Term& a, const Term& b) {
  return combine(a, b, std::minus(), [](const Operand& x, const Operand& y) { return sub(x, y); });
}
Term operator*(const Term& a, const Term& b) { return combine(a, b, std::multiplies(), mul); }
Term operator/(const Term& a, const Term& b) { return combine(a, b, std::divides(), ramet::div); }
Term operator-(const Term& x) { return x.is_number() ? Term(-x.number()) : Term(neg(x.tensor())); }
Term operator==(const Term& a, const Term& b) { return combine(a, b, std::equal_to(), eq); }
Term operator<(const Term& a, const Term& b) { return combine(a, b, std::less(), lt); }
Term operator<=(const Term& a, const Term& b) { return combine(a, b, std::less_equal(), le); }
Term operator>(const Term& a, const Term& b) { return b < a; }
Term operator>=(const Term& a, const Term& b) { return b <= a; }

Term operator&&(const Term& a, const Term& b) {
  if (a.is_number()) return a.number() != 0 ? b : a;
  if (b.is_number()) return b.number() != 0 ? a : b;
  return Term(logical_and(a.tensor(), b.tensor()));
}

Term operator||(const Term& a, const Term& b) {
  if (a.is_number()) return a.number() != 0 ? a : b;
  if (b.is_number()) return b.number() != 0 ? b : a;
  return Term(logical_or(a.tensor(), b.tensor()));
}

Term select(const Term& condition, const Term& if_true, const Term& if_false) {
  if (condition.is_number()) return condition.number() != 0 ? if_true : if_false;
  return Term(where(condition.tensor(), if_true.operand(), if_false.operand()));
}

Term is_nan(const Term& x) {
  return x.is_number() ? Term(std::isnan(x.number()) ? 1 : 0) : Term(ramet::isnan(x.tensor()));
}
Term pow(const Term& a, const Term& b) {
  return combine(a, b, [](double x, double y) { return std::pow(x, y); }, ramet::pow);
}
Term exp(const Term& x) {
  return map(x, [](double v) { return std::exp(v); }, ramet::exp);
}
Term log(const Term& x) {
  return map(x, [](double v) { return std::log(v); }, ramet::log);
}
Term sin(const Term& x) {
  return map(x, [](double v) { return std::sin(v); }, ramet::sin);
}
Term cos(const Term& x) {
  return map(x, [](double v) { return std::cos(v); }, ramet::cos);
}
Term erf(const Term& x) {
  return map(x, [](double v) { return std::erf(v); }, ramet::erf);
}
Term signum(const Term& x) {
  return map(x, [](double v) { return functors::signum(v); }, sign);
}
/// The derivative of 1 / (1 + exp(-x)) would be NaN where the exponential overflows.
Term logistic(const Term& x) {
  return map(x, [](double v) { return functors::logistic(v); }, sigmoid);
}

/// The branch that a `select` discards would give 0 / 0 as its gradient.
Term divided_or_zero(const Term& a, const Term& b) {
  return Term(binary<functors::DivOrZero>("div", a.operand(), b.operand()));
}

template <class F, functors::Part P>
Term formula(const Term& grad, const Term& a, const Term& b, const functors::Constants<Term>& constants) {
  constexpr bool kIsLeft = P == functors::Part::Left;
  if constexpr (std::is_same_v<F, functors::NormRoot>) {
    return divided_or_zero(grad, Term(2) * a);
  } else if constexpr (std::is_same_v<F, functors::DivOrZero>) {
    return kIsLeft ? divided_or_zero(grad, b) : -grad * divided_or_zero(divided_or_zero(a, b), b);
  } else if constexpr (std::is_same_v<F, functors::Remainder> && !kIsLeft) {
    return -grad * Term(floor_divide(a.operand(), b.operand()));
  } else if constexpr (std::is_same_v<F, functors::Relu> || std::is_same_v<F, functors::LeakyRelu>) {
    // As in PyTorch, what comes before a rectifier gets a second derivative of zero, not none.
    return Term(autograd::flat_in(F::gradient(grad, a, constants).tensor(), a.tensor()));
  } else {
    return functors::apply<F, P>(grad, a, b, constants);
  }
}

using Formula = Term (*)(const Term&, const Term&, const Term&, const functors::Constants<Term>&);

template <class F, functors::Part P>
constexpr Formula formula_of() {
  if constexpr (functors::kComputesIn<F, P, double>) {
    return formula<F, P>;
  } else {
    return nullptr;
  }
}

template <functors::Part P, class... Functors>
constexpr auto table_of(functors::List<Functors...> /*all*/) {
  return std::array{formula_of<Functors, P>()...};
}

constexpr auto kLeftFormulas = table_of<functors::Part::Left>(functors::All());
constexpr auto kRightFormulas = table_of<functors::Part::Right>(functors::All());

}  // namespace
}  // namespace formulas

Tensor derivative_in_ops(int functor, functors::Part part, std::span<const Operand> inputs,
                         const FunctorConstants& constants) {
  using formulas::Term;
  const Tensor& grad = *inputs[0].tensor();
  const auto term = [&](const Operand& input) {
    if (input.tensor() == nullptr) return Term(input.number().to<double>());
    return Term(input.tensor()->to(kernels::compute_dtype(grad.dtype())));
  };
  const auto& table = part == functors::Part::Left ? formulas::kLeftFormulas : formulas::kRightFormulas;
  const Term result = table[functor](term(grad), term(inputs[1]), term(inputs.size() > 2 ? inputs[2] : 0),
                                     {term(constants.first), term(constants.second)});
  return result.is_number() ? full(grad.sizes(), result.number(), grad.options()) : result.tensor();
}

}  // namespace ramet
