// Products, normalisation and attention.

#include <ramet/onnx/mappings.h>

namespace ramet::onnx {
namespace {

Wire linear(Call& c) {
  if (c.rank() == 2) return node("Gemm", {c.input(0), c.input(1), c.input(2)}, {{"transB", 1}});
  // A runtime transposes once, as it loads, and the file holds a tied weight only once.
  const Wire product = node("MatMul", {c.input(0), c.input(1).transpose(2, 0, 1)});
  return c.has(2) ? product + c.input(2) : product;
}

Integers axes_between(int64_t first, int64_t end) {
  Integers axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Wire divide_by_rms(const Call& c, const Wire& x, const Integers& axes) {
  const Wire mean_square = node("Pow", {x, x.scalar(2)}).reduce("ReduceMean", axes, /*keepdim=*/true);
  return x / node("Sqrt", {mean_square + c.scalar(c.number("eps"))});
}

Wire standardize(const Call& c, const Wire& x, const Integers& axes) {
  return divide_by_rms(c, x - x.reduce("ReduceMean", axes, /*keepdim=*/true), axes);
}

/// Applies the inputs `weight` and `weight + 1`, which have one element for each channel.
Wire scale_and_shift_channels(const Call& c, Wire x, size_t weight) {
  const Integers trailing = axes_between(1, c.rank() - 1);
  if (c.has(weight)) x = x * c.input(weight).unsqueeze(trailing);
  return c.has(weight + 1) ? x + c.input(weight + 1).unsqueeze(trailing) : x;
}

Wire input_or(const Call& c, size_t input, int value, const Numbers& sizes) {
  return c.has(input) ? c.input(input) : c.expand(c.scalar(value), sizes);
}

Wire batch_norm(Call& c) {
  if (c.flag("training")) {
    Integers axes = axes_between(1, c.rank());
    axes[0] = 0;
    return scale_and_shift_channels(c, standardize(c, c.input(0), axes), 3);
  }
  const Numbers channels{c.sizes()[1]};
  return node("BatchNormalization",
              {c.input(0), input_or(c, 3, 1, channels), input_or(c, 4, 0, channels), c.input(1), c.input(2)},
              {{"epsilon", c.real("eps")}});
}

Wire layer_norm(Call& c) {
  const Numbers& sizes = c.numbers("normalized_shape");
  return node("LayerNormalization", {c.input(0), input_or(c, 1, 1, sizes), c.input(2)},
              {{"axis", -std::ssize(sizes)}, {"epsilon", c.real("eps")}});
}

Wire rms_norm(Call& c) {
  const Wire y = divide_by_rms(c, c.input(0), axes_between(-std::ssize(c.numbers("normalized_shape")), 0));
  return c.has(1) ? y * c.input(1) : y;
}

Wire group_norm(Call& c) {
  Numbers grouped{c.sizes()[0], c.number("num_groups"), c.sizes()[1] / c.number("num_groups")};
  for (int64_t axis = 2; axis < c.rank(); ++axis) grouped[2] = grouped[2] * c.sizes()[axis];
  const Wire y = standardize(c, c.reshape(c.input(0), c.sizes(), grouped), {2});
  return scale_and_shift_channels(c, c.reshape(y, grouped, c.sizes()), 1);
}

Wire instance_norm(Call& c) {
  const Numbers channels{c.sizes()[1]};
  return node("InstanceNormalization", {c.input(0), input_or(c, 1, 1, channels), input_or(c, 2, 0, channels)},
              {{"epsilon", c.real("eps")}});
}

/// Gives zeros for a row that is all -infinity, where ONNX gives NaN.
Wire softmax_or_zeros(const Wire& x, int64_t axis) {
  const Wire hidden =
      predicate("Equal", {x.reduce("ReduceMax", {axis}, /*keepdim=*/true), x.scalar(-kInfinity)});
  return where(hidden, x.scalar(0), node("Softmax", {x}, {{"axis", axis}}));
}

Wire softmax(Call& c) { return c.rank() == 0 ? c.scalar(1) : softmax_or_zeros(c.input(0), c.axis()); }

Wire log_softmax(Call& c) {
  return c.rank() == 0 ? c.scalar(0) : node("LogSoftmax", {c.input(0)}, {{"axis", c.axis()}});
}

Wire drop(const Call& c, const Wire& x, const Number& probability) {
  if (probability == 0) return x;
  if (probability == 1) return x * 0;
  // Not a Dropout node, which runtimes remove.
  const Wire kept = predicate("GreaterOrEqual", {node("RandomUniformLike", {x}), c.scalar(probability)});
  return where(kept, c.scaled(x, 1 / (1 - probability)), x.scalar(0));
}

/// The keys or the values, with a head for each of the query's.
Wire for_each_head(const Call& c, size_t input) {
  const int64_t axis = c.rank() - 3;
  if (axis < 0 || c.sizes(input)[axis] == c.sizes()[axis]) return c.input(input);
  const Wire group = c.scalar(c.sizes()[axis], kInt64) / c.scalar(c.sizes(input)[axis], kInt64);
  return node("Gather", {c.input(input), c.range(c.sizes()[axis]) / group}, {{"axis", axis}});
}

Wire attention(Call& c) {
  const int64_t time = c.rank() - 2;
  const auto as_bias = [&](const Wire& visible) { return where(visible, c.scalar(0), c.scalar(-kInfinity)); };
  Wire scores = node("MatMul", {c.scaled(c.input(0), c.number("scale")),
                                for_each_head(c, 1).transpose(c.rank(), time, time + 1)});
  bool hides_whole_rows = c.has(3);
  if (c.has(3)) scores = scores + (c.raw(3).dtype == kBool ? as_bias(c.raw(3)) : c.input(3));
  if (c.flag("is_causal")) {
    const Number& offset = c.number("causal_offset");
    Wire last_visible = c.range(c.sizes()[time]).unsqueeze({1});
    if (offset != 0) last_visible = last_visible + c.scalar(offset, kInt64);
    scores = scores + as_bias(predicate("LessOrEqual", {c.range(c.sizes(1)[time]), last_visible}));
    hides_whole_rows = hides_whole_rows || offset.lowest() < 0;
  }
  const Wire weights = hides_whole_rows ? softmax_or_zeros(scores, -1) : node("Softmax", {scores});
  return node("MatMul", {drop(c, weights, c.number("dropout_p")), for_each_head(c, 2)});
}

}  // namespace

Mappings layer_mappings() {
  return {
      {"matmul", [](Call& c) { return node("MatMul", {c.input(0), c.input(1)}); }},
      {"linear", linear},
      {"batch_norm", batch_norm},
      {"layer_norm", layer_norm},
      {"rms_norm", rms_norm},
      {"group_norm", group_norm},
      {"instance_norm", instance_norm},
      {"softmax", softmax},
      {"log_softmax", log_softmax},
      {"dropout", [](Call& c) { return drop(c, c.input(0), c.number("p")); }},
      {"scaled_dot_product_attention", attention},
  };
}

}  // namespace ramet::onnx
