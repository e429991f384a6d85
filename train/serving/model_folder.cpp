#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/adapter.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/head.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hugging_face/adapter_config.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/sentence_model.h>
#include <ramet/train/serving/model_folder.h>
#include <ramet/train/types/data_text_table.h>
#include <ramet/train/types/image_targets.h>

#include <algorithm>
#include <charconv>

namespace ramet::train::hugging_face {
namespace {

ModulePtr model_on_meta(const Checkpoint& checkpoint) {
  return Experiment::without_data(resolve_config(checkpoint.config, {"train.devices=cpu"}), checkpoint)
      .make_model(kMeta);
}

/// Gives `checkpoint` the targets, the loss and the labels that its folder's head was trained with.
void take_labels(const std::filesystem::path& source, Checkpoint& checkpoint) {
  using Kind = Output::Kind;
  Json& config = checkpoint.config;
  if (config["init"].has("adapter")) {
    fail<InputError>(
        "{}: the adapter of a classifier does not run alone; use the run, or its export with "
        "--format hf",
        source.string());
  }
  const std::optional<Labels> labels =
      labels_of_folder(config["model"], hub::local_path(source, hub::Need::Settings));
  if (!labels) {
    fail<InputError>(
        "{}: this model has no head that classifies; `ramet init` with --model writes a config that trains "
        "one",
        source.string());
  }
  const Kind kind = labels->kind.value_or(labels->size == 1 ? Kind::Values : Kind::Classes);
  const bool has_one_target = kind == Kind::Classes || labels->size == 1;
  config["model"].set(form_of(config["model"])->head->size_option, labels->size);
  const char* loss = kind == Kind::Classes   ? "cross_entropy"
                     : kind == Kind::YesOrNo ? "bce_with_logits"
                                             : "mse";
  config.set("loss", value::one_of(loss_types())->resolve(Json::Object{{"type", loss}}));
  checkpoint.data.set("target_shape", has_one_target ? Json::Array() : Json::Array{labels->size});
  checkpoint.data.set("classes", kind == Kind::Classes ? labels->size : kind == Kind::YesOrNo ? 2 : 0);
  std::vector<std::string> names = labels->names;
  if (kind == Kind::YesOrNo && names.size() == 1) names.insert(names.begin(), "not " + names.front());
  if (kind != Kind::Values && !names.empty())
    checkpoint.preprocessing.values.set("classes", Json::array_of(names));
}

void drop_spare_tensors(const std::filesystem::path& source, Checkpoint& checkpoint) {
  const std::vector<std::string> unused = remove_spare_tensors(checkpoint.config["model"], checkpoint.model);
  if (!unused.empty())
    warn_once("unused", fmt::format("{}: unused: {}", source.string(), first_few(unused, ", ")));
}

Checkpoint as_image_classifier(const std::filesystem::path& source, const Json& stated) {
  Checkpoint checkpoint{.config = resolve_config(stated)};
  Json& data = checkpoint.config["data"];
  // A run cuts as Transformers does, so that its export agrees with it.
  if (is_timm_config(Json::load(hub::local_path(source, hub::Need::Settings) / kConfigFile)))
    data.set("round_crop", true);
  if (!data.has("normalize"))
    warn_once("normalize",
              fmt::format(
                  "{}: the folder does not say how to normalise images, so the model gets pixels from 0 to 1",
                  source.string()));
  const std::vector<int64_t> size = data["size"].integers();
  checkpoint.data = Json::Object{
      {"input_shape", Json::Array{data["grayscale"].boolean() ? 1 : 3, size.front(), size.back()}},
      {"vocab_size", 0}};
  take_labels(source, checkpoint);
  store_encoding({checkpoint.preprocessing.classes(), !checkpoint.data["target_shape"].elements().empty()},
                 checkpoint.preprocessing.values);
  checkpoint.model = read_tensors(hub::local_path(source));
  drop_spare_tensors(source, checkpoint);
  return checkpoint;
}

/// For an adapter, the tokenizer and the weights are not in the folder itself.
void take_tokenizer_and_weights(Checkpoint& checkpoint) {
  const std::string& weights = checkpoint.config["init"]["weights"].string();
  keep_tokenizer(hub::local_path(checkpoint.config["data"]["tokenizer"].string(), hub::Need::Settings),
                 hub::local_path(weights, hub::Need::Settings), checkpoint.preprocessing);
  checkpoint.model = read_tensors(hub::local_path(weights));
}

void merge_adapter(Checkpoint& checkpoint) {
  if (!checkpoint.config["init"].has("adapter")) return;
  checkpoint.model =
      with_adapter(checkpoint.model, checkpoint.config, *model_on_meta(checkpoint), /*only_checks=*/false);
}

/// What the head that `take_labels` has found stands for.
data::TextTargetEncoding targets_of_head(const Checkpoint& checkpoint) {
  const int64_t classes = checkpoint.data["classes"].integer();
  const std::vector<int64_t> shape = checkpoint.data["target_shape"].integers();
  if (classes == 0 && !shape.empty())
    checkpoint.config["model"].reject("its head gives several numbers, and a text has one as its target");
  if (classes == 0) return {.quantity = data::Quantity{.name = "value"}};
  std::vector<std::string> names = checkpoint.preprocessing.classes();
  for (int64_t id = std::ssize(names); id < (shape.empty() ? classes : shape.front()); ++id)
    names.push_back(fmt::format("LABEL_{}", id));
  // Under the names 1, 2 and 3, a file of ids would be read partly as names and partly as ids.
  const auto is_id_of_another = [&](const std::string& name) {
    size_t id = names.size();
    std::from_chars(name.data(), name.data() + name.size(), id);
    return id < names.size() && std::to_string(id) == name && names[id] != name;
  };
  return {.classes = names,
          .multi_label = !shape.empty(),
          .takes_numbers = std::ranges::none_of(names, is_id_of_another)};
}

/// Whether an adapter has trained a head, as opposed to a sentence model.
bool adapts_classifier(const std::filesystem::path& folder) {
  if (!is_there(folder / kAdapterConfigFile)) return false;
  const Json settings = Json::load(folder / kAdapterConfigFile);
  return settings.has("task_type") && settings["task_type"] == "SEQ_CLS";
}

/// A classifier, or else a model of embeddings.
Checkpoint as_text_encoder(const std::filesystem::path& source, Json stated, const Json& model,
                           const std::vector<std::string>& assignments) {
  const std::filesystem::path folder = hub::local_path(source, hub::Need::Settings);
  const bool classifies = labels_of_folder(model, folder) || adapts_classifier(folder);
  stated["data"]["type"] = stated["data"]["type"].replaced_by(kTextTable);
  if (classifies) stated["data"].set("target", "label");
  Checkpoint checkpoint{.config = resolve_config(stated, assignments), .data = Json::Object()};
  checkpoint.config["data"].erase("validation");  // The weights were never validated on it.
  std::optional<data::TextTargetEncoding> targets;
  if (checkpoint.config["data"].has("target")) {
    take_labels(source, checkpoint);
    targets = targets_of_head(checkpoint);
    // These are the scores of a run from `init classify`, which the folder's are to be compared with.
    checkpoint.config.set("metrics", targets->quantity ? Json::Array{"mae", "rmse", "r2"}
                                                       : Json::Array{"accuracy", "macro_f1"});
  } else {
    checkpoint.config["model"].set("num_labels", 0);
    if (!is_sentence_model(folder) && !checkpoint.config["model"].has("pooling")) {
      warn_once("pooling",
                fmt::format("{}: this is neither a classifier nor a sentence model, so it gives the "
                            "mean of its tokens",
                            source.string()));
    }
  }
  take_tokenizer_and_weights(checkpoint);
  checkpoint.data = describe_layout(
      assume_text_table(checkpoint.config["data"], targets ? &*targets : nullptr, checkpoint.preprocessing));
  drop_spare_tensors(source, checkpoint);
  merge_adapter(checkpoint);
  return checkpoint;
}

}  // namespace

Checkpoint as_checkpoint(const std::filesystem::path& source, const std::vector<std::string>& assignments) {
  const std::filesystem::path folder = hub::local_path(source, hub::Need::Settings);
  const std::string path = std::filesystem::absolute(folder).string();
  const std::string model_path = hub::is_address(source.native()) ? source.string() : path;
  Json stated =
      Json::Object{{"model", Json::Object{{"type", kPretrained}, {"path", model_path}, {"dropout", 0}}},
                   {"data", Json::Object{{"type", "text"}, {"train", path}}}};
  Checkpoint checkpoint{.config = resolve_config(stated.relocate({.file = source.string()}))};
  const Json& model = checkpoint.config["model"];
  if (!form_of(model)->image_processor.empty()) {
    stated["data"]["type"] = stated["data"]["type"].replaced_by("image_folder");
    stated["model"].erase("dropout");
    return as_image_classifier(source, stated);
  }
  if (encodes_texts(*form_of(model))) return as_text_encoder(source, stated, model, assignments);
  const std::string& context = form_of(model)->context_option;
  if (context.empty()) {
    fail<InputError>(
        "{}: only a model of tokens or images runs from its folder alone; for this {} model, make a run with "
        "train.steps 0",
        source.string(), model["type"].string());
  }
  const Json shape = Json::Array{model[context]};
  checkpoint.data = Json::Object{{"input_shape", shape},
                                 {"target_shape", shape},
                                 {"vocab_size", model["vocab_size"]},
                                 {"classes", model["vocab_size"]}};
  take_tokenizer_and_weights(checkpoint);
  merge_adapter(checkpoint);
  return checkpoint;
}

std::vector<std::string> complete_for_export(Checkpoint& checkpoint) {
  const Json& source = checkpoint.config["init"]["weights"];
  const ModulePtr model = model_on_meta(checkpoint);
  blame(source, [&] { load_weights(*model, checkpoint.model); });
  NamedTensors state = model->state_dict();
  std::map<const void*, Tensor> values;
  for (const auto& [name, tensor] : under_names_of(*model, checkpoint.model))
    values.emplace(std::ranges::find(state, name, &NamedTensor::name)->tensor.id(), tensor);
  for (NamedTensor& entry : state) {
    if (const auto value = values.find(entry.tensor.id()); value != values.end())
      entry.tensor = value->second;
  }
  // Loading lets a file lack a few counters, which then have no value here either.
  std::erase_if(state, [](const NamedTensor& entry) { return entry.tensor.is_meta(); });
  checkpoint.model = std::move(state);

  std::vector<std::string> warnings;
  const bool takes_images = !form_of(checkpoint.config["model"])->image_processor.empty();
  (takes_images ? keep_folder_without_tokens : keep_model_folder)(
      hub::local_path(source.string()), Json::Object(), checkpoint.preprocessing, warnings);
  return warnings;
}

}  // namespace ramet::train::hugging_face
