#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/models/rope_scaling.h>
#include <ramet/train/architectures/decoder_gguf.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

using models::LlamaOptions;
using models::RopeType;

/// The parts of a layer, by our names and llama.cpp's.
std::vector<std::pair<const char*, const char*>> parts_of_layer(const LlamaOptions& options) {
  return {{"input_layernorm", "attn_norm"},
          {"self_attn.q_proj", "attn_q"},
          {"self_attn.k_proj", "attn_k"},
          {"self_attn.v_proj", "attn_v"},
          {"self_attn.q_norm", "attn_q_norm"},
          {"self_attn.k_norm", "attn_k_norm"},
          {"self_attn.o_proj", "attn_output"},
          {"post_attention_layernorm", options.sandwich_norms ? "post_attention_norm" : "ffn_norm"},
          {"pre_feedforward_layernorm", "ffn_norm"},
          {"mlp.gate_proj", "ffn_gate"},
          {"mlp.up_proj", "ffn_up"},
          {"mlp.down_proj", "ffn_down"},
          {"post_feedforward_layernorm", "post_ffw_norm"}};
}

/// Puts row i of each head beside row i + head_dim / 2. A matrix stays a view.
Tensor with_pairs_together(const Tensor& tensor, int64_t head_dim) {
  const Tensor halves = tensor.view({tensor.size(0) / head_dim, 2, head_dim / 2, -1});
  return tensor.dim() == 1 ? halves.transpose(1, 2).reshape({-1}) : halves.transpose(1, 2);
}

void add_tensors(const GgufSource& source, const GgufDecoder& decoder, GgufModel& result) {
  const LlamaOptions options = decoder_options(source);
  const double plain_scale = 1 / std::sqrt(*options.head_dim);
  const double query_factor =
      options.attention_scale.value_or(plain_scale) / decoder.attention_scale.value_or(plain_scale);
  const auto add = [&](const std::string& ours, const std::string& theirs) {
    for (const char* kind : {".weight", ".bias"}) {
      const auto found = source.weights.find(ours + kind);
      if (found == source.weights.end()) continue;
      Tensor values = found->second;
      if (theirs.ends_with("_norm") && options.zero_centered_norms) values = values.to(kFloat32) + 1;
      if (theirs.ends_with("attn_q_norm")) values = values.to(kFloat32) * query_factor;
      if (decoder.rotates_neighbours && (theirs.ends_with("attn_q") || theirs.ends_with("attn_k")))
        values = with_pairs_together(values, *options.head_dim);
      result.tensors.push_back({theirs + kind, values});
    }
  };
  add("model.embed_tokens", "token_embd");
  for (int64_t layer = 0; layer < options.num_hidden_layers; ++layer) {
    for (const auto& [ours, theirs] : parts_of_layer(options))
      add(fmt::format("model.layers.{}.{}", layer, ours), fmt::format("blk.{}.{}", layer, theirs));
  }
  add("model.norm", "output_norm");
  if (!options.tie_word_embeddings) add("lm_head", "output");
}

void add_rope_scaling(const GgufSource& source, const GgufDecoder& decoder, GgufModel& result) {
  const LlamaOptions options = decoder_options(source);
  const models::RopeScaling& scaling = options.rope_scaling;
  if (scaling.rope_type == RopeType::Default) return;
  if (std::ranges::count(decoder.scalings, scaling.rope_type) == 0)
    refuse_for_gguf(source, "rope_scaling", "lacks this rope_type");
  if (scaling.rope_type == RopeType::Llama3) {
    const auto frequencies = [&](const models::RopeScaling& how) {
      return models::scaled_frequencies(*options.head_dim, options.rope_theta, how, {kFloat64, kCPU});
    };
    result.tensors.push_back({"rope_freqs.weight", frequencies({}) / frequencies(scaling)});
    return;
  }
  const bool is_yarn = scaling.rope_type == RopeType::Yarn;
  result.settings["rope.scaling.type"] = std::string(is_yarn ? "yarn" : "linear");
  result.set_real("rope.scaling.factor", scaling.factor);
  if (!is_yarn) return;
  const models::RopeScaling usual{.rope_type = RopeType::Yarn, .factor = scaling.factor};
  if (scaling.beta_fast != usual.beta_fast || scaling.beta_slow != usual.beta_slow ||
      std::abs(models::attention_factor(scaling) - models::attention_factor(usual)) > 1e-6)
    refuse_for_gguf(source, "rope_scaling", "has only the default beta_fast, beta_slow and attention_factor");
  result.set_count("rope.scaling.original_context_length", scaling.original_max_position_embeddings);
}

/// A window changes nothing until a text is longer.
int64_t faithful_context(const LlamaOptions& options, const GgufDecoder& decoder, GgufModel& result) {
  int64_t window = 0;
  for (int64_t layer = 0; layer < options.num_hidden_layers; ++layer)
    window = std::max(window, options.window_of(layer));
  if (decoder.has_window || window == 0 || window >= options.max_position_embeddings)
    return options.max_position_embeddings;
  result.warnings.push_back(fmt::format(
      "llama.cpp has no sliding_window for this type of model, so it is right for texts of up to {} tokens, "
      "which the file states as its context",
      window));
  return window;
}

}  // namespace

GgufDecoder llama_decoder() {
  return {.architecture = "llama",
          .rotates_neighbours = true,
          .has_biases = true,
          .scalings = {RopeType::Linear, RopeType::Llama3, RopeType::Yarn}};
}

LlamaOptions decoder_options(const GgufSource& source) {
  LlamaOptions options = dynamic_cast<const models::Llama&>(source.layout).options();
  options.head_dim = options.head_dim.value_or(options.hidden_size / options.num_attention_heads);
  options.num_key_value_heads = options.num_key_value_heads.value_or(options.num_attention_heads);
  return options;
}

GgufModel decoder_gguf(const GgufSource& source, const GgufDecoder& decoder) {
  const LlamaOptions options = decoder_options(source);
  if (!decoder.has_biases && (options.attention_bias || options.mlp_bias))
    refuse_for_gguf(source, options.attention_bias ? "attention_bias" : "mlp_bias", "has no such biases");
  GgufModel result{decoder.architecture};
  result.set_count("block_count", options.num_hidden_layers);
  result.set_count("context_length", faithful_context(options, decoder, result));
  result.set_count("embedding_length", options.hidden_size);
  result.set_count("feed_forward_length", options.intermediate_size);
  result.set_count("vocab_size", options.vocab_size);
  result.set_count("attention.head_count", options.num_attention_heads);
  result.set_count("attention.head_count_kv", *options.num_key_value_heads);
  for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"})
    result.set_count(key, *options.head_dim);
  result.set_real("attention.layer_norm_rms_epsilon", options.rms_norm_eps);
  result.set_real("rope.freq_base", options.rope_theta);
  add_rope_scaling(source, decoder, result);
  add_tensors(source, decoder, result);
  return result;
}

void refuse_for_gguf(const GgufSource& source, std::string_view option, std::string_view does) {
  fail<InputError>("model.{} is {}, but for a {} model llama.cpp {}; export with --format hf instead", option,
                   source.model[option].dump(), source.model["type"].string(), does);
}

}  // namespace ramet::train
