#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/train/hugging_face/architecture.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/types.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

/// Patterns of the keys that leave a language model's logits and gradients as they are.
constexpr std::string_view kWithoutEffect[] = {
    // Where the file comes from, and how to run it
    "_*", "*_version", "architectures", "exported_by", "is_llama_config", "transformers.js_config",
    "unsloth_*", "dtype", "torch_dtype", "use_bfloat16", "use_cache", "torchscript", "gradient_checkpointing",
    "pretraining_tp", "reorder_and_upcast_attn", "chunk_size_feed_forward", "output_*", "return_dict*",
    "tf_legacy_loss", "is_decoder", "n_ctx", "initializer_range",
    // Other heads
    "summary_*", "id2label", "label2id", "num_labels", "problem_type", "finetuning_task",
    // Tokens and generating
    "*_token_id", "*_token_ids", "tokenizer_class", "task_specific_params", "do_sample", "temperature",
    "top_k", "top_p", "typical_p", "*_penalty", "max_length", "min_length", "early_stopping", "num_beam*",
    "num_return_sequences", "*no_repeat_ngram_size", "remove_invalid_values"};

constexpr const char* kGpt2Dropouts[] = {"embd_pdrop", "attn_pdrop", "resid_pdrop"};

/// The settings of an object that nobody has looked at yet. A null one counts as absent.
class Settings {
 public:
  explicit Settings(Json object) : unread_(std::move(object)) {
    std::erase_if(unread_.members(), [](const Json::Member& member) { return member.value.is_null(); });
  }

  Json take(std::string_view key, Json fallback = {}) {
    if (!unread_.has(key)) return fallback.relocate(unread_.origin().member(key));
    Json value = unread_[key];
    unread_.erase(key);
    return value;
  }

  void move_to(Json& options, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (unread_.has(key)) options.set(key, take(key));
    }
  }

  /// Refuses `key` if it is stated as anything else.
  void require(std::string_view key, const Json::Array& implemented) {
    const Json value = take(key, implemented.front());
    if (std::ranges::count(implemented, value) > 0) return;
    const Json choices = implemented.size() == 1 ? implemented.front() : Json(implemented);
    value.reject(fmt::format("{} is not supported; Ramet implements {}", value.dump(), choices.dump()));
  }

  void refuse_the_rest() const {
    for (const Json::Member& member : unread_.members()) {
      if (std::ranges::any_of(kWithoutEffect, [&](auto pattern) { return glob_match(pattern, member.key); }))
        continue;
      member.value.reject(
          "this setting is not supported; if the model's outputs do not depend on it, remove it");
    }
  }

 private:
  Json unread_;
};

void read_gpt2(Settings& file, const Json& pretrained, Json& model) {
  file.move_to(model, {"n_layer", "n_head", "n_embd", "n_inner", "layer_norm_epsilon"});
  model.set("n_positions", file.take("n_positions", 1024));
  model.set("vocab_size", file.take("vocab_size", 50257));
  file.require("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  file.require("scale_attn_weights", {true});
  file.require("scale_attn_by_inverse_layer_idx", {false});
  file.require("tie_word_embeddings", {true});
  for (const char* key : kGpt2Dropouts) {
    const Json rate = file.take(key, 0.1);
    if (!model.has("dropout")) model.set("dropout", rate);
    if (rate != model["dropout"] && !pretrained.has("dropout"))
      rate.reject(
          "Ramet has one rate for embd_pdrop, attn_pdrop and resid_pdrop; choose it with model.dropout");
  }
  if (pretrained.has("dropout")) model.set("dropout", pretrained["dropout"]);
}

/// Transformers 5 puts in "rope_parameters" what earlier versions have in "rope_theta" and "rope_scaling".
void read_rope(const Json& parameters, Json& model) {
  if (parameters.is_null()) return;
  Settings rope(parameters);
  rope.move_to(model, {"rope_theta"});
  rope.require("partial_rotary_factor", {1});
  const Json type = rope.take("rope_type", rope.take("type"));
  if (!type.is_null() && type != "default") {
    Json& scaling = model.set("rope_scaling", parameters.replaced_by(Json::Object{{"rope_type", type}}));
    if (type != "linear" && type != "llama3")
      type.reject(fmt::format(R"({} is not supported; Ramet implements "linear" and "llama3")", type.dump()));
    rope.move_to(scaling,
                 {"factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"});
  }
  rope.refuse_the_rest();
}

void read_llama(Settings& file, const Json& pretrained, Json& model) {
  file.move_to(model, {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads",
                       "num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "rope_theta",
                       "attention_bias", "mlp_bias", "attention_dropout", "tie_word_embeddings"});
  model.set("max_position_embeddings", file.take("max_position_embeddings", 2048));
  model.set("vocab_size", file.take("vocab_size", 32000));
  if (const Json pad = file.take("pad_token_id", -1); pad.integer() >= 0) model.set("pad_token_id", pad);
  file.require("rope_interleaved", {false});
  file.require("partial_rotary_factor", {1});
  read_rope(file.take("rope_parameters"), model);
  read_rope(file.take("rope_scaling"), model);
  if (pretrained.has("dropout")) model.set("attention_dropout", pretrained["dropout"]);
}

Json load_config_file(const Json& path) {
  const fs::path folder = path.string();
  if (std::error_code error; !fs::is_directory(folder, error)) {
    path.reject(
        fmt::format("{} is not a folder; get a model's folder with `hf download NAME --local-dir FOLDER`",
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
  Json model = contents.replaced_by(Json::Object{{"type", contents["model_type"]}});
  Settings file(contents);
  file.require("model_type", {"gpt2", "llama"});
  (model["type"] == "gpt2" ? read_gpt2 : read_llama)(file, pretrained, model);
  for (const char* key : {"add_cross_attention", "is_encoder_decoder", "tie_encoder_decoder"})
    file.require(key, {false});
  file.require("pruned_heads", {Json(Json::Object())});
  file.refuse_the_rest();
  model.set("activation_checkpointing", pretrained["activation_checkpointing"]);
  return value::one_of(model_types())->resolve(model);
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

Json describe_architecture(const Json& model) {
  const std::string& type = model["type"].string();
  if (type != "gpt2" && type != "llama")
    fail<InputError>("the format hf takes a gpt2, llama or pretrained model, and this run has a {} one",
                     type);
  Json file =
      Json::Object{{"architectures", Json::Array{type == "gpt2" ? "GPT2LMHeadModel" : "LlamaForCausalLM"}},
                   {"model_type", type}};
  for (const auto& [key, value] : model.members()) {
    if (key != "type" && key != "dropout" && key != "activation_checkpointing") file.set(key, value);
  }
  if (type == "gpt2") {
    for (const char* key : kGpt2Dropouts) file.set(key, model["dropout"]);
    file.set("activation_function", "gelu_new");
  }
  return file;
}

}  // namespace ramet::train::hugging_face
