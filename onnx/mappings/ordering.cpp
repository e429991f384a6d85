// Scans, sorts, draws, and the ops that repeat or rotate entries.

#include <ramet/core/check.h>
#include <ramet/onnx/mappings.h>

namespace ramet::onnx {
namespace {

Wire as_vector(const Call& c, const Wire& x) { return node("Reshape", {x, c.list({-1})}); }
Wire length_of(const Wire& x, int64_t axis) {
  return node("Gather", {shape_of(x), x.graph->scalar(axis, kInt64)});
}
Wire counting_to(const Wire& end) { return node("Range", {end.scalar(0), end, end.scalar(1)}); }

Wire sums_along(const Wire& x, int64_t axis) { return node("CumSum", {x, x.graph->scalar(axis, kInt64)}); }

Wire cumulative_sum(Call& c) { return c.rank() == 0 ? c.raw(0) : sums_along(c.input(0), c.axis()); }

/// The opset has no CumProd. In float64, the detour through logarithms costs no digit of a float32.
Wire cumulative_product(Call& c) {
  RAMET_CHECK(is_floating_point(c.raw(0).dtype), "ONNX has no running product of integers");
  if (c.rank() == 0) return c.raw(0);
  const Wire x = c.input(0, kFloat64);
  const Wire magnitude = node("Exp", {sums_along(node("Log", {node("Abs", {x})}), c.axis())});
  const Wire negatives = sums_along(predicate("Less", {x, x.scalar(0)}).to(kInt64), c.axis());
  return magnitude * (node("Mod", {negatives, negatives.scalar(2)}) * -2 + 1).to(kFloat64);
}

Wire differences(Call& c) {
  const auto part = [&](const Wire& x, int64_t start, int64_t end) {
    return node("Slice", {x, c.list({start}), c.list({end}), c.list({c.axis()})});
  };
  Wire x = c.result().dtype == kBool ? c.raw(0) : c.input(0);
  for (int64_t order = 0; order < c.integer("n"); ++order) {
    x = node(x.dtype == kBool ? "Xor" : "Sub",
             {part(x, 1, std::numeric_limits<int64_t>::max()), part(x, 0, -1)});
  }
  return x;
}

/// TopK is stable.
Wire first_positions(const Wire& keys, const Wire& count, int64_t axis, bool largest) {
  Wire positions = keys.graph->add("TopK", {keys, count.unsqueeze({0})},
                                   {{"axis", axis}, {"largest", largest}}, keys.dtype, 2)[1];
  positions.dtype = kInt64;
  return positions;
}

Wire sorted_positions(const Call& c) {
  if (c.rank() == 0) return c.scalar(0, kInt64);
  Wire keys = c.input(0, compute_dtype(c.raw(0).dtype));
  if (is_floating_point(keys.dtype)) {
    // TopK gives NaN no place, so it takes that of infinity, which moves down by one.
    const double largest =
        keys.dtype == kFloat32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
    keys =
        where(predicate("IsNaN", {keys}), keys.scalar(kInfinity), node("Min", {keys, keys.scalar(largest)}));
  }
  if (c.step().op != "topk")
    return first_positions(keys, length_of(keys, c.axis()), c.axis(), c.flag("descending"));
  return first_positions(keys, c.scalar(c.number("k"), kInt64), c.axis(), c.flag("largest"));
}

Wire sorted_values(Call& c) {
  const Wire positions = sorted_positions(c);
  c.add_result(positions);
  return c.rank() == 0 ? c.raw(0) : node("GatherElements", {c.raw(0), positions}, {{"axis", c.axis()}});
}

Wire scatter_under_mask(Call& c) {
  const Wire flags = c.expand(c.input(1, kInt64), c.result().sizes);
  const Wire in_a_row = as_vector(c, flags);
  const Wire numbers =
      node("Reshape", {sums_along(in_a_row, 0) * in_a_row, shape_of(flags)}, {{"allowzero", 1}});
  // Elements under a false read a zero in front of the source, which may itself be empty.
  const Wire source = node("Concat", {c.scalar(0).unsqueeze({0}), as_vector(c, c.input(2))}, {{"axis", 0}});
  return where(c.raw(1), node("Gather", {source, numbers}), c.input(0));
}

/// A tensor of counts has been refused on `meta`.
Wire interleave(Call& c) {
  const bool is_flat = c.rank() == 0 || c.numbers("dims").empty();
  const Wire x = is_flat ? as_vector(c, c.raw(0)) : c.raw(0);
  const int64_t axis = is_flat ? 0 : c.axis("dims");
  const Wire count = c.input(1, kInt64);
  const Wire sources = counting_to(length_of(x, axis) * count) / node("Max", {count, count.scalar(1)});
  return node("Gather", {x, sources}, {{"axis", axis}});
}

Wire rotate_entries(Call& c) {
  const auto along = [&](const Wire& x, int64_t axis, const Number& shift) {
    const Wire length = length_of(x, axis);
    const Wire sources = node("Mod", {counting_to(length) - c.scalar(shift, kInt64), length});
    return node("Gather", {x, sources}, {{"axis", axis}});
  };
  const Integers axes = c.axes("dims");
  Wire x = c.raw(0);
  if (axes.empty())
    return node("Reshape", {along(as_vector(c, x), 0, c.number("shifts")), shape_of(x)}, {{"allowzero", 1}});
  for (size_t i = 0; i < axes.size(); ++i) x = along(x, axes[i], c.numbers("shifts")[i]);
  return x;
}

/// The probability is the last input, both of `bernoulli` and of `bernoulli_`.
Wire draw_bernoulli(Call& c) {
  const Wire p = c.expand(c.input(c.step().inputs.size() - 1, kFloat64), c.sizes());
  return predicate("Less", {node("RandomUniformLike", {p}), p});
}

Wire draw_multinomial(Call& c) {
  const Integers row = c.rank() == 1 ? Integers{0} : Integers();
  if (c.flag("replacement")) {
    const Attributes options{{"sample_size", c.integer("num_samples")},
                             {"dtype", io::onnx_data_type(kInt64)}};
    const Wire logs = node("Log", {c.input(0, kFloat32).unsqueeze(row)});
    return c.graph().add("Multinomial", {logs}, options, kInt64)[0].squeeze(row);
  }
  // Gumbel noise, which stays finite so that no zero weight can tie with another.
  const Wire weights = c.input(0, kFloat64);
  const Wire uniform = node("Max", {node("RandomUniformLike", {weights}), weights.scalar(0x1p-53)});
  const Wire scores = node("Log", {weights}) - node("Log", {node("Neg", {node("Log", {uniform})})});
  return first_positions(scores, c.scalar(c.number("num_samples"), kInt64), -1, /*largest=*/true);
}

}  // namespace

Mappings ordering_mappings() {
  return {
      {"cumsum", cumulative_sum},
      {"cumprod", cumulative_product},
      {"diff", differences},
      {"sort", sorted_values},
      {"topk", sorted_values},
      {"argsort", [](Call& c) { return sorted_positions(c); }},
      {"masked_scatter", scatter_under_mask},
      {"repeat_interleave", interleave},
      {"roll", rotate_entries},
      {"bernoulli", draw_bernoulli},
      {"multinomial", draw_multinomial},
  };
}

}  // namespace ramet::onnx
