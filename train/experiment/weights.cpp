#include <ramet/core/glob.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/lora.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/frozen_base.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/run/folder_kind.h>
#include <ramet/train/run/loading.h>
#include <ramet/train/run/machine_memory.h>
#include <ramet/train/run/saved_checkpoints.h>

#include <algorithm>
#include <set>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using NameSet = std::set<std::string, std::less<>>;

/// What `torch.compile` and `DistributedDataParallel` put before every name.
constexpr std::string_view kWrapperPrefixes[] = {"_orig_mod.", "module.", "_orig_mod."};
/// Where a multimodal model has its text model, in older and in newer files, and what takes that place.
constexpr std::pair<std::string_view, std::string_view> kTextModelPrefixes[] = {{"language_model.", ""},
                                                                                {kTextModelPrefix, "model."}};
/// The first BERTs came from TensorFlow, and their files still have its names.
constexpr std::pair<std::string_view, std::string_view> kOldEndings[] = {
    {"LayerNorm.gamma", "LayerNorm.weight"}, {"LayerNorm.beta", "LayerNorm.bias"}};
/// As buffers, these are only carried along, and a file need not have them.
constexpr std::string_view kCarriedPooler = "*bert*.pooler.dense.*";
/// Either all of those that fit a pattern are in a file, or none is.
constexpr const char* kOptional[] = {"*.adapter.lora_?", "*.num_batches_tracked"};

/// How Transformers' files may differ from a model. A model of any type may hold a part of a known one, so
/// the habits of all architectures apply.
struct FileHabits {
  std::vector<std::string> body_prefixes;
  std::vector<std::string> constants;

  FileHabits() {
    for (const Architecture* architecture : hugging_face::known_architectures()) {
      const TransformersForm& form = *architecture->transformers;
      body_prefixes.push_back(form.body_prefix);
      constants.insert(constants.end(), form.saved_constants.begin(), form.saved_constants.end());
    }
  }
};

std::string name_in_model(const std::string& stored, const NameSet& known, const FileHabits& habits) {
  std::string name = stored;
  for (const std::string_view prefix : kWrapperPrefixes) {
    if (!known.contains(name) && name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  for (const auto& [prefix, replacement] : kTextModelPrefixes) {
    if (!known.contains(name) && name.starts_with(prefix)) name.replace(0, prefix.size(), replacement);
  }
  if (known.contains(name)) return name;
  for (const auto& [old, ending] : kOldEndings) {
    if (name.ends_with(old)) name.replace(name.size() - old.size(), old.size(), ending);
  }
  for (const std::string& prefix : habits.body_prefixes) {
    if (known.contains(prefix + name)) return prefix + name;
  }
  return name;
}

/// Drawing a large model's initial weights takes seconds, which is needless where loading replaces them all.
ModulePtr model_to_load(const Experiment& experiment, std::optional<Compression> format = {}) {
  const auto make = [&](Device device) {
    ModulePtr made = experiment.make_model(device);
    if (format) freeze_and_compress(*made, *format, device);
    return made;
  };
  const Device device = experiment.device();
  ModulePtr model = make(kMeta);
  const std::vector<nn::MemberTensor> members = nn::tensors_of(*model);
  if (std::ranges::count(members, nn::Visitor::Role::Plain, &nn::MemberTensor::role) > 0) return make(device);
  if (device.is_cpu()) require_room_for_weights(experiment.config()["model"], *model);
  for (const nn::MemberTensor& member : members) {
    const Tensor& tensor = member.tensor;
    const CompressedMatrix* matrix = compressed_matrix(tensor);
    tensor.set_data(matrix != nullptr ? with_matrix(tensor, {matrix->format, matrix->rows, matrix->columns},
                                                    {tensor.dtype(), device})
                                      : zeros_like(tensor, device));
  }
  return model;
}

void load_trained_weights(nn::Module& model, const Json& config, const Checkpoint& checkpoint) {
  blame(config["model"], [&] { load_weights(model, checkpoint.weights(config)); }, "with this config, ");
}

/// Rounding to blocks errs as much with an update as without, unless the weights had those blocks already. A
/// weight in bfloat16 is as a rule the published one, and would round back to it.
void round_in_updates(const nn::Module& model, const NamedTensors& stored) {
  const NamedTensors held = model.state_dict();
  for (const auto& [name, source] : under_names_of(model, stored)) {
    const auto found = std::ranges::find(held, name, &NamedTensor::name);
    const Tensor weight = found != held.end() ? found->tensor : Tensor();
    const std::optional<LowRank> update = update_of(weight);
    if (!update) continue;
    const Compression format = compressed_matrix(weight)->format;
    const CompressedMatrix* before = compressed_matrix(source);
    if (!kernels::has_blocks(format) || (before != nullptr && before->format == format)) continue;
    const Tensor base = before != nullptr ? without_update(source) : source;
    write_compressed(weight, base.to(kFloat32) + update->left.cpu().matmul(update->right.cpu()));
  }
}

Experiment experiment_on_cpu(const Checkpoint& checkpoint) {
  return Experiment::without_data(resolve_config(checkpoint.config, {"train.devices=cpu"}), checkpoint);
}

bool is_run_or_checkpoint(const fs::path& source) {
  std::error_code error;
  return fs::is_directory(follow_link_file(source), error) && !hugging_face::is_model_folder(source);
}

}  // namespace

ModulePtr load_trained_model(const Experiment& experiment, const Checkpoint& checkpoint) {
  const Json& config = experiment.config();
  const auto load = [&](nn::Module& model) { load_trained_weights(model, config, checkpoint); };
  const bool is_compressed = frozen_format(config).has_value();
  ModulePtr model =
      is_compressed ? experiment.make_model(experiment.device(), load) : model_to_load(experiment);
  if (!is_compressed) load(*model);
  nn::merge_lora(*model);
  model->eval();
  return model;
}

ModulePtr load_rounded_model(const Experiment& experiment, const Checkpoint& checkpoint, Compression format) {
  ModulePtr model = model_to_load(experiment, format);
  load_trained_weights(*model, experiment.config(), checkpoint);
  nn::merge_lora(*model);
  round_in_updates(*model, checkpoint.weights(experiment.config()));
  model->eval();
  return model;
}

NamedTensors weights_with_updates(const Checkpoint& checkpoint) {
  const Experiment experiment = experiment_on_cpu(checkpoint);
  const ModulePtr model = experiment.make_model(kMeta);
  const NamedTensors& weights = checkpoint.weights();
  blame(experiment.config()["model"], [&] { model->load_state_dict(weights); }, "with this config, ");
  for (const nn::MemberTensor& member : nn::tensors_of(*model, nn::Listing::EveryName)) {
    const auto stored = std::ranges::find(weights, member.name, &NamedTensor::name);
    if (stored != weights.end()) member.tensor.set_data(stored->tensor);
  }
  for (const nn::NamedModule& entry : model->named_modules()) {
    const auto* layer = dynamic_cast<const nn::Linear*>(entry.module);
    if (layer == nullptr || !layer->adapter || is_compressed(layer->weight)) continue;
    // Merging into a plain weight writes to it, which a mapped file does not allow.
    const Tensor weight = layer->weight.detach();
    // A model folder may have 16 bits, in which most of an update would be lost.
    const DType wide = promote_types(weight.dtype(), kFloat32);
    for (const Tensor& factor : layer->adapter->parameters()) factor.set_data(factor.detach().to(wide));
    layer->weight.set_data(weight.numel() > 0 && nn::has_forward_of<nn::Linear>(*layer)
                               ? copy_as_held(as_compressed(weight), wide)
                               : copy_as_held(weight, wide));
  }
  nn::merge_lora(*model);
  return model->state_dict();
}

NamedTensors plain_weights(const Checkpoint& checkpoint) {
  if (!checkpoint.config.has("lora")) return checkpoint.weights();
  if (frozen_format(checkpoint.config)) return weights_with_updates(checkpoint);
  return load_trained_model(experiment_on_cpu(checkpoint), checkpoint)->state_dict();
}

NamedTensors without_blank_pooler(NamedTensors weights) {
  const auto is_pooler = [](const NamedTensor& entry) { return glob_match(kCarriedPooler, entry.name); };
  if (std::ranges::none_of(weights, [&](const NamedTensor& entry) {
        return is_pooler(entry) && (decompressed(entry.tensor) != 0).any().item<bool>();
      }))
    std::erase_if(weights, is_pooler);
  return weights;
}

NamedTensors read_weights(const fs::path& source, bool to_be_rounded) {
  if (is_run_or_checkpoint(source)) {
    const Checkpoint checkpoint = open_checkpoint(source);
    return without_blank_pooler(to_be_rounded && checkpoint.config.has("lora")
                                    ? weights_with_updates(checkpoint)
                                    : plain_weights(checkpoint));
  }
  if (is_checkpoint_file(source) && source.extension() == ".safetensors") return read_weights_file(source);
  return hugging_face::read_tensors(hub::local_path(source));
}

NamedTensors read_task_weights(const fs::path& source, const Json& task) {
  if (!is_run_or_checkpoint(source)) return {};
  const Checkpoint checkpoint = open_checkpoint(source);
  const Json* theirs = checkpoint.config.find("task");
  return theirs != nullptr && (*theirs)["type"] == task["type"] ? checkpoint.task : NamedTensors();
}

Renaming renaming_for(const nn::Module& model) {
  NameSet known;
  for (const NamedTensor& entry : model.state_dict()) known.insert(entry.name);
  return [known = std::move(known), habits = FileHabits()](const std::string& stored) {
    const std::string name = name_in_model(stored, known, habits);
    const auto fits = [&](const std::string& pattern) { return glob_match(pattern, name); };
    return known.contains(name) || std::ranges::none_of(habits.constants, fits) ? std::optional(name)
                                                                                : std::nullopt;
  };
}

NamedTensors under_names_of(const nn::Module& model, NamedTensors weights) {
  const Renaming rename = renaming_for(model);
  NamedTensors kept;
  for (NamedTensor& entry : weights) {
    if (const std::optional<std::string> name = rename(entry.name))
      kept.push_back({*name, std::move(entry.tensor)});
  }
  return kept;
}

void load_weights(nn::Module& model, NamedTensors weights, std::vector<std::string> skip) {
  weights = under_names_of(model, std::move(weights));
  for (const char* pattern : kOptional) {
    if (std::ranges::none_of(weights,
                             [&](const NamedTensor& entry) { return glob_match(pattern, entry.name); }))
      skip.emplace_back(pattern);
  }
  for (const nn::MemberTensor& member : nn::tensors_of(model)) {
    if (member.role == nn::Visitor::Role::Buffer && glob_match(kCarriedPooler, member.name) &&
        std::ranges::count(weights, member.name, &NamedTensor::name) == 0)
      skip.push_back(member.name);
  }
  load_in_pieces(model, std::move(weights), {.skip = std::move(skip)});
}

}  // namespace ramet::train
