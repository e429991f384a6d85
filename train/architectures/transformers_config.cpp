#include <ramet/core/check.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/types.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

/// The keys that Transformers heeds in any model, and that change its outputs in ways that Ramet lacks.
constexpr const char* kUnimplemented[] = {"quantization_config", "auto_map",       "per_layer_config",
                                          "kv_sharing_modes",    "sliding_window", "attention_chunk_size"};

constexpr const char* kGpt2Dropouts[] = {"embd_pdrop", "attn_pdrop", "resid_pdrop"};
/// Transformers takes the first of each in place of the second.
constexpr std::pair<const char*, const char*> kGpt2Aliases[] = {{"hidden_size", "n_embd"},
                                                                {"max_position_embeddings", "n_positions"},
                                                                {"num_attention_heads", "n_head"},
                                                                {"num_hidden_layers", "n_layer"}};

/// The settings of an object that nobody has looked at yet. A null one counts as absent.
class Settings {
 public:
  /// A `lenient` one refuses nothing.
  explicit Settings(Json object, bool lenient = false) : unread_(std::move(object)), lenient_(lenient) {}

  const Json& unread() const { return unread_; }
  bool is_lenient() const { return lenient_; }

  Json take(std::string_view key, Json fallback = {}) {
    const Json* stated = unread_.find(key);
    Json value =
        stated == nullptr || stated->is_null() ? fallback.relocate(unread_.origin().member(key)) : *stated;
    unread_.erase(key);
    return value;
  }

  void move_to(Json& options, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (const Json value = take(key); !value.is_null()) options.set(key, value);
    }
  }

  void refuse(const Json& value, std::string_view problem) const {
    if (!lenient_) value.reject(problem);
  }

  /// Refuses `key` if it is stated as anything else.
  void require(std::string_view key, const Json::Array& implemented) {
    const Json value = take(key, implemented.front());
    if (std::ranges::count(implemented, value) > 0) return;
    const Json choices = implemented.size() == 1 ? implemented.front() : Json(implemented);
    refuse(value, fmt::format("{} is not supported; Ramet implements {}", value.dump(), choices.dump()));
  }

 private:
  Json unread_;
  bool lenient_;
};

void read_gpt2(Settings& file, const Json& pretrained, Json& model) {
  file.move_to(model, {"n_layer", "n_head", "n_embd", "n_inner", "layer_norm_epsilon"});
  model.set("n_positions", file.take("n_positions", 1024));
  model.set("vocab_size", file.take("vocab_size", 50257));
  for (const auto& [alias, key] : kGpt2Aliases) {
    if (const Json value = file.take(alias); !value.is_null()) model.set(key, value);
  }
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("tie_word_embeddings", {true});
  file.require("add_cross_attention", {false});
  for (const char* key : kGpt2Dropouts) {
    const Json rate = file.take(key, 0.1);
    if (!model.has("dropout")) model.set("dropout", rate);
    if (rate != model["dropout"] && !pretrained.has("dropout"))
      file.refuse(
          rate,
          "Ramet has one rate for embd_pdrop, attn_pdrop and resid_pdrop; choose it with model.dropout");
  }
  if (pretrained.has("dropout")) model.set("dropout", pretrained["dropout"]);
}

/// Transformers 5 puts in "rope_parameters" what earlier versions have in "rope_theta" and "rope_scaling".
void read_rope(Settings& file, Json& model) {
  const Json none = Json::Object();
  const Json older = file.take("rope_scaling", none);
  const Json newer = file.take("rope_parameters", none);
  const Json& parameters = older == none ? newer : older;
  const Json original_context = file.take("original_max_position_embeddings");
  file.move_to(model, {"rope_theta"});
  file.require("partial_rotary_factor", {1});
  if (file.is_lenient()) return;

  Settings rope(parameters);
  rope.move_to(model, {"rope_theta"});
  rope.require("partial_rotary_factor", {1});
  const Json type = rope.take("rope_type", rope.take("type"));
  if (type.is_null() || type == "default") return;
  if (type != "linear" && type != "llama3")
    type.reject(fmt::format(R"({} is not supported; Ramet implements "linear" and "llama3")", type.dump()));
  Json scaling = parameters.replaced_by(Json::Object{{"rope_type", type}});
  if (type == "llama3") scaling.set("original_max_position_embeddings", model["max_position_embeddings"]);
  rope.move_to(scaling,
               {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"});
  if (type == "llama3" && !original_context.is_null())
    scaling.set("original_max_position_embeddings", original_context);
  model.set("rope_scaling", scaling);
}

void read_llama(Settings& file, const Json& pretrained, Json& model) {
  file.move_to(model, {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
                       "num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "attention_bias",
                       "mlp_bias", "attention_dropout", "tie_word_embeddings"});
  model.set("max_position_embeddings", file.take("max_position_embeddings", 2048));
  model.set("vocab_size", file.take("vocab_size", 32000));
  read_rope(file, model);
  if (const Json* pad = file.unread().find("pad_token_id");
      pad != nullptr && !pad->is_null() && pad->integer() >= 0)
    model.set("pad_token_id", *pad);
  if (pretrained.has("dropout")) model.set("attention_dropout", pretrained["dropout"]);
}

/// Takes from `file` every key that bears on the outputs of a model of this `type`.
Json read_model(Settings& file, const Json& type, const Json& pretrained) {
  Json model = file.unread().replaced_by(Json::Object{{"type", type}});
  file.require("model_type", {"gpt2", "llama"});
  (type == "gpt2" ? read_gpt2 : read_llama)(file, pretrained, model);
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

/// The config.json of a resolved model, with only the keys that bear on its outputs.
Json own_description(const Json& model) {
  Json file = Json::Object{{"model_type", model["type"]}};
  for (const auto& [key, value] : model.members()) {
    if (key != "type" && key != "dropout" && key != "activation_checkpointing") file.set(key, value);
  }
  if (model["type"] == "gpt2") {
    for (const char* key : kGpt2Dropouts) file.set(key, model["dropout"]);
    file.set("activation_function", "gelu_new");
  }
  return file;
}

/// Whether a config.json describes the resolved `model`, but for its dropout and how it was initialised.
bool describes(const Json& contents, const Json& model) {
  if (!contents.has("model_type") || contents["model_type"] != model["type"]) return false;
  try {
    Settings file(contents);
    const Json dropout = model[model["type"] == "gpt2" ? "dropout" : "attention_dropout"];
    Json stated = read_model(file, model["type"], Json::Object{{"dropout", dropout}});
    for (const char* key : {"activation_checkpointing", "initializer_range"}) {
      if (model.has(key)) stated.set(key, model[key]);
    }
    return value::one_of(model_types())->resolve(stated) == model;
  } catch (const InputError&) {
    return false;
  }
}

Json load_config_file(const Json& path) {
  const fs::path folder = path.string();
  if (std::error_code error; !fs::is_directory(folder, error)) {
    path.reject(
        fmt::format("{} is not a folder; get a model's folder with `hf download NAME --local-dir FOLDER`, "
                    "or to resume a run without it, give the run's own config.json",
                    folder.string()));
  }
  Json file = blame(path, [&] { return Json::load(folder / kConfigFile); });
  if (!file.has("model_type")) {
    file.reject(R"(there is no "model_type", so this is not a model of Transformers; for one of timm or a )"
                "run, describe the model in the config and give this folder as init.weights");
  }
  return file;
}

/// Makes `section.key` the folder, unless it is stated.
void default_to(const Json& folder, Json& section, std::string_view key) {
  if (section.is_object() && (!section.has(key) || section[key].is_null())) section.set(key, folder);
}

}  // namespace

Json read_architecture(const Json& pretrained) {
  const Json contents = load_config_file(pretrained["path"]);
  Settings file(contents);
  Json model = read_model(file, contents["model_type"], pretrained);
  if (const Json interleaved = file.take("rope_interleaved");
      model["type"] == "llama" && interleaved == true) {
    warn_once("rope_interleaved",
              interleaved.origin().str() + ": this has no effect, here as in Transformers");
  }
  model.set("activation_checkpointing", pretrained["activation_checkpointing"]);
  const Json resolved = value::one_of(model_types())->resolve(model);
  // Sizes that do not fit each other are the folder's fault, but data that does not suit the model is not.
  const DeviceGuard placement(kMeta);
  const data::DatasetInfo one_token{.input_shape = {1}, .input_dtype = kInt64};
  ModelBuilder builder(empty({1, 1}, kInt64), one_token);
  model_types().make(resolved).build(builder);
  return pretrained.replaced_by(resolved);
}

void expand_pretrained(Json& config) {
  const auto type_of = [&](std::string_view section) {
    const Json* stated = config.is_object() ? config.find(section) : nullptr;
    return stated != nullptr && stated->is_object() && stated->has("type") ? (*stated)["type"] : Json();
  };
  if (type_of("model") != "pretrained") return;
  const Json pretrained = value::one_of(model_types())->resolve(config["model"]);
  const Json& folder = pretrained["path"];
  config.set("model", read_architecture(pretrained));
  if (!config.has("init") || config["init"].is_null()) config.set("init", folder.replaced_by(Json::Object()));
  default_to(folder, config["init"], "weights");
  if (const Json data = type_of("data"); data.is_string()) {
    const Options& options = data_types().types()[data_types().index_of(data)].options;
    if (std::ranges::count(options, "tokenizer", &Option::name) > 0)
      default_to(folder, config["data"], "tokenizer");
  }
}

Json describe_architecture(const Json& model, const Json& source) {
  const std::string& type = model["type"].string();
  if (type != "gpt2" && type != "llama")
    fail<InputError>("the format hf takes a gpt2, llama or pretrained model, and this run has a {} one",
                     type);
  const Json own = own_description(model);
  Json file = source;
  if (describes(source, model)) {
    for (const auto& [key, value] : own.members()) {
      if (key.ends_with("_pdrop") || key == "attention_dropout") file.set(key, value);
    }
  } else {
    Settings others(source, /*lenient=*/true);
    read_model(others, model["type"], Json::Object());
    file = others.unread();
    for (const auto& [key, value] : own.members()) {
      if (key != "initializer_range" || !file.has(key)) file.set(key, value);
    }
  }
  file.set("architectures", Json::Array{type == "gpt2" ? "GPT2LMHeadModel" : "LlamaForCausalLM"});
  file.erase("transformers_weights");
  return file;
}

}  // namespace ramet::train::hugging_face
