#include <ramet/core/ops.h>
#include <ramet/core/ops/class_rows.h>
#include <ramet/core/ops/functor_op.h>
#include <ramet/core/ops/index_support.h>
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

void check_paired(const Op& op, const Tensor& input, const Tensor& target) {
  op.check_floating(input);
  op.check(input.sizes() == target.sizes(), "the input has sizes {}, but the target has {}", input.sizes(),
           target.sizes());
}

/// As indices into a range of one, the flags are checked without waiting for the device.
void check_probabilities(const Op& op, const Tensor& x, std::string_view complaint) {
  const Tensor is_outside = (x.detach().clamp(0, 1) != x).to(kInt64).contiguous();
  kernels::check_indices(is_outside,
                         {.op = op.name(), .noun = "probability", .size = 1, .complaint = complaint});
}

Tensor floored_log(const Tensor& logarithm) { return logarithm.clamp_min(-100); }

/// The loss of each element, in the input's compute dtype.
template <class F>
Tensor elementwise_losses(Op& op, const Tensor& input, const Tensor& target, double constant = 0) {
  check_paired(op, input, target);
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

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction, double beta) {
  const Op op("smooth_l1_loss", {input, target}, {}, Op::kComposed);
  check_paired(op, input, target);
  op.check(beta >= 0, "beta cannot be negative, but is {}", beta);
  return beta == 0 ? l1_loss(input, target, reduction) : huber_loss(input, target, reduction, beta) / beta;
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, Reduction reduction) {
  Op op("binary_cross_entropy", {input, target}, {attribute(reduction)});
  check_paired(op, input, target);
  const Tensor wide = widened(input);
  const Tensor wanted = target.to(wide.dtype());
  check_probabilities(op, wide,
                      "an input is not between 0 and 1; logits need binary_cross_entropy_with_logits");
  check_probabilities(op, wanted, "a target is not between 0 and 1");
  const Tensor losses = [&] {
    const NoGradGuard no_grad;
    return (wanted - 1) * floored_log(log1p(-wide)) - wanted * floored_log(log(wide));
  }();
  if (needs_grad(wide, wanted)) {
    op.record_differentiable(
        losses, {wide, wanted},
        [saved_input = op.save(wide), saved_target = op.save(wanted)](const Tensor& grad, const Node& node) {
          const Tensor x = node.input(0, saved_input.get());
          Gradients grads(2);
          // The true derivative would overflow close to 0 and 1, and vanish at them. The floor is PyTorch's.
          if (node.needs(0))
            grads[0] = grad * (x - node.input(1, saved_target.get())) / (x * (1 - x)).clamp_min(1e-12);
          if (node.needs(1)) grads[1] = grad * (floored_log(log1p(-x)) - floored_log(log(x)));
          return grads;
        });
  }
  return op.done(reduce(losses, reduction));
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  const Op op("kl_div", {input, target}, {}, Op::kComposed);
  check_paired(op, input, target);
  const Tensor wide = widened(input);
  const Tensor given = target.to(wide.dtype());
  const Tensor probabilities = options.log_target ? exp(given) : given;
  // An outcome that never happens adds nothing, even where a logarithm is infinite.
  const Tensor never = probabilities == 0;
  const Tensor logarithms = options.log_target ? given : log(given.masked_fill(never, 1));
  Tensor losses = probabilities * (logarithms - wide).masked_fill(never, 0);
  switch (options.reduction) {
    case KlReduction::None: return losses;
    case KlReduction::Mean: return reduce(losses, Reduction::Mean);
    case KlReduction::Sum: return sum(losses);
    default: return sum(losses) / (input.dim() > 0 ? std::max<int64_t>(input.size(0), 1) : 1);
  }
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const NllLossOptions& options) {
  const Op op("nll_loss", {log_probabilities, target, options.weight}, {}, Op::kComposed);
  op.check_floating(log_probabilities);
  const int64_t class_dim = log_probabilities.dim() > 1 ? 1 : 0;
  Dims positions = log_probabilities.sizes();
  op.check(!positions.empty() && positions[class_dim] > 0, "the input {} has no classes", positions);
  const int64_t classes = positions[class_dim];
  positions.erase(class_dim);
  op.check(target.sizes() == positions,
           "an input of sizes {} needs class indices of sizes {}, but the target has {}",
           log_probabilities.sizes(), positions, target.sizes());
  check_class_options(op, classes, {.weight = options.weight});

  const Tensor given = checked_indices(op, target, {op.name(), "target", classes, options.ignore_index});
  const Tensor ignored = given == options.ignore_index;
  const Tensor labels = given.masked_fill(ignored, 0);
  const Tensor chosen = gather(log_probabilities, class_dim, labels.unsqueeze(class_dim)).reshape(positions);
  Tensor losses = (-widened(chosen)).masked_fill(ignored, 0);
  Tensor weights = logical_not(ignored);
  if (options.weight.defined()) {
    const Tensor of_labels = options.weight.to(losses.dtype()).index_select(0, labels.flatten());
    weights = of_labels.reshape(positions).masked_fill(ignored, 0);
    losses = losses * weights;
  }
  if (options.reduction != Reduction::Mean) return reduce(losses, options.reduction);
  const Tensor total = sum(weights).to(losses.dtype());
  const Tensor divisor = total.masked_fill(total == 0, 1);
  return sum(losses) / divisor;
}

}  // namespace ramet
