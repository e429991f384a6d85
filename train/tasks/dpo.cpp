// Direct preference optimization, after Rafailov et al. (2023).

#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/models/joined_samples.h>
#include <ramet/nn/linear.h>
#include <ramet/train/tasks/packed_batch.h>
#include <ramet/train/tasks/tasks.h>

namespace ramet::train {
namespace {

/// A sample's first row has the chosen answer, and its second the rejected one.
bool has_pairs(const data::DatasetInfo& data) {
  return data.vocab_size > 0 && data.input_shape.size() == 2 && data.input_shape[0] == 2 &&
         data.target_shape == data.input_shape;
}

/// Arrays of that shape may be anything else.
bool is_default(const Json& section, const data::DatasetInfo& data) {
  return section["type"] == "jsonl" && has_pairs(data);
}

/// While it lives, a model has none of its adapters.
class WithoutAdapters {
 public:
  explicit WithoutAdapters(nn::Module& model) {
    for (const nn::NamedModule& each : model.named_modules()) {
      auto* layer = dynamic_cast<nn::Linear*>(each.module);
      if (layer != nullptr && layer->adapter) removed_.emplace_back(layer, std::move(layer->adapter));
    }
  }
  ~WithoutAdapters() {
    for (auto& [layer, adapter] : removed_) layer->adapter = std::move(adapter);
  }
  WithoutAdapters(const WithoutAdapters&) = delete;
  WithoutAdapters& operator=(const WithoutAdapters&) = delete;

 private:
  std::vector<std::pair<nn::Linear*, nn::Child<nn::Module>>> removed_;
};

/// [N, 2]
Tensor answer_log_probs(const TaskParts& parts, const data::Batch& pairs) {
  return sequence_log_probs(parts.model, pairs.inputs().flatten(0, 1), pairs.targets().flatten(0, 1),
                            parts.options.device())
      .view({pairs.size(), 2});
}

Tensor reference_log_probs(const TaskParts& parts, const data::Batch& pairs) {
  const NoGradGuard no_grad;
  const WithoutAdapters plain(parts.model);
  const nn::EvalGuard eval_mode(parts.model);
  return answer_log_probs(parts, pairs);
}

class Dpo final : public Task, public PackingTask {
 public:
  explicit Dpo(const Json& task) : beta_(task["beta"].number()) {}

  std::vector<data::Field> inputs(const data::DatasetInfo& data) const override {
    if (!has_pairs(data))
      throw InputError(R"(the task dpo needs jsonl data whose lines have "chosen" and "rejected")");
    return {{.name = "inputs", .dtype = kInt64, .shape = data.input_shape.slice(1)}};
  }

  void setup(const TaskContext& context) override {
    const Json& config = context.config;
    shape_ = context.model.output_shape.slice(1);
    if (shape_.size() != 2 || shape_[0] != context.data.input_shape[1] || shape_[1] < context.data.vocab_size)
      config["task"].reject("dpo needs a model that scores every token at each position");
    if (!config.has("lora")) {
      config["task"].reject(
          R"(dpo takes the model without its adapters as the reference, so the config needs "lora")");
    }
    if (const Json& unfrozen = config["lora"]["unfreeze"]; !unfrozen.as_list().empty())
      unfrozen.reject("with dpo only the adapters may train, since the rest of the model is the reference");
  }

  std::vector<Output> outputs() const override {
    return {{.kind = Output::Kind::Classes, .target = "", .is_tokens = true, .shape = shape_}};
  }

  std::vector<std::string> packed_targets(const TaskParts& parts) const override {
    if (!models::takes_joined_samples(parts.model)) return {};
    return {"targets"};
  }

  TaskResult forward(const TaskParts& parts, const data::Batch& pairs) const override {
    // The reference comes first, so that its activations are gone before the model's are kept.
    const Tensor reference = reference_log_probs(parts, pairs);
    const Tensor rewards = beta_ * (answer_log_probs(parts, pairs) - reference);
    const Tensor chosen = rewards.select(1, 0);
    const Tensor rejected = rewards.select(1, 1);
    const Tensor margins = chosen - rejected;
    const Tensor count = weight(parts, pairs);
    const auto mean = [&](const char* name, const Tensor& values, Direction direction) {
      return Mean{name, values.detach().to(count.dtype()).sum(), count, direction};
    };
    using enum Direction;
    return {.loss_sum = softplus(-margins).sum(),
            .means = {mean("reward_accuracy", margins > 0, HigherIsBetter),
                      mean("reward_margin", margins, HigherIsBetter),
                      mean("chosen_reward", chosen, HigherIsBetter),
                      mean("rejected_reward", rejected, LowerIsBetter)}};
  }

 private:
  double beta_;
  Dims shape_;
};

}  // namespace

void add_dpo_task(TaskRegistry& tasks) {
  tasks.add(
      {.name = "dpo",
       .help = "The model learns to prefer each pair's chosen answer to its rejected one. It needs `lora`.",
       .options = {{.name = "beta",
                    .type = value::number(kAboveZero),
                    .default_value = 0.1,
                    .help = "The higher it is, the closer the model stays to what it was.",
                    .on_resume = OnResume::Warn}},
       .traits = TaskTraits{.is_default_for_data = is_default}},
      [](const Json& task) { return std::make_unique<Dpo>(task); });
}

}  // namespace ramet::train
