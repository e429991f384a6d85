// An output head and its cross-entropy. Forward takes each chunk of rows all the way to the gradients of the
// loss, while its logits are at hand; backward only scales those.

#include <ramet/core/fused_op.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/adapted_head.h>
#include <ramet/core/ops/class_rows.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/runtime/meta.h>

namespace ramet {
namespace {

/// Tensor cores need rows of whole 16-byte units, and are fastest on whole cache lines.
int64_t padded_classes(int64_t classes, Device device) {
  return device.is_cuda() && classes % 8 != 0 ? (classes + 63) / 64 * 64 : classes;
}

/// Each chunk is one more pass over the weight and its gradient, and its products must fill the device.
int64_t default_chunk_rows(int64_t rows, int64_t classes, bool spares_memory) {
  constexpr int64_t kFewLogits = int64_t{8} << 20;
  constexpr int64_t kRowStep = 256;
  const int64_t most = std::max<int64_t>(spares_memory ? 1024 : 8192, kFewLogits / classes);
  const int64_t chunks = std::max<int64_t>((rows + most - 1) / most, 1);
  return (rows + chunks * kRowStep - 1) / (chunks * kRowStep) * kRowStep;
}

/// `tensor` in `dtype`, with zeros after its first dimension up to `size`.
Tensor with_more_rows(const Tensor& tensor, int64_t size, DType dtype) {
  Dims sizes = tensor.sizes();
  sizes[0] = size;
  Tensor longer = empty(sizes, {dtype, tensor.device()});
  longer.slice(0, 0, tensor.size(0)).copy_(tensor.detach());
  longer.slice(0, tensor.size(0)).zero_();
  return longer;
}

/// out = a @ b for the first chunk, and out += a @ b for the others.
void sum_over_chunks(const Tensor& out, const Tensor& a, const Tensor& b, bool is_first) {
  if (!out.defined()) return;
  is_first ? kernels::matmul(out, a, b, {}, Activation::None) : kernels::add_matmul(out, a, b);
}

/// The operands as kernels take them, and the gradients that are needed.
struct Head {
  Tensor rows;
  Tensor weight;
  Tensor bias;
  Tensor grad_rows;
  Tensor grad_weight;
  Tensor grad_bias;
  // An adapter is a second, thin layer with rows of its own.
  Tensor thin_rows = {};
  Tensor thin_weight = {};
  Tensor grad_thin_rows = {};
  Tensor grad_thin_weight = {};

  void score(const ClassRows& scored, const kernels::ClassTargets& targets, int64_t first,
             int64_t count) const {
    const auto chunk = [&](const Tensor& whole) { return whole.narrow(0, first, count); };
    const Tensor logits = empty({count, weight.size(0)}, rows.options());
    kernels::matmul(logits, chunk(rows), weight.t(), bias, Activation::None);
    if (thin_rows.defined() && logits.dtype() == kFloat32) {
      kernels::add_matmul(logits, chunk(thin_rows), thin_weight.t());
    } else if (thin_rows.defined()) {
      logits.add_(multiply_factors(logits.sizes(), logits.dtype(), chunk(thin_rows), thin_weight.t()));
    }
    kernels::ClassTargets own = targets;
    own.labels = chunk(targets.labels);
    const bool differentiates = grad_rows.defined() || grad_weight.defined() || grad_bias.defined() ||
                                grad_thin_rows.defined() || grad_thin_weight.defined();
    kernels::cross_entropy(chunk(scored.losses), chunk(scored.details), logits, own,
                           differentiates ? kernels::Logits::ReplaceWithGradient : kernels::Logits::Keep);

    if (grad_rows.defined()) kernels::matmul(chunk(grad_rows), logits, weight, {}, Activation::None);
    sum_over_chunks(grad_weight, logits.t(), chunk(rows), first == 0);
    if (thin_rows.defined()) sum_over_chunks(grad_thin_weight, logits.t(), chunk(thin_rows), first == 0);
    if (grad_thin_rows.defined())
      kernels::matmul(chunk(grad_thin_rows), logits, thin_weight, {}, Activation::None);
    if (grad_bias.defined()) grad_bias.add_(bias_gradient(logits, logits.size(1)));
  }
};

/// How the rows are cut.
struct Chunks {
  int64_t count;
  int64_t classes;
  int64_t width;
  int64_t step;
};

Chunks plan_chunks(const Tensor& x, const Tensor& weight, std::optional<int64_t> chunk_rows) {
  const int64_t count = x.numel() / x.size(-1);
  const Device device = planned_device(x.device());
  const int64_t width = padded_classes(weight.size(0), device);
  return {count, weight.size(0), width,
          chunk_rows.value_or(default_chunk_rows(count, width, device.is_cpu() || is_compressed(weight)))};
}

ClassScores decompose_head(const Tensor& x, const Tensor& weight, const Tensor& bias, const LowRank& term,
                           const Tensor& target, const CrossEntropyOptions& options,
                           std::optional<int64_t> /*chunk_rows*/) {
  Tensor logits = linear(x, weight, bias);
  if (term.left.defined()) logits = logits + linear(term.left, term.right.t());
  return class_scores(logits, target, options);
}

bool head_fits(const Tensor& x, const Tensor& weight, const Tensor& bias, const LowRank& /*term*/,
               const Tensor& /*target*/, const CrossEntropyOptions& /*options*/,
               std::optional<int64_t> chunk_rows) {
  // `linear` reports sizes that do not fit each other.
  if (weight.dim() != 2 || x.dim() == 0 || x.size(-1) != weight.size(1)) return false;
  if ((bias.defined() && bias.sizes() != Dims{weight.size(0)}) || x.numel() == 0 || weight.numel() == 0)
    return false;
  // Keeping one chunk's logits for backward costs less than scaling the weight's gradient there.
  const Chunks chunks = plan_chunks(x, weight, chunk_rows);
  return chunks.step < chunks.count || chunks.width != chunks.classes;
}

ClassScores fused_head(const Tensor& x, const Tensor& weight, const Tensor& bias, const LowRank& term,
                       const Tensor& target, const CrossEntropyOptions& options,
                       std::optional<int64_t> chunk_rows) {
  const auto [count, classes, width, step] = plan_chunks(x, weight, chunk_rows);
  Op op("cross_entropy", {x, weight, bias, term.left, term.right, target, options.weight});
  const DType dtype = product_dtype(op, x, weight);
  Dims logits = x.sizes();
  logits.back() = classes;
  const kernels::ClassTargets targets = checked_targets(op, logits, dtype, target, options);
  const TensorOptions real(kernels::compute_dtype(dtype), x.device());
  const bool pads = width > classes;
  Head head{.rows = as_factor(as_matrix(x.detach()), dtype),
            .weight = pads ? with_more_rows(weight, width, dtype) : as_weight_factor(weight, dtype),
            .bias = pads && bias.defined() ? with_more_rows(bias, width, real.dtype())
                                           : as_kernel_vector(bias, dtype),
            .grad_rows = needs_grad(x)
                             ? empty({count, x.size(-1)},
                                     x.dtype() == real.dtype() ? real : TensorOptions(dtype, x.device()))
                             : Tensor(),
            .grad_weight = needs_grad(weight) ? empty({width, x.size(-1)}, real) : Tensor(),
            .grad_bias = needs_grad(bias) ? zeros({width}, real) : Tensor()};
  const Tensor thin_weight = term.right.defined() ? term.right.t() : Tensor();
  if (thin_weight.defined()) {
    head.thin_rows = as_factor(as_matrix(term.left.detach()), dtype);
    head.thin_weight = with_more_rows(thin_weight, width, dtype);
    if (needs_grad(term.left)) head.grad_thin_rows = empty(head.thin_rows.sizes(), real);
    if (needs_grad(thin_weight)) head.grad_thin_weight = empty(head.thin_weight.sizes(), real);
  }
  const ClassRows scored(targets.labels, dtype);
  for (int64_t first = 0; first < count; first += step)
    head.score(scored, targets, first, std::min(step, count - first));

  ClassScores scores = scored.totals();
  if (needs_grad(x, weight, bias, term.left, thin_weight)) {
    Node& recorded = op.record(
        scores.loss_sum, {x, weight, bias, term.left, thin_weight},
        [rows = classes,
         saved = std::array{op.save(head.grad_rows), op.save(head.grad_weight), op.save(head.grad_bias),
                            op.save(head.grad_thin_rows), op.save(head.grad_thin_weight)}](const Tensor& grad,
                                                                                           const Node& node) {
          const auto of_rows = [&](size_t input) {
            return node.needs(input) ? saved[input].get().view(node.edges()[input].sizes) * grad : Tensor();
          };
          const auto of_classes = [&](size_t input) {
            return node.needs(input) ? saved[input].get().narrow(0, 0, rows) * grad : Tensor();
          };
          return Gradients{of_rows(0), of_classes(1), of_classes(2), of_rows(3), of_classes(4)};
        });
    recorded.set_obstacle(
        "where linear_class_scores fuses it with the output layer; call linear and cross_entropy apart");
  }
  return scores;
}

}  // namespace

ClassScores adapted_class_scores(const Tensor& x, const Tensor& weight, const Tensor& bias, LowRank term,
                                 const Tensor& target, const CrossEntropyOptions& options,
                                 std::optional<int64_t> chunk_rows) {
  const std::optional<LowRank> update = is_observed() ? std::nullopt : update_of(weight);
  if (update) {
    const LowRank own{linear(x, update->right.to(weight.dtype())), update->left.t().to(weight.dtype())};
    term =
        term.left.defined() ? LowRank{cat({own.left, term.left}, -1), cat({own.right, term.right}, 0)} : own;
  }
  return FusedOp{decompose_head, fused_head, head_fits}(x, update ? without_update(weight) : weight, bias,
                                                        term, target, options, chunk_rows);
}

ClassScores linear_class_scores(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                const Tensor& target, const CrossEntropyOptions& options,
                                std::optional<int64_t> chunk_rows) {
  RAMET_CHECK(chunk_rows.value_or(1) > 0, "linear_class_scores: chunk_rows must be positive, but is {}",
              chunk_rows.value_or(1));
  return adapted_class_scores(x, weight, bias, {}, target, options, chunk_rows);
}

}  // namespace ramet
