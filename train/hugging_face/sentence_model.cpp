#include <fmt/format.h>
#include <ramet/core/glob.h>
#include <ramet/train/architecture.h>
#include <ramet/train/config/default_to.h>
#include <ramet/train/hugging_face/sentence_model.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModulesFile = "modules.json";
constexpr const char* kModelFile = "config_sentence_transformers.json";
constexpr const char* kEncoderFile = "sentence_bert_config.json";
/// Early versions named that file after the encoder.
constexpr const char* kEncoderFiles[] = {kEncoderFile, "sentence_roberta_config.json",
                                         "sentence_distilbert_config.json",
                                         "sentence_xlm-roberta_config.json"};
/// How older versions state each of the `pooling_modes`.
constexpr const char* kPoolingFlags[] = {
    "pooling_mode_cls_token",           "pooling_mode_max_tokens",
    "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};
constexpr std::string_view kLibrary = "sentence_transformers.";

Json object_in_file(const fs::path& file) {
  if (!is_there(file)) return Json(Json::Object()).relocate({.file = file.string()});
  Json contents = Json::load(file);
  if (!contents.is_object()) contents.reject_as_not("an object");
  return contents;
}

Json encoder_settings(const fs::path& folder) {
  const auto* name =
      std::ranges::find_if(kEncoderFiles, [&](const char* each) { return is_there(folder / each); });
  return object_in_file(folder / (name == std::end(kEncoderFiles) ? kEncoderFile : *name));
}

void refuse_unread(const ConfigReader& file) {
  for (const auto& [key, value] : file.unread().members()) {
    if (!value.is_null() && value != Json(Json::Object())) value.reject("this setting is not supported");
  }
}

/// What goes before each text; null for nothing.
Json read_default_prompt(const fs::path& folder) {
  ConfigReader file(object_in_file(folder / kModelFile));
  file.require("model_type", {"SentenceTransformer"});
  if (const Json size = file.take("truncate_dim"); !size.is_null())
    size.reject("Ramet gives whole embeddings");
  const Json name = file.take("default_prompt_name");
  if (name.is_null()) return {};
  const Json prompt = ConfigReader(file.take("prompts", Json::Object())).take(name.string(), "");
  return prompt.string().empty() ? Json() : prompt;
}

/// Whether texts are lowered before the tokenizer; null if not.
Json read_lowercase(const fs::path& folder) {
  ConfigReader file(encoder_settings(folder));
  for (const char* key : {"max_seq_length", "unpad_inputs"}) file.take(key);
  file.require("transformer_task", {"feature-extraction"});
  file.require("module_output_name", {"token_embeddings"});
  const Json text = Json::Object{{"method", "forward"}, {"method_output_name", "last_hidden_state"}};
  file.require("modality_config", {Json(Json::Object{{"text", text}})});
  const Json lowers = file.take("do_lower_case", false);
  refuse_unread(file);
  return lowers.boolean() ? lowers : Json();
}

Json read_pooling(const Json& settings, bool has_prompt) {
  ConfigReader file(settings);
  if (has_prompt) file.require("include_prompt", {true});
  for (const char* key : {"word_embedding_dimension", "embedding_dimension", "include_prompt"})
    file.take(key);
  Json::Array flagged;
  for (size_t i = 0; i < pooling_modes().size(); ++i) {
    if (file.take(kPoolingFlags[i], false).boolean()) flagged.emplace_back(pooling_modes()[i]);
  }
  const Json modes = file.take("pooling_mode", flagged.empty()       ? Json("mean")
                                               : flagged.size() == 1 ? flagged.front()
                                                                     : Json(flagged));
  refuse_unread(file);
  return pooling_type()->resolve(modes);
}

void check_normalization(const Json& settings) {
  ConfigReader file(settings);
  for (const char* key : {"module_input_name", "module_output_name"})
    file.require(key, {"sentence_embedding"});
  refuse_unread(file);
}

/// The library has moved its classes between versions.
bool is_module(const Json& module, std::string_view name) {
  const std::string& type = module["type"].string();
  return type.starts_with(kLibrary) && type.ends_with(fmt::format(".{}", name));
}

fs::path settings_of(const Json& module, const fs::path& folder) {
  const fs::path name = module["path"].string();
  if (!name.has_filename() || name != name.filename() || name.string().starts_with('.'))
    module["path"].reject_as_not("the name of a folder within the model's");
  return folder / name / kConfigFile;
}

Json pooling_settings(const std::vector<std::string>& modes, int64_t features) {
  Json file = Json::Object{{"word_embedding_dimension", features}};
  // The last two flags came later, and the oldest versions do not know them.
  constexpr size_t kOldestFlags = 4;
  std::vector<std::string> flagged;
  for (size_t i = 0; i < pooling_modes().size(); ++i) {
    const bool is_used = std::ranges::count(modes, pooling_modes()[i]) > 0;
    if (is_used) flagged.push_back(pooling_modes()[i]);
    if (is_used || i < kOldestFlags) file.set(kPoolingFlags[i], is_used);
  }
  if (flagged == modes) return file;
  return Json::Object{{"embedding_dimension", features}, {"pooling_mode", Json::array_of(modes)}};
}

}  // namespace

const std::vector<std::string>& pooling_modes() {
  static const std::vector<std::string> kNames{"cls",          "max",      "mean", "mean_sqrt_len_tokens",
                                               "weightedmean", "lasttoken"};
  return kNames;
}

ValueTypePtr pooling_type() {
  return value::one_or_list(value::choice(pooling_modes()), {.min = 1, .max = pooling_modes().size()});
}

bool is_sentence_model(const fs::path& folder) { return is_there(folder / kModulesFile); }

void default_to_sentence_modules(const fs::path& folder, Json& model, Json& data) {
  if (!is_sentence_model(folder)) return;
  const Json list = Json::load(folder / kModulesFile);
  const Json::Array& modules = list.elements();
  constexpr std::string_view kOrder[] = {"Transformer", "Pooling", "Normalize"};
  for (size_t i = 0; i < modules.size(); ++i) {
    if (i < std::size(kOrder) && is_module(modules[i], kOrder[i])) continue;
    modules[i]["type"].reject(fmt::format(
        "{} is not supported here; Ramet implements Transformer, Pooling and then perhaps Normalize",
        modules[i]["type"].dump()));
  }
  if (modules.size() < 2) list.reject("there is no Pooling module");
  if (const Json& path = modules[0]["path"]; path != "" && path != ".")
    path.reject("Ramet takes the encoder from the top of the folder");
  default_to(read_default_prompt(folder), data, "prompt");
  default_to(read_lowercase(folder), data, "lowercase");
  const fs::path pooling = settings_of(modules[1], folder);
  if (!is_there(pooling)) modules[1]["path"].reject(pooling.string() + " is missing");
  const bool normalizes = modules.size() > 2;
  if (normalizes) check_normalization(object_in_file(settings_of(modules[2], folder)));
  default_to(read_pooling(object_in_file(pooling), data.has("prompt") && !data["prompt"].is_null()), model,
             "pooling");
  default_to(list.replaced_by(normalizes), model, "normalize");
}

std::optional<int64_t> longest_text(const fs::path& folder, bool for_embeddings) {
  Json length = ConfigReader(object_in_file(folder / kTokenizerConfigFile)).take("model_max_length");
  if (for_embeddings && is_sentence_model(folder)) {
    if (const Json own = ConfigReader(encoder_settings(folder)).take("max_seq_length"); !own.is_null())
      length = own;
  }
  // Transformers writes 1e30 for no limit.
  if (length.is_null() || length.number() > std::numeric_limits<int32_t>::max()) return std::nullopt;
  return value::integer(kAtLeastOne)->resolve(length).integer();
}

void erase_sentence_modules(Files& files) {
  std::erase_if(files, [](const auto& file) {
    return file.first == kModulesFile || file.first == kModelFile ||
           glob_match("?_*/config.json", file.first) || std::ranges::count(kEncoderFiles, file.first) > 0;
  });
}

void write_sentence_modules(const Json& model, int64_t features, const Json& data, Files& files) {
  // Its named prompts and its measure of similarity still hold.
  Json settings = object_in(files, kModelFile, {});
  for (const char* key : {"default_prompt_name", "truncate_dim", "model_type"}) settings.erase(key);
  if (const Json* prompt = data.find("prompt")) {
    settings.set("prompts", ConfigReader(settings).take("prompts", Json::Object())).set("default", *prompt);
    settings.set("default_prompt_name", "default");
  }
  erase_sentence_modules(files);
  if (!settings.members().empty()) files[kModelFile] = settings.pretty();

  Json::Array modules;
  const auto add = [&](std::string_view name) {
    const size_t index = modules.size();
    const std::string path = index == 0 ? "" : fmt::format("{}_{}", index, name);
    modules.emplace_back(Json::Object{{"idx", index},
                                      {"name", std::to_string(index)},
                                      {"path", path},
                                      {"type", fmt::format("{}models.{}", kLibrary, name)}});
    return path;
  };
  add("Transformer");
  ConfigReader options(data);
  files[kEncoderFile] = Json(Json::Object{{"max_seq_length", options.take("context")},
                                          {"do_lower_case", options.take("lowercase", false)}})
                            .pretty();
  files[add("Pooling") + '/' + kConfigFile] = pooling_settings(pooling_of(model), features).pretty();
  if (model.has("normalize") && model["normalize"].boolean()) add("Normalize");
  files[kModulesFile] = Json(modules).pretty();
}

void write_truncation(const Json& data, Files& files) {
  const Json before = object_in(files, kTokenizerConfigFile, {});
  Json settings = before;
  if (data.has("context")) settings.set("model_max_length", data["context"]);
  if (data.has("truncation_side")) settings.set("truncation_side", data["truncation_side"]);
  if (settings != before) files[kTokenizerConfigFile] = settings.pretty();
}

std::vector<std::string> pooling_of(const Json& model) {
  return model.has("pooling") ? model["pooling"].strings() : std::vector<std::string>{"mean"};
}

}  // namespace ramet::train::hugging_face
