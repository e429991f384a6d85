#include <ramet/core/fused_op.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/class_rows.h>
#include <ramet/core/ops/index_support.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

/// What `kernels::cross_entropy_backward` gives, in differentiable ops.
Tensor recorded_logits_gradient(const Tensor& logits, const Tensor& grad,
                                const kernels::ClassTargets& targets) {
  const Tensor probabilities = softmax(widened(logits), 1);
  const Tensor labels = targets.labels.unsqueeze(1);
  const Tensor is_target = labels == arange(targets.classes, labels.options());
  Tensor shares = is_target.to(probabilities.dtype()) * (1 - targets.label_smoothing) +
                  targets.label_smoothing / static_cast<double>(targets.classes);
  if (targets.class_weights.defined()) shares = shares * targets.class_weights;
  const Tensor slopes = probabilities * sum(shares, 1, /*keepdim=*/true) - shares;
  return masked_fill(slopes * grad.unsqueeze(1), labels == targets.ignore_index, 0);
}

/// Unless they are `summed`, the result has only `loss_sum`, which holds each row's loss.
ClassScores score_rows(Op& op, const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options,
                       bool summed) {
  op.check_floating(logits, "the logits");
  kernels::ClassTargets targets = checked_targets(op, logits.sizes(), logits.dtype(), target, options);
  const Tensor matrix = logits.detach().contiguous().view({target.numel(), targets.classes});
  const ClassRows rows(targets.labels, logits.dtype());
  kernels::cross_entropy(rows.losses, rows.details, matrix, targets, kernels::Logits::Keep);
  ClassScores scores = summed ? rows.totals() : ClassScores{rows.losses, {}, {}, {}};
  if (!needs_grad(logits)) return scores;

  const std::array saved{op.save(matrix), op.save(rows.details), op.save(std::exchange(targets.labels, {})),
                         op.save(std::exchange(targets.class_weights, {}))};
  op.record_differentiable(
      scores.loss_sum, {logits}, [saved, settings = targets](const Tensor& grad, const Node& node) {
        kernels::ClassTargets used = settings;
        used.labels = saved[2].get();
        used.class_weights = saved[3].get();
        if (is_grad_enabled()) {
          const Tensor of_rows =
              recorded_logits_gradient(node.input(0, saved[0].get()), grad.expand(used.labels.sizes()), used);
          return Gradients{of_rows.reshape(node.edges()[0].sizes)};
        }
        const Tensor grad_logits = empty(node.edges()[0].sizes, saved[0].get().options());
        kernels::cross_entropy_backward(grad_logits, grad.expand(used.labels.sizes()), saved[1].get(),
                                        saved[0].get(), used);
        return Gradients{grad_logits};
      });
  return scores;
}

}  // namespace

void check_class_options(const Op& op, int64_t classes, const CrossEntropyOptions& options) {
  op.check(options.label_smoothing >= 0 && options.label_smoothing <= 1,
           "label_smoothing must lie between 0 and 1, but is {}", options.label_smoothing);
  if (!options.weight.defined()) return;
  op.check(options.weight.sizes() == Dims{classes},
           "there are {} classes, but the class weights have sizes {}", classes, options.weight.sizes());
  op.check(!needs_grad(options.weight), "the class weights cannot have a gradient");
}

kernels::ClassTargets checked_targets(const Op& op, const Dims& logits, DType dtype, const Tensor& target,
                                      const CrossEntropyOptions& options) {
  op.check(!logits.empty() && logits.back() > 0, "the logits {} have no classes", logits);
  const Dims positions = logits.slice(0, logits.size() - 1);
  op.check(target.sizes() == positions,
           "logits of sizes {} need class indices of sizes {}, but the target has {}", logits, positions,
           target.sizes());
  const int64_t classes = logits.back();
  check_class_options(op, classes, options);
  const Tensor labels = checked_indices(op, target, {op.name(), "target", classes, options.ignore_index});
  return {.labels = labels.dim() == 1 ? labels : labels.flatten(),
          .class_weights = as_kernel_vector(options.weight, dtype),
          .classes = classes,
          .ignore_index = options.ignore_index,
          .label_smoothing = options.label_smoothing};
}

ClassRows::ClassRows(const Tensor& labels, DType logits)
    : losses(empty(labels.sizes(), {kernels::compute_dtype(logits), labels.device()})),
      details(empty({labels.numel(), kernels::kRowDetails}, losses.options())) {}

ClassScores ClassRows::totals() const {
  const auto single = [&](DType dtype) { return empty_strided({}, {}, {dtype, losses.device()}); };
  ClassScores scores{single(losses.dtype()), single(losses.dtype()), single(kInt64), single(kInt64)};
  kernels::cross_entropy_totals(scores.loss_sum, scores.loss_weight, scores.correct, scores.counted, losses,
                                details);
  return scores;
}

Tensor losses_of_classes(Op& op, const Tensor& logits, const Tensor& target,
                         const CrossEntropyOptions& options) {
  return score_rows(op, logits, target, options, /*summed=*/false).loss_sum;
}

ClassScores scores_of_classes(Op& op, const Tensor& logits, const Tensor& target,
                              const CrossEntropyOptions& options) {
  return score_rows(op, logits, target, options, /*summed=*/true);
}

namespace {

ClassScores decompose_class_scores(const Tensor& logits, const Tensor& target,
                                   const CrossEntropyOptions& options) {
  const Tensor rows = logits.dim() == 2 ? logits : logits.reshape({target.numel(), logits.size(-1)});
  const Tensor labels = target.flatten();
  const LossTerms terms = cross_entropy_terms(rows, labels, options);
  const Tensor counted = labels != options.ignore_index;
  return {terms.sum, terms.weight, logical_and(rows.argmax(1) == labels, counted).sum(), counted.sum()};
}

ClassScores fused_class_scores(const Tensor& logits, const Tensor& target,
                               const CrossEntropyOptions& options) {
  Op op("cross_entropy", {logits, target, options.weight});
  return scores_of_classes(op, logits, target, options);
}

}  // namespace

ClassScores class_scores(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  return FusedOp{decompose_class_scores, fused_class_scores}(logits, target, options);
}

}  // namespace ramet
