#include <ramet/core/check.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/experiment/adapter.h>
#include <ramet/train/experiment/experiment.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/hub.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/serving/model_folder.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

ModulePtr model_on_meta(const Checkpoint& checkpoint) {
  return Experiment::without_data(resolve_config(checkpoint.config, {"train.devices=cpu"}), checkpoint)
      .make_model(kMeta);
}

}  // namespace

Checkpoint as_checkpoint(const std::filesystem::path& source) {
  const std::filesystem::path folder = hub::local_path(source, hub::Need::Settings);
  const std::string path = std::filesystem::absolute(folder).string();
  const std::string model_path = hub::is_address(source.native()) ? source.string() : path;
  Json stated =
      Json::Object{{"model", Json::Object{{"type", kPretrained}, {"path", model_path}, {"dropout", 0}}},
                   {"data", Json::Object{{"type", "text"}, {"train", path}}}};
  Checkpoint checkpoint{.config = resolve_config(stated.relocate({.file = source.string()}))};
  const Json& model = checkpoint.config["model"];
  const std::string& context = form_of(model)->context_option;
  if (context.empty()) {
    fail<InputError>(
        "{}: only a model of tokens runs from its folder alone; for this {} model, make a run with "
        "train.steps 0",
        source.string(), model["type"].string());
  }
  const Json shape = Json::Array{model[context]};
  checkpoint.data = Json::Object{{"input_shape", shape},
                                 {"target_shape", shape},
                                 {"vocab_size", model["vocab_size"]},
                                 {"classes", model["vocab_size"]}};
  // For an adapter, these are not the folder itself.
  const Json& init = checkpoint.config["init"];
  keep_tokenizer(hub::local_path(checkpoint.config["data"]["tokenizer"].string(), hub::Need::Settings),
                 hub::local_path(init["weights"].string(), hub::Need::Settings), checkpoint.preprocessing);
  checkpoint.model = read_tensors(hub::local_path(init["weights"].string()));
  if (init.has("adapter")) {
    checkpoint.model =
        with_adapter(checkpoint.model, checkpoint.config, *model_on_meta(checkpoint), /*only_checks=*/false);
  }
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
  keep_model_folder(hub::local_path(source.string()), Json::Object(), checkpoint.preprocessing, warnings);
  return warnings;
}

}  // namespace ramet::train::hugging_face
