#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/adapted_head.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/nn/detail/exactly.h>
#include <ramet/nn/detail/lora_factors.h>
#include <ramet/nn/linear.h>
#include <ramet/train/types.h>
#include <ramet/train/types/class_weights.h>
#include <ramet/train/types/losses.h>

namespace ramet::train {
namespace {

using namespace value;

Dims sample_output(const LossContext& context) { return context.model.output_shape.slice(1); }

Dims without_ones(const Dims& shape) {
  Dims kept;
  for (const int64_t size : shape) {
    if (size != 1) kept.push_back(size);
  }
  return kept;
}

/// [N] counts as fitting [N, 1]. Broadcasting those would compare every output with every target.
bool has_output_per_target(const LossContext& context) {
  return without_ones(sample_output(context)) == without_ones(context.data.target_shape);
}

[[noreturn]] void reject_output(const Json& loss, const LossContext& context, std::string_view need) {
  const Dims& output = context.model.output_shape;
  Dims targets = context.data.target_shape;
  targets.insert(0, output[0]);
  context.model.last_layer.reject(
      fmt::format("the model's output {} does not fit the targets {}: {} needs {}{}", output, targets,
                  loss["type"].string(), need,
                  output.size() > targets.size() + 1 ? ". Is a flatten layer missing?" : ""));
}

Tensor count(int64_t number, const Tensor& beside) { return full({}, number, beside.device()); }

/// An optional list of numbers with one for each of `size` things.
Tensor weights(const Json* list, int64_t size, std::string_view things, const TensorOptions& options) {
  // An experiment asks a loss on `meta` for its limits before it can settle the weights.
  if (list == nullptr || (is_unsettled(*list) && options.device().is_meta())) return {};
  const std::vector<double> values = list->numbers();
  if (list->is_number()) return full({size}, values.front(), options);
  if (std::ssize(values) != size)
    list->reject_as_not(fmt::format("one number for each of {} {}", size, things));
  return tensor(values, options);
}

/// The dimension of a batch's output that runs over the classes.
int64_t class_dimension(const Json& loss, const LossContext& context, bool probabilities) {
  const Dims output = sample_output(context);
  const auto last = static_cast<int64_t>(output.size());
  for (const int64_t dim : context.model.features_last ? Dims{last, 1} : Dims{1, last}) {
    if (output.empty()) break;
    Dims rest = output;
    rest.erase(dim - 1);
    if (output[dim - 1] < 2) continue;
    if (probabilities || without_ones(rest) == without_ones(context.data.target_shape)) return dim;
  }
  reject_output(loss, context,
                has_output_per_target(context)
                    ? "two or more classes; a single output suits the losses mse and bce_with_logits"
                    : "one score per class for each target");
}

class CrossEntropy final : public Loss {
 public:
  CrossEntropy(const Json& loss, const LossContext& context)
      : probabilities_(context.data.target_shape == sample_output(context)),
        class_dim_(class_dimension(loss, context, probabilities_)),
        classes_(context.model.output_shape[class_dim_]),
        dtype_(context.options.dtype()),
        options_{.weight = weights(loss.find("weight"), classes_, "classes", context.options),
                 .ignore_index = loss["ignore_index"].integer(),
                 .reduction = Reduction::Sum,
                 .label_smoothing = loss["label_smoothing"].number()} {}

  Tensor sum(const Tensor& outputs, const Tensor& targets) const override {
    return cross_entropy(rows(outputs), probabilities_ ? rows(targets).to(dtype_) : targets.flatten(),
                         options_);
  }

  Tensor weight(const Tensor& targets) const override {
    if (probabilities_) return count(targets.numel() / classes_, targets);
    const Tensor labels = targets.flatten();
    const Tensor counted = labels != options_.ignore_index;
    if (!options_.weight.defined()) return counted.sum();
    return (options_.weight.index_select(0, where(counted, labels, 0)) * counted).sum();
  }

  Hits hits(const Tensor& outputs, const Tensor& targets) const override {
    if (!probabilities_) return score(outputs, targets).hits;
    return {(rows(outputs).argmax(1) == rows(targets).argmax(1)).sum(), weight(targets)};
  }

  Score score(const Tensor& outputs, const Tensor& targets) const override {
    if (probabilities_) return Loss::score(outputs, targets);
    return score_of(class_scores(rows(outputs), targets.flatten(), options_));
  }

  Score score_head(const nn::Linear& head, const Tensor& features, const Tensor& targets) const override {
    // Beside a float32 weight the adapter stays apart, since joining it would change a run's bits.
    const auto* lora = is_compressed(head.weight) ? nn::exactly<nn::LoRA>(head.adapter.get()) : nullptr;
    if (probabilities_ || class_dim_ != features.dim() - 1 || (head.adapter && lora == nullptr) ||
        !nn::has_forward_of<nn::Linear>(head))
      return Loss::score_head(head, features, targets);
    return score_of(adapted_class_scores(features, head.transposed() ? head.weight.t() : Tensor(head.weight),
                                         head.bias,
                                         lora != nullptr ? nn::output_factors(*lora, features) : LowRank(),
                                         targets.reshape(features.sizes().slice(0, class_dim_)), options_));
  }

  data::Limits limits() const override {
    if (probabilities_) return {.probability_targets = true};
    return {.classes = classes_, .ignore_index = options_.ignore_index};
  }

 private:
  static Score score_of(const ClassScores& scores) {
    return {scores.loss_sum, {scores.correct, scores.counted}};
  }

  /// [positions of all samples, classes]
  Tensor rows(const Tensor& scores) const {
    if (scores.dim() == 2) return scores;
    Dims order;
    for (int64_t dim = 0; dim < scores.dim(); ++dim) {
      if (dim != class_dim_) order.push_back(dim);
    }
    order.push_back(class_dim_);
    return scores.permute(order).reshape({-1, classes_});
  }

  bool probabilities_;
  int64_t class_dim_;
  int64_t classes_;
  DType dtype_;
  CrossEntropyOptions options_;
};

/// Compares each output with a target of its own.
class Pointwise : public Loss {
 public:
  using Sum = std::function<Tensor(const Tensor& outputs, const Tensor& targets)>;

  Pointwise(const Json& loss, const LossContext& context, Sum summed)
      : sum_(std::move(summed)), dtype_(context.options.dtype()) {
    if (!has_output_per_target(context)) reject_output(loss, context, "one output for each target value");
  }

  Tensor sum(const Tensor& outputs, const Tensor& targets) const override {
    return sum_(outputs, targets.reshape(outputs.sizes()).to(dtype_));
  }
  Tensor weight(const Tensor& targets) const override { return count(targets.numel(), targets); }

 private:
  Sum sum_;
  DType dtype_;
};

class BinaryCrossEntropy final : public Pointwise {
 public:
  BinaryCrossEntropy(const Json& loss, const LossContext& context)
      : Pointwise(loss, context, summed(loss, context)),
        labels_(!is_floating_point(context.data.target_dtype)) {}

  Hits hits(const Tensor& outputs, const Tensor& targets) const override {
    return {((outputs > 0) == (targets.reshape(outputs.sizes()) > 0.5)).sum(), weight(targets)};
  }
  data::Limits limits() const override {
    return labels_ ? data::Limits{.classes = 2} : data::Limits{.probability_targets = true};
  }

 private:
  static Sum summed(const Json& loss, const LossContext& context) {
    const Dims output = sample_output(context);
    const auto per_output = [&](const char* key) {
      return weights(loss.find(key), output.empty() ? 1 : output.back(), "outputs", context.options);
    };
    const BceWithLogitsOptions options{per_output("weight"), per_output("pos_weight"), Reduction::Sum};
    return [options](const Tensor& outputs, const Tensor& targets) {
      return binary_cross_entropy_with_logits(outputs, targets, options);
    };
  }

  bool labels_;
};

template <class Derived>
std::unique_ptr<Loss> make_loss(const Json& loss, const LossContext& context) {
  return std::make_unique<Derived>(loss, context);
}

template <Tensor (*kLoss)(const Tensor&, const Tensor&, Reduction)>
std::unique_ptr<Loss> make_distance(const Json& loss, const LossContext& context) {
  return std::make_unique<Pointwise>(loss, context, [](const Tensor& outputs, const Tensor& targets) {
    return kLoss(outputs, targets, Reduction::Sum);
  });
}

std::unique_ptr<Loss> make_huber(const Json& loss, const LossContext& context) {
  const double delta = loss["delta"].number();
  return std::make_unique<Pointwise>(loss, context, [delta](const Tensor& outputs, const Tensor& targets) {
    return huber_loss(outputs, targets, Reduction::Sum, delta);
  });
}

std::unique_ptr<Loss> make_smooth_l1(const Json& loss, const LossContext& context) {
  const double beta = loss["beta"].number();
  return std::make_unique<Pointwise>(loss, context, [beta](const Tensor& outputs, const Tensor& targets) {
    return smooth_l1_loss(outputs, targets, Reduction::Sum, beta);
  });
}

void add_built_in_losses(LossRegistry& losses) {
  using enum Output::Kind;
  losses.add({"cross_entropy",
              "For class labels, one per sample or per position, or for class probabilities shaped like the "
              "output. The classes lie along the output's last dimension after `linear`, and along "
              "dimension 1 after a convolution. Reports accuracy.",
              {{"weight", class_weights_type(), kUnset,
                "One for each class, in order or by name; a class that is not named has 1. `balanced` gives "
                "each class the same total in the training data."},
               {"ignore_index", integer(), -100, "A label that counts for nothing."},
               {"label_smoothing", number(kZeroToOne), 0, "The share of a target spread over all classes."}},
              {},
              LossTraits{Classes}},
             make_loss<CrossEntropy>);
  const ValueTypePtr per_output = one_or_list(number(kAtLeastZero));
  losses.add({"bce_with_logits",
              "Binary cross-entropy, with one output for each yes-or-no target. Reports accuracy over all "
              "outputs.",
              {{"weight", per_output, kUnset, "Scales each output's loss."},
               {"pos_weight", positive_weights_type(), kUnset,
                "Scales each output's loss on positive targets. `balanced` is its negatives over its "
                "positives in the training data."}},
              {"binary_cross_entropy_with_logits"},
              LossTraits{YesOrNo}},
             make_loss<BinaryCrossEntropy>);
  losses.add({"mse", "The mean squared error.", {}, {"mse_loss"}, LossTraits{Values}},
             make_distance<mse_loss>);
  losses.add({"l1", "The mean absolute error.", {}, {"l1_loss"}, LossTraits{Values}}, make_distance<l1_loss>);
  losses.add({"huber",
              "Squared for small errors, linear for large ones.",
              {{"delta", number(kAboveZero), 1, "The error at which one turns into the other."}},
              {"huber_loss"},
              LossTraits{Values}},
             make_huber);
  losses.add({"smooth_l1",
              "`huber` divided by its `delta`, so that large errors count as in `l1`.",
              {{"beta", number(kAtLeastZero), 1, "The error below which it is squared."}},
              {"smooth_l1_loss"},
              LossTraits{Values}},
             make_smooth_l1);
}

}  // namespace

Loss::Score Loss::score(const Tensor& outputs, const Tensor& targets) const {
  return {sum(outputs, targets), hits(outputs.detach(), targets)};
}

Loss::Score Loss::score_head(const nn::Linear& head, const Tensor& features, const Tensor& targets) const {
  return score(nn::call_forward(head, features), targets);
}

bool scores_each_position_alone(const Loss& loss) {
  return dynamic_cast<const CrossEntropy*>(&loss) != nullptr;
}

LossRegistry& loss_types() {
  static LossRegistry registry("loss", add_built_in_losses);
  return registry;
}

std::string default_loss_type(const LossContext& context) {
  if (is_floating_point(context.data.target_dtype)) return "mse";
  return context.data.classes <= 2 && has_output_per_target(context) ? "bce_with_logits" : "cross_entropy";
}

}  // namespace ramet::train
