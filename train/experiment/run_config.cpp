#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/experiment/lora.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/metrics/metric_list.h>
#include <ramet/train/run/saved_checkpoints.h>
#include <ramet/train/task.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

using namespace value;
using enum OnResume;

/// Far above any real run, and low enough that steps times samples cannot overflow.
constexpr Range kCount{.min = 0, .max = 1e12};

Option with(OnResume change, Option option) {
  option.on_resume = change;
  return option;
}

Options init_options() {
  return {
      {"weights", hub::model_path(), kRequired,
       "A safetensors file, an index of shards, a Hugging Face folder, a checkpoint folder or a run folder."},
      {"adapter", hub::model_path(), kUnset,
       "A LoRA adapter's folder from PEFT. With `lora` it is what the adapters start as, and without it is "
       "merged into the weights. On a `pretrained` model, `weights` may name it too."},
      {"skip", one_or_list(string()), Json::Array(),
       "Patterns of tensor names to leave out. Any other missing, extra or misshapen tensor is an error."}};
}

Options train_options() {
  return {
      with(Refuse, {"batch_size", integer({.min = 1, .max = 1e9}), 32, "Samples per optimizer step."}),
      {"epochs", integer(kCount), 1, "Passes over the training data.", "steps"},
      {"steps", integer(kCount), kUnset,
       "Optimizer steps, in place of `epochs`. 0 saves and evaluates the initial model.", "epochs"},
      {"accumulation_steps", either(integer(kAtLeastOne), choice({"auto"})), 1,
       "Cuts each batch into this many slices, to save memory. Batch norm sees one slice at a time. `auto` "
       "is the fewest that fit the device's free memory."},
      {"virtual_replicas", integer({.min = 1, .max = 1 << 16}), kUnset,
       "Cuts each batch into this many parts, whatever the devices. The run then has the same bits on any "
       "number of devices up to this, and of processes and threads. Batch norm sees one part at a time."},
      with(Accept, {"sharding", choice({"none", "optimizer", "gradients"}), "none",
                    "With `optimizer`, each replica holds only its share of the optimizer's state and of the "
                    "moving average. With `gradients`, that goes for the gradients too."}),
      {"precision", choice({"fp32", "bf16", "auto", "fp64", "tf32"}), "fp32",
       "`bf16` is mixed precision with float32 weights, `auto` is `bf16` where the hardware has it, and "
       "`fp64` is slow, for checking. `tf32` is `fp32` whose products use a GPU's tensor cores."},
      with(Refuse,
           {"frozen_dtype", choice({"float32", "bfloat16", "int8", "int4"}), "float32",
            "How the frozen weights of linear layers and embeddings are held. Each product widens them."}),
      {"clip_grad_norm", number(kAboveZero), kUnset, "Scales the gradients down to this total norm."},
      with(Accept,
           {"devices", one_or_list(string(), {.min = 1}), "auto", "As for `--devices`, which overrides it."}),
      {"sync_batch_norm", boolean(), true,
       "Batch norm takes its statistics over all replicas. If false, each uses its own samples, which is "
       "faster and makes the result depend on the number of devices. It has no effect with "
       "`virtual_replicas`."},
      {"deterministic", boolean(), true,
       "If false, a GPU may use faster convolutions that do not repeat bit for bit."},
      {"cudnn_dropout", boolean(), kUnset,
       "If true, attention with dropout stays in cuDNN's flash kernels on a GPU. Their masks differ from the "
       "CPU's and depend on the number of devices."},
      with(Warn,
           {"fusion", boolean(), kUnset,
            "Unless it is false, a training step runs chains of plain ops as fused ones. Only the rounding "
            "depends on it."}),
      with(Accept, {"cuda_graph", boolean(), kUnset,
                    "On GPUs, replays forward and backward as a CUDA graph while batches keep their shape. "
                    "By default it "
                    "is on, unless the config has a type that your program added, whose host code a replay "
                    "would skip."}),
      with(Accept, {"timeout_seconds", number(kAboveZero), 600,
                    "How long a replica waits for the others before the run fails."}),
      with(Accept, {"log_every", integer(kAtLeastOne), 50, "Steps per line of training metrics."}),
      with(Accept,
           {"eval_every", integer(kAtLeastOne), kUnset, "Steps between validations; by default one epoch."})};
}

Options checkpoint_options() {
  return {
      {"every_steps", integer(kAtLeastOne), 1000,
       "Steps between checkpoints. One is also saved at each best validation score and at the end."},
      {"every_minutes", number(kAboveZero), kUnset,
       "Also saves when this long has passed since the last one."},
      {"keep", integer(kAtLeastOne), 3, "How many of the newest to keep. The best is kept as well."},
      {"use", choice({"last", "best"}), "last",
       "The checkpoint that the run folder stands for, in a command or in `init.weights`. A run without a "
       "validation score stands for its last, and `--resume` always takes that."},
      {"frozen_once", boolean(), kUnset,
       "Stores the frozen weights once for the whole run, so that a checkpoint holds only what trains. By "
       "default "
       "it is on where `train.frozen_dtype` is not `float32`."}};
}

Options ema_options() {
  return {{"decay", number({.min = 0, .max = 1, .max_excluded = true}), 0.999,
           "The share of the average that each step keeps."},
          {"warmup", boolean(), false,
           "Keeps at most `(1 + n) / (10 + n)` after n earlier steps, so that the average soon forgets the "
           "first."},
          {"evaluate", boolean(), true,
           "Validation, and every command that uses the trained model, takes the average in place of the "
           "weights."}};
}

Options early_stopping_options() {
  return {{"patience", integer(kAtLeastOne), kRequired,
           "Ends the run after this many validations in a row without an improvement."},
          {"min_delta", number(kAtLeastZero), 0, "An improvement of the `monitor` must exceed this."}};
}

/// That of the newest checkpoint, or an empty one. Resuming reports whatever is wrong with the run.
Json recorded_config(const std::filesystem::path& run) {
  for (const SavedStep& saved : list_checkpoints(run / kCheckpointsFolder)) {
    try {
      return read_checkpoint_state(saved.folder).config;
    } catch (const InputError&) {
      continue;
    }
  }
  return Json::Object();
}

/// A run's own config names the folder as it was first given, which a move, a copy or a `cd` has made
/// another.
void follow_moved_run(const std::filesystem::path& file, Json& config) {
  const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
  std::error_code error;
  if (file.filename() != "config.json" || !config.has("output") || !config["output"].is_string() ||
      list_checkpoints(folder / kCheckpointsFolder).empty() ||
      std::filesystem::equivalent(folder, config["output"].string(), error))
    return;
  config.set("output", config["output"].replaced_by(folder.string()));
}

}  // namespace

Options run_options() {
  return {
      {"$schema", string(), kUnset, "For editors; ignored."},
      {"extends", input_path(), kUnset, "A config to start from; this file's keys win."},
      with(Refuse, {"seed", integer(kAtLeastZero), 0,
                    "Decides the initial weights, the order of the data and dropout."}),
      with(Refuse, {"model", one_of(model_types()), kRequired, "The network."}),
      with(Accept, {"init", object(init_options()), kUnset, "Weights to start from."}),
      with(Refuse, {"freeze", one_or_list(string()), Json::Array(),
                    "Patterns of parameter names that do not train. One that fits only running statistics "
                    "holds those."}),
      with(Refuse, {"lora", object(lora_options()), kUnset,
                    "Freezes the model, and trains low-rank updates to its linear layers."}),
      with(Refuse, {"data", one_of(data_types()), kRequired, "What to train and validate on."}),
      with(Refuse, {"task", one_of(task_types()), kUnset,
                    "How a batch becomes a loss. By default `dpo` for preference pairs, `contrastive` for "
                    "texts that are encoded apart, `causal_lm` for a model that predicts tokens, and else "
                    "`supervised`."}),
      with(Refuse, {"loss", one_of(loss_types()), kUnset,
                    "By default `mse` for real targets, `bce_with_logits` for targets of 0 and 1 with one "
                    "output each, "
                    "and `cross_entropy` for other integers."}),
      {"metrics", list(metric_value()), kUnset, "What to report beside the loss."},
      {"monitor", string(), kUnset,
       "The metric, or `loss`, that decides on the best checkpoint and on early stopping. By default it is "
       "the "
       "accuracy where there is one, and else the loss."},
      with(KeepType,
           {"optimizer", one_of(optimizer_types()), Json::Object(), "How gradients change the weights."}),
      {"schedule", one_of(schedule_types()), Json::Object(), "How the learning rate changes over the run."},
      {"train", object(train_options()), Json::Object(), "The length and the manner of training."},
      {"ema", object(ema_options()), kUnset, "Keeps an exponential moving average of the weights."},
      with(Accept, {"early_stopping", object(early_stopping_options()), kUnset,
                    "Ends the run when validation stops improving."}),
      with(Accept,
           {"checkpoint", object(checkpoint_options()), Json::Object(), "When to save, and what to keep."}),
      with(Accept,
           {"output", string(), kUnset,
            "The run folder, relative to the working folder; by default `runs/` and the config's name."})};
}

Json resolve_config(Json config, const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) apply_override(config, assignment);
  expand_pretrained(config);
  Json resolved = object(run_options())->resolve(config);
  resolved.erase("$schema");
  hub::pin_addresses(resolved, run_options());
  // Its origin tells a warm start that the tokenizer is only a default, in whose place it may put its own.
  if (Json& data = resolved["data"];
      (resolved.has("init") || resolved.has("task")) && data.has("tokenizer") &&
      (!config["data"].has("tokenizer") || config["data"]["tokenizer"].is_null()))
    data.set("tokenizer", resolved[resolved.has("init") ? "init" : "task"].replaced_by(data["tokenizer"]));
  return resolved;
}

Json load_config(const std::filesystem::path& file, const std::vector<std::string>& assignments,
                 bool resumes) {
  Json config = read_with_bases(file);
  if (resumes) follow_moved_run(file, config);
  for (const std::string& assignment : assignments) apply_override(config, assignment);
  const std::string default_output = ("runs" / file.stem()).string();
  if (const Json* output = config.find("output"); resumes && !hub::addresses_in(config).members().empty())
    hub::take_recorded_commits(
        config,
        recorded_config(output != nullptr && output->is_string() ? output->string() : default_output));
  config = resolve_config(std::move(config));
  if (!config.has("output")) config.set("output", default_output);
  return config;
}

Json config_schema() {
  Json definitions = Json::Object();
  const ValueTypePtr config = object(run_options());
  Json schema =
      Json::Object{{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", "Ramet config"}};
  const Json partial = config->json_schema({.definitions = &definitions, .complete = false});
  for (const auto& [key, value] : partial.members()) schema.set(key, value);
  // A file that extends another may leave required keys to it.
  schema.set("if", Json::Object{{"required", Json::Array{"extends"}}});
  schema.set("else", config->json_schema({.definitions = &definitions}));
  schema.set("$defs", definitions);
  return schema;
}

}  // namespace ramet::train
