#pragma once

// The families that share Llama's decoder. Each builds a `models::Llama`, whose `options()` say all that it
// computes, and its `model_type` in Transformers is also its type in a config.

#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/rope.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {

/// What Transformers takes for a key that config.json lacks, where a config's option follows from the data
/// or stays unset.
struct FileDefaults {
  int64_t vocab_size = 32000;
  int64_t max_position_embeddings = 2048;
  Json num_key_value_heads = {};
  Json pad_token_id = {};
};

/// How a family differs from Llama.
struct DecoderFamily {
  std::string model_type;
  std::string class_name;
  std::string help;

  /// The options of Llama that it does not have, those with another default, and its own.
  std::vector<std::string> lacks = {};
  Json::Object defaults = {};
  Options options = {};
  /// Completes `options`, which has Llama's and the `sliding_window`. `layer_types` is applied afterwards.
  std::function<void(const Json& model, models::LlamaOptions& options)> configure = {};

  FileDefaults file_defaults = {};
  std::function<void(ConfigReader& file, Json& model)> read_rope = train::read_rope;
  /// As in a `TransformersForm`, for its own options.
  std::function<void(ConfigReader& file, Json& model)> read = {};
  std::function<void(const Json& model, Json& file)> write = {};
};

Architecture decoder_architecture(const DecoderFamily& family);

/// `sliding_window` and `layer_types`. `by_default` says which layers slide without the latter.
Options window_options(std::string_view by_default);
models::LayerSet layers_where(const models::LlamaOptions& options,
                              const std::function<bool(int64_t layer)>& holds);

/// Takes a key for which Transformers tells null from absent.
Json take_nullable(ConfigReader& file, std::string_view key, const Json& if_absent);
/// For a file whose "sliding_window" counts only with "use_sliding_window".
void read_switched_window(ConfigReader& file, Json& model, const Json& if_absent);
void write_switched_window(const Json& model, Json& file);

}  // namespace ramet::train
