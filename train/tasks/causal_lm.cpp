#include <ramet/models/head.h>
#include <ramet/nn/linear.h>
#include <ramet/train/tasks/supervised.h>
#include <ramet/train/tasks/tasks.h>

namespace ramet::train {
namespace {

/// Joins the model's head with the loss where it can, so that the logits of all positions never exist at
/// once.
class CausalLm final : public Supervised {
 public:
  void setup(const TaskContext& context) override {
    Supervised::setup(context);
    if (!output().is_tokens)
      context.config["task"].reject(
          "causal_lm needs data that is tokens, and a model that scores every token at each position");
  }

  TaskResult forward(const TaskParts& parts, const data::Batch& micro_batch) const override {
    const auto before_head = models::forward_to_head(parts.model, micro_batch.inputs());
    if (!before_head) return Supervised::forward(parts, micro_batch);
    const nn::Linear* head = before_head->head;
    const detail::ModuleCall call(head);
    const Loss::Score score = parts.loss->score_head(*head, before_head->features, micro_batch.targets());
    return with_means({.loss_sum = score.sum,
                       .outputs = {before_head->features},
                       .head = [head](const Tensor& rows) { return nn::call_forward(*head, rows); }},
                      score.hits, parts, micro_batch.targets());
  }
};

}  // namespace

void add_causal_lm_task(TaskRegistry& tasks) {
  tasks.add(
      {.name = "causal_lm",
       .help = "The model predicts the next token at each position.",
       .traits = TaskTraits{[](const TaskContext& context) { return supervised_output(context).is_tokens; }}},
      [](const Json&) { return std::make_unique<CausalLm>(); });
}

}  // namespace ramet::train
