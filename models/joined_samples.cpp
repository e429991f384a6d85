#include <ramet/core/ops.h>
#include <ramet/core/packed_samples.h>
#include <ramet/models/joined_samples.h>
#include <ramet/nn/cache_room.h>

namespace ramet::models {
namespace {

constinit thread_local ContinuedSamples* continued = nullptr;

Tensor attend_after(nn::KeyValueCache& cache, const Tensor& query, const Tensor& key, const Tensor& value,
                    AttentionOptions options) {
  // Keys that have left the window of every query are not even read.
  const int64_t passed = options.window > 0 ? std::max<int64_t>(cache.length() - options.window + 1, 0) : 0;
  options.is_causal = true;
  options.causal_offset = cache.length() - passed;
  cache.append(key, value);
  return scaled_dot_product_attention(query, cache.keys().slice(2, passed), cache.values().slice(2, passed),
                                      options);
}

}  // namespace

bool takes_joined_samples(nn::Module& model) { return is_stock_gpt2(model) || is_stock_llama(model); }

ContinuedSamples::ContinuedSamples(std::vector<Sample> samples, Device device)
    : samples_(std::move(samples)), current_(continued, this) {
  std::vector<int64_t> positions;
  for (const Sample& sample : samples_) {
    const int64_t first = sample.cache->empty() ? 0 : sample.cache->front().length();
    for (int64_t i = 0; i < sample.new_tokens; ++i) positions.push_back(first + i);
  }
  positions_ = tensor(positions, device);
}

Tensor ContinuedSamples::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                const AttentionOptions& options) {
  std::vector<Tensor> results;
  for (int64_t first = 0; const Sample& sample : samples_) {
    if (sample.cache->size() == layer_) sample.cache->emplace_back();
    const auto own = [&](const Tensor& heads) { return heads.narrow(2, first, sample.new_tokens); };
    const nn::CacheRoomGuard room(sample.expected_length);
    results.push_back(
        attend_after((*sample.cache)[layer_], own(query), own(key), own(value), options).transpose(1, 2));
    first += sample.new_tokens;
  }
  ++layer_;
  return cat(results, 1).transpose(1, 2);
}

bool are_samples_continued() { return continued != nullptr; }

Tensor joined_positions() {
  if (continued != nullptr) return continued->positions();
  const PackedSamples* packed = PackedSamples::current();
  return packed != nullptr ? packed->positions() : Tensor();
}

AttentionOptions causal_options(AttentionOptions options) {
  options.is_causal = true;
  const PackedSamples* packed = PackedSamples::current();
  return packed != nullptr ? packed->kept_apart(std::move(options)) : options;
}

Tensor attend_causally(const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options, nn::KeyValueCache* cache) {
  if (continued != nullptr) return continued->attend(query, key, value, options);
  if (cache != nullptr) return attend_after(*cache, query, key, value, options);
  return scaled_dot_product_attention(query, key, value, causal_options(options));
}

}  // namespace ramet::models
