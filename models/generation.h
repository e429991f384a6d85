#pragma once

#include <ramet/models/language_model.h>
#include <ramet/models/sampling.h>

namespace ramet::models {

struct GenerationOptions {
  SamplingOptions sampling = {};
  /// The model sees only the last so many tokens, and never more than its `max_positions`.
  std::optional<int64_t> context = {};
  /// Only ids below this are drawn, for a model with more outputs than its tokenizer has tokens.
  std::optional<int64_t> vocab_size = {};
  /// The cache takes room for this many tokens beyond the prompt, as far as the context goes. A text that
  /// gets longer moves to a cache of at least twice the size.
  int64_t expected_tokens = 1024;
};

/// Continues a sequence, one token at a time. `model` maps ids [N, T] to logits [N, T, vocab_size]; it must
/// outlive this, and stays in eval mode meanwhile.
///
/// A `LanguageModel` reads only the newest token and its cache, until the context is full. From then on, and
/// for any other module, each token costs a pass over the whole context.
class Generation {
 public:
  Generation(nn::Module& model, std::vector<int64_t> prompt, const GenerationOptions& options = {});
  template <std::derived_from<LanguageModel> Model>
  Generation(Model& model, std::vector<int64_t> prompt, const GenerationOptions& options = {})
      : Generation(static_cast<nn::Module&>(model), std::move(prompt), options) {
    detail::remember_class<Model>();
  }

  int64_t next_token();
  /// Goes on from `prompt` in place of `tokens()`. The cache stays if the prompt starts with all that is in
  /// it.
  void restart(std::vector<int64_t> prompt);
  /// The prompt, and all that was drawn.
  const std::vector<int64_t>& tokens() const { return tokens_; }

 private:
  Tensor next_logits();
  Tensor last_tokens(int64_t count) const;

  nn::Module& model_;
  nn::EvalGuard eval_mode_;
  Device device_;
  std::vector<int64_t> tokens_;
  GenerationOptions options_;
  Sampler sampler_;
  LanguageModel::Cache cache_;
  int64_t cached_tokens_ = 0;
};

}  // namespace ramet::models
