#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/models/text_encoder.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/config/default_to.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/adapter_config.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/image_processor.h>
#include <ramet/train/hugging_face/labels.h>
#include <ramet/train/hugging_face/sentence_model.h>
#include <ramet/train/types/text_fields.h>

#include <algorithm>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

/// "a, b or c".
std::string alternatives(const std::vector<std::string>& names) {
  std::string text;
  for (size_t i = 0; i < names.size(); ++i)
    text += (i == 0 ? "" : i + 1 < names.size() ? ", " : " or ") + names[i];
  return text;
}

Json load_config_file(const Json& path) {
  const fs::path folder = hub::folder_of(path, hub::Need::Settings);
  if (std::error_code error; !fs::is_directory(folder, error)) {
    path.reject(
        fmt::format("{} is not a folder; for a model on the Hugging Face hub write hf://ORG/NAME, "
                    "or to resume a run without it, give the run's own config.json",
                    folder.string()));
  }
  Json file = blame(path, [&] { return Json::load(folder / hugging_face::kConfigFile); });
  if (!file.has("model_type") && !hugging_face::is_timm_config(file)) {
    file.reject(R"(there is no "model_type", so this is not a model of Transformers or timm; for a )"
                "run, describe the model in the config and give this folder as init.weights");
  }
  return file;
}

bool is_adapter(const Json& path) {
  return hugging_face::is_adapter_folder(hub::folder_of(path, hub::Need::Settings));
}

/// The model that an adapter names. As for PEFT, a folder of that name comes before the hub.
Json base_of(const Json& adapter) {
  const fs::path file = hub::folder_of(adapter, hub::Need::Settings) / hugging_face::kAdapterConfigFile;
  const hugging_face::AdapterConfig settings(blame(adapter, [&] { return Json::load(file); }));
  const std::string name = settings.base_model();
  if (std::error_code error; fs::is_directory(name, error))
    return adapter.replaced_by(fs::absolute(name).string());
  const std::string revision = settings.base_revision();
  const std::string address =
      fmt::format("{}{}{}{}", hub::kScheme, name, revision.empty() ? "" : "@", revision);
  try {
    return adapter.replaced_by(hub::Address::parse(address).str());
  } catch (const InputError&) {
    adapter.reject(
        fmt::format("the base model of this adapter, {:?}, is neither a folder here nor a name on the hub; "
                    "give the base as the path of a `pretrained` model, and the adapter as init.weights",
                    name));
  }
}

/// Moves an adapter that stands in place of the model or of its weights to `init.adapter`.
void set_adapter_apart(Json& pretrained, Json& init) {
  const auto is_stated = [&](const char* key) { return init.has(key) && !init[key].is_null(); };
  const auto move = [&](const Json& adapter) {
    if (is_stated("adapter")) adapter.reject("this is an adapter, and a run takes only one");
    init.set("adapter", adapter);
  };
  if (is_adapter(pretrained["path"])) {
    move(pretrained["path"]);
    pretrained.set("path", base_of(init["adapter"]));
  }
  if (is_stated("weights") && is_adapter(hub::model_path()->resolve(init["weights"]))) {
    move(init["weights"]);
    init.erase("weights");
  }
}

/// An adapter may come with a tokenizer of its own, such as one with a chat template, or with its own
/// pooling.
Json adapter_or(const Json& folder, const Json& init, bool (*has_own)(const fs::path&)) {
  if (!init.has("adapter") || init["adapter"].is_null()) return folder;
  const Json adapter = hub::model_path()->resolve(init["adapter"]);
  return has_own(hub::folder_of(adapter, hub::Need::Settings)) ? adapter : folder;
}

bool declares(const Json& section, std::string_view option) {
  return find_option(data_types().types()[data_types().index_of(section["type"])].options, option) != nullptr;
}

/// The options of `image_folder` that the folder at `path` asks for.
Json image_options_of(const Json& path, const TransformersForm& form) {
  const Json config = load_config_file(path);
  if (hugging_face::is_timm_config(config)) return hugging_face::read_timm_transform(config);
  const fs::path file = hub::folder_of(path, hub::Need::Settings) / hugging_face::kImageProcessorFile;
  if (hugging_face::is_there(file))
    return hugging_face::read_image_processor(blame(path, [&] { return Json::load(file); }),
                                              form.image_processor);
  return config.has("image_size") ? Json::Object{{"size", config["image_size"]}} : Json::Object();
}

/// A model of one channel gets grey images.
void follow_channels(const Json& model, Json& section) {
  if (!model.has("num_channels")) return;
  const bool is_grey = model["num_channels"] == 1;
  if (is_grey) default_to(model["num_channels"].replaced_by(true), section, "grayscale");
  if (!is_grey && section.has("grayscale") && section["grayscale"] == true)
    section["grayscale"].reject(
        "this model takes colour; without the option, grey images get three equal channels");
}

void default_to_image_processor(const Json& path, const TransformersForm& form, Json& section) {
  Json options;
  try {
    options = image_options_of(path, form);
  } catch (const InputError& error) {
    if (section.has("size") && section.has("normalize")) return;
    throw JsonError(fmt::format(
        "{}; to prepare the images in your own way, state data.size and data.normalize", error.what()));
  }
  hugging_face::default_to_image_options(options, section);
}

/// Adapters alone could not train a head that starts afresh.
void train_head_beside_adapters(const HeadForm& head, Json& lora) {
  Json::Array patterns =
      lora.has("unfreeze") && !lora["unfreeze"].is_null() ? lora["unfreeze"].as_list() : Json::Array();
  for (const std::string& pattern : head.patterns()) {
    if (std::ranges::count(patterns, Json(pattern)) == 0) patterns.push_back(lora.replaced_by(pattern));
  }
  lora.set("unfreeze", patterns);
}

void hand_on_options(const Json& pretrained, Json& model) {
  for (const char* key : {"activation_checkpointing", "pooling", "normalize"}) {
    if (!pretrained.has(key)) continue;
    if (find_option(model_types().declaration(model).options, key) != nullptr) {
      model.set(key, pretrained[key]);
    } else if (pretrained[key] != false) {
      pretrained[key].reject(fmt::format("a {} model does not have this option", model["type"].string()));
    }
  }
}

/// Sizes that do not fit each other are the folder's fault, but data that does not suit the model is not.
ModulePtr build_for_one_token(const Json& model) {
  const DeviceGuard placement(kMeta);
  const data::DatasetInfo one_token{.input_shape = {1},
                                    .input_dtype = kInt64,
                                    .fields = {{kInputIds, kInt64, {1}}, {kAttentionMask, kInt64, {1}}}};
  ModelBuilder builder(one_token.fields, 1, one_token);
  return model_types().make(model).build(builder);
}

bool lacks_target(const Json& data) {
  return declares(data, "target") && (!data.has("target") || data["target"].is_null());
}

/// Gives an encoder what its folder says of embeddings, and the `data` its longest text.
void follow_text_settings(const Json& pretrained, const Json& init, Json& model, Json& data) {
  const fs::path folder = hub::folder_of(
      adapter_or(pretrained["path"], init, hugging_face::is_sentence_model), hub::Need::Settings);
  const bool embeds =
      lacks_target(data) && !hugging_face::read_labels(load_config_file(pretrained["path"]),
                                                       hugging_face::form_of(model)->class_name);
  const int64_t most = dynamic_cast<models::TextEncoder&>(*build_for_one_token(model)).max_length();
  if (declares(data, "context")) {
    const int64_t stated =
        blame(pretrained["path"], [&] { return hugging_face::longest_text(folder, embeds); }).value_or(most);
    default_to(pretrained["path"].replaced_by(std::min(stated, most)), data, "context");
  }
  if (!embeds || pretrained.has("pooling")) return;
  try {
    hugging_face::default_to_sentence_modules(folder, model, data);
  } catch (const InputError& error) {
    throw JsonError(fmt::format(
        "{}; to use the encoder alone, which gives other embeddings, state model.pooling", error.what()));
  }
}

}  // namespace

void add_pretrained(ModelRegistry& models) {
  std::vector<std::string> names;
  for (const Architecture* known : hugging_face::known_architectures(models))
    names.push_back('`' + known->declaration.name + '`');
  models.add(
      {kPretrained,
       fmt::format("Stands for the {} model in a Hugging Face folder, and makes that folder the default "
                   "of `init.weights`, of `data.tokenizer` and of how `image_folder` prepares images. The "
                   "head of a classifier follows from the data.",
                   alternatives(names)),
       {{"path", hub::model_path(), kRequired,
         "The folder. That of a PEFT adapter stands for its base model with the adapter."},
        {"dropout", value::number(kZeroToOne), kUnset, "Replaces the folder's dropout rates."},
        {"pooling", hugging_face::pooling_type(), kUnset,
         "For embeddings, replaces the folder's sentence modules."},
        {"normalize", value::boolean(), kUnset,
         "Replaces whether the folder scales embeddings to the length 1."},
        checkpointing_option("each block")}},
      [](const Json& model) { return model_types().make(read_pretrained(model)); });
}

const TransformersForm& exported_form(const Json& model) {
  if (const TransformersForm* form = hugging_face::form_of(model)) return *form;
  std::vector<std::string> names;
  for (const Architecture* known : hugging_face::known_architectures())
    names.push_back(known->declaration.name);
  names.emplace_back(kPretrained);
  fail<InputError>("the format hf takes a {} model, and this run has a {} one", alternatives(names),
                   model["type"].string());
}

Json read_pretrained(const Json& pretrained) {
  Json model = hugging_face::read_config(load_config_file(pretrained["path"]),
                                         pretrained.has("dropout") ? pretrained["dropout"] : Json());
  hand_on_options(pretrained, model);
  const Json resolved = value::one_of(model_types())->resolve(model);
  if (!hugging_face::form_of(resolved)->context_option.empty()) build_for_one_token(resolved);
  return pretrained.replaced_by(resolved);
}

void expand_pretrained(Json& config) {
  const auto type_of = [&](std::string_view section) {
    const Json* stated = config.is_object() ? config.find(section) : nullptr;
    return stated != nullptr && stated->is_object() && stated->has("type") ? (*stated)["type"] : Json();
  };
  if (type_of("model") != kPretrained) return;
  Json pretrained = value::one_of(model_types())->resolve(config["model"]);
  if (!config.has("init") || config["init"].is_null())
    config.set("init", pretrained["path"].replaced_by(Json::Object()));
  set_adapter_apart(pretrained, config["init"]);
  const Json& folder = pretrained["path"];
  config.set("model", read_pretrained(pretrained));
  default_to(folder, config["init"], "weights");
  const TransformersForm& form = *hugging_face::form_of(config["model"]);
  if (form.head && !encodes_texts(form) && config.has("lora") && config["lora"].is_object())
    train_head_beside_adapters(*form.head, config["lora"]);
  if (!type_of("data").is_string()) return;
  Json& data = config["data"];
  if (encodes_texts(form)) follow_text_settings(pretrained, config["init"], config["model"], data);
  if (declares(data, "tokenizer"))
    default_to(adapter_or(folder, config["init"], hugging_face::has_vocabulary_in), data, "tokenizer");
  if (form.image_processor.empty() || !resizes_images(data)) return;
  follow_channels(config["model"], data);
  default_to_image_processor(folder, form, data);
}

bool resizes_images(const Json& section) { return declares(section, "resize"); }

}  // namespace ramet::train
