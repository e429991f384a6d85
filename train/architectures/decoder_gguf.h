#pragma once

#include <ramet/models/llama.h>
#include <ramet/train/architectures/gguf.h>

namespace ramet::train {

/// What llama.cpp's code for one of the families of Llama's decoder does.
struct GgufDecoder {
  std::string architecture;
  /// Whether it rotates neighbouring features together, not one from each half of a head.
  bool rotates_neighbours = false;
  /// Whether it loads the biases of `attention_bias` and `mlp_bias`.
  bool has_biases = false;
  /// The kinds of `rope_scaling` that it has.
  std::vector<models::RopeType> scalings = {models::RopeType::Linear, models::RopeType::Yarn};
  /// Whether it has a sliding window, which the family then states.
  bool has_window = false;
  /// What it multiplies the scores of attention by, if not 1 / sqrt(head_dim). Only for a family with a norm
  /// on the queries, which makes up for any difference.
  std::optional<double> attention_scale = {};
};

/// llama.cpp's `llama`, which also runs Mistral.
GgufDecoder llama_decoder();

/// The options of the `source`, with the head's size and the number of key heads settled.
models::LlamaOptions decoder_options(const GgufSource& source);
GgufModel decoder_gguf(const GgufSource& source, const GgufDecoder& decoder);

/// Throws an `InputError` saying that llama.cpp `does` something else than the model's `option` asks for.
[[noreturn]] void refuse_for_gguf(const GgufSource& source, std::string_view option, std::string_view does);

}  // namespace ramet::train
