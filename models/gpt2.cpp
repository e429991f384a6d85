#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/models/gpt2.h>
#include <ramet/models/joined_samples.h>
#include <ramet/models/part_calls.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/init.h>
#include <ramet/nn/lora.h>

#include <cmath>

namespace ramet::models {
namespace {

constexpr double kInitialStd = 0.02;

GPT2Options checked_gpt2(const GPT2Options& options) {
  if (options.n_layer < 1)
    throw Error(fmt::format("GPT2: n_layer must be positive, got {}", options.n_layer));
  if (options.n_head < 1 || options.n_embd < 1 || options.n_embd % options.n_head != 0) {
    throw Error(fmt::format("GPT2: n_embd ({}) must be a positive multiple of n_head ({})", options.n_embd,
                            options.n_head));
  }
  if (!(options.dropout >= 0 && options.dropout <= 1))
    throw Error(fmt::format("GPT2: dropout must be in [0, 1], got {}", options.dropout));
  return options;
}

int64_t inner_features(const GPT2Options& options) { return options.n_inner.value_or(4 * options.n_embd); }

nn::Linear gpt2_projection(int64_t in_features, int64_t out_features, double std = kInitialStd) {
  nn::Linear layer(in_features, out_features, {.transposed = true});
  nn::init::normal_(layer.weight, 0, std);
  nn::init::zeros_(layer.bias);
  return layer;
}

/// Each block adds two of these to the stream, whose variance should not grow with the depth.
nn::Linear residual_projection(int64_t in_features, const GPT2Options& options) {
  return gpt2_projection(in_features, options.n_embd, kInitialStd / std::sqrt(2 * options.n_layer));
}

nn::Embedding table(int64_t rows, const GPT2Options& options) {
  nn::Embedding layer(rows, options.n_embd);
  layer.weight.detach().mul_(kInitialStd);
  return layer;
}

nn::LayerNorm gpt2_norm(const GPT2Options& options) {
  return nn::LayerNorm(options.n_embd, {.eps = options.layer_norm_epsilon});
}

/// [T, n_embd] for `ids` [N, T]. A plain table needs no lookup where the positions are a range.
Tensor embed_positions(const nn::Child<nn::Embedding>& wpe, int64_t first, const Tensor& ids) {
  if (const Tensor positions = joined_positions(); positions.defined()) return wpe(positions);
  if (nn::has_forward_of<nn::Embedding>(*wpe)) return wpe->weight.narrow(0, first, ids.size(1));
  return wpe(arange(first, first + ids.size(1), {kInt64, ids.device()}));
}

}  // namespace

GPT2Attention::GPT2Attention(const GPT2Options& options)
    : c_attn(gpt2_projection(options.n_embd, 3 * options.n_embd)),
      c_proj(residual_projection(options.n_embd, options)),
      heads_(options.n_head),
      dropout_(options.dropout) {}

Tensor GPT2Attention::forward(const Tensor& x, nn::KeyValueCache* cache) const {
  const AttentionOptions options{.dropout_p = is_training() ? dropout_ : 0};
  Tensor attended;
  if (cache == nullptr && !are_samples_continued()) {
    attended = packed_attention(c_attn(x), heads_, causal_options(options));
  } else {
    std::vector<Tensor> parts = c_attn(x).chunk(3, -1);
    for (Tensor& part : parts) part = nn::split_heads(part, heads_);
    attended = nn::merge_heads(attend_causally(parts[0], parts[1], parts[2], options, cache));
  }
  return dropout(c_proj(attended), dropout_, is_training());
}

void GPT2Attention::fields(nn::Visitor& v) {
  v("c_attn", c_attn);
  v("c_proj", c_proj);
}

GPT2MLP::GPT2MLP(const GPT2Options& options)
    : c_fc(gpt2_projection(options.n_embd, inner_features(options))),
      c_proj(residual_projection(inner_features(options), options)),
      dropout_(options.dropout) {}

Tensor GPT2MLP::forward(const Tensor& x) const {
  return dropout(nn::feed_forward(x, c_fc, Activation::GeluTanh, c_proj), dropout_, is_training());
}

void GPT2MLP::fields(nn::Visitor& v) {
  v("c_fc", c_fc);
  v("c_proj", c_proj);
}

GPT2Block::GPT2Block(const GPT2Options& options)
    : ln_1(gpt2_norm(checked_gpt2(options))), attn(options), ln_2(gpt2_norm(options)), mlp(options) {}

Tensor GPT2Block::forward(const Tensor& input, nn::KeyValueCache* cache) const {
  nn::ResidualStream stream(input);
  forward(stream, cache);
  return stream.value();
}

void GPT2Block::forward(nn::ResidualStream& stream, nn::KeyValueCache* cache) const {
  stream += call_with_cache(attn, cache, stream.normalized(*ln_1));
  stream += mlp(stream.normalized(*ln_2));
}

void GPT2Block::fields(nn::Visitor& v) {
  v("ln_1", ln_1);
  v("attn", attn);
  v("ln_2", ln_2);
  v("mlp", mlp);
}

GPT2Transformer::GPT2Transformer(const GPT2Options& options)
    : wte(table(options.vocab_size, checked_gpt2(options))),
      wpe(table(options.n_positions, options)),
      ln_f(gpt2_norm(options)),
      options_(options) {
  for (int64_t i = 0; i < options.n_layer; ++i) h->push_back(GPT2Block(options));
}

Tensor GPT2Transformer::forward(const Tensor& ids, LanguageModel::Cache* cache) const {
  if (ids.dim() != 2 || ids.size(1) == 0)
    throw Error(fmt::format("GPT2: expected ids of [N, T] with T above 0, got {}", ids.sizes().str()));
  if (cache != nullptr) cache->resize(h->size());
  const int64_t first = cache != nullptr ? cache->front().length() : 0;
  if (first + ids.size(1) > options_.n_positions && !joined_positions().defined()) {
    throw Error(fmt::format("GPT2: a sequence of {} tokens is longer than n_positions ({})",
                            first + ids.size(1), options_.n_positions));
  }
  const Tensor tokens = wte(ids);
  nn::ResidualStream stream(
      dropout(tokens + embed_positions(wpe, first, ids), options_.dropout, is_training()));
  for (size_t i = 0; i < h->size(); ++i) {
    const nn::Child<GPT2Block>& block = (*h)[i];
    if (cache != nullptr || !options_.activation_checkpointing) {
      run_block(block, stream, cache != nullptr ? &(*cache)[i] : nullptr);
    } else if (const GPT2Block& part = *block; typeid(part) == typeid(GPT2Block)) {
      stream = nn::ResidualStream(nn::checkpointed_call(block, stream.value()));
    } else {
      run_block_checkpointed(block, stream);
    }
  }
  return stream.normalized(*ln_f);
}

void GPT2Transformer::fields(nn::Visitor& v) {
  v("wte", wte);
  v("wpe", wpe);
  v("h", h);
  v("ln_f", ln_f);
}

GPT2::GPT2(const GPT2Options& options) : transformer(options) {
  const DeviceGuard without_a_weight_of_its_own(kMeta);
  lm_head = nn::Linear(options.n_embd, options.vocab_size, {.bias = false});
  lm_head->weight = transformer->wte->weight;
}

Tensor GPT2::forward(const Tensor& ids) const { return lm_head(call_without_cache(transformer, ids)); }

Tensor GPT2::next_logits(const Tensor& ids, Cache& cache) const {
  return lm_head(call_with_cache(transformer, &cache, ids).select(1, -1));
}

std::optional<LanguageModel::HeadInput> GPT2::forward_to_head(const Tensor& ids) const {
  if (typeid(*this) != typeid(GPT2)) return {};
  return HeadInput{call_without_cache(transformer, ids), &*lm_head};
}

void GPT2::fields(nn::Visitor& v) {
  v("transformer", transformer);
  v("lm_head", lm_head);
}

bool is_stock_gpt2(nn::Module& model) {
  return typeid(model) == typeid(GPT2) &&
         consists_of<GPT2, GPT2Transformer, nn::ModuleList<GPT2Block>, GPT2Block, GPT2Attention, GPT2MLP,
                     nn::Embedding, nn::Linear, nn::LoRA, nn::LayerNorm>(model);
}

}  // namespace ramet::models
