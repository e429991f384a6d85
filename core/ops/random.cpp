// The ops that draw random numbers.

#include <ramet/core/autograd/second_order.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/random.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/factory_support.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/packed_samples.h>
#include <ramet/core/random.h>

#include <numeric>

namespace ramet {
namespace {

using kernels::Distribution;
using Kind = Distribution::Kind;

/// Values go by an element's logical index, whatever the strides.
const Tensor& draw(const Op& op, const Tensor& out, const Distribution& distribution) {
  if (distribution.kind != Kind::Integer) op.check_floating(out, "the tensor");
  const Tensor drawn = out.is_contiguous() ? out : empty(out.sizes(), out.options());
  kernels::random(drawn, RandomStream::next(out), distribution);
  if (!drawn.is_same(out)) out.detach().copy_(drawn);
  return out;  // NOLINT(bugprone-return-const-ref-from-parameter): callers copy it in the same expression
}

const Tensor& draw_in_place(const Op& op, const Tensor& self, const Distribution& distribution) {
  return op.in_place(
      self, /*others_need_grad=*/false, [&] { draw(op, self, distribution); },
      [&](const Tensor& old) { return old.copy_(draw(op, empty_like(old), distribution)); });
}

/// The range in which a dtype holds every whole number.
std::pair<int64_t, int64_t> exact_range(DType dtype) {
  if (!is_floating_point(dtype)) return integer_range(dtype);
  const int digits = dtype == kBFloat16 ? 8 : (dtype == kFloat16 ? 11 : (dtype == kFloat32 ? 24 : 53));
  return {-(int64_t{1} << digits), int64_t{1} << digits};
}

/// Outside it, an integer would wrap around and a float16 be infinite. The wider floating dtypes only round.
std::pair<int64_t, int64_t> finite_range(DType dtype) {
  constexpr int64_t kLargestFloat16 = 65504;
  if (dtype == kFloat16) return {-kLargestFloat16, kLargestFloat16};
  return integer_range(is_floating_point(dtype) ? kInt64 : dtype);
}

/// What one call of dropout draws, as its kernel takes it.
struct DropoutDraw {
  RandomStream stream;
  Tensor places = {};
};

DropoutDraw next_dropout_draw(const Tensor& x) {
  const PackedSamples* packed = PackedSamples::current();
  if (packed == nullptr || x.numel() == 0 || x.dim() < 2 || x.size(0) != 1 || x.size(1) != packed->tokens())
    return {RandomStream::next(x)};
  Dims padded = x.sizes();
  padded[0] = packed->samples();
  padded[1] = packed->width();
  return {RandomStream::next(alias(x, padded, Dims::filled(padded.size(), 0), 0)),
          packed->places().to(x.device())};
}

constexpr Distribution kUnitUniform{Kind::Uniform, 0.0, 1.0};
constexpr Distribution kStandardNormal{Kind::Normal, 0.0, 1.0};

}  // namespace

Tensor rand(const Dims& sizes, const TensorOptions& options) {
  const Op op("rand", {}, {{"sizes", sizes}});
  return finish_factory(op, draw(op, start_factory(op, sizes, options, kFloat32), kUnitUniform), options);
}

Tensor randn(const Dims& sizes, const TensorOptions& options) {
  const Op op("randn", {}, {{"sizes", sizes}});
  return finish_factory(op, draw(op, start_factory(op, sizes, options, kFloat32), kStandardNormal), options);
}

Tensor rand_like(const Tensor& like, const TensorOptions& options) {
  const Op op("rand_like", {like});
  return finish_factory(op, draw(op, start_factory_like(like, options), kUnitUniform), options);
}

Tensor randn_like(const Tensor& like, const TensorOptions& options) {
  const Op op("randn_like", {like});
  return finish_factory(op, draw(op, start_factory_like(like, options), kStandardNormal), options);
}

Tensor randint(int64_t low, int64_t high, const Dims& sizes, const TensorOptions& options) {
  const Op op("randint", {}, {{"low", Scalar(low)}, {"high", Scalar(high)}, {"sizes", sizes}});
  op.check(low < high, "the range [{}, {}) is empty", low, high);
  const Tensor out = start_factory(op, sizes, options, kInt64);
  const auto [lowest, highest] = finite_range(out.dtype());
  op.check(low >= lowest && high - 1 <= highest, "the range [{}, {}) does not fit in {}", low, high,
           out.dtype());
  return finish_factory(op, draw(op, out, {Kind::Integer, low, high}), options);
}

Tensor randperm(int64_t size, const TensorOptions& options) {
  const Op op("randperm", {}, {{"size", Scalar(size)}});
  const Tensor out = start_factory(op, size, options, kInt64);
  op.check(size - 1 <= exact_range(out.dtype()).second, "{} cannot hold every number below {}", out.dtype(),
           size);
  if (out.is_meta()) return finish_factory(op, out, options);
  // A shuffle is sequential, so it runs on the host for every device.
  Generator generator(RandomStream::next(out).key);
  std::vector<int64_t> order(static_cast<size_t>(size));
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = order.size(); left > 1; --left) std::swap(order[left - 1], order[generator.below(left)]);
  return finish_factory(op, out.copy_(from_blob(order.data(), size, kInt64)), options);
}

const Tensor& Tensor::uniform_(double low, double high) const {
  const Op op("uniform_", {*this}, {{"low", Scalar(low)}, {"high", Scalar(high)}});
  op.check(low <= high, "the range [{}, {}) is empty", low, high);
  return draw_in_place(op, *this, {Kind::Uniform, low, high});
}

const Tensor& Tensor::normal_(double mean, double std) const {
  const Op op("normal_", {*this}, {{"mean", Scalar(mean)}, {"std", Scalar(std)}});
  op.check(std >= 0, "the standard deviation cannot be {}", std);
  return draw_in_place(op, *this, {Kind::Normal, mean, std});
}

Tensor dropout(const Tensor& x, double p, bool training) {
  if (auto later = fusion::defer("dropout", dropout, x, p, training)) return *std::move(later);
  Op op("dropout", {x}, {{"p", Scalar(p)}, {"training", Scalar(training)}});
  op.check(p >= 0 && p <= 1, "the probability must lie between 0 and 1, but is {}", p);
  if (!training || p == 0) return op.done(x);
  op.check_floating(x);
  const auto mask = [p, drawn = next_dropout_draw(x)](const Tensor& input) {
    Tensor out = empty(input.sizes(), input.options());
    kernels::dropout(out, input.detach().contiguous(), drawn.stream, p, drawn.places);
    return out;
  };
  Tensor y = mask(x);
  if (needs_grad(x)) {
    op.record_differentiable(y, {x}, [mask](const Tensor& grad, const Node& node) {
      return Gradients{needs_grad(grad) ? autograd::apply_linear_map(node.name(), grad, mask, mask)
                                        : mask(grad)};
    });
  }
  return op.done(std::move(y));
}

}  // namespace ramet
