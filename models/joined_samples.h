#pragma once

// The ids [1, T] of a built-in language model may be several samples that follow each other: the current
// `PackedSamples` in training, or `ContinuedSamples` in generation. Only positions and attention notice.

#include <ramet/core/ops/attention.h>
#include <ramet/models/language_model.h>

#include <algorithm>

namespace ramet::models {

/// Whether `model` is a `GPT2` or a `Llama` without any part of a user's, which might mix the samples up.
bool takes_joined_samples(nn::Module& model);
bool is_stock_gpt2(nn::Module& model);
bool is_stock_llama(nn::Module& model);

/// Whether each module of the tree has exactly one of these classes.
template <class... Classes>
bool consists_of(nn::Module& model) {
  return std::ranges::all_of(model.named_modules(), [](const nn::NamedModule& entry) {
    const nn::Module& module = *entry.module;
    return ((typeid(module) == typeid(Classes)) || ...);
  });
}

/// For one forward on this thread: samples that each go on from a cache of their own.
class [[nodiscard]] ContinuedSamples {
 public:
  struct Sample {
    LanguageModel::Cache* cache;
    int64_t new_tokens;
    int64_t expected_length;
  };

  ContinuedSamples(std::vector<Sample> samples, Device device);

  const Tensor& positions() const { return positions_; }
  /// The attention of the next layer.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options);

 private:
  std::vector<Sample> samples_;
  Tensor positions_;
  size_t layer_ = 0;
  detail::ScopedValue<ContinuedSamples*> current_;
};

bool are_samples_continued();

/// int64 [T]: each token's position in its sample. It is undefined unless samples are joined.
Tensor joined_positions();

/// `options` for causal attention without a cache, in which packed samples stay apart.
AttentionOptions causal_options(AttentionOptions options);

/// `nn::causal_attention` with a window and a scale, which also keeps joined samples apart.
Tensor attend_causally(const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options, nn::KeyValueCache* cache);

}  // namespace ramet::models
