// LoRA on a chat model.

#include <fmt/format.h>
#include <ramet/cli/templates.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/hugging_face/chat.h>
#include <ramet/train/loop/fitting.h>
#include <ramet/train/types/data_jsonl.h>

#include <algorithm>
#include <cmath>

namespace ramet::cli {
namespace {

using train::Json;

constexpr int64_t kBatchSize = 8;
constexpr int64_t kLongestContext = 2048;

/// Where an error says that an option would help, it adds how `init` takes that.
train::Experiment open_experiment(const Json& config, const TemplateRequest& request) {
  Json resolved = resolve_template(config, request.assignments);
  try {
    return train::Experiment(std::move(resolved));
  } catch (const InputError& error) {
    for (const char* option : {"prompt_key", "completion_key", "chat_template"}) {
      if (std::string_view(error.what()).find(option) != std::string_view::npos &&
          stated_value(request, "data", option).is_null())
        fail<InputError>("{}\nTo give init such an option, add --set data.{}=...", error.what(), option);
    }
    throw;
  }
}

bool trains_on_pairs(const train::Experiment& experiment) {
  return experiment.config()["task"]["type"] == "dpo";
}

/// About 300 samples at most, which tell two checkpoints apart and keep validation quick.
double chat_validation_share(int64_t samples) {
  return samples <= 3'000 ? 0.1 : samples <= 30'000 ? 0.01 : 0.001;
}

/// LoRA's usual rate is for 7 billion parameters, and smaller models want more. Preferences take far less.
double learning_rate(int64_t parameters, bool has_pairs) {
  const double rate = parameters < 500'000'000 ? 1e-3 : parameters < 3'000'000'000 ? 4e-4 : 2e-4;
  return has_pairs ? rate / 10 : rate;
}

void set_chat_schedule(Json& config, const train::Experiment& draft, bool has_pairs,
                       const TemplateRequest& request) {
  constexpr int64_t kFewestSteps = 60;
  constexpr int64_t kMostStepsUnsaved = 200;
  const int64_t samples = draft.data().train->size();
  const int64_t per_epoch = (samples + draft.batch_size() - 1) / draft.batch_size();
  const int64_t usual = samples > 10'000 || has_pairs ? 1 : 3;
  const int64_t epochs = std::clamp<int64_t>((kFewestSteps + per_epoch - 1) / per_epoch, usual, 10);
  const bool has_length = !stated_value(request, "train", "steps").is_null() ||
                          !stated_value(request, "train", "epochs").is_null();
  const int64_t steps = has_length ? draft.total_steps() : epochs * per_epoch;
  config.set("schedule",
             Json::Object{{"type", "cosine"}, {"warmup_steps", std::min<int64_t>(steps / 10, 100)}});
  Json& train = config["train"];
  train.set("epochs", epochs);
  train.set("log_every", 10);
  if (per_epoch > kMostStepsUnsaved) train.set("eval_every", kMostStepsUnsaved);
}

void set_chat_options(Json& config, const train::Experiment& draft) {
  const Json& section = draft.config()["data"];
  const train::Preprocessing& kept = draft.preprocessing();
  const data::LineOptions options = train::line_options(section, kept, *kept.tokenizer());
  if (!options.chat_template) return;
  const bool as_chat = !section.has("as_chat") && data::suits_as_chat(section["train"].string(), options);
  if (as_chat) {
    config["data"].set("as_chat", true);
    report("The config sets as_chat, which makes plain strings a user's turn and the assistant's.\n");
  } else if (!kept.values.has(train::kHasChatsKey)) {
    report("The lines are learnt as they are, without the chat template that `ramet chat` applies.\n");
    return;
  }
  // The config then gives the same run on any day.
  if (options.chat_template->prints_date())
    config["data"].set(train::hugging_face::kChatDateKey, train::hugging_face::today());
}

/// Decides what depends on the data, and returns the number of samples.
int64_t fit_to_data(Json& config, const TemplateRequest& request) {
  const train::Experiment draft = open_experiment(config, request);
  set_chat_options(config, draft);
  const int64_t samples = draft.data().train->size();
  if (samples >= 20) config["data"].set("validation", chat_validation_share(samples));
  const Json section = resolve_template(config, request.assignments)["data"];
  if (section.has("validation") && section["validation"] != 0) config.set("monitor", "loss");
  set_chat_schedule(config, draft, trains_on_pairs(draft), request);
  return samples;
}

/// Takes the first way of holding the base with which a step fits this machine. Each costs speed or
/// precision.
void fit_to_memory(Json& config, train::Experiment& experiment, const TemplateRequest& request) {
  constexpr std::pair<const char*, bool> kWays[] = {
      {"bfloat16", false}, {"bfloat16", true}, {"int8", true}, {"int4", true}};
  const int64_t room = train::room_of_replica(experiment);
  const Json stated_dtype = stated_value(request, "train", "frozen_dtype");
  const Json stated_checkpoints = stated_value(request, "model", "activation_checkpointing");
  for (const auto& [usual_dtype, usual_checkpoints] : kWays) {
    const std::string dtype = stated_dtype.is_null() ? usual_dtype : stated_dtype.string();
    const bool checkpoints = stated_checkpoints.is_null() ? usual_checkpoints : stated_checkpoints.boolean();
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
  const Json model = resolve_template(config, request.assignments)["model"];
  const std::string& context = train::hugging_face::form_of(model)->context_option;
  if (!context.empty()) config["data"].set("context", std::min(kLongestContext, model[context].integer()));
  if (!request.encoding.empty()) config["data"].set("encoding", request.encoding);

  const int64_t samples = fit_to_data(config, request);

  // The data is read again, since the lengths and the warnings depend on what was decided.
  train::Experiment experiment = open_experiment(config, request);
  std::ranges::for_each(experiment.warnings(), warn);
  const bool has_pairs = trains_on_pairs(experiment);
  report(fmt::format("{} {}, the longest of {} tokens.\n", with_commas(samples),
                     has_pairs ? "pairs of answers, for the task dpo" : "samples",
                     with_commas(experiment.data_info().input_shape.back() + 1)));
  config["optimizer"].set(
      "lr", learning_rate(train::dry_run(experiment, /*with_init=*/false).parameters, has_pairs));
  if (experiment.config().has("lora")) fit_to_memory(config, experiment, request);
  return config;
}

}  // namespace ramet::cli
