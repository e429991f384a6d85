// Ops that trade an image's positions for channels, or work on whole channels. All but `instance_norm` show
// an observer the ops that they are made of.

#include <ramet/core/op.h>
#include <ramet/core/ops.h>

#include <algorithm>

namespace ramet {
namespace {

/// Cuts the last three dimensions into five `parts`, puts those in `order`, and joins them to `result`.
Tensor regroup_pixels(const Tensor& x, const Dims& parts, const Dims& order, const Dims& result) {
  Dims cut = parts;
  Dims sizes = x.sizes().slice(0, x.sizes().size() - 3);
  cut.insert(0, sizes.product());
  for (const int64_t size : result) sizes.push_back(size);
  return x.reshape(cut).permute(order).reshape(sizes);
}

void check_pixel_factor(std::string_view op, const Tensor& x, int64_t factor) {
  RAMET_CHECK(x.dim() >= 3, "{}: the input must be [..., C, H, W], but has sizes {}", op, x.sizes());
  RAMET_CHECK(factor > 0 && factor <= std::numeric_limits<int32_t>::max(),
              "{}: the factor must be positive and fit 32 bits, but is {}", op, factor);
}

/// The result of an op that is not a view.
Tensor apart_from(const Tensor& x, const Tensor& out) { return out.is_alias_of(x) ? out.clone() : out; }

struct PatchAxis {
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  int64_t windows = 0;

  /// The position in the padded axis of each of the kernel's elements, in each window.
  Tensor taps(Device device) const {
    return ((arange(kernel, device) * dilation).unsqueeze(1) + arange(windows, device) * stride).flatten();
  }
};

std::array<PatchAxis, 2> patch_axes(const Tensor& x, const Dims& kernel_size, const UnfoldOptions& options) {
  RAMET_CHECK(x.dim() == 3 || x.dim() == 4, "unfold: the input must be [N, C, H, W], but has sizes {}",
              x.sizes());
  std::array<PatchAxis, 2> axes{};
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto option = [i](std::string_view name, const Dims& values, int64_t least) {
      RAMET_CHECK((values.size() == 1 || values.size() == 2) && std::ranges::min(values) >= least &&
                      std::ranges::max(values) <= std::numeric_limits<int32_t>::max(),
                  "unfold: {} must hold 1 or 2 numbers that are at least {} and fit 32 bits, but is {}", name,
                  least, values);
      return i == 0 ? values[0] : values.back();
    };
    PatchAxis& axis = axes[i];
    axis = {option("kernel_size", kernel_size, 1), option("stride", options.stride, 1),
            option("padding", options.padding, 0), option("dilation", options.dilation, 1)};
    const int64_t slack = x.size(i == 0 ? -2 : -1) + 2 * axis.padding - (axis.kernel - 1) * axis.dilation - 1;
    RAMET_CHECK(slack >= 0,
                "unfold: the kernel {} does not fit into the input {} with padding {} and dilation {}",
                kernel_size, x.sizes(), options.padding, options.dilation);
    axis.windows = slack / axis.stride + 1;
  }
  return axes;
}

}  // namespace

Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  check_pixel_factor("pixel_shuffle", x, factor);
  RAMET_CHECK(x.size(-3) % (factor * factor) == 0,
              "pixel_shuffle: the square of the factor {} does not divide the channels of the input {}",
              factor, x.sizes());
  const int64_t channels = x.size(-3) / (factor * factor);
  return apart_from(x,
                    regroup_pixels(x, {channels, factor, factor, x.size(-2), x.size(-1)}, {0, 1, 4, 2, 5, 3},
                                   {channels, x.size(-2) * factor, x.size(-1) * factor}));
}

Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  check_pixel_factor("pixel_unshuffle", x, factor);
  RAMET_CHECK(x.size(-2) % factor == 0 && x.size(-1) % factor == 0,
              "pixel_unshuffle: the factor {} does not divide the height and the width of the input {}",
              factor, x.sizes());
  const int64_t height = x.size(-2) / factor;
  const int64_t width = x.size(-1) / factor;
  return apart_from(x, regroup_pixels(x, {x.size(-3), height, factor, width, factor}, {0, 1, 3, 5, 2, 4},
                                      {x.size(-3) * factor * factor, height, width}));
}

Tensor unfold(const Tensor& x, const Dims& kernel_size, const UnfoldOptions& options) {
  const auto [rows, columns] = patch_axes(x, kernel_size, options);
  const Tensor padded = pad(x, {columns.padding, columns.padding, rows.padding, rows.padding});
  const Tensor taps =
      index_select(index_select(padded, -2, rows.taps(x.device())), -1, columns.taps(x.device()));
  return regroup_pixels(taps, {x.size(-3), rows.kernel, rows.windows, columns.kernel, columns.windows},
                        {0, 1, 2, 4, 3, 5},
                        {x.size(-3) * rows.kernel * columns.kernel, rows.windows * columns.windows});
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const Op op("instance_norm", {x, weight, bias}, {{"eps", Scalar(eps)}});
  op.check_floating(x);
  op.check(x.dim() >= 3 && x.sizes().slice(2).product() != 1,
           "the input must be [N, C, ...] with more than one value in each channel, but has sizes {}",
           x.sizes());
  for (const Tensor& vector : {weight, bias}) {
    if (!vector.defined()) continue;
    op.check_floating(vector, "the weight and the bias");
    op.check(vector.sizes() == Dims(x.size(1)),
             "the weight and the bias must be [{}] for the input {}, but one has sizes {}", x.size(1),
             x.sizes(), vector.sizes());
  }
  return op.done(group_norm(x, std::max<int64_t>(x.size(1), 1), weight, bias, eps));
}

Tensor dropout2d(const Tensor& x, double p, bool training) {
  RAMET_CHECK(p >= 0 && p <= 1, "dropout2d: the probability must lie between 0 and 1, but is {}", p);
  RAMET_CHECK(x.dim() >= 2, "dropout2d: the input must be [N, C, ...], but has sizes {}", x.sizes());
  if (!training || p == 0) return x;
  RAMET_CHECK(x.is_floating_point(), "dropout2d: the input must be floating-point, but has dtype {}",
              x.dtype());
  Dims channels = Dims::filled(x.sizes().size(), 1);
  channels[0] = x.size(0);
  channels[1] = x.size(1);
  return x * dropout(ones(channels, x.options()), p);
}

}  // namespace ramet
