#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/module.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/freeze.h>
#include <ramet/train/experiment/held_out.h>
#include <ramet/train/experiment/lora.h>
#include <ramet/train/experiment/model_changes.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/machine_memory.h>
#include <ramet/train/run/sample_record.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/warm_start.h>

#include <algorithm>

namespace ramet::train {
namespace {

std::vector<Device> configured_devices(const Json& devices) {
  return blame(devices, [&] { return select_devices(fmt::to_string(fmt::join(devices.strings(), ","))); });
}

std::string describe_samples(const data::DatasetInfo& info) {
  return fmt::format("inputs of shape {} and {} of shape {}", info.input_shape.str(),
                     is_floating_point(info.target_dtype) ? "real targets" : "labels",
                     info.target_shape.str());
}

/// Reads what `describe_data` wrote. Values have the type `real`.
data::DatasetInfo stored_info(const Json& described, DType real) {
  const ValueTypePtr size = value::integer(kAtLeastZero);
  const ValueTypePtr shape = value::list(size, {.max = Dims::kCapacity - 1});  // A batch has one more.
  const int64_t vocab_size = size->resolve(described["vocab_size"]).integer();
  const int64_t classes = described.has("classes") ? size->resolve(described["classes"]).integer() : 0;
  return {.input_shape = shape->resolve(described["input_shape"]).integers(),
          .input_dtype = vocab_size > 0 ? kInt64 : real,
          .target_shape = shape->resolve(described["target_shape"]).integers(),
          .target_dtype = classes > 0 ? kInt64 : real,
          .classes = classes,
          .vocab_size = vocab_size};
}

/// The data may lack the last ids or labels of those that the weights have, which `described` counts.
void keep_counts(const Json& described, bool labels, data::DatasetInfo& info) {
  if (described.members().empty()) return;
  const data::DatasetInfo stored = stored_info(described, kFloat32);
  if (info.vocab_size > 0) info.vocab_size = std::max(info.vocab_size, stored.vocab_size);
  if (labels && info.classes > 0) info.classes = std::max(info.classes, stored.classes);
}

/// With such a loss, even targets that are all whole numbers are quantities.
bool has_distance_loss(const Json& config) {
  if (!config.has("loss")) return false;
  const Json& type = config["loss"]["type"];
  return type == "mse" || type == "l1" || type == "huber";
}

void warn_of_output_among_data(const Json& config, std::vector<std::string>& warnings) {
  if (!config.has("output")) return;
  std::error_code error;
  const std::filesystem::path output =
      std::filesystem::weakly_canonical(std::filesystem::absolute(config["output"].string(), error), error);
  for (const char* key : {"train", "validation"}) {
    const Json* source = config["data"].find(key);
    if (source == nullptr || !source->is_string()) continue;
    // Readers of folders pass over hidden names, and a path that leads out starts with a dot too.
    const std::filesystem::path inner =
        output.lexically_relative(std::filesystem::weakly_canonical(source->string(), error));
    if (inner.empty() ||
        std::ranges::any_of(inner, [](const auto& part) { return part.string().starts_with('.'); }))
      continue;
    warnings.push_back(
        fmt::format("the run folder lies within data.{}, so --resume and eval will take its files for data; "
                    "choose another --output",
                    key));
  }
}

/// An export is to have what came with the initial weights.
void keep_source(const Json& config, const DataContext& context, LoadedData& data) {
  if (context.warm_start != nullptr)
    hugging_face::keep_earlier_run(context.warm_start->source.preprocessing, data.preprocessing);
  if (!context.model_folder.empty())
    hugging_face::keep_model_folder(context.model_folder, config, data.preprocessing, data.warnings);
}

Tensor meta_batch(int64_t samples, Dims shape, DType dtype) {
  shape.insert(0, samples);
  return empty(shape, {dtype, kMeta});
}

/// Whether a share of the data `section`, with this fingerprint, may have samples that `start` was trained
/// on.
bool may_hold_out_trained(const WarmStart& start, const Json& section, const std::string& fingerprint) {
  const Json* held = start.source.data.find("validation");
  return start.was_trained && held_out_share(section) > 0 &&
         section["type"] == start.source.config["data"]["type"] &&
         (held == nullptr || (*held)["fingerprint"] != fingerprint);
}

/// For a checkpoint without a record: whether it is of a warm start, which then chose its share blindly.
bool began_in_doubt(const Checkpoint& checkpoint) {
  const Json* held = checkpoint.data.find("validation");
  if (held == nullptr) return false;
  try {
    std::vector<std::string> unused;
    const std::optional<WarmStart> start = find_warm_start(checkpoint.config, unused);
    return start && may_hold_out_trained(*start, checkpoint.config["data"], (*held)["fingerprint"].string());
  } catch (const InputError&) {
    return false;  // Its initial weights are gone.
  }
}

/// The record of `checkpoint`. Where it has none, its data can give one if that is unchanged, at its old path
/// or at the one that the data `section` names.
SampleRecordPtr record_of(const Checkpoint& checkpoint, const Json& section) {
  if (checkpoint.samples) return checkpoint.samples;
  std::vector<Json> sections{checkpoint.config["data"]};
  if (section["type"] == sections[0]["type"] && section.has("train") && sections[0].has("train") &&
      section["train"] != sections[0]["train"])
    sections.emplace_back(checkpoint.config["data"]).set("train", section["train"]);
  for (Json& data : sections) {
    if (validation_source(data) != nullptr) data.erase("validation");
    Checkpoint trained{
        .config = checkpoint.config, .data = checkpoint.data, .preprocessing = checkpoint.preprocessing};
    trained.config.set("data", data);
    try {
      const Experiment run =
          Experiment::resuming(resolve_config(trained.config, {"train.devices=cpu"}), trained);
      if (is_same_dataset(checkpoint, "train", run.data().train)) return run.samples();
    } catch (const InputError&) {
      continue;  // The data is gone, or no longer fits.
    }
  }
  return nullptr;
}

}  // namespace

Experiment::Experiment(Json config) : Experiment(std::move(config), Purpose::Start, nullptr) {}
Experiment::Experiment(Json config, const Checkpoint& trained)
    : Experiment(std::move(config), Purpose::Evaluate, &trained) {}

Experiment Experiment::resuming(Json config, const Checkpoint& saved) {
  restore_data_options(config, saved);
  // The checkpoint's preprocessing need not fit other options, which `check_same_run` is about to list.
  if (!has_same_data_options(saved, config)) {
    config.erase("init");
    return Experiment(std::move(config));
  }
  return {std::move(config), Purpose::Resume, &saved};
}

Experiment Experiment::without_data(Json config, const Checkpoint& trained) {
  return {std::move(config), Purpose::Serve, &trained};
}

Experiment::Experiment(Json config, Purpose purpose, const Checkpoint* checkpoint)
    : config_(std::move(config)),
      devices_(configured_devices(config_["train"]["devices"])),
      recipe_(model_types().make(config_["model"])) {
  if (precision() == "auto") {
    config_["train"].set("precision", std::ranges::all_of(devices_, has_fast_bfloat16) ? "bf16" : "fp32");
  }
  std::vector<std::string> warnings;
  std::optional<WarmStart> warm_start;
  if (purpose == Purpose::Start) {
    warm_start = find_warm_start(config_, warnings);
    inherit_data_options(config_, warm_start, warnings);
  }
  const WarmStart* start = warm_start ? &*warm_start : nullptr;
  DataContext context = loading_context(purpose, checkpoint, start);
  if (purpose == Purpose::Serve) {
    info_ = stored_info(checkpoint->data, dtype());
    data_.preprocessing = checkpoint->preprocessing;
  } else {
    load_data(context, checkpoint);
  }
  if (recipe_.inputs == data::Meaning::Indices && is_floating_point(info_.input_dtype)) {
    const Json& type = config_["data"]["type"];
    type.reject(
        fmt::format("this {} data gives real numbers, but the model takes the ids of tokens, which text, "
                    "jsonl and npy can give",
                    type.string()));
  }
  try {
    build_model(kMeta, &facts_);
  } catch (const OutOfMemoryError& error) {
    config_["model"].reject(error.what());
  }
  for (const auto& [key, size] : facts_.inferred_options) config_["model"].set(key, size);
  if (purpose == Purpose::Start && data_.preprocessing.values.has(kTargetChannelsKey) &&
      facts_.output_shape.slice(1) != info_.target_shape) {
    context.targets_as_stored = true;
    load_data(context, checkpoint);
  }
  if (!config_.has("loss")) {
    Json loss = Json::Object{{"type", default_loss_type({facts_, info_})}};
    config_.set("loss", value::one_of(loss_types())->resolve(loss.relocate(config_.origin().member("loss"))));
    if (config_["loss"]["type"] == "mse" && info_.binary_targets) {
      warnings.emplace_back(
          "the targets are all 0 or 1, but as real numbers they get the loss mse; set loss.type to "
          "bce_with_logits if each says yes or no, to cross_entropy if they mark one class, or else to mse");
    }
  }
  if (purpose == Purpose::Serve) return;
  // Labels that were saved as floats show as labels only now.
  if (make_loss(kMeta)->limits().classes && is_floating_point(info_.target_dtype)) {
    context.targets = data::Meaning::Indices;
    load_data(context, checkpoint);
  }
  if (facts_.needs_two_samples && !config_["freeze"].as_list().empty() &&
      holds_all_statistics(*make_model(kMeta)))
    facts_.needs_two_samples.reset();
  if (purpose == Purpose::Start && recipe_.inputs == data::Meaning::Indices)
    keep_source(config_, context, data_);
  if (purpose == Purpose::Start) {
    warn_of_new_encoding(config_, start, data_.preprocessing, warnings);
    warn_of_other_model(config_, context, warnings);
    warn_of_output_among_data(config_, warnings);
  }
  data_.warnings.insert(data_.warnings.begin(), warnings.begin(), warnings.end());
  settle_held_out(purpose, checkpoint, start);
  check_samples();
  if (data_.train) steps_per_epoch_ = sampler(*data_.train, /*shuffle=*/false).steps_per_epoch();
}

DataContext Experiment::data_context() const {
  return {.seed = seed(),
          .batch_size = batch_size(),
          .dtype = dtype(),
          .inputs = recipe_.inputs,
          .trained = &preprocessing()};
}

DataContext Experiment::loading_context(Purpose purpose, const Checkpoint* checkpoint,
                                        const WarmStart* start) const {
  DataContext context = data_context();
  context.targets = has_distance_loss(config_) ? data::Meaning::Values : data::Meaning::Auto;
  context.probability_targets = config_.has("loss") && config_["loss"]["type"] == "bce_with_logits";
  context.needs_train = purpose != Purpose::Evaluate;
  context.trained = checkpoint == nullptr ? nullptr : &checkpoint->preprocessing;
  context.warm_start = start;
  if (purpose == Purpose::Start && config_.has("init"))
    context.model_folder = hugging_face::folder_of_weights(config_["init"]["weights"].string());
  if (start != nullptr && start->keeps_all_of(config_["data"]))
    context.trained = &start->source.preprocessing;
  // The seed that split the data is the run's own.
  if (purpose == Purpose::Evaluate && checkpoint->config.has("seed"))
    context.seed = checkpoint->config["seed"].integer();
  return context;
}

void Experiment::load_data(const DataContext& context, const Checkpoint* checkpoint) {
  const Json& section = config_["data"];
  data_ = {};
  data_ = data_types().make(section, context);
  // A run's preprocessing never changes, and a data type need not hand back what it was given.
  if (checkpoint != nullptr || (context.trained != nullptr && data_.preprocessing.values.members().empty()))
    data_.preprocessing = *context.trained;
  info_ = (data_.train ? data_.train : data_.validation)->info();
  if (data_.validation) {
    const data::DatasetInfo other = data_.validation->info();
    if (describe_samples(other) != describe_samples(info_)) {
      section["validation"].reject(fmt::format("{} has {}, but the training data has {}",
                                               section["validation"].dump(), describe_samples(other),
                                               describe_samples(info_)));
    }
    info_.vocab_size = std::max(info_.vocab_size, other.vocab_size);
  }
  if (!context.needs_train) {
    const data::DatasetInfo stored = stored_info(checkpoint->data, dtype());
    info_.vocab_size = stored.vocab_size;
    if (stored.classes > 0) info_.classes = stored.classes;
  } else if (checkpoint != nullptr) {
    keep_counts(checkpoint->data, /*labels=*/true, info_);
  } else if (const WarmStart* start = context.warm_start;
             start != nullptr && data_.preprocessing.classes().empty() && !start->new_inputs) {
    keep_counts(start->source.data, /*labels=*/!start->new_outputs, info_);
  }
}

void Experiment::settle_held_out(Purpose purpose, const Checkpoint* checkpoint, const WarmStart* start) {
  const Json& section = config_["data"];
  if (purpose == Purpose::Evaluate) {
    restore_validation(data_, config_, *checkpoint, [&] { return record_of(*checkpoint, section); });
    if (!checkpoint->samples && held_out_share(section) > 0 && began_in_doubt(*checkpoint))
      warn_of_doubt(data_);
    return;
  }
  const Json& train = config_["train"];
  const bool takes_steps = train[train.has("steps") ? "steps" : "epochs"].integer() > 0;
  if (checkpoint != nullptr && checkpoint->samples) {
    samples_ = resume_sample_record(data_, *checkpoint, takes_steps);
    return;
  }
  EarlierTraining earlier{.in_doubt = checkpoint != nullptr && began_in_doubt(*checkpoint)};
  if (start != nullptr && start->was_trained) {
    earlier.record = record_of(start->source, section);
    earlier.in_doubt =
        !(earlier.record && start->encodes_inputs_as(data_.preprocessing)) &&
        may_hold_out_trained(*start, section, data_.validation ? data_.validation->fingerprint() : "");
  }
  samples_ = start_sample_record(data_, config_, earlier, takes_steps);
}

void Experiment::check_samples() const {
  data::Limits limits = make_loss(kMeta)->limits();
  limits.vocab_size = facts_.vocab_size;
  const Json& section = config_["data"];
  const auto check = [&](const data::DatasetPtr& dataset, const char* key) {
    if (dataset) blame(section.has(key) ? section[key] : section, [&] { dataset->check(limits); });
  };
  check(data_.train, "train");
  check(data_.validation, "validation");
  if (facts_.needs_two_samples && data_.train && std::min(batch_size(), data_.train->size()) < 2) {
    facts_.needs_two_samples->reject(
        "with one value per channel, this layer needs batches of two or more samples, and these have one");
  }
}

int64_t Experiment::total_steps() const {
  const Json& train = config_["train"];
  if (train.has("steps")) return train["steps"].integer();
  int64_t steps = 0;
  if (__builtin_mul_overflow(train["epochs"].integer(), steps_per_epoch_, &steps)) {
    train["epochs"].reject("that is more steps than can be counted");
  }
  return steps;
}

Json Experiment::describe_data() const {
  Json json = Json::Object{{"input_shape", Json::array_of(info_.input_shape)},
                           {"target_shape", Json::array_of(info_.target_shape)},
                           {"vocab_size", info_.vocab_size},
                           {"classes", info_.classes}};
  for (const auto& [key, dataset] : {std::pair{"train", data_.train}, {"validation", data_.validation}}) {
    if (dataset)
      json.set(key, Json::Object{{"samples", dataset->size()}, {"fingerprint", dataset->fingerprint()}});
  }
  return json;
}

ModulePtr Experiment::build_model(Device device, ModelFacts* facts) const {
  const DeviceGuard placement(device);
  const DType input_dtype = is_floating_point(info_.input_dtype) ? kFloat32 : info_.input_dtype;
  ModelBuilder builder(meta_batch(batch_size(), info_.input_shape, input_dtype), info_);
  ModulePtr model = recipe_.build(builder);
  if (facts != nullptr) *facts = builder.facts();
  return model;
}

ModulePtr Experiment::make_model(Device device) const {
  if (!device.is_meta()) require_room_for_weights(config_["model"], *make_model(kMeta));
  // Always drawn on the CPU in float32, so that every device and precision starts from the same weights.
  manual_seed(seed());
  ModulePtr model = build_model(device.is_meta() ? kMeta : kCPU, nullptr);
  if (const Json* lora = config_.find("lora")) apply_lora(*lora, *model);
  model->to(device, dtype());
  apply_freeze(config_["freeze"], *model);
  return model;
}

void Experiment::load_initial_weights(nn::Module& model) const {
  const Json* init = config_.find("init");
  if (init == nullptr) return;
  const Json& source = (*init)["weights"];
  const NamedTensors weights = blame(source, [&] { return read_weights(source.string()); });
  blame(source, [&] { load_weights(model, weights, (*init)["skip"].strings()); }, source.string() + ": ");
}

std::unique_ptr<Loss> Experiment::make_loss(Device device) const {
  return loss_types().make(config_["loss"], {facts_, info_, {dtype(), device}});
}

data::Sampler Experiment::sampler(const data::Dataset& dataset, bool shuffle) const {
  return {dataset.size(),
          {.batch_size = batch_size(),
           .shuffle = shuffle,
           .seed = seed(),
           .join_lone_sample = facts_.needs_two_samples.has_value()}};
}

data::Sampler Experiment::train_sampler() const {
  return sampler(*data_.train, config_["data"]["shuffle"].boolean());
}

data::Sampler Experiment::validation_sampler() const { return sampler(*data_.validation, /*shuffle=*/false); }

data::Loader Experiment::train_loader(int64_t first_step, const BatchPartition& partition,
                                      Device device) const {
  return {data_.train, train_sampler(), {.first_step = first_step, .share = partition, .device = device}};
}

data::Loader Experiment::validation_loader(const BatchPartition& partition, Device device) const {
  const data::Sampler in_order = validation_sampler();
  return {data_.validation,
          in_order,
          {.end_step = in_order.steps_per_epoch(), .training = false, .share = partition, .device = device}};
}

data::Batch Experiment::example_batch() const {
  const int64_t samples = std::min(batch_size(), data_.train->size());
  return {meta_batch(samples, info_.input_shape, info_.input_dtype),
          meta_batch(samples, info_.target_shape, info_.target_dtype)};
}

}  // namespace ramet::train
