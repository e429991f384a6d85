// Settles what a config leaves open, and checks that its parts suit each other.

#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/processes.h>
#include <ramet/core/runtime/assumed_sizes.h>
#include <ramet/nn/module.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/devices.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/freeze.h>
#include <ramet/train/experiment/frozen_base.h>
#include <ramet/train/experiment/head.h>
#include <ramet/train/experiment/model_changes.h>
#include <ramet/train/experiment/resume.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/experiment/virtual_replicas.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/types/class_weights.h>
#include <ramet/train/types/data.h>

#include <algorithm>

namespace ramet::train {
namespace {

std::vector<Device> configured_devices(const Json& devices) {
  return blame(devices, [&] { return select_devices(fmt::to_string(fmt::join(devices.strings(), ","))); });
}

std::optional<Output::Kind> outputs_of_loss(const Json& config) {
  return config.has("loss") ? loss_types().traits<LossTraits>(config["loss"]).outputs : std::nullopt;
}

/// The config's task or, while that is open, one with the inputs and the loss that any default has.
std::shared_ptr<Task> make_task(const Json& config) {
  if (config.has("task")) return task_types().make(config["task"]);
  return task_types().make(Json::Object{{"type", task_types().types().front().name}});
}

/// A plain task would only stumble over the shapes of data that is meant for another.
void refuse_data_of_other_task(const Json& config, const data::DatasetInfo& info) {
  if (!task_types().traits<TaskTraits>(config["task"]).is_default) return;
  for (const TypeDeclaration& type : task_types().types()) {
    const auto claims =
        task_types().traits<TaskTraits>(Json::Object{{"type", type.name}}).is_default_for_data;
    if (claims && claims(config["data"], info)) {
      config["data"].reject(fmt::format("this data is for the task {}, and the run's task is {}", type.name,
                                        config["task"]["type"].string()));
    }
  }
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
  if (const WarmStart* start = context.warm_start; start != nullptr && start->gives_weights()) {
    hugging_face::keep_earlier_run(start->source.preprocessing, data.preprocessing);
  } else if (start != nullptr) {
    // The tokenizer is taken over, but the rest describes another model.
    std::erase_if(data.preprocessing.source_files, [](const auto& file) {
      return file.first == hugging_face::kConfigFile ||
             hugging_face::kind_of_file(file.first) == hugging_face::FileKind::Other;
    });
  }
  if (!context.model_folder.empty())
    hugging_face::keep_model_folder(context.model_folder, config, data.preprocessing, data.warnings);
}

/// The same for a model of images, which a folder's weights expect to be normalised.
void keep_image_source(const Json& config, const DataContext& context, LoadedData& data) {
  const TransformersForm* form = hugging_face::form_of(config["model"]);
  if (form == nullptr || form->image_processor.empty()) return;
  if (const WarmStart* start = context.warm_start; start != nullptr)
    data.preprocessing.source_files =
        start->gives_weights() ? start->source.preprocessing.source_files : hugging_face::Files();
  if (context.model_folder.empty()) return;
  hugging_face::keep_folder_without_tokens(context.model_folder, config, data.preprocessing, data.warnings);
  const Json* arrays = data.preprocessing.values.find("inputs");
  const bool is_bytes = resizes_images(config["data"]) ||
                        (arrays != nullptr && arrays->has("dtype") && (*arrays)["dtype"] == "uint8");
  if (is_bytes && !config["data"].has("normalize")) {
    data.warnings.emplace_back(
        "the model gets pixels from 0 to 1, which init.weights may not expect; state the "
        "mean and the std that it was trained with in data.normalize");
  }
}

/// Finds the run whose preprocessing the data takes, and gives `config` the data options that go with it.
std::optional<WarmStart> follow_source(Json& config, const Task& task, std::vector<std::string>& warnings) {
  Json as_warm_start = config;
  std::string key = WarmStart().key;
  if (const std::optional<Json> source = task.preprocessing_source(); source && !config.has("init")) {
    as_warm_start.set("init", Json::Object{{"weights", *source}, {"skip", Json::Array()}});
    key = source->origin().path;
  }
  std::optional<WarmStart> start = find_warm_start(as_warm_start, warnings);
  if (start) start->key = key;
  inherit_data_options(as_warm_start, start, key, warnings);
  config.set("data", as_warm_start["data"]);
  return start;
}

}  // namespace

Experiment::Experiment(Json config) : Experiment(std::move(config), Purpose::Start, nullptr) {}
Experiment::Experiment(Json config, const Checkpoint& trained)
    : Experiment(std::move(config), Purpose::Evaluate, &trained) {}

Experiment Experiment::resuming(Json config, const Checkpoint& saved) {
  if (saved.config.has("init") || make_task(config)->preprocessing_source())
    restore_data_options(config, saved);
  // The weights are the checkpoint's, so the record of their base holds, whatever the config names now.
  if (const Json* init = saved.config.find("init");
      init != nullptr && (init->has("adapter") || hub::is_address((*init)["weights"].string())))
    config.set("init", *init);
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
      recipe_(model_types().make(config_["model"])),
      task_(make_task(config_)),
      trains_(purpose == Purpose::Start || purpose == Purpose::Resume),
      sizes_accumulation_(config_["train"]["accumulation_steps"] == "auto") {
  if (sizes_accumulation_) adjust("train", "accumulation_steps", 1);
  check_repeatable(config_["train"]);
  if (precision() == "auto") {
    config_["train"].set("precision", std::ranges::all_of(devices_, has_fast_bfloat16) ? "bf16" : "fp32");
  }
  std::vector<std::string> warnings;
  std::optional<WarmStart> warm_start;
  if (purpose == Purpose::Start) warm_start = follow_source(config_, *task_, warnings);
  const WarmStart* start = warm_start ? &*warm_start : nullptr;
  DataContext context = loading_context(purpose, checkpoint, start);
  if (purpose == Purpose::Serve) {
    info_ = stored_layout(checkpoint->data, dtype());
    data_.preprocessing = checkpoint->preprocessing;
  } else {
    load_data(context, checkpoint);
  }
  if (config_.has("task")) {
    refuse_data_of_other_task(config_, info_);
  } else {
    take_default_task([&](const TaskTraits& task) {
      return task.is_default_for_data && task.is_default_for_data(config_["data"], info_);
    });
  }
  std::optional<Preprocessing> under_head;
  if (purpose == Purpose::Start && task_->uses_loss())
    under_head = settle_head(config_, context.model_folder, info_, preprocessing(), outputs_of_loss(config_),
                             warnings);
  if (under_head && (!preprocessing().classes().empty() || under_head->values.has("target"))) {
    context.trained = &*under_head;
    load_data(context, checkpoint);
    if (preprocessing().classes() != under_head->classes())
      config_["data"].reject(
          "it cannot number its classes as the head of init.weights does; name that head in init.skip");
  }
  size_model();
  if (purpose == Purpose::Start && data_.preprocessing.values.has(kTargetChannelsKey) && task_->uses_loss() &&
      facts_.output_shape.slice(1) != info_.target_shape) {
    context.targets_as_stored = true;
    load_data(context, checkpoint);
  }
  choose_loss(warnings);
  // Labels that were saved as floats show as labels only now.
  if (purpose != Purpose::Serve && limits().classes && is_floating_point(info_.target_dtype)) {
    context.targets = data::Meaning::Indices;
    load_data(context, checkpoint);
  }
  if (under_head) data_.preprocessing = *under_head;
  set_up_task();
  if (purpose == Purpose::Serve) return;
  if (facts_.needs_two_samples && !config_["freeze"].as_list().empty() &&
      holds_all_statistics(*make_model(kMeta)))
    facts_.needs_two_samples.reset();
  if (purpose == Purpose::Start && recipe_.inputs == data::Meaning::Indices)
    keep_source(config_, context, data_);
  if (purpose == Purpose::Start) {
    keep_image_source(config_, context, data_);
    warn_of_new_encoding(config_, start, data_.preprocessing, warnings);
    warn_of_other_model(config_, context, warnings);
    warn_of_output_among_data(config_, warnings);
  }
  find_needs_of_task_modules();
  if (trains_) warn_of_virtual_replicas(*this, warnings);
  if (trains_ && frozen_format(config_)) {
    if (const auto problem = unused_frozen_dtype_warning(config_, *make_model(kMeta)))
      warnings.push_back(*problem);
  }
  data_.warnings.insert(data_.warnings.begin(), warnings.begin(), warnings.end());
  settle_held_out(purpose, checkpoint, start);
  check_samples();
  if (task_->uses_loss()) {
    settle_class_weights(config_["loss"], {facts_, info_}, limits(), preprocessing().classes(),
                         trains_ ? data_.train.get() : nullptr);
  }
  if (trains_) list_monitored_metric(config_);
  scoring_ = choose_scoring(*this, /*with_monitor=*/trains_);
  if (data_.train) steps_per_epoch_ = sampler(*data_.train, /*shuffle=*/false).steps_per_epoch();
}

void Experiment::size_model() {
  inputs_ = blame(config_["data"], [&] { return task_->inputs(info_); });
  if (recipe_.inputs == data::Meaning::Indices && !inputs_.empty() &&
      is_floating_point(inputs_.front().dtype)) {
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
}

void Experiment::choose_loss(std::vector<std::string>& warnings) {
  if (!task_->uses_loss()) {
    if (config_.has("loss"))
      config_["loss"].reject(
          fmt::format("the task {} has a loss of its own", config_["task"]["type"].string()));
    return;
  }
  if (facts_.output_shape.empty())
    config_["model"].reject("its type does not say what it gives; see ModelBuilder::follow");
  if (config_.has("loss")) return;
  Json loss = Json::Object{{"type", default_loss_type({facts_, info_})}};
  config_.set("loss", value::one_of(loss_types())->resolve(loss.relocate(config_.origin().member("loss"))));
  if (outputs_of_loss(config_) == Output::Kind::Values && info_.binary_targets) {
    warnings.emplace_back(
        "the targets are all 0 or 1, but as real numbers they get the loss mse; set loss.type to "
        "bce_with_logits if each says yes or no, to cross_entropy if they mark one class, or else to mse");
  }
}

void Experiment::take_default_task(const std::function<bool(const TaskTraits&)>& is_default) {
  Json task;
  for (const TypeDeclaration& type : task_types().types()) {
    const Json candidate = Json::Object{{"type", type.name}};
    if (is_default(task_types().traits<TaskTraits>(candidate))) task = candidate;
  }
  if (task.is_null()) return;
  config_.set("task", value::one_of(task_types())->resolve(task.relocate(config_.origin().member("task"))));
  task_ = make_task(config_);
}

void Experiment::set_up_task() {
  loss_on_meta_ = make_loss(kMeta);
  if (!config_.has("task"))
    take_default_task(
        [&](const TaskTraits& task) { return task.is_default && task.is_default(task_context()); });
  blame(config_["task"], [&] {
    task_->setup(task_context());
    outputs_ = task_->outputs();
    find_output_shapes();
    const std::vector<data::Field> fields = info_.all_fields();
    for (Output& output : outputs_) {
      output = completed(std::move(output));
      RAMET_CHECK(!output.name.empty() && std::ranges::count(outputs_, output.name, &Output::name) == 1,
                  "each output needs a name of its own, which \"{}\" is not", output.name);
      RAMET_CHECK(output.target.empty() || std::ranges::count(fields, output.target, &data::Field::name) > 0,
                  "the output \"{}\" has the target \"{}\", which is not a field of the data", output.name,
                  output.target);
    }
  });
}

void Experiment::find_output_shapes() {
  RAMET_CHECK(!outputs_.empty(), "the task lists no output");
  if (std::ranges::none_of(outputs_, &Dims::empty, &Output::shape)) return;
  const NoGradGuard no_grad;
  const AssumedSizesGuard assuming;
  const ModulePtr model = make_model(kMeta);
  model->eval();
  const std::vector<Tensor> results = task_->predict(*model, meta_batch(inputs_, batch_size()));
  RAMET_CHECK(results.size() == outputs_.size(), "the task lists {} outputs, but its `predict` gives {}",
              outputs_.size(), results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    RAMET_CHECK(results[i].dim() > 0 && results[i].size(0) == batch_size() && results[i].numel() > 0,
                "the output \"{}\" is {}, which does not have values for each sample", outputs_[i].name,
                results[i].sizes().str());
    outputs_[i].shape = results[i].sizes().slice(1);
  }
}

void Experiment::find_needs_of_task_modules() {
  if (facts_.needs_two_samples || !trains_) return;
  TaskContext context = task_context();
  context.on_built = [this](const ModelFacts& found) {
    if (found.needs_two_samples) facts_.needs_two_samples = found.needs_two_samples;
  };
  const DeviceGuard placement(kMeta);
  const ModulePtr model = make_model(kMeta);
  blame(config_["task"], [&] { task_->make_modules(context, *model); });
}

TaskContext Experiment::task_context() const {
  return {
      config_, facts_, info_, data_.preprocessing, loss_on_meta_.get(), trains_, data_.reports_exact_match};
}

data::Limits Experiment::limits() const {
  data::Limits limits = task_->uses_loss() ? make_loss(kMeta)->limits() : data::Limits();
  limits.vocab_size = facts_.vocab_size;
  return limits;
}

DataContext Experiment::loading_context(Purpose purpose, const Checkpoint* checkpoint,
                                        const WarmStart* start) const {
  DataContext context = data_context();
  // With a loss of distances, even targets that are all whole numbers are quantities.
  if (outputs_of_loss(config_) == Output::Kind::Values) context.targets = data::Meaning::Values;
  context.probability_targets = outputs_of_loss(config_) == Output::Kind::YesOrNo;
  context.needs_train = purpose != Purpose::Evaluate;
  context.trained = checkpoint == nullptr ? nullptr : &checkpoint->preprocessing;
  context.warm_start = start;
  if (purpose == Purpose::Start && config_.has("init"))
    context.model_folder =
        hugging_face::folder_of_weights(hub::folder_of(config_["init"]["weights"], hub::Need::Settings));
  if (start != nullptr && start->keeps_all_of(config_["data"]))
    context.trained = &start->source.preprocessing;
  // The seed that split the data is the run's own.
  if (purpose == Purpose::Evaluate && checkpoint->config.has("seed"))
    context.seed = checkpoint->config["seed"].integer();
  return context;
}

int Experiment::fewest_replicas() const {
  const auto cpus = static_cast<int>(std::ranges::count_if(devices_, &Device::is_cpu));
  const int gpus = static_cast<int>(devices_.size()) - cpus;
  // Processes share out the GPUs of their machine.
  return std::max(cpus * processes::count() + gpus, processes::count());
}

BatchPartition Experiment::partition(int rank, int replicas) const {
  const Json& train = config_["train"];
  BatchPartition partition{
      .slices = train["accumulation_steps"].integer(),
      .fewest_samples = facts_.needs_two_samples ? 2 : 1,
      .rank = rank,
      .replicas = replicas,
      .virtual_replicas = train.has("virtual_replicas") ? train["virtual_replicas"].integer() : 0};
  if (partition.is_virtual() || (replicas > 1 && train["sharding"] != "none")) {
    partition.exchange = {.fixed_order = partition.is_virtual(),
                          .shard_gradients = train["sharding"] == "gradients",
                          .simulated_replicas = replicas};
  }
  return partition;
}

void Experiment::check_replicas(int replicas) const {
  const Json* most = config_["train"].find("virtual_replicas");
  if (!trains_ || most == nullptr || replicas <= most->integer()) return;
  most->reject(
      fmt::format("the run has {} devices, and each needs a virtual replica; use at most {} with --devices, "
                  "or raise this, which changes the run's bits",
                  replicas, most->integer()));
}

void Experiment::adjust(std::string_view section, const std::string& key, const Json& value) {
  Json& option = config_[section][key];
  option = option.replaced_by(value);
  if (section == "model") recipe_ = model_types().make(config_["model"]);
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

}  // namespace ramet::train
