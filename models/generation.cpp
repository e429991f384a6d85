#include <fmt/format.h>
#include <ramet/core/ops/factories.h>
#include <ramet/models/batch_generation.h>
#include <ramet/models/generation.h>
#include <ramet/nn/cache_room.h>

#include <algorithm>

namespace ramet::models {
namespace {

Device device_of(const nn::Module& model) {
  const std::vector<Tensor> parameters = model.parameters();
  return parameters.empty() ? default_device() : parameters.front().device();
}

}  // namespace

void check_generation(const std::vector<int64_t>& prompt, const GenerationOptions& options) {
  if (prompt.empty()) throw Error("Generation: the prompt needs at least one token");
  if (options.context.value_or(1) < 1 || options.vocab_size.value_or(1) < 1)
    throw Error("Generation: context and vocab_size must be positive");
}

int64_t expected_length(int64_t length, const GenerationOptions& options, int64_t max_positions) {
  const int64_t context = std::min(options.context.value_or(max_positions), max_positions);
  return length + std::min(options.expected_tokens, context - length);
}

Generation::Generation(nn::Module& model, std::vector<int64_t> prompt, const GenerationOptions& options)
    : model_(model),
      eval_mode_(model),
      device_(device_of(model)),
      tokens_(std::move(prompt)),
      options_(options),
      sampler_(options.sampling) {
  check_generation(tokens_, options);
}

int64_t Generation::next_token() {
  const NoGradGuard no_grad;
  const Tensor logits = next_logits();
  return tokens_.emplace_back(
      sampler_.draw(logits.slice(0, 0, options_.vocab_size.value_or(logits.size(0)))));
}

void Generation::restart(std::vector<int64_t> prompt) {
  check_generation(prompt, options_);
  const int64_t shared = std::ranges::mismatch(tokens_, prompt).in1 - tokens_.begin();
  if (shared < cached_tokens_ || std::ssize(prompt) == cached_tokens_) {
    cache_.clear();
    cached_tokens_ = 0;
  }
  tokens_ = std::move(prompt);
}

Tensor Generation::next_logits() {
  const int64_t length = std::ssize(tokens_);
  int64_t seen = std::min(length, options_.context.value_or(length));
  const auto* language_model = dynamic_cast<const LanguageModel*>(&model_);
  if (language_model != nullptr) seen = std::min(seen, language_model->max_positions());
  if (language_model == nullptr || !language_model->can_use_next_logits()) {
    const Tensor logits = model_(last_tokens(seen));
    if (logits.dim() != 3 || logits.size(1) != seen) {
      throw Error(
          fmt::format("Generation: for ids of [1, {0}] the model must give [1, {0}, vocab_size], not {1}",
                      seen, logits.sizes().str()));
    }
    return logits[0][-1];
  }

  // Once the window slides, every token has another position and other tokens before it.
  if (seen < length) {
    for (nn::KeyValueCache& layer : cache_) layer.clear();
    cached_tokens_ = 0;
  }
  const nn::CacheRoomGuard room(expected_length(length, options_, language_model->max_positions()));
  const Tensor logits = language_model->next_logits(last_tokens(seen - cached_tokens_), cache_);
  cached_tokens_ = seen;
  return logits[0];
}

Tensor Generation::last_tokens(int64_t count) const {
  return tensor(std::vector(tokens_.end() - count, tokens_.end()), device_).unsqueeze(0);
}

}  // namespace ramet::models
