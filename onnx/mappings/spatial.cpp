// Convolution, pooling and resizing.

#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/ops/interpolate_modes.h>
#include <ramet/onnx/mappings.h>

#include <numeric>

namespace ramet::onnx {
namespace {

/// Each of these ops ends in "1d", "2d" or "3d".
int64_t spatial_rank(const Call& c) { return c.step().op.rbegin()[1] - '0'; }
bool is_max_pool(const Call& c) { return c.step().op.find("max_pool") != std::string::npos; }

/// A window option, with a number for each spatial dimension.
Integers option(const Call& c, std::string_view name) {
  Integers values = c.integers(name);
  values.resize(spatial_rank(c), values[0]);
  return values;
}

Integers joined(Integers first, const Integers& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The axis that a lone sample lacks, if the input is one.
Integers missing_batch(const Call& c) { return c.rank() == spatial_rank(c) + 1 ? Integers{0} : Integers(); }

Wire on_batch(const Call& c, std::string_view type, Wires inputs, const Attributes& attributes) {
  inputs[0] = inputs[0].unsqueeze(missing_batch(c));
  return node(type, inputs, attributes).squeeze(missing_batch(c));
}

Wire padded(const Call& c, const Integers& before, const Integers& after, double value) {
  const Integers leading(c.rank() - spatial_rank(c), 0);
  return node("Pad", {c.input(0), c.graph().list(joined(joined(leading, before), joined(leading, after))),
                      c.scalar(value)});
}

Wire convolve(const Call& c, std::string_view type, const Wire& x, Attributes attributes) {
  Integers kernel;
  for (int64_t axis = 2; axis < c.rank(1); ++axis)
    kernel.push_back(fixed(c.sizes(1)[axis], "the kernel's size"));
  attributes.insert(attributes.end(), {{"kernel_shape", kernel},
                                       {"strides", option(c, "stride")},
                                       {"pads", joined(option(c, "padding"), option(c, "padding"))},
                                       {"dilations", option(c, "dilation")},
                                       {"group", c.integer("groups")}});
  return on_batch(c, type, {x, c.input(1), c.input(2)}, attributes);
}

Wire conv(Call& c) { return convolve(c, "Conv", c.input(0), {}); }

Wire conv_transpose(Call& c) {
  // ONNX Runtime miscomputes an output padding of a stride or more. Further inputs of zero do the same.
  Integers rest = option(c, "output_padding");
  const Integers stride = option(c, "stride");
  const Integers none(rest.size(), 0);
  Integers further = none;
  for (size_t i = 0; i < rest.size(); ++i) {
    further[i] = rest[i] / stride[i];
    rest[i] %= stride[i];
  }
  return convolve(c, "ConvTranspose", further == none ? c.input(0) : padded(c, none, further, 0),
                  {{"output_padding", rest}});
}

Wire sliding_pool(Call& c) {
  const Integers kernel = option(c, "kernel_size");
  const Integers stride = option(c, "stride");
  const Integers dilation = option(c, "dilation");
  const Integers none(kernel.size(), 0);
  Integers before = option(c, "padding");
  Integers after = before;
  bool exceeds_kernel = false;
  // Runtimes disagree about ceil_mode. More padding at the end gives the same windows for every input size.
  for (size_t i = 0; c.flag("ceil_mode") && i < kernel.size(); ++i) {
    after[i] = std::min((kernel[i] - 1) * dilation[i], before[i] + stride[i] - 1);
    exceeds_kernel = exceeds_kernel || after[i] >= kernel[i];
  }

  Wire x = c.input(0);
  Attributes attributes{{"kernel_shape", kernel}, {"strides", stride}};
  if (is_max_pool(c)) {
    if (exceeds_kernel) x = padded(c, std::exchange(before, none), std::exchange(after, none), -kInfinity);
    attributes.push_back({"dilations", dilation});
  } else if (c.flag("count_include_pad") && before == after) {
    attributes.push_back({"count_include_pad", 1});
  } else if (c.flag("count_include_pad") && before != none) {
    // The op's own padding counts, and the further one does not.
    x = padded(c, before, before, 0);
    for (size_t i = 0; i < kernel.size(); ++i) after[i] -= std::exchange(before[i], 0);
  }
  attributes.push_back({"pads", joined(before, after)});
  return on_batch(c, is_max_pool(c) ? "MaxPool" : "AveragePool", {x}, attributes);
}

/// Pools the last dimension of `x` by a mask of the windows, which serves any size.
Wire pool_by_mask(const Call& c, const Wire& x, const Number& input, const Number& output) {
  // In units of 1 / output, element i spans [i, i + 1) * output, and window k spans [k, k + 1) * input.
  const Wire starts = c.scaled(c.range(input), output).unsqueeze({1});
  const Wire windows = c.scaled(c.range(output), input);
  const Wire inside = predicate("And", {predicate("Less", {starts, windows + c.scalar(input, kInt64)}),
                                        predicate("Less", {windows, starts + c.scalar(output, kInt64)})});
  if (is_max_pool(c))
    return where(inside, x.unsqueeze({-1}), x.scalar(-kInfinity))
        .reduce("ReduceMax", {-2}, /*keepdim=*/false);
  const Wire members = inside.to(x.dtype);
  return node("MatMul", {x, members / members.reduce("ReduceSum", {0}, /*keepdim=*/true)});
}

Wire adaptive_pool(Call& c) {
  const int64_t first = c.rank() - spatial_rank(c);
  const Numbers& sizes = c.result().sizes;
  if (std::all_of(sizes.begin() + first, sizes.end(), [](const Number& size) { return size == 1; }))
    return on_batch(c, is_max_pool(c) ? "GlobalMaxPool" : "GlobalAveragePool", {c.input(0)}, {});

  Integers kernel;
  for (int64_t axis = first; axis < c.rank(); ++axis) {
    const Number ratio = c.sizes()[axis] / sizes[axis];
    if (ratio.is_fixed() && ratio.is_whole()) kernel.push_back(static_cast<int64_t>(ratio[0]));
  }
  if (std::ssize(kernel) == spatial_rank(c)) {
    return on_batch(c, is_max_pool(c) ? "MaxPool" : "AveragePool", {c.input(0)},
                    {{"kernel_shape", kernel}, {"strides", kernel}});
  }

  Wire x = c.input(0);
  const int64_t last = c.rank() - 1;
  for (int64_t axis = first; axis <= last; ++axis) {
    x = pool_by_mask(c, x.transpose(c.rank(), axis, last), c.sizes()[axis], sizes[axis])
            .transpose(c.rank(), axis, last);
  }
  return x;
}

/// By how much `interpolate` stretches an axis.
Number factor_of(const Call& c, int64_t axis) {
  const Number& output = c.result().sizes[axis];
  if (!c.numbers("size").empty()) return output / c.sizes()[axis];
  const Number& factor = c.number(axis == c.rank() - 1 ? "width_factor" : "height_factor");
  const Number expected = Number::combine(c.sizes()[axis], factor, [](Number::Sample n, Number::Sample f) {
    return static_cast<Number::Sample>(std::floor(static_cast<double>(n) * static_cast<double>(f)));
  });
  RAMET_CHECK(expected == output, "all factors but the last must be equal; give the size instead");
  return factor;
}

/// An axis of `interpolate`, in float64 numbers without dimensions.
struct Stretch {
  Wire input;
  Wire output;
  Wire step;  // Between two outputs, in input elements.
};

Stretch stretch_of(const Call& c, int64_t axis) {
  const Wire input = c.scalar(c.sizes()[axis], kFloat64);
  if (!c.numbers("size").empty()) {
    const Wire output = c.scalar(c.result().sizes[axis], kFloat64);
    return {input, output, input / output};
  }
  const Number factor = factor_of(c, axis);
  const Wire output = c.scaled(input, factor).to(kInt64).to(kFloat64);
  Wire step = input.scalar(1) / c.scalar(factor, kFloat64);
  const auto mode = static_cast<InterpolateMode>(std::ranges::find(kInterpolateModeNames, c.text("mode")) -
                                                 kInterpolateModeNames.begin());
  for (const int ratio : {1, 2}) {
    if (!ignores_factor(mode, c.rank() - 2, ratio)) continue;
    const Wire has_ratio = predicate("Equal", {output.to(kInt64), (input * ratio).to(kInt64)});
    step = where(has_ratio, input.scalar(1.0 / ratio), step);
  }
  return {input, output, step};
}

Wire count_to(const Call& c, const Wire& size) {
  return node("Range", {c.scalar(0, kInt64), size.to(kInt64), c.scalar(1, kInt64)});
}

/// Rounds as the op does. Where a position falls on a border, Resize would take the other element.
Wire take_nearest(const Call& c) {
  Wire x = c.raw(0);
  for (int64_t axis = 2; axis < c.rank(); ++axis) {
    const auto [input, output, step] = stretch_of(c, axis);
    const Wire outputs = count_to(c, output);
    const Wire positions =
        (outputs.to(kFloat32) + (c.text("mode") == "nearest" ? 0 : 0.5)) * step.to(kFloat32);
    x = node("Gather", {x, node("Min", {positions.to(kInt64), c.scalar(c.sizes()[axis] - 1, kInt64)})},
             {{"axis", axis}});
  }
  return x;
}

/// Whether runtimes' Resize gives what the op does with a `scale_factor`. They work the size out in float32,
/// and differ on an axis whose size stays although its factor is not 1.
bool suits_resize(const Call& c, int64_t axis) {
  const Number& input = c.sizes()[axis];
  const auto factor = static_cast<double>(factor_of(c, axis)[0]);
  const auto rounded = static_cast<float>(factor);
  if (!input.is_fixed()) return rounded == factor && (factor <= 1 || factor >= 2);
  const Number::Sample output = c.result().sizes[axis][0];
  return (factor == 1 || output != input[0]) &&
         std::floor(static_cast<float>(input[0]) * rounded) == output &&
         std::floor(input[0] * rounded) == output;
}

/// Weighs whole slices of the input, as the op does.
Wire blend_slices(const Call& c) {
  const int reach = c.text("mode") == "bicubic" ? 2 : 1;
  Wire x = c.input(0, promote_types(c.dtype(), kFloat32));
  for (int64_t axis = 2; axis < c.rank(); ++axis) {
    const auto [input, output, step] = stretch_of(c, axis);
    const Wire outputs = count_to(c, output).to(kFloat64);
    const Wire positions = c.flag("align_corners")
                               ? outputs * ((input + -1) / node("Max", {output + -1, input.scalar(1)}))
                               : (outputs + 0.5) * step + -0.5;
    // Runtimes have few kernels for float64. Positions are above -1, so the cast of one more rounds down.
    const Wire below = (positions + 1).to(kInt64) + -1;
    const Wire fraction = (positions - below.to(kFloat64)).to(x.dtype);
    Integers trailing(c.rank() - 1 - axis);
    std::iota(trailing.begin(), trailing.end(), 1);
    Wire sum;
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      const Wire distance = node("Abs", {fraction + -tap});
      Wire weight = distance * -1 + 1;
      if (reach == 2) {
        weight = tap == 0 || tap == 1
                     ? (distance * (kCubicParameter + 2) + -(kCubicParameter + 3)) * distance * distance + 1
                     : (distance + -1) * (distance + -2) * (distance + -2) * kCubicParameter;
      }
      const Wire index = node("Clip", {below + tap, below.scalar(0), c.scalar(c.sizes()[axis] - 1, kInt64)});
      const Wire term = node("Gather", {x, index}, {{"axis", axis}}) * weight.unsqueeze(trailing);
      sum = tap == 1 - reach ? term : sum + term;
    }
    x = sum;
  }
  return x;
}

Wire interpolate(Call& c) {
  const std::string& mode = c.text("mode");
  Numbers factors{1, 1};
  for (int64_t axis = 2; axis < c.rank(); ++axis) factors.push_back(factor_of(c, axis));
  const bool whole =
      std::ranges::all_of(factors, [](const Number& x) { return x.is_fixed() && x.is_whole(); });
  const bool nearest = mode.starts_with("nearest");
  if (nearest && !whole) return take_nearest(c);
  for (int64_t axis = 2; !whole && c.numbers("size").empty() && axis < c.rank(); ++axis) {
    if (!suits_resize(c, axis)) return blend_slices(c);
  }

  // Runtimes resize images best, so a sequence becomes one of height 1.
  const Integers height = c.rank() == 3 ? Integers{2} : Integers();
  Numbers sizes = c.result().sizes;
  for (Numbers* list : {&factors, &sizes}) list->insert(list->begin() + 2, height.size(), 1);
  Wires inputs{c.input(0, promote_types(c.dtype(), kFloat32)).unsqueeze(height), {}, {}, {}};
  if (whole || c.numbers("size").empty()) {
    std::vector<double> scales;
    for (const Number& factor : factors) scales.push_back(fixed_real(factor, "scale_factor"));
    inputs[2] = c.graph().initializer({}, tensor(scales, kCPU));
  } else {
    inputs[3] = c.list(sizes);
  }
  return node("Resize", inputs,
              {{"mode", nearest ? "nearest" : (mode == "bicubic" ? "cubic" : "linear")},
               {"coordinate_transformation_mode", c.flag("align_corners") ? "align_corners" : "half_pixel"}})
      .squeeze(height);
}

}  // namespace

Mappings spatial_mappings() {
  return {
      {"conv1d", conv},
      {"conv2d", conv},
      {"conv3d", conv},
      {"conv_transpose1d", conv_transpose},
      {"conv_transpose2d", conv_transpose},
      {"max_pool1d", sliding_pool},
      {"max_pool2d", sliding_pool},
      {"max_pool3d", sliding_pool},
      {"avg_pool1d", sliding_pool},
      {"avg_pool2d", sliding_pool},
      {"avg_pool3d", sliding_pool},
      {"adaptive_max_pool1d", adaptive_pool},
      {"adaptive_max_pool2d", adaptive_pool},
      {"adaptive_max_pool3d", adaptive_pool},
      {"adaptive_avg_pool1d", adaptive_pool},
      {"adaptive_avg_pool2d", adaptive_pool},
      {"adaptive_avg_pool3d", adaptive_pool},
      {"interpolate", interpolate},
  };
}

}  // namespace ramet::onnx
