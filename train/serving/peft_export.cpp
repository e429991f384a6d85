#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/lora.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/frozen_base.h>
#include <ramet/train/experiment/lora.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hugging_face/adapter_config.h>
#include <ramet/train/hugging_face/image_processor.h>
#include <ramet/train/hugging_face/module_names.h>
#include <ramet/train/serving/classifier_export.h>
#include <ramet/train/serving/peft_base.h>
#include <ramet/train/serving/peft_export.h>

#include <algorithm>
#include <set>

namespace ramet::train::hugging_face {
namespace {

using Modules = std::vector<nn::NamedModule>;

const nn::Linear* as_adapted(const nn::NamedModule& entry) {
  const auto* layer = dynamic_cast<const nn::Linear*>(entry.module);
  return layer != nullptr && layer->adapter ? layer : nullptr;
}

/// The names that our modules have in the model that Transformers builds of the base's config.json.
class ModuleNames {
 public:
  ModuleNames(const TransformersForm& form, const Json& model, const Json& base_config)
      : body_(form.body_prefix),
        is_body_(gives_embeddings(model)),
        is_part_(base_config.has("text_config") && base_config.has("model_type") &&
                 base_config["model_type"] != form.model_type) {}

  /// Whether that model may have layers that ours lacks, such as a vision tower or a pooler.
  bool has_others() const { return is_part_ || is_body_; }
  std::string operator()(const std::string& ours) const {
    if (is_body_) return ours.substr(body_.size());
    return is_part_ && ours.starts_with(body_) ? std::string(kTextModelPrefix) + ours.substr(body_.size())
                                               : loaded_name(ours);
  }

 private:
  std::string body_;
  bool is_body_;
  bool is_part_;
};

/// PEFT adapts each module whose name ends with a target, so a short one serves only if all those are known
/// to be adapted.
std::set<std::string> target_names(const Modules& modules, const ModuleNames& name_in_base) {
  std::set<std::string> targets;
  for (const nn::NamedModule& entry : modules) {
    if (as_adapted(entry) == nullptr) continue;
    const std::string name = name_in_base(entry.name);
    const std::string last = name.substr(name.rfind('.') + 1);
    if (targets.contains(last)) continue;
    const bool serves =
        !name_in_base.has_others() && std::ranges::all_of(modules, [&](const nn::NamedModule& other) {
          return as_adapted(other) != nullptr || !('.' + name_in_base(other.name)).ends_with('.' + last);
        });
    targets.insert(serves ? last : name);
  }
  return targets;
}

/// The ids of the tensors that need not be the base model's: those that train, and those that were not
/// loaded.
std::set<const void*> own_tensors(const nn::Module& model, const Json& config) {
  std::vector<std::string> patterns = trained_beside_adapters(config);
  if (config.has("init")) std::ranges::copy(config["init"]["skip"].strings(), std::back_inserter(patterns));
  std::set<const void*> ids;
  for (const nn::MemberTensor& member : nn::tensors_of(model, nn::Listing::EveryName)) {
    if (std::ranges::any_of(patterns, [&](const std::string& each) { return glob_match(each, member.name); }))
      ids.insert(member.tensor.id());
  }
  return ids;
}

Json task_type(const TransformersForm& form, const Json& model) {
  if (encodes_texts(form)) return gives_embeddings(model) ? "FEATURE_EXTRACTION" : "SEQ_CLS";
  return form.context_option.empty() ? Json() : Json("CAUSAL_LM");
}

/// PEFT saves all of a module of this name, and cannot also save its parts.
std::string module_to_save(const std::string& name) {
  return name.starts_with("classifier.") ? "classifier" : name;
}

}  // namespace

PeftAdapter as_peft_adapter(const Checkpoint& checkpoint) {
  const Json config = resolve_config(checkpoint.config, {"train.devices=cpu"});
  const TransformersForm* form = form_of(config["model"]);
  if (!config.has("lora"))
    fail<InputError>(
        "the format peft holds LoRA adapters, and this run has no `lora`; --format hf writes the whole "
        "model");
  if (form == nullptr) {
    fail<InputError>("the format peft takes a model that Transformers has, and this run has a {} one",
                     config["model"]["type"].string());
  }
  if (kernels::has_blocks(frozen_format(config).value_or(Compression::None))) {
    warn_once("rounded base",
              fmt::format("the adapter was trained beside a base in {}, and gives somewhat other outputs "
                          "on the original; --format hf and gguf write the model as it was trained",
                          config["train"]["frozen_dtype"].string()));
  }
  const Experiment experiment = Experiment::without_data(config, checkpoint);
  const ModulePtr model = experiment.make_model(kMeta);
  if (std::ranges::any_of(model->state_dict(),
                          [](const NamedTensor& entry) { return entry.name.ends_with(".running_mean"); }))
    fail<InputError>(
        "the format peft has no place for the statistics of batch norms; --format hf writes the whole model");
  const Modules modules = nn::modules_of(*model, nn::Listing::EveryName);
  const std::set<const void*> own = own_tensors(*model, config);
  const PeftBase base = find_peft_base(checkpoint, config, *model, own);
  const ModuleNames name_in_base(*form, config["model"], base.config);
  std::map<std::string, Tensor> values;
  for (const auto& [name, tensor] : checkpoint.weights()) values[name] = tensor;

  NamedTensors tensors;
  Json::Array saved_modules;
  bool is_transposed = false;
  bool has_biases = false;
  for (const nn::NamedModule& entry : modules) {
    if (dynamic_cast<const nn::LoRA*>(entry.module) != nullptr) continue;
    const auto add = [&](std::string_view ours, std::string_view theirs) {
      const auto value = values.find(fmt::format("{}.{}", entry.name, ours));
      if (value == values.end()) fail<InputError>("the checkpoint lacks {}.{}", entry.name, ours);
      tensors.push_back(
          {fmt::format("{}{}{}", kAdapterPrefix, name_in_base(entry.name), theirs), value->second});
    };
    const std::vector<nn::MemberTensor> members = nn::members_of(*entry.module).tensors;
    const auto is_own = [&](const nn::MemberTensor& member) {
      return member.role == nn::Visitor::Role::Parameter && own.contains(member.tensor.id());
    };
    if (const nn::Linear* layer = as_adapted(entry)) {
      add("adapter.lora_A", kLoraA);
      add("adapter.lora_B", kLoraB);
      is_transposed |= layer->transposed();
      // PEFT would not adapt a layer that is among the modules to save.
      for (const nn::MemberTensor& member : members) {
        if (!is_own(member)) continue;
        add(member.name, fmt::format("{}.{}", kBaseLayer, member.name));
        has_biases |= member.name == "bias";
      }
    } else if (std::ranges::any_of(members, is_own)) {
      if (const Json name = module_to_save(name_in_base(entry.name));
          std::ranges::count(saved_modules, name) == 0)
        saved_modules.push_back(name);
      for (const nn::MemberTensor& member : members) {
        if (member.role == nn::Visitor::Role::Parameter) add(member.name, '.' + member.name);
      }
    }
  }

  const Json& lora = config["lora"];
  const Json adapter = Json::Object{{"peft_type", "LORA"},
                                    {"task_type", task_type(*form, config["model"])},
                                    {"r", lora["rank"]},
                                    {"lora_alpha", lora["alpha"]},
                                    {"lora_dropout", lora["dropout"]},
                                    {"target_modules", Json::array_of(target_names(modules, name_in_base))},
                                    {"modules_to_save", saved_modules.empty() ? Json() : Json(saved_modules)},
                                    {"bias", has_biases ? "lora_only" : "none"},
                                    {"fan_in_fan_out", is_transposed},
                                    {"inference_mode", true},
                                    {"base_model_name_or_path", base.name},
                                    {"revision", base.revision}};
  Files files;
  if (gives_embeddings(config["model"])) {
    describe_pooling(experiment, files);
  } else if (form->head) {
    restore_unit(experiment.outputs().front(), std::string(kAdapterPrefix) + form->head->last_layer, tensors);
    describe_labels(experiment, files);
    warn_of_changed_texts(config["data"], "PEFT");
  }
  if (!form->image_processor.empty()) {
    const Files& source = checkpoint.preprocessing.source_files;
    if (const auto kept = source.find(kImageProcessorFile); kept != source.end()) files.insert(*kept);
    describe_images(config["data"], *form, files);
  }
  return {adapter, tensors, files};
}

}  // namespace ramet::train::hugging_face
