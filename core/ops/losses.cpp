#include <ramet/core/ops.h>
#include <ramet/core/ops/class_rows.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

OpAttribute attribute(Reduction reduction) {
  constexpr std::array<std::string_view, 3> kNames = {"none", "mean", "sum"};
  return {"reduction", kNames[static_cast<size_t>(reduction)]};
}

Tensor reduce(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean && losses.numel() > 0 ? mean(losses) : sum(losses);
}

/// Both are [rows, classes].
Tensor losses_of_probabilities(const Tensor& logits, const Tensor& probabilities,
                               const CrossEntropyOptions& options) {
  const Tensor log_probabilities = log_softmax(widened(logits), 1);
  const double smoothing = options.label_smoothing;
  Tensor shares = probabilities.to(log_probabilities.dtype()) * (1 - smoothing) +
                  smoothing / static_cast<double>(logits.size(1));
  if (options.weight.defined()) shares = shares * options.weight.to(shares.dtype());
  return -sum(shares * log_probabilities, 1);
}

/// The logits and the target as [rows, classes], or [rows] for class indices.
struct LossRows {
  Tensor logits;
  Tensor target;
  /// The sizes of the logits less the classes.
  Dims positions;
};

LossRows checked_rows(const Op& op, const Tensor& logits, const Tensor& target,
                      const CrossEntropyOptions& options) {
  op.check_floating(logits, "the logits");
  op.check(logits.dim() > 0, "the logits have no dimension for the classes");
  const int64_t class_dim = logits.dim() == 1 ? 0 : 1;
  const int64_t classes = logits.size(class_dim);
  op.check(classes > 0, "the logits {} have no classes", logits.sizes());
  check_class_options(op, classes, options);
  Dims positions = logits.sizes();
  positions.erase(class_dim);
  const Dims& expected = target.is_floating_point() ? logits.sizes() : positions;
  op.check(target.sizes() == expected, "logits of sizes {} need {} of sizes {}, but the target is {} {}",
           logits.sizes(), target.is_floating_point() ? "probabilities" : "class indices", expected,
           target.dtype(), target.sizes());
  if (logits.dim() == 2) return {logits, target, positions};

  Dims classes_last;
  for (int64_t dim = 0; dim < logits.dim(); ++dim) {
    if (dim != class_dim) classes_last.push_back(dim);
  }
  classes_last.push_back(class_dim);
  const auto as_rows = [&](const Tensor& x) {
    return x.permute(classes_last).reshape({positions.product(), classes});
  };
  return {as_rows(logits), target.is_floating_point() ? as_rows(target) : target.flatten(), positions};
}

LossTerms terms_of(Op& op, const LossRows& rows, const CrossEntropyOptions& options) {
  if (!rows.target.is_floating_point()) {
    ClassScores scores = scores_of_classes(op, rows.logits, rows.target, options);
    return {std::move(scores.loss_sum), std::move(scores.loss_weight)};
  }
  const Tensor losses = losses_of_probabilities(rows.logits, rows.target, options);
  return {sum(losses), full({}, losses.numel(), losses.options())};
}

Op open_cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options,
                      Reduction reduction) {
  return {"cross_entropy",
          {logits, target, options.weight},
          {{"ignore_index", Scalar(options.ignore_index)},
           {"label_smoothing", Scalar(options.label_smoothing)},
           attribute(reduction)}};
}

/// The loss of each element, in the input's compute dtype.
template <class F>
Tensor elementwise_losses(Op& op, const Tensor& input, const Tensor& target, double constant = 0) {
  op.check_floating(input);
  op.check(input.sizes() == target.sizes(), "the input has sizes {}, but the target has {}", input.sizes(),
           target.sizes());
  const Tensor wide = widened(input);
  const Tensor wanted = target.to(wide.dtype());
  return apply_functor(op, info_of<F>(), std::array<Operand, 2>{wide, wanted}, {constant, 0});
}

}  // namespace

LossTerms cross_entropy_terms(const Tensor& logits, const Tensor& target,
                              const CrossEntropyOptions& options) {
  Op op = open_cross_entropy(logits, target, options, Reduction::Sum);
  LossTerms terms = terms_of(op, checked_rows(op, logits, target, options), options);
  op.report(std::array{terms.sum, terms.weight});
  return terms;
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  Op op = open_cross_entropy(logits, target, options, options.reduction);
  const LossRows rows = checked_rows(op, logits, target, options);
  if (options.reduction == Reduction::None) {
    const Tensor losses = target.is_floating_point()
                              ? losses_of_probabilities(rows.logits, rows.target, options)
                              : losses_of_classes(op, rows.logits, rows.target, options);
    return op.done(logits.dim() == 2 ? losses : losses.reshape(rows.positions));
  }
  const LossTerms terms = terms_of(op, rows, options);
  if (options.reduction == Reduction::Sum) return op.done(terms.sum);
  return op.done(binary<functors::DivOrZero>(op.name(), terms.sum, terms.weight));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BceWithLogitsOptions& options) {
  Op op("binary_cross_entropy_with_logits", {input, target, options.weight, options.pos_weight},
        {attribute(options.reduction)});
  Tensor losses = elementwise_losses<functors::LogisticError>(op, input, target);
  const auto fitted = [&](const Tensor& weight) {
    op.check(op.broadcast(input.sizes(), weight.sizes()) == input.sizes(),
             "a weight of sizes {} does not fit the input {}", weight.sizes(), input.sizes());
    return weight.to(losses.dtype());
  };
  if (options.pos_weight.defined()) {
    losses =
        losses + (fitted(options.pos_weight) - 1) * target.to(losses.dtype()) * softplus(-widened(input));
  }
  if (options.weight.defined()) losses = losses * fitted(options.weight);
  return op.done(reduce(losses, options.reduction));
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  Op op("mse_loss", {input, target}, {attribute(reduction)});
  return op.done(reduce(elementwise_losses<functors::SquaredError>(op, input, target), reduction));
}

Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  Op op("l1_loss", {input, target}, {attribute(reduction)});
  return op.done(reduce(elementwise_losses<functors::AbsoluteError>(op, input, target), reduction));
}

Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction, double delta) {
  Op op("huber_loss", {input, target}, {attribute(reduction), {"delta", Scalar(delta)}});
  op.check(delta > 0, "delta must be positive, but is {}", delta);
  return op.done(reduce(elementwise_losses<functors::HuberError>(op, input, target, delta), reduction));
}

}  // namespace ramet
