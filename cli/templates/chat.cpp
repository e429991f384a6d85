// LoRA on a chat model.

#include <ramet/train/hugging_face/chat.h>
#include <fmt/format.h>
#include <ramet/cli/templates.h>
#include <ramet/cli/text.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/loop/fitting.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

using train::Json;

constexpr int64_t kBatchSize = 8;
constexpr int64_t kLongestContext = 2048;

Json resolved(Json config) { return train::resolve_config(config.relocate({.file = "ramet init"})); }

/// About 300 samples at most, which tell two checkpoints apart and keep validation quick.
double validation_share(int64_t samples) { return samples <= 3'000 ? 0.1 : samples <= 30'000 ? 0.01 : 0.001; }

/// LoRA's usual rate is for 7 billion parameters, and smaller models want more. Preferences take far less.
double learning_rate(int64_t parameters, bool has_pairs) {
  const double rate = parameters < 500'000'000 ? 1e-3 : parameters < 3'000'000'000 ? 4e-4 : 2e-4;
  return has_pairs ? rate / 10 : rate;
}

void set_schedule(Json& config, int64_t samples, bool has_pairs) {
  constexpr int64_t kFewestSteps = 60;
  constexpr int64_t kMostStepsUnsaved = 200;
  const int64_t per_epoch = (samples + kBatchSize - 1) / kBatchSize;
  const int64_t usual = samples > 10'000 || has_pairs ? 1 : 3;
  const int64_t epochs = std::clamp<int64_t>((kFewestSteps + per_epoch - 1) / per_epoch, usual, 10);
  config.set("schedule", Json::Object{{"type", "cosine"},
                                      {"warmup_steps", std::min<int64_t>(epochs * per_epoch / 10, 100)}});
  Json& train = config["train"];
  train.set("epochs", epochs);
  train.set("log_every", 10);
  if (per_epoch > kMostStepsUnsaved) train.set("eval_every", kMostStepsUnsaved);
}

/// Takes the first way of holding the base with which a step fits this machine. Each costs speed or
/// precision.
void fit_to_memory(Json& config, train::Experiment& experiment) {
  constexpr std::pair<const char*, bool> kWays[] = {
      {"bfloat16", false}, {"bfloat16", true}, {"int8", true}, {"int4", true}};
  const int64_t room = train::room_of_replica(experiment);
  for (const auto& [dtype, checkpoints] : kWays) {
    if (checkpoints && !experiment.config()["model"].has("activation_checkpointing")) continue;
    config["train"].set("frozen_dtype", dtype);
    experiment.adjust("train", "frozen_dtype", dtype);
    if (checkpoints) {
      config["model"].set("activation_checkpointing", true);
      experiment.adjust("model", "activation_checkpointing", true);
    }
    if (!train::try_to_fit_accumulation(experiment, room)) continue;
    report(fmt::format("LoRA on a frozen base in {}{}, which fits the {} that a device has free.\n", dtype,
                       checkpoints ? ", with activation checkpointing" : "", size_text(room)));
    return;
  }
  warn(fmt::format("a step does not fit the {} that a device has free here; `ramet check` gives its size",
                   size_text(room)));
}

}  // namespace

Json chat_template(const TemplateRequest& request) {
  Json config = Json::Object{{"model", Json::Object{{"type", "pretrained"}, {"path", *request.model}}},
                             {"lora", Json::Object{{"rank", 16}, {"alpha", 32}}},
                             {"data", Json::Object{{"type", "jsonl"}, {"train", request.data->string()}}},
                             {"optimizer", Json::Object{{"type", "adamw"}, {"weight_decay", 0}}},
                             {"train", Json::Object{{"batch_size", kBatchSize},
                                                    {"accumulation_steps", "auto"},
                                                    {"precision", "auto"},
                                                    {"clip_grad_norm", 1}}},
                             {"checkpoint", Json::Object{{"frozen_once", true}, {"every_minutes", 15}}}};
  const Json model = resolved(config)["model"];
  const std::string& context = train::hugging_face::form_of(model)->context_option;
  if (!context.empty()) config["data"].set("context", std::min(kLongestContext, model[context].integer()));
  if (!request.encoding.empty()) config["data"].set("encoding", request.encoding);

  train::Experiment experiment(resolved(config));
  // A template that prints the date then gives the same run on any day.
  if (const Json* date = experiment.preprocessing().values.find(train::hugging_face::kChatDateKey))
    config["data"].set(train::hugging_face::kChatDateKey, *date);
  const bool has_pairs = experiment.config()["task"]["type"] == "dpo";
  const int64_t samples = experiment.data().train->size();
  report(fmt::format("{} {}, the longest of {} tokens.\n", with_commas(samples),
                     has_pairs ? "pairs of answers, for the task dpo" : "samples",
                     with_commas(experiment.data_info().input_shape.back() + 1)));
  if (samples >= 20) {
    config["data"].set("validation", validation_share(samples));
    config.set("monitor", "loss");
  }
  set_schedule(config, samples, has_pairs);
  config["optimizer"].set(
      "lr", learning_rate(train::dry_run(experiment, /*with_init=*/false).parameters, has_pairs));
  fit_to_memory(config, experiment);
  return config;
}

}  // namespace ramet::cli
