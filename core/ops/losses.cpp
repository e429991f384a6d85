#include <ramet/core/kernels/reductions.h>
#include <ramet/core/ops.h>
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

/// One loss and one weight for each position of a batch.
struct WeightedLosses {
  Tensor losses;
  Tensor weights;
};

/// `logits` is [rows, classes] and `targets` [rows].
WeightedLosses losses_of_classes(Op& op, const Tensor& logits, const Tensor& targets,
                                 const CrossEntropyOptions& options) {
  const kernels::CrossEntropyInputs inputs{
      .logits = logits.detach().contiguous(),
      .targets = checked_indices(op, targets, {op.name(), "target", logits.size(1), options.ignore_index}),
      .class_weights = as_kernel_vector(options.weight, logits.dtype()),
      .ignore_index = options.ignore_index,
      .label_smoothing = options.label_smoothing};
  const TensorOptions real(kernels::compute_dtype(logits.dtype()), logits.device());
  WeightedLosses rows{empty(targets.sizes(), real), empty(targets.sizes(), real)};
  const Tensor normalizers = empty({logits.size(0), 2}, real);
  kernels::cross_entropy(rows.losses, rows.weights, normalizers, inputs);
  if (needs_grad(logits)) {
    op.record(
        rows.losses, {logits},
        [normalizers,
         saved = std::array{op.save(inputs.logits), op.save(inputs.targets), op.save(inputs.class_weights)},
         ignored = options.ignore_index,
         smoothing = options.label_smoothing](const Tensor& grad, const Node&) {
          const Tensor grad_logits = empty(saved[0].get().sizes(), saved[0].get().options());
          kernels::cross_entropy_backward(
              grad_logits, grad, normalizers,
              {saved[0].get(), saved[1].get(), saved[2].get(), ignored, smoothing});
          return Gradients{grad_logits};
        });
  }
  return rows;
}

/// Both are [rows, classes].
WeightedLosses losses_of_probabilities(const Tensor& logits, const Tensor& probabilities,
                                       const CrossEntropyOptions& options) {
  const Tensor log_probabilities = log_softmax(widened(logits), 1);
  const double smoothing = options.label_smoothing;
  Tensor shares = probabilities.to(log_probabilities.dtype()) * (1 - smoothing) +
                  smoothing / static_cast<double>(logits.size(1));
  if (options.weight.defined()) shares = shares * options.weight.to(shares.dtype());
  const Tensor losses = -sum(shares * log_probabilities, 1);
  return {losses, ones_like(losses)};
}

/// The results have the sizes of `logits` less the classes.
WeightedLosses cross_entropy_losses(Op& op, const Tensor& logits, const Tensor& target,
                                    const CrossEntropyOptions& options) {
  op.check_floating(logits, "the logits");
  op.check(logits.dim() > 0, "the logits have no dimension for the classes");
  const int64_t class_dim = logits.dim() == 1 ? 0 : 1;
  const int64_t classes = logits.size(class_dim);
  op.check(classes > 0, "the logits {} have no classes", logits.sizes());
  op.check(options.label_smoothing >= 0 && options.label_smoothing <= 1,
           "label_smoothing must lie between 0 and 1, but is {}", options.label_smoothing);
  if (options.weight.defined()) {
    op.check(options.weight.sizes() == Dims{classes},
             "there are {} classes, but the class weights have sizes {}", classes, options.weight.sizes());
    op.check(!needs_grad(options.weight), "the class weights cannot have a gradient");
  }
  Dims positions = logits.sizes();
  positions.erase(class_dim);
  const Dims& expected = target.is_floating_point() ? logits.sizes() : positions;
  op.check(target.sizes() == expected, "logits of sizes {} need {} of sizes {}, but the target is {} {}",
           logits.sizes(), target.is_floating_point() ? "probabilities" : "class indices", expected,
           target.dtype(), target.sizes());

  const auto as_rows = [&](const Tensor& x) {
    if (x.dim() == 2) return x;
    Dims classes_last;
    for (int64_t dim = 0; dim < x.dim(); ++dim) {
      if (dim != class_dim) classes_last.push_back(dim);
    }
    classes_last.push_back(class_dim);
    return x.permute(classes_last).reshape({positions.product(), classes});
  };
  WeightedLosses rows = target.is_floating_point()
                            ? losses_of_probabilities(as_rows(logits), as_rows(target), options)
                            : losses_of_classes(op, as_rows(logits), target.flatten(), options);
  if (logits.dim() == 2) return rows;
  return {rows.losses.reshape(positions), rows.weights.reshape(positions)};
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
  const WeightedLosses each = cross_entropy_losses(op, logits, target, options);
  LossTerms terms{sum(each.losses), sum(each.weights)};
  op.report(std::array{terms.sum, terms.weight});
  return terms;
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const CrossEntropyOptions& options) {
  Op op = open_cross_entropy(logits, target, options, options.reduction);
  const WeightedLosses each = cross_entropy_losses(op, logits, target, options);
  if (options.reduction != Reduction::Mean) return op.done(reduce(each.losses, options.reduction));
  return op.done(binary<functors::DivOrZero>(op.name(), sum(each.losses), sum(each.weights)));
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
