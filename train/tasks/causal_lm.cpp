#include <ramet/core/ops/factories.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/data/completions.h>
#include <ramet/models/head.h>
#include <ramet/models/joined_samples.h>
#include <ramet/nn/linear.h>
#include <ramet/train/tasks/packed_batch.h>
#include <ramet/train/tasks/supervised.h>
#include <ramet/train/tasks/tasks.h>
#include <ramet/train/types/losses.h>

namespace ramet::train {
namespace {

/// The features of the scored tokens in their places among `targets`, where metrics look for them.
Tensor in_padded_rows(const ScoredTokens& scored, const Tensor& targets) {
  const Tensor rows = scored.features.detach()[0];
  return zeros({targets.numel(), rows.size(1)}, rows.options())
      .index_add_(0, scored.samples.places(), rows)
      .view({targets.size(0), targets.size(1), rows.size(1)});
}

/// Joins the model's head with the loss where it can, so that the logits of all positions never exist at
/// once, and leaves padding out.
class CausalLm final : public Supervised, public PackingTask {
 public:
  explicit CausalLm(const Json& task) : packs_(!task.has("packing") || task["packing"].boolean()) {}

  void setup(const TaskContext& context) override {
    Supervised::setup(context);
    if (!output().is_tokens)
      context.config["task"].reject(
          "causal_lm needs data that is tokens, and a model that scores every token at each position");
    if (const auto& layer = context.model.sees_later_steps; layer && context.trains) {
      warn_once("sees later steps",
                layer->str() +
                    ": this layer shows each position the token that it is to predict, so the loss "
                    "will fall while the model learns nothing; make it causal, or not bidirectional");
    }
    packs_ =
        packs_ && scores_each_position_alone(*context.loss) && output().ignore_index == data::kIgnoredTarget;
  }

  std::vector<std::string> packed_targets(const TaskParts& parts) const override {
    if (!packs_ || !models::takes_joined_samples(parts.model)) return {};
    return {"targets"};
  }

  TaskResult forward(const TaskParts& parts, const data::Batch& micro_batch) const override {
    if (has_ignored_targets(micro_batch.targets()) && !packed_targets(parts).empty())
      return forward_without_padding(parts, micro_batch);
    // It may be the one part without padding of a batch that has stayed on the CPU.
    const data::Batch batch = micro_batch.to(parts.options.device());
    const auto before_head = models::forward_to_head(parts.model, batch.inputs());
    if (!before_head) return Supervised::forward(parts, batch);
    const auto& [features, head] = *before_head;
    return result_of(score(parts, *head, features, batch.targets()), head, features, parts, batch.targets());
  }

 private:
  TaskResult forward_without_padding(const TaskParts& parts, const data::Batch& batch) const {
    const Device device = parts.options.device();
    const ScoredTokens scored = forward_packed(parts.model, batch.inputs(), batch.targets(), device);
    const Loss::Score found = [&] {
      const PackedSamples::Guard packing(&scored.samples);
      return score(parts, *scored.head, scored.features, scored.targets);
    }();
    if (parts.training) return result_of(found, scored.head, scored.features, parts, scored.targets);
    const Tensor targets = batch.targets().to(device);
    return result_of(found, scored.head, in_padded_rows(scored, targets), parts, targets);
  }

  static Loss::Score score(const TaskParts& parts, const nn::Linear& head, const Tensor& features,
                           const Tensor& targets) {
    const detail::ModuleCall call(&head);
    return parts.loss->score_head(head, features, targets);
  }

  TaskResult result_of(const Loss::Score& found, const nn::Linear* head, const Tensor& features,
                       const TaskParts& parts, const Tensor& targets) const {
    const auto logits = [head](const Tensor& rows) {
      const detail::ModuleCall call(head);
      return nn::call_forward(*head, rows);
    };
    return with_means({.loss_sum = found.sum, .outputs = {features}, .head = logits}, found.hits, parts,
                      targets);
  }

  bool packs_;
};

}  // namespace

void add_causal_lm_task(TaskRegistry& tasks) {
  tasks.add(
      {.name = "causal_lm",
       .help = "The model predicts the next token at each position.",
       .options = {{.name = "packing",
                    .type = value::boolean(),
                    .default_value = kUnset,
                    .help = "Unless it is false, GPT-2 and the Llama family do no work on padding. Only the "
                            "rounding depends on it.",
                    .on_resume = OnResume::Warn}},
       .traits = TaskTraits{[](const TaskContext& context) { return supervised_output(context).is_tokens; }}},
      [](const Json& task) { return std::make_unique<CausalLm>(task); });
}

}  // namespace ramet::train
