#include <fmt/ranges.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/hugging_face/labels.h>

#include <algorithm>
#include <span>

namespace ramet::train {

Json ConfigReader::take(std::string_view key, Json fallback) {
  const Json* stated = unread_.find(key);
  Json value =
      stated == nullptr || stated->is_null() ? fallback.relocate(unread_.origin().member(key)) : *stated;
  unread_.erase(key);
  return value;
}

void ConfigReader::move_to(Json& options, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const Json value = take(key); !value.is_null()) options.set(key, value);
  }
}

void ConfigReader::require(std::string_view key, const Json::Array& implemented) {
  const Json value = take(key, implemented.at(0));
  if (std::ranges::count(implemented, value) > 0) return;
  const Json choices = implemented.size() == 1 ? implemented.front() : Json(implemented);
  refuse(value, fmt::format("{} is not supported; Ramet implements {}", value.dump(), choices.dump()));
}

void ConfigReader::refuse(const Json& value, std::string_view problem) const {
  if (!lenient_) value.reject(problem);
}

namespace hugging_face {
namespace {

/// The keys that Transformers heeds in any model, and that change its outputs in ways that Ramet lacks.
constexpr const char* kUnimplemented[] = {"quantization_config", "auto_map",       "per_layer_config",
                                          "kv_sharing_modes",    "sliding_window", "attention_chunk_size"};

/// Takes the keys of `dropout`, which must agree unless `rates` has the option.
Json read_dropout(const DropoutOption& dropout, ConfigReader& file, const Json& rates) {
  Json first;
  for (const std::string& key : dropout.keys) {
    const Json rate = file.take(key, dropout.default_rate);
    if (first.is_null()) first = rate;
    if (rate == first || rates.has(dropout.option)) continue;
    file.refuse(rate, fmt::format("Ramet has one rate for {} and {}; choose it with model.dropout",
                                  fmt::join(std::span(dropout.keys).first(dropout.keys.size() - 1), ", "),
                                  dropout.keys.back()));
  }
  return rates.has(dropout.option) ? rates[dropout.option] : first;
}

/// Takes from `file` every key that bears on the outputs of a model of this `type`. The options in `rates`
/// replace the file's dropout.
Json read_model(const TransformersForm& form, ConfigReader& file, const Json& type, const Json& rates) {
  Json model = file.unread().replaced_by(Json::Object{{"type", type}});
  file.take("model_type");
  form.read(file, model);
  for (const DropoutOption& dropout : form.dropouts)
    model.set(dropout.option, read_dropout(dropout, file, rates));
  file.require("is_encoder_decoder", {false});
  file.require("is_causal", {true});
  file.require("pruned_heads", {Json(Json::Object())});
  file.require("transformers_weights", {kWeightsFile, kIndexFile});
  for (const Json& kind : file.take("layer_types", Json::Array()).as_list()) {
    if (kind != "full_attention")
      file.refuse(kind,
                  fmt::format(R"({} is not supported; Ramet implements "full_attention")", kind.dump()));
  }
  for (const char* key : kUnimplemented) {
    if (const Json value = file.take(key); !value.is_null())
      file.refuse(value,
                  "this setting is not supported; if the model's outputs do not depend on it, remove it");
  }
  return model;
}

void write_dropouts(const TransformersForm& form, const Json& model, Json& file) {
  for (const DropoutOption& dropout : form.dropouts) {
    for (const std::string& key : dropout.keys) file.set(key, model[dropout.option]);
  }
}

/// The config.json of a resolved model, with only the keys that bear on its outputs.
Json own_description(const TransformersForm& form, const Json& model) {
  Json file = Json::Object{{"model_type", form.model_type}};
  for (const auto& [key, value] : model.members()) {
    if (key != "type" && key != "activation_checkpointing") file.set(key, value);
  }
  for (const DropoutOption& dropout : form.dropouts) {
    if (std::ranges::count(dropout.keys, dropout.option) == 0) file.erase(dropout.option);
  }
  write_dropouts(form, model, file);
  if (form.head) file.erase(form.head->size_option);
  if (form.write) form.write(model, file);
  return file;
}

/// Whether a config.json describes the resolved `model`, but for its dropout and how it was initialised.
bool describes(const TransformersForm& form, const Json& contents, const Json& model) {
  if (!contents.has("model_type") || contents["model_type"] != form.model_type) return false;
  try {
    ConfigReader file(contents);
    Json stated = read_model(form, file, model["type"], /*rates=*/model);
    for (const char* key : {"activation_checkpointing", "initializer_range"}) {
      if (model.has(key)) stated.set(key, model[key]);
    }
    if (form.head && model.has(form.head->size_option))
      stated.set(form.head->size_option, model[form.head->size_option]);
    return value::one_of(model_types())->resolve(stated) == model;
  } catch (const InputError&) {
    return false;
  }
}

/// The config.json of the text model inside a multimodal one, or `contents` for any other. Transformers calls
/// the type of such a part "TYPE_text".
Json text_part(const Json& contents) {
  if (!contents.has("text_config") || !contents.has("model_type") || !contents["model_type"].is_string())
    return contents;
  const auto is_known = [](const std::string& type) {
    return std::ranges::any_of(known_architectures(), [&](const Architecture* known) {
      return known->transformers->model_type == type;
    });
  };
  const std::string& whole = contents["model_type"].string();
  if (is_known(whole) || !is_known(whole + "_text")) return contents;
  Json text = ConfigReader(contents).take("text_config", Json::Object());
  text.set("model_type", contents["model_type"].replaced_by(whole + "_text"));
  // The head belongs to the whole model, and so do the files.
  text.erase("tie_word_embeddings");
  for (const char* key : {"tie_word_embeddings", "quantization_config", "auto_map", "transformers_weights"}) {
    if (contents.has(key)) text.set(key, contents[key]);
  }
  return text;
}

/// The last one wins, so a program's own architecture stays in use when Ramet gains one for that type.
const Architecture& architecture_for(const Json& model_type) {
  const Architecture* found = nullptr;
  Json::Array implemented;
  for (const Architecture* known : known_architectures()) {
    const Json name = known->transformers->model_type;
    if (name == model_type) found = known;
    if (std::ranges::count(implemented, name) == 0) implemented.push_back(name);
  }
  if (found == nullptr)
    model_type.reject(
        fmt::format("{} is not supported; Ramet implements {}", model_type.dump(), Json(implemented).dump()));
  return *found;
}

Json read_timm_config(const Json& contents) {
  ConfigReader file(contents);
  const Json name = file.take("architecture");
  file.require("global_pool", {"avg"});
  file.require("model_args", {Json(Json::Object())});
  Json::Array implemented;
  Json model;
  for (const Architecture* known : known_architectures()) {
    for (const auto& [known_name, options] : known->transformers->timm_models) {
      implemented.emplace_back(known_name);
      if (name != known_name) continue;
      model = options;
      model.set("type", known->declaration.name);
    }
  }
  if (model.is_null())
    name.reject(fmt::format("{} is not supported; of timm's models Ramet implements {}", name.dump(),
                            Json(implemented).dump()));
  return model.relocate(contents.origin());
}

}  // namespace

std::vector<const Architecture*> known_architectures(const ModelRegistry& models) {
  std::vector<const Architecture*> known;
  for (const TypeDeclaration& type : models.types()) {
    const auto* architecture = std::any_cast<Architecture>(&type.traits);
    if (architecture != nullptr && architecture->transformers) known.push_back(architecture);
  }
  return known;
}

const TransformersForm* form_of(const Json& model) {
  for (const Architecture* known : known_architectures()) {
    if (known->declaration.name == model["type"].string()) return &*known->transformers;
  }
  return nullptr;
}

Json read_config(const Json& whole, const Json& dropout) {
  if (is_timm_config(whole)) return read_timm_config(whole);
  const Json contents = text_part(whole);
  const Architecture& architecture = architecture_for(contents["model_type"]);
  const TransformersForm& form = *architecture.transformers;
  Json rates = Json::Object();
  if (!dropout.is_null()) {
    for (const DropoutOption& replaced : form.dropouts) rates.set(replaced.option, dropout);
  }
  ConfigReader file(contents);
  Json model = read_model(form, file, architecture.declaration.name, rates);
  if (const Json& type = whole["model_type"]; type != form.model_type) {
    warn_once("text_config",
              fmt::format("{}: Ramet reads only the text model of a {} folder, so an hf export "
                          "is a {} model and takes no images",
                          type.origin().str(), type.string(), form.model_type));
  }
  for (const std::string& key : form.ignored_flags) {
    if (const Json flag = file.take(key); flag == true)
      warn_once(key, flag.origin().str() + ": this has no effect, here as in Transformers");
  }
  return model;
}

Json write_config(const TransformersForm& form, const Json& model, const Json& whole_source) {
  const Json source = is_timm_config(whole_source) ? Json(Json::Object()) : text_part(whole_source);
  const Json own = own_description(form, model);
  const Json classes = own.has("architectures") ? own["architectures"] : Json(Json::Array{form.class_name});
  Json file = source;
  if (describes(form, source, model)) {
    write_dropouts(form, model, file);
  } else {
    ConfigReader others(source, /*lenient=*/true);
    read_model(form, others, model["type"], Json::Object());
    file = others.unread();
    for (const auto& [key, value] : own.members()) {
      if (key != "initializer_range" || !file.has(key)) file.set(key, value);
    }
  }
  file.set("architectures", classes);
  file.erase("transformers_weights");
  return file;
}

}  // namespace hugging_face
}  // namespace ramet::train
