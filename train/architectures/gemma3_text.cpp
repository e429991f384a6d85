#include <ramet/train/architectures/decoder.h>
#include <ramet/train/architectures/decoder_gguf.h>

#include <cmath>

namespace ramet::train {
namespace {

using namespace value;

Options gemma_options() {
  Options windows = window_options("as `sliding_window_pattern` says");
  windows.front() = {"sliding_window", integer(kSize), 4096,
                     "In a sliding layer, a token sees only this many, itself included."};
  return windows + Options{{"sliding_window_pattern", integer(kSize), 6,
                            "The last of each so many layers does not slide."},
                           {"rope_local_base_freq", number(kAboveZero), 10000.0,
                            "Replaces `rope_theta` and `rope_scaling` in the sliding layers."},
                           {"query_pre_attn_scalar", integer(kSize), 256,
                            "The scores of attention are divided by its square root."},
                           {"hidden_activation", choice({"gelu_pytorch_tanh"}), "gelu_pytorch_tanh",
                            "The gate's activation."}};
}

void configure_gemma(const Json& model, models::LlamaOptions& options) {
  const int64_t pattern = model["sliding_window_pattern"].integer();
  options.full_attention_layers =
      layers_where(options, [&](int64_t layer) { return (layer + 1) % pattern == 0; });
  options.rope_local_base_freq = model["rope_local_base_freq"].number();
  options.attention_scale = 1 / std::sqrt(model["query_pre_attn_scalar"].number());
  options.embedding_scale = std::sqrt(options.hidden_size);
  options.hidden_act = models::GateActivation::GeluTanh;
  options.qk_norm = options.zero_centered_norms = options.sandwich_norms = true;
}

/// "rope_parameters" has an object for each type of layer, and "rope_scaling" amends that of the full ones.
void read_gemma_rope(ConfigReader& file, Json& model) {
  const Json older = file.take("rope_scaling", Json::Object());
  const Json newer = file.take("rope_parameters", Json::Object());
  file.move_to(model, {"rope_theta", "rope_local_base_freq"});
  file.require("partial_rotary_factor", {1});
  if (file.is_lenient()) return;

  ConfigReader by_type(newer);
  Json full = by_type.take("full_attention", Json::Object());
  if (full.members().empty()) full = older;
  for (const auto& [key, value] : older.members()) full.set(key, value);
  read_rope_parameters(full, model);

  ConfigReader sliding(by_type.take("sliding_attention", Json::Object()));
  if (const Json base = sliding.take("rope_theta"); !base.is_null()) model.set("rope_local_base_freq", base);
  for (const char* key : {"rope_type", "type"}) sliding.require(key, {"default"});
  sliding.require("partial_rotary_factor", {1});
  for (const auto& [key, value] : by_type.unread().members())
    value.reject(R"(Gemma 3 states its rotary settings under "full_attention" and "sliding_attention")");
}

void read_gemma(ConfigReader& file, Json& model) {
  const Json window = take_nullable(file, "sliding_window", 4096);
  if (window.is_null()) file.refuse(window, "Gemma 3 needs a window");
  model.set("sliding_window", window);
  file.move_to(model,
               {"layer_types", "sliding_window_pattern", "query_pre_attn_scalar", "hidden_activation"});
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) file.require(key, {Json()});
  file.require("use_bidirectional_attention", {false});
}

/// llama.cpp knows which layers slide only as a `sliding_window_pattern`.
int64_t sliding_period(const GgufSource& source, const models::LlamaOptions& options) {
  const auto fits = [&](int64_t period) {
    return options.full_attention_layers ==
           layers_where(options, [&](int64_t layer) { return (layer + 1) % period == 0; });
  };
  if (const int64_t stated = source.model["sliding_window_pattern"].integer(); fits(stated)) return stated;
  for (int64_t period = 1; period <= options.num_hidden_layers + 1; ++period) {
    if (fits(period)) return period;
  }
  refuse_for_gguf(source, "layer_types", "has full attention only in the last of each so many layers");
}

}  // namespace

Architecture gemma3_text_architecture() {
  Architecture gemma = decoder_architecture(
      {.model_type = "gemma3_text",
       .class_name = "Gemma3ForCausalLM",
       .help = "Gemma 3 for text: six norms in a layer, GeGLU, scaled embeddings, and mostly sliding layers.",
       .lacks = {"hidden_act", "mlp_bias"},
       .defaults = {{"hidden_size", 2304},
                    {"intermediate_size", 9216},
                    {"num_hidden_layers", 26},
                    {"num_attention_heads", 8},
                    {"head_dim", 256},
                    {"rope_theta", 1e6},
                    {"tie_word_embeddings", true}},
       .options = gemma_options(),
       .configure = configure_gemma,
       .file_defaults = {.vocab_size = 262208,
                         .max_position_embeddings = 131072,
                         .num_key_value_heads = 4,
                         .pad_token_id = 0},
       .read_rope = read_gemma_rope,
       .read = read_gemma});
  // The larger sizes are published as the type "gemma3", with these parts for images.
  std::vector<std::string>& passed_over = gemma.transformers.value().saved_constants;
  passed_over.insert(passed_over.end(), {"*vision_tower.*", "*multi_modal_projector.*"});
  return gemma;
}

GgufModel gemma3_text_gguf(const GgufSource& source) {
  const models::LlamaOptions options = decoder_options(source);
  GgufDecoder decoder{.architecture = "gemma3", .scalings = {models::RopeType::Linear}, .has_window = true};
  // llama.cpp takes a model of this depth for the published 27B, and gives it that one's scale.
  if (options.num_hidden_layers == 62)
    decoder.attention_scale = 1 / std::sqrt(options.hidden_size / options.num_attention_heads);
  GgufModel result = decoder_gguf(source, decoder);
  const int64_t period = sliding_period(source, options);
  if (period == 1) return result;
  result.set_count("attention.sliding_window", options.sliding_window);
  result.set_count("attention.sliding_window_pattern", period);
  result.set_real("rope.freq_base_swa", *options.rope_local_base_freq);
  return result;
}

}  // namespace ramet::train
