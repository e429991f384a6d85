#include <ramet/onnx/mappings.h>

#include <numbers>

namespace ramet::onnx {
namespace {

Wire unary(const Call& c, std::string_view type) { return node(type, {c.input(0)}); }
Wire binary(const Call& c, std::string_view type) { return node(type, {c.input(0), c.input(1)}); }
Wire rounded(const Call& c, std::string_view type) {
  return is_floating_point(c.dtype()) ? unary(c, type) : c.raw(0);
}

Wire compare(const Call& c, std::string_view type) {
  const DType dtype = compute_dtype(c.step().common_dtype);
  return predicate(type, {c.input(0, dtype), c.input(1, dtype)});
}

Wire logical(const Call& c, std::string_view type) {
  return predicate(type, {c.input(0, kBool), c.input(1, kBool)});
}

Wire as_real(const Call& c) { return c.input(0, promote_types(c.raw(0).dtype, kFloat32)); }

Wire relu(Call& c) {
  const Wire x = c.input(0);
  return is_floating_point(x.dtype) ? node("Relu", {x}) : node("Max", {x, x.scalar(0)});
}

/// In the forms that runtimes recognise and fuse.
Wire gelu(Call& c) {
  const Wire x = c.input(0);
  if (c.text("approximate") == "none")
    return x * (node("Erf", {x / x.scalar(std::numbers::sqrt2)}) + 1) * 0.5;
  const Wire cubic = x + node("Pow", {x, x.scalar(3)}) * 0.044715;
  return x * 0.5 * (node("Tanh", {cubic * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)}) + 1);
}

Wire prelu(Call& c) {
  Numbers along_channels(c.rank(), 1);
  if (c.rank() > 1 && c.rank(1) > 0) along_channels[1] = c.sizes(1)[0];
  return node("PRelu", {c.input(0), c.reshape(c.input(1), c.sizes(1), along_channels)});
}

Wire clamp(Call& c) {
  // ONNX's absent limits are finite, and would change an infinity.
  return node("Clip", {c.input(0), c.scalar(c.number("min")), c.scalar(c.number("max"))});
}

Wire remainder(Call& c) {
  const Wire a = c.input(0);
  const Wire b = c.input(1);
  if (!is_floating_point(a.dtype)) return node("Mod", {a, b});
  // For reals, ONNX has only the remainder with the sign of `a`.
  const Wire rest = node("Mod", {a, b}, {{"fmod", 1}});
  return where(predicate("Less", {rest * node("Sign", {b}), a.scalar(0)}), rest + b, rest);
}

Wire floor_divide(Call& c) {
  const Wire a = c.input(0);
  const Wire b = c.input(1);
  if (!is_floating_point(a.dtype)) return (a - remainder(c)) / b;
  // The remainder with the sign of `a` stays finite where `b` is not.
  const Wire rest = node("Mod", {a, b}, {{"fmod", 1}});
  const Wire one_less = predicate("Less", {rest * node("Sign", {b}), a.scalar(0)}).to(a.dtype);
  return where(predicate("Equal", {b, a.scalar(0)}), a / b, node("Round", {(a - rest) / b}) - one_less);
}

Wire is_finite(Call& c) {
  const Wire x = as_real(c);
  return predicate("Less", {node("Abs", {x}), x.scalar(kInfinity)});
}

}  // namespace

Mappings elementwise_mappings() {
  return {
      {"neg", [](Call& c) { return unary(c, "Neg"); }},
      {"abs", [](Call& c) { return unary(c, "Abs"); }},
      {"sign", [](Call& c) { return unary(c, "Sign"); }},
      {"floor", [](Call& c) { return rounded(c, "Floor"); }},
      {"ceil", [](Call& c) { return rounded(c, "Ceil"); }},
      {"round", [](Call& c) { return rounded(c, "Round"); }},
      {"square", [](Call& c) { return c.input(0) * c.input(0); }},
      {"sqrt", [](Call& c) { return unary(c, "Sqrt"); }},
      {"rsqrt", [](Call& c) { return node("Reciprocal", {unary(c, "Sqrt")}); }},
      {"reciprocal", [](Call& c) { return unary(c, "Reciprocal"); }},
      {"exp", [](Call& c) { return unary(c, "Exp"); }},
      {"expm1", [](Call& c) { return unary(c, "Exp") + -1; }},
      {"log", [](Call& c) { return unary(c, "Log"); }},
      {"log1p", [](Call& c) { return node("Log", {c.input(0) + 1}); }},
      {"sin", [](Call& c) { return unary(c, "Sin"); }},
      {"cos", [](Call& c) { return unary(c, "Cos"); }},
      {"tanh", [](Call& c) { return unary(c, "Tanh"); }},
      {"erf", [](Call& c) { return unary(c, "Erf"); }},
      {"sigmoid", [](Call& c) { return unary(c, "Sigmoid"); }},
      {"relu", relu},
      {"leaky_relu",
       [](Call& c) { return node("LeakyRelu", {c.input(0)}, {{"alpha", c.real("negative_slope")}}); }},
      {"elu", [](Call& c) { return node("Elu", {c.input(0)}, {{"alpha", c.real("alpha")}}); }},
      {"prelu", prelu},
      {"gelu", gelu},
      {"silu", [](Call& c) { return c.input(0) * unary(c, "Sigmoid"); }},
      {"softplus", [](Call& c) { return unary(c, "Softplus"); }},
      {"clamp", clamp},

      {"add", [](Call& c) { return c.input(0) + c.scaled(c.input(1), c.number("alpha")); }},
      {"sub", [](Call& c) { return c.input(0) - c.scaled(c.input(1), c.number("alpha")); }},
      {"mul", [](Call& c) { return binary(c, "Mul"); }},
      {"div", [](Call& c) { return binary(c, "Div"); }},
      {"pow", [](Call& c) { return binary(c, "Pow"); }},
      {"maximum", [](Call& c) { return binary(c, "Max"); }},
      {"minimum", [](Call& c) { return binary(c, "Min"); }},
      {"remainder", remainder},
      {"floor_divide", floor_divide},
      {"lerp", [](Call& c) { return c.input(0) + c.scaled(c.input(1) - c.input(0), c.number("weight")); }},

      {"eq", [](Call& c) { return compare(c, "Equal"); }},
      {"ne", [](Call& c) { return predicate("Not", {compare(c, "Equal")}); }},
      {"lt", [](Call& c) { return compare(c, "Less"); }},
      {"le", [](Call& c) { return compare(c, "LessOrEqual"); }},
      {"gt", [](Call& c) { return compare(c, "Greater"); }},
      {"ge", [](Call& c) { return compare(c, "GreaterOrEqual"); }},
      {"logical_and", [](Call& c) { return logical(c, "And"); }},
      {"logical_or", [](Call& c) { return logical(c, "Or"); }},
      {"logical_xor", [](Call& c) { return logical(c, "Xor"); }},
      {"logical_not", [](Call& c) { return predicate("Not", {c.input(0, kBool)}); }},
      {"isnan", [](Call& c) { return predicate("IsNaN", {as_real(c)}); }},
      {"isinf", [](Call& c) { return predicate("IsInf", {as_real(c)}); }},
      {"isfinite", is_finite},
      {"where", [](Call& c) { return where(c.raw(0), c.input(1), c.input(2)); }},
      {"masked_fill", [](Call& c) { return where(c.raw(1), c.scalar(c.number("value")), c.input(0)); }},
      {"to", [](Call& c) { return c.raw(0); }},
  };
}

}  // namespace ramet::onnx
