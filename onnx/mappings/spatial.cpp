// Convolution, pooling and resizing.

#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/onnx/mappings.h>

namespace ramet::onnx {
namespace {

/// Each of these ops ends in "1d" or "2d".
int64_t spatial_rank(const Call& c) { return c.step().op.ends_with("1d") ? 1 : 2; }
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

/// Rounds as the op does. Where a position falls on a border, Resize would take the other element.
Wire take_nearest(const Call& c) {
  Wire x = c.raw(0);
  for (int64_t axis = 2; axis < c.rank(); ++axis) {
    const Wire input = c.scalar(c.sizes()[axis], kFloat64);
    const bool scaled = c.numbers("size").empty();
    const Wire output =
        scaled ? c.scaled(input, factor_of(c, axis)) : c.scalar(c.result().sizes[axis], kFloat64);
    const Wire step = scaled ? input.scalar(1) / c.scalar(factor_of(c, axis), kFloat64) : input / output;
    const Wire outputs = node("Range", {c.scalar(0, kInt64), output.to(kInt64), c.scalar(1, kInt64)});
    const Wire positions =
        (outputs.to(kFloat32) + (c.text("mode") == "nearest" ? 0 : 0.5)) * step.to(kFloat32);
    x = node("Gather", {x, node("Min", {positions.to(kInt64), c.scalar(c.sizes()[axis] - 1, kInt64)})},
             {{"axis", axis}});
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

  // Runtimes resize images best, so a sequence becomes one of height 1.
  const Integers height = c.rank() == 3 ? Integers{2} : Integers();
  Numbers sizes = c.result().sizes;
  for (Numbers* list : {&factors, &sizes}) list->insert(list->begin() + 2, height.size(), 1);
  Wires inputs{c.input(0, std::max(c.dtype(), kFloat32)).unsqueeze(height), {}, {}, {}};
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
      {"conv_transpose1d", conv_transpose},
      {"conv_transpose2d", conv_transpose},
      {"max_pool1d", sliding_pool},
      {"max_pool2d", sliding_pool},
      {"avg_pool1d", sliding_pool},
      {"avg_pool2d", sliding_pool},
      {"adaptive_max_pool1d", adaptive_pool},
      {"adaptive_max_pool2d", adaptive_pool},
      {"adaptive_avg_pool1d", adaptive_pool},
      {"adaptive_avg_pool2d", adaptive_pool},
      {"interpolate", interpolate},
  };
}

}  // namespace ramet::onnx
