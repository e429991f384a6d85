#include <ramet/core/check.h>
#include <ramet/onnx/call.h>

namespace ramet::onnx {
namespace {

void check_fixed(const Number& number, std::string_view role) {
  RAMET_CHECK(number.is_fixed(), "{} varies with the dynamic sizes, but ONNX needs it fixed", role);
}

int64_t nearest_int64(Number::Sample value) {
  using Limits = std::numeric_limits<int64_t>;
  if (std::isnan(value)) return 0;
  return static_cast<int64_t>(std::clamp<Number::Sample>(value, Limits::min(), Limits::max()));
}

}  // namespace

DType compute_dtype(DType dtype) {
  return is_floating_point(dtype) ? promote_types(dtype, kFloat32) : kInt64;
}

int64_t fixed(const Number& number, std::string_view role) {
  check_fixed(number, role);
  return nearest_int64(number[0]);
}

float fixed_real(const Number& number, std::string_view role) {
  check_fixed(number, role);
  return static_cast<float>(number[0]);
}

Wire Call::input(size_t input, std::optional<DType> wanted) const {
  if (!has(input)) return {};
  const std::optional<Number>& given = step_.inputs[input].number;
  return given ? scalar(*given, wanted) : raw(input).to(wanted.value_or(dtype()));
}

const Numbers& Call::sizes(size_t input) const {
  return trace_.values[step_.inputs[input].value.value()].sizes;
}

const Attribute& Call::attribute(std::string_view name) const {
  const auto found = std::ranges::find(step_.attributes, name, &Attribute::name);
  RAMET_CHECK(found != step_.attributes.end(), "it does not report {}", name);
  return *found;
}

Integers Call::integers(std::string_view name) const {
  Integers values;
  for (const Number& value : numbers(name)) values.push_back(fixed(value, name));
  return values;
}

Integers Call::axes(std::string_view name) const {
  Integers values = integers(name);
  for (int64_t& value : values) value += value < 0 ? std::max<int64_t>(rank(), 1) : 0;
  return values;
}

Wire Call::scalar(const Number& value, std::optional<DType> wanted) const {
  const DType type = wanted.value_or(dtype());
  if (!value.is_fixed()) return formulas_.compute(value).to(type);
  if (is_floating_point(type)) return graph_.scalar(static_cast<double>(value[0]), type);
  return graph_.scalar(nearest_int64(value[0]), type);
}

Wire Call::list(const Numbers& values) const {
  Wires parts;
  Integers constants;
  for (const Number& value : values) {
    if (value.is_fixed()) {
      constants.push_back(nearest_int64(value[0]));
      continue;
    }
    if (!constants.empty()) parts.push_back(graph_.list(std::exchange(constants, {})));
    parts.push_back(scalar(value, kInt64).unsqueeze({0}));
  }
  if (!constants.empty() || parts.empty()) parts.push_back(graph_.list(constants));
  return parts.size() == 1 ? parts[0] : node("Concat", parts, {{"axis", 0}});
}

Wire Call::range(const Number& count) const {
  return node("Range", {scalar(0, kInt64), scalar(count, kInt64), scalar(1, kInt64)});
}

Wire Call::scaled(const Wire& x, const Number& factor) const {
  return factor == 1 ? x : x * scalar(factor, x.dtype);
}

Wire Call::expand(const Wire& x, const Numbers& to) const {
  return to.empty() ? x : node("Expand", {x, list(to)});
}

Wire Call::reshape(const Wire& x, const Numbers& from, const Numbers& to) const {
  if (from == to) return x;
  if (std::ranges::any_of(to, [](const Number& size) { return size.lowest() == 0; }))
    return node("Reshape", {x, list(to)}, {{"allowzero", 1}});
  // Most sizes need no formula: 0 keeps the input's, and one -1 takes what is left.
  Numbers sizes = to;
  bool rest_is_taken = false;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i].is_fixed()) continue;
    if (i < from.size() && from[i] == to[i]) {
      sizes[i] = 0;
    } else if (!std::exchange(rest_is_taken, true)) {
      sizes[i] = -1;
    }
  }
  return node("Reshape", {x, list(sizes)});
}

}  // namespace ramet::onnx
