#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/ops.h>
#include <ramet/models/bert.h>
#include <ramet/models/require.h>
#include <ramet/nn/attention.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/residual_stream.h>

namespace ramet::models {
namespace {

bool is_distilbert(const BertOptions& options) { return options.variant == BertVariant::DistilBert; }
bool is_roberta(const BertOptions& options) { return options.variant == BertVariant::Roberta; }

nn::Linear square(const BertOptions& options) {
  return normal_linear(options.hidden_size, options.hidden_size, options.initializer_range);
}

nn::LayerNorm layer_norm_of(const BertOptions& options) {
  return nn::LayerNorm(options.hidden_size, {.eps = options.layer_norm_eps});
}

nn::Embedding position_table(const BertOptions& options) {
  if (!is_roberta(options)) return normal_table(options.max_position_embeddings, options);
  require(options.pad_token_id && *options.pad_token_id + 1 < options.max_position_embeddings,
          "RoBERTa's positions start after pad_token_id, which must leave room for them below "
          "max_position_embeddings ({})",
          options.max_position_embeddings);
  return normal_table(options.max_position_embeddings, options, options.pad_token_id);
}

/// The result is the next residual too, so under autocast it must not be rounded as the fused op would.
Tensor normalized_sum(const Tensor& x, Tensor branch, const nn::Child<nn::LayerNorm>& norm) {
  if (is_autocast_enabled()) return norm(x + branch);
  nn::ResidualStream stream(x);
  stream += std::move(branch);
  return stream.normalized(*norm);
}

}  // namespace

BertEmbeddings::BertEmbeddings(const BertOptions& options)
    : word_embeddings(normal_table(options.vocab_size, options, options.pad_token_id)),
      position_embeddings(position_table(options)),
      norm(layer_norm_of(options)),
      options_(options) {
  if (!is_distilbert(options)) token_type_embeddings = normal_table(options.type_vocab_size, options);
}

Tensor BertEmbeddings::forward(const TextBatch& texts) const {
  Tensor sum = word_embeddings(texts.ids());
  if (token_type_embeddings) {
    sum = sum +
          token_type_embeddings(texts.types().defined() ? texts.types() : zeros({1}, {kInt64, sum.device()}));
  }
  const int64_t pad = options_.pad_token_id.value_or(0);
  const Tensor positions = is_roberta(options_) ? texts.positions_without(pad) + pad : texts.positions();
  return dropout(norm(sum + position_embeddings(positions)), options_.hidden_dropout, is_training());
}

void BertEmbeddings::fields(nn::Visitor& v) {
  v("word_embeddings", word_embeddings);
  v("position_embeddings", position_embeddings);
  v("token_type_embeddings", token_type_embeddings);
  v("LayerNorm", norm);
}

BertLayer::BertLayer(const BertOptions& options)
    : query(square(options)),
      key(square(options)),
      value(square(options)),
      output(square(options)),
      attention_norm(layer_norm_of(options)),
      fc1(normal_linear(options.hidden_size, options.intermediate_size, options.initializer_range)),
      fc2(normal_linear(options.intermediate_size, options.hidden_size, options.initializer_range)),
      output_norm(layer_norm_of(options)),
      options_(options) {}

Tensor BertLayer::forward(const Tensor& input, const TextBatch& texts, bool only_first) const {
  const Tensor attended = attend(input, texts);
  if (!only_first) return finish(input, attended);
  const PackedSamples::Guard packing(texts.first_samples());
  return finish(texts.first_of(input), texts.first_of(attended));
}

Tensor BertLayer::attend(const Tensor& input, const TextBatch& texts) const {
  // Otherwise each of the three products would round and keep a copy of its own.
  const Tensor x = is_autocast_enabled() && input.dtype() == kFloat32 ? input.to(kBFloat16) : input;
  const Tensor queries = nn::split_heads(query(x), options_.num_attention_heads);
  const Tensor keys = nn::split_heads(key(x), options_.num_attention_heads);
  const Tensor values = nn::split_heads(value(x), options_.num_attention_heads);
  return nn::merge_heads(scaled_dot_product_attention(
      queries, keys, values,
      texts.kept_apart({.dropout_p = is_training() ? options_.attention_dropout : 0})));
}

Tensor BertLayer::finish(const Tensor& input, const Tensor& attended) const {
  const double rate = is_training() ? options_.hidden_dropout : 0;
  const Tensor x =
      normalized_sum(input, dropout(output(attended), is_distilbert(options_) ? 0 : rate, /*training=*/true),
                     attention_norm);
  return normalized_sum(
      x, dropout(nn::feed_forward(x, fc1, options_.hidden_act, fc2), rate, /*training=*/true), output_norm);
}

void BertLayer::fields(nn::Visitor& v) {
  const bool distil = is_distilbert(options_);
  v(distil ? "attention.q_lin" : "attention.self.query", query);
  v(distil ? "attention.k_lin" : "attention.self.key", key);
  v(distil ? "attention.v_lin" : "attention.self.value", value);
  v(distil ? "attention.out_lin" : "attention.output.dense", output);
  v(distil ? "sa_layer_norm" : "attention.output.LayerNorm", attention_norm);
  v(distil ? "ffn.lin1" : "intermediate.dense", fc1);
  v(distil ? "ffn.lin2" : "output.dense", fc2);
  v(distil ? "output_layer_norm" : "output.LayerNorm", output_norm);
}

Bert::Bert(const BertOptions& options) : Cloneable(options), embeddings(options), options_(options) {
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) layers->push_back(BertLayer(options));
  if (options.num_labels > 0) {
    dense = square(options);
    classifier = normal_linear(options.hidden_size, options.num_labels, options.initializer_range);
  } else if (!is_distilbert(options)) {
    pooler_weight = zeros({options.hidden_size, options.hidden_size});
    pooler_bias = zeros({options.hidden_size});
  }
}

int64_t Bert::max_length() const {
  return options_.max_position_embeddings -
         (is_roberta(options_) ? options_.pad_token_id.value_or(0) + 1 : 0);
}

bool Bert::takes_types(bool texts_had_types) const {
  // BERT's tokenizer in Transformers always gives them, and RoBERTa's never does.
  return is_roberta(options_) ? texts_had_types : !is_distilbert(options_);
}

Tensor Bert::features(const TextBatch& texts) const {
  Tensor x = embeddings(texts);
  for (size_t i = 0; i < layers->size(); ++i) {
    const bool only_first = i + 1 == layers->size() && options_.pools_only_first();
    const auto run = [layer = (*layers)[i], texts, only_first](const Tensor& input) {
      return layer(input, texts, only_first);
    };
    x = options_.activation_checkpointing ? checkpoint(run, x) : run(x);
  }
  return x;
}

Tensor Bert::classify(const Tensor& pooled) const {
  const auto drop = [&](const Tensor& x) { return dropout(x, options_.classifier_dropout, is_training()); };
  const Tensor inner = dense(is_roberta(options_) ? drop(pooled) : pooled);
  return classifier(drop(is_distilbert(options_) ? relu(inner) : tanh(inner)));
}

void Bert::fields(nn::Visitor& v) {
  const bool distil = is_distilbert(options_);
  const bool roberta = is_roberta(options_);
  const std::string body = distil ? "distilbert." : roberta ? "roberta." : "bert.";
  v(body + "embeddings", embeddings);
  v(body + (distil ? "transformer.layer" : "encoder.layer"), layers);
  v(body + "pooler.dense.weight", pooler_weight);
  v(body + "pooler.dense.bias", pooler_bias);
  v(distil ? "pre_classifier" : roberta ? "classifier.dense" : "bert.pooler.dense", dense);
  v(roberta ? "classifier.out_proj" : "classifier", classifier);
}

}  // namespace ramet::models
