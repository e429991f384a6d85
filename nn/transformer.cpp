#include <ramet/core/check.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/init.h>
#include <ramet/nn/residual_stream.h>
#include <ramet/nn/transformer.h>

namespace ramet::nn {
namespace {

MultiheadAttention transformer_attention(int64_t d_model, int64_t nhead, const TransformerOptions& options,
                                         bool is_causal) {
  return {d_model,
          nhead,
          {.dropout = options.dropout,
           .bias = options.bias,
           .batch_first = options.batch_first,
           .is_causal = is_causal}};
}

LayerNorm transformer_norm(int64_t d_model, const TransformerOptions& options) {
  return LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias});
}

bool drops_nothing(const Dropout& dropout) {
  return has_forward_of<Dropout>(dropout) && (!dropout.is_training() || dropout.p() == 0);
}

/// One pass through a layer: branches that are added to the input in turn.
class BranchChain {
 public:
  BranchChain(const Tensor& input, const TransformerOptions& options) : stream_(input), options_(options) {}

  template <class Branch>
  void add(const Child<LayerNorm>& norm, const Child<Dropout>& dropout, const Branch& branch) {
    stream_ += dropped(dropout, branch(options_.norm_first ? stream_.normalized(*norm) : stream_.value()));
    if (options_.norm_first) return;
    // The result is the next residual too, which the fused norm would round under autocast.
    stream_ = ResidualStream(is_autocast_enabled() ? norm(stream_.value()) : stream_.normalized(*norm));
  }

  /// The last branch of either kind of layer.
  template <class Layer>
  Tensor finish(const Layer& layer, const Child<LayerNorm>& norm, const Child<Dropout>& dropout) {
    add(norm, dropout, [&](const Tensor& x) {
      if (!layer.activation && drops_nothing(*layer.dropout))
        return feed_forward(x, layer.linear1, options_.activation, layer.linear2);
      const Tensor wide = layer.linear1(x);
      return layer.linear2(dropped(
          layer.dropout, layer.activation ? layer.activation(wide) : activate(wide, options_.activation)));
    });
    return stream_.value();
  }

 private:
  /// Only with the batch first does a sample get the same mask on any number of replicas.
  Tensor dropped(const Child<Dropout>& dropout, const Tensor& x) const {
    if (drops_nothing(*dropout)) return x;
    return options_.batch_first || x.dim() < 3 ? dropout(x) : dropout(x.transpose(0, 1)).transpose(0, 1);
  }

  ResidualStream stream_;
  const TransformerOptions& options_;
};

void check_model_width(const Module& layer, std::string_view role, const Tensor& x, int64_t d_model) {
  RAMET_CHECK((x.dim() == 2 || x.dim() == 3) && x.size(-1) == d_model,
              "{}: {} must have 2 or 3 dimensions and end in d_model ({}), but has sizes {}", layer.name(),
              role, d_model, x.sizes());
}

template <class Layer>
ModuleList<Layer> clones_of_layer(std::string_view stack, const Layer& layer, int64_t count) {
  RAMET_CHECK(count > 0, "{}: num_layers must be positive, got {}", stack, count);
  ModuleList<Layer> clones;
  for (int64_t i = 0; i < count; ++i) clones.push_back(layer.clone());
  return clones;
}

}  // namespace

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(transformer_attention(d_model, nhead, options, options.is_causal)),
      linear1(Linear(d_model, options.dim_feedforward, {.bias = options.bias})),
      dropout(options.dropout),
      linear2(Linear(options.dim_feedforward, d_model, {.bias = options.bias})),
      norm1(transformer_norm(d_model, options)),
      norm2(transformer_norm(d_model, options)),
      dropout1(options.dropout),
      dropout2(options.dropout),
      options_(options) {}

Tensor TransformerEncoderLayer::forward(const Tensor& src, const AttentionMasks& masks) const {
  check_model_width(*this, "src", src, self_attn->embed_dim());
  BranchChain chain(src, options_);
  chain.add(norm1, dropout1, [&](const Tensor& x) { return self_attn(x, x, x, masks); });
  return chain.finish(*this, norm2, dropout2);
}

void TransformerEncoderLayer::fields(Visitor& v) {
  v("self_attn", self_attn);
  v("linear1", linear1);
  v("dropout", dropout);
  v("linear2", linear2);
  v("norm1", norm1);
  v("norm2", norm2);
  v("dropout1", dropout1);
  v("dropout2", dropout2);
  v("activation", activation);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(transformer_attention(d_model, nhead, options, options.is_causal)),
      multihead_attn(transformer_attention(d_model, nhead, options, /*is_causal=*/false)),
      linear1(Linear(d_model, options.dim_feedforward, {.bias = options.bias})),
      dropout(options.dropout),
      linear2(Linear(options.dim_feedforward, d_model, {.bias = options.bias})),
      norm1(transformer_norm(d_model, options)),
      norm2(transformer_norm(d_model, options)),
      norm3(transformer_norm(d_model, options)),
      dropout1(options.dropout),
      dropout2(options.dropout),
      dropout3(options.dropout),
      options_(options) {}

Tensor TransformerDecoderLayer::forward(const Tensor& tgt, const Tensor& memory,
                                        const AttentionMasks& tgt_masks,
                                        const AttentionMasks& memory_masks) const {
  check_model_width(*this, "tgt", tgt, self_attn->embed_dim());
  BranchChain chain(tgt, options_);
  chain.add(norm1, dropout1, [&](const Tensor& x) { return self_attn(x, x, x, tgt_masks); });
  chain.add(norm2, dropout2,
            [&](const Tensor& x) { return multihead_attn(x, memory, memory, memory_masks); });
  return chain.finish(*this, norm3, dropout3);
}

void TransformerDecoderLayer::fields(Visitor& v) {
  v("self_attn", self_attn);
  v("multihead_attn", multihead_attn);
  v("linear1", linear1);
  v("dropout", dropout);
  v("linear2", linear2);
  v("norm1", norm1);
  v("norm2", norm2);
  v("norm3", norm3);
  v("dropout1", dropout1);
  v("dropout2", dropout2);
  v("dropout3", dropout3);
  v("activation", activation);
}

TransformerEncoder::TransformerEncoder(const Child<TransformerEncoderLayer>& layer, int64_t num_layers,
                                       Child<Module> last_norm)
    : layers(clones_of_layer("TransformerEncoder", *layer, num_layers)), norm(std::move(last_norm)) {}

Tensor TransformerEncoder::forward(const Tensor& src, const AttentionMasks& masks) const {
  Tensor x = src;
  for (const auto& layer : layers) x = layer(x, masks);
  return norm ? norm(x) : x;
}

void TransformerEncoder::fields(Visitor& v) {
  v("layers", layers);
  v("norm", norm);
}

TransformerDecoder::TransformerDecoder(const Child<TransformerDecoderLayer>& layer, int64_t num_layers,
                                       Child<Module> last_norm)
    : layers(clones_of_layer("TransformerDecoder", *layer, num_layers)), norm(std::move(last_norm)) {}

Tensor TransformerDecoder::forward(const Tensor& tgt, const Tensor& memory, const AttentionMasks& tgt_masks,
                                   const AttentionMasks& memory_masks) const {
  Tensor x = tgt;
  for (const auto& layer : layers) x = layer(x, memory, tgt_masks, memory_masks);
  return norm ? norm(x) : x;
}

void TransformerDecoder::fields(Visitor& v) {
  v("layers", layers);
  v("norm", norm);
}

Transformer::Transformer(int64_t d_model, int64_t nhead, int64_t num_encoder_layers,
                         int64_t num_decoder_layers, const TransformerOptions& options) {
  TransformerOptions both_ways = options;
  both_ways.is_causal = false;
  encoder = TransformerEncoder(TransformerEncoderLayer(d_model, nhead, both_ways), num_encoder_layers,
                               transformer_norm(d_model, options));
  decoder = TransformerDecoder(TransformerDecoderLayer(d_model, nhead, options), num_decoder_layers,
                               transformer_norm(d_model, options));
  for (const std::vector<Tensor>& weights : {encoder->parameters(), decoder->parameters()}) {
    for (const Tensor& weight : weights) {
      if (weight.dim() > 1) init::xavier_uniform_(weight);
    }
  }
}

Tensor Transformer::forward(const Tensor& src, const Tensor& tgt, const AttentionMasks& src_masks,
                            const AttentionMasks& tgt_masks, const AttentionMasks& memory_masks) const {
  return decoder(tgt, encoder(src, src_masks), tgt_masks, memory_masks);
}

void Transformer::fields(Visitor& v) {
  v("encoder", encoder);
  v("decoder", decoder);
}

}  // namespace ramet::nn
