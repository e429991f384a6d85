// Resizing, one axis after another. Each output is a weighted sum of a few whole slices of the input.

#include <ramet/core/ops.h>
#include <ramet/core/ops/interpolate_modes.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

using Mode = InterpolateMode;

constexpr double kLargestSize = 0x1p31;

struct Axis {
  int64_t dim;
  int64_t input;
  int64_t output;
  double step;  // Between two outputs, in input elements.
};

Tensor slices_at(const Tensor& x, const Axis& axis, const Tensor& positions) {
  return index_select(x, axis.dim, clamp(positions.to(kInt64), 0, axis.input - 1));
}

Tensor take_nearest(const Tensor& x, const Axis& axis, Mode mode) {
  // In float32 whatever the dtype: where a position falls on a border, PyTorch's rounding decides.
  const Tensor outputs = arange(axis.output, {kFloat32, x.device()});
  return slices_at(x, axis, floor((mode == Mode::NearestExact ? outputs + 0.5 : outputs) * axis.step));
}

/// Keys's cubic kernel.
Tensor cubic_weight(const Tensor& distance, bool adjacent) {
  constexpr double kA = kCubicParameter;
  if (adjacent) return ((kA + 2) * distance - (kA + 3)) * square(distance) + 1;
  return kA * (distance - 1) * square(distance - 2);
}

Tensor blend(const Tensor& x, const Axis& axis, const InterpolateOptions& options) {
  const Tensor outputs = arange(axis.output, {kFloat64, x.device()});
  const double corner_step =
      static_cast<double>(axis.input - 1) / static_cast<double>(std::max<int64_t>(axis.output - 1, 1));
  const Tensor positions = options.align_corners ? outputs * corner_step : (outputs + 0.5) * axis.step - 0.5;
  const Tensor below = floor(positions);
  Dims along_axis = Dims::filled(x.dim() - axis.dim, 1);
  along_axis[0] = axis.output;

  const int64_t reach = options.mode == Mode::Bicubic ? 2 : 1;
  Tensor sum;
  for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
    const Tensor distance = abs(positions - below - tap);
    const Tensor weight = reach == 1 ? 1 - distance : cubic_weight(distance, tap == 0 || tap == 1);
    const Tensor term = slices_at(x, axis, below + tap) * weight.to(x.dtype()).view(along_axis);
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

/// The axes of [N, spatial sizes..., C].
std::vector<Axis> plan_axes(const Tensor& x, const InterpolateOptions& options) {
  RAMET_CHECK(x.dim() > 2 && x.sizes().slice(2).product() > 0,
              "interpolate: the input must be [N, C] and one or more sizes that are not 0, but is {}",
              x.sizes());
  RAMET_CHECK(options.size.empty() != options.scale_factor.empty(),
              "interpolate: give either size or scale_factor");
  const size_t rank = x.sizes().size() - 2;
  const size_t given = options.size.size() + options.scale_factor.size();
  RAMET_CHECK(given == 1 || given == rank,
              "interpolate: {} has {} numbers, but the input {} has {} sizes to change",
              options.size.empty() ? "scale_factor" : "size", given, x.sizes(), rank);
  std::vector<Axis> axes;
  for (size_t i = 0; i < rank; ++i) {
    const auto input = static_cast<double>(x.sizes()[2 + i]);
    const bool scaled = options.size.empty();
    const double factor = scaled ? options.scale_factor[i % given] : 0;
    const double output = scaled ? std::floor(input * factor) : static_cast<double>(options.size[i % given]);
    RAMET_CHECK(output >= 1 && output < kLargestSize, "interpolate: a size of {} cannot become {}", input,
                output);
    const bool by_sizes = !scaled || ignores_factor(options.mode, rank, output / input);
    axes.push_back({.dim = static_cast<int64_t>(i) + 1,
                    .input = x.sizes()[2 + i],
                    .output = static_cast<int64_t>(output),
                    .step = by_sizes ? input / output : 1 / factor});
  }
  return axes;
}

/// Moves the dimension `from` to `to`.
Tensor moved(const Tensor& x, int64_t from, int64_t to) {
  Dims order;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (dim != from) order.push_back(dim);
  }
  order.insert(to, from);
  return x.permute(order);
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const std::vector<Axis> axes = plan_axes(x, options);
  // An attribute holds one real number, so the observer gets those of the last two axes.
  const auto factor = [&](size_t from_end) {
    const std::vector<double>& factors = options.scale_factor;
    return Scalar(factors.empty() ? 0.0 : factors[factors.size() - std::min(from_end, factors.size())]);
  };
  const Op op("interpolate", {x},
              {{"size", options.size},
               {"height_factor", factor(2)},
               {"width_factor", factor(1)},
               {"mode", kInterpolateModeNames[static_cast<size_t>(options.mode)]},
               {"align_corners", Scalar(options.align_corners)}});
  const bool nearest = options.mode == Mode::Nearest || options.mode == Mode::NearestExact;
  op.check(!(nearest && options.align_corners), "align_corners has no meaning for a nearest mode");
  if (!nearest) op.check_floating(x);

  Tensor y = moved(nearest ? x : widened(x), 1, x.dim() - 1);
  for (const Axis& axis : axes) y = nearest ? take_nearest(y, axis, options.mode) : blend(y, axis, options);
  return op.done(moved(y, x.dim() - 1, 1).to(x.dtype()));
}

}  // namespace ramet
