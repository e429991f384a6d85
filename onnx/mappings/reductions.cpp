// Reductions and losses.

#include <ramet/onnx/mappings.h>

namespace ramet::onnx {
namespace {

/// None means all.
Integers reduced_axes(const Call& c) { return c.rank() == 0 ? Integers() : c.axes("dims"); }

Wire reduce(const Call& c, std::string_view type, const Wire& x) {
  return x.reduce(type, reduced_axes(c), c.flag("keepdim"));
}
Wire reduce(const Call& c, std::string_view type) { return reduce(c, type, c.input(0)); }

Wire position_of(const Call& c, std::string_view type) {
  const Wire x = c.input(0, compute_dtype(c.raw(0).dtype));
  const auto along = [&](const Wire& values, int64_t axis, bool keepdim) {
    return c.graph().add(type, {values}, {{"axis", axis}, {"keepdims", keepdim}}, kInt64)[0];
  };
  if (!reduced_axes(c).empty()) return along(x, c.axis("dims"), c.flag("keepdim"));
  return c.reshape(along(node("Reshape", {x, c.list({-1})}), 0, /*keepdim=*/false), {}, c.result().sizes);
}

Wire with_position(Call& c, std::string_view reduction, std::string_view position) {
  c.add_result(position_of(c, position));
  return reduce(c, reduction);
}

Wire none_of(const Call& c, const Wire& mask) {
  const Wire count = reduce(c, "ReduceSum", mask.to(kInt64));
  return predicate("Equal", {count, count.scalar(0)});
}

Wire variance(Call& c) {
  const Integers axes = reduced_axes(c);
  const Wire deviations = c.input(0) - c.input(0).reduce("ReduceMean", axes, /*keepdim=*/true);
  Wire count = c.scalar(1);
  for (int64_t axis = 0; axis < c.rank(); ++axis) {
    if (axes.empty() || std::ranges::count(axes, axis) > 0) count = c.scaled(count, c.sizes()[axis]);
  }
  const Wire freedom = node("Relu", {count - c.scalar(c.number("correction"))});
  return reduce(c, "ReduceSum", deviations * deviations) / freedom;
}

Wire total(const Wire& x) { return x.reduce("ReduceSum", {}, /*keepdim=*/false); }

Wire reduce_losses(const Call& c, const Wire& losses) {
  const std::string& reduction = c.text("reduction");
  if (reduction == "none") return losses;
  return reduction == "sum" ? total(losses) : losses.reduce("ReduceMean", {}, /*keepdim=*/false);
}

Wire error_of(const Call& c) { return node("Abs", {c.input(0) - c.input(1)}); }

Wire huber_loss(Call& c) {
  const Wire error = error_of(c);
  const Wire capped = node("Min", {error, c.scalar(c.number("delta"))});
  return reduce_losses(c, capped * (error - capped * 0.5));
}

Wire binary_cross_entropy(Call& c) {
  const Wire x = c.input(0);
  const Wire target = c.input(1);
  const Wire positive = (c.has(3) ? target * c.input(3) : target) * node("Softplus", {node("Neg", {x})});
  const Wire losses = positive + (x.scalar(1) - target) * node("Softplus", {x});
  return reduce_losses(c, c.has(2) ? losses * c.input(2) : losses);
}

Wire bce_of_probabilities(Call& c) {
  const Wire x = c.input(0);
  const Wire target = c.input(1);
  const auto floored_log = [](const Wire& p) { return node("Max", {node("Log", {p}), p.scalar(-100)}); };
  return reduce_losses(c, (target + -1) * floored_log(x.scalar(1) - x) - target * floored_log(x));
}

Wire cross_entropy(Call& c) {
  const int64_t axis = c.rank() == 1 ? 0 : 1;
  const int64_t last = c.rank() - 1;
  const auto classes_last = [&](const Wire& x) {
    Integers order;
    for (int64_t dim = 0; dim <= last; ++dim)
      order.push_back(dim == last ? axis : dim + (dim >= axis ? 1 : 0));
    return axis == last ? x : node("Transpose", {x}, {{"perm", order}});
  };
  const auto over_classes = [](const Wire& x) { return x.reduce("ReduceSum", {-1}, /*keepdim=*/false); };
  Wire costs = node("Neg", {node("LogSoftmax", {classes_last(c.input(0))})});
  if (c.has(2)) costs = costs * c.input(2);

  Wire losses;
  Wire weights;
  Wire counted = c.scalar(true, kBool);
  if (is_floating_point(c.raw(1).dtype)) {
    losses = over_classes(classes_last(c.input(1)) * costs);
    weights = node("Expand", {c.scalar(1), c.graph().add("Shape", {losses}, {}, kInt64)[0]});
  } else {
    const Wire given = c.input(1, kInt64);
    counted = predicate("Not", {predicate("Equal", {given, c.scalar(c.number("ignore_index"), kInt64)})});
    const Wire labels = where(counted, given, given.scalar(0));
    losses = node("GatherElements", {costs, labels.unsqueeze({-1})}, {{"axis", -1}}).squeeze({-1});
    weights = where(counted, c.has(2) ? node("Gather", {c.input(2), labels}) : c.scalar(1), c.scalar(0));
  }
  if (const Number& smoothing = c.number("label_smoothing"); smoothing != 0) {
    losses = c.scaled(losses, 1 - smoothing) +
             c.scaled(costs.reduce("ReduceMean", {-1}, /*keepdim=*/false), smoothing);
  }
  losses = where(counted, losses, c.scalar(0));

  const Wire weight = total(weights);
  c.add_result(weight);  // For cross_entropy_terms.
  if (c.text("reduction") != "mean") return reduce_losses(c, losses);
  return where(predicate("Equal", {weight, c.scalar(0)}), weight, total(losses) / weight);
}

}  // namespace

Mappings reduction_mappings() {
  return {
      {"sum", [](Call& c) { return reduce(c, "ReduceSum"); }},
      {"mean", [](Call& c) { return reduce(c, "ReduceMean"); }},
      {"prod", [](Call& c) { return reduce(c, "ReduceProd"); }},
      {"amax", [](Call& c) { return reduce(c, "ReduceMax"); }},
      {"amin", [](Call& c) { return reduce(c, "ReduceMin"); }},
      {"max", [](Call& c) { return with_position(c, "ReduceMax", "ArgMax"); }},
      {"min", [](Call& c) { return with_position(c, "ReduceMin", "ArgMin"); }},
      {"argmax", [](Call& c) { return position_of(c, "ArgMax"); }},
      {"argmin", [](Call& c) { return position_of(c, "ArgMin"); }},
      {"all", [](Call& c) { return none_of(c, predicate("Not", {c.input(0, kBool)})); }},
      {"any", [](Call& c) { return predicate("Not", {none_of(c, c.input(0, kBool))}); }},
      {"logsumexp", [](Call& c) { return reduce(c, "ReduceLogSumExp"); }},
      {"vector_norm", [](Call& c) { return reduce(c, "ReduceL2"); }},
      {"var", variance},
      {"stddev", [](Call& c) { return node("Sqrt", {variance(c)}); }},

      {"l1_loss", [](Call& c) { return reduce_losses(c, error_of(c)); }},
      {"mse_loss", [](Call& c) { return reduce_losses(c, error_of(c) * error_of(c)); }},
      {"huber_loss", huber_loss},
      {"binary_cross_entropy", bce_of_probabilities},
      {"binary_cross_entropy_with_logits", binary_cross_entropy},
      {"cross_entropy", cross_entropy},
  };
}

}  // namespace ramet::onnx
