#include <ramet/core/ops.h>
#include <ramet/models/require.h>
#include <ramet/models/vit.h>
#include <ramet/nn/attention.h>
#include <ramet/nn/checkpointed.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/init.h>

namespace ramet::models {
namespace {

bool is_dinov2(const ViTOptions& options) { return options.variant == ViTVariant::Dinov2; }

ViTOptions checked_vit(const ViTOptions& options) {
  require(options.num_attention_heads > 0 && options.hidden_size % options.num_attention_heads == 0,
          "hidden_size ({}) must be a multiple of num_attention_heads ({})", options.hidden_size,
          options.num_attention_heads);
  require(
      options.patch_size > 0 && std::min(options.image_size[0], options.image_size[1]) >= options.patch_size,
      "an image of {} has no room for a patch of {}", options.image_size.str(), options.patch_size);
  return options;
}

template <class Layer>
Layer initialized(Layer layer, const ViTOptions& options) {
  nn::init::normal_(layer.weight, 0, options.initializer_range);
  if (layer.bias.defined()) nn::init::zeros_(layer.bias);
  return layer;
}

nn::Linear dense(int64_t in_features, int64_t out_features, const ViTOptions& options, bool bias = true) {
  return initialized(nn::Linear(in_features, out_features, {.bias = bias}), options);
}

nn::Linear vit_projection(const ViTOptions& options) {
  return dense(options.hidden_size, options.hidden_size, options, options.qkv_bias);
}

nn::LayerNorm vit_norm(const ViTOptions& options) {
  return nn::LayerNorm(options.hidden_size, {.eps = options.layer_norm_eps});
}

Tensor learned_tokens(int64_t count, const ViTOptions& options) {
  return nn::init::normal_(empty({1, count, options.hidden_size}), 0, options.initializer_range);
}

}  // namespace

Tensor resized_positions(const Tensor& positions, const Dims& grid, const Dims& new_grid) {
  if (grid == new_grid) return positions;
  const int64_t features = positions.size(2);
  const Tensor planes =
      positions.narrow(1, 1, grid.product()).reshape({1, grid[0], grid[1], features}).permute({0, 3, 1, 2});
  const Tensor resized = interpolate(planes, {.size = new_grid, .mode = InterpolateMode::Bicubic});
  return cat(
      {positions.narrow(1, 0, 1), resized.permute({0, 2, 3, 1}).reshape({1, new_grid.product(), features})},
      1);
}

ViTEmbeddings::ViTEmbeddings(const ViTOptions& options)
    : cls_token(learned_tokens(1, checked_vit(options))),
      projection(initialized(nn::Conv2d(options.num_channels, options.hidden_size, options.patch_size,
                                        {.stride = options.patch_size}),
                             options)),
      grid_{options.image_size[0] / options.patch_size, options.image_size[1] / options.patch_size},
      dropout_(options.hidden_dropout_prob) {
  position_embeddings = learned_tokens(1 + grid_.product(), options);
  if (is_dinov2(options) && options.use_mask_token) mask_token = zeros({1, options.hidden_size});
}

Tensor ViTEmbeddings::forward(const Tensor& images) const {
  require(images.dim() == 4, "ViT: expected images of [N, C, H, W], got {}", images.sizes().str());
  const Tensor planes = projection(images);
  const Dims grid = planes.sizes().slice(2);
  // Under autocast, the patches are bfloat16, and the stream is not.
  const Tensor patches = planes.permute({0, 2, 3, 1}).flatten(1, 2).to(cls_token.dtype());
  const Tensor tokens = cat({cls_token.expand({images.size(0), 1, cls_token.size(2)}), patches}, 1);
  return dropout(tokens + resized_positions(position_embeddings, grid_, grid), dropout_, is_training());
}

void ViTEmbeddings::fields(nn::Visitor& v) {
  v("cls_token", cls_token);
  v("position_embeddings", position_embeddings);
  v("mask_token", mask_token);
  v("patch_embeddings.projection", projection);
}

ViTBlock::ViTBlock(const ViTOptions& options)
    : norm1(vit_norm(checked_vit(options))),
      query(vit_projection(options)),
      key(vit_projection(options)),
      value(vit_projection(options)),
      output(dense(options.hidden_size, options.hidden_size, options)),
      norm2(vit_norm(options)),
      fc1(dense(options.hidden_size, (options.use_swiglu_ffn ? 2 : 1) * options.intermediate_size, options)),
      fc2(dense(options.intermediate_size, options.hidden_size, options)),
      options_(options) {
  if (!is_dinov2(options)) return;
  layer_scale1 = nn::init::constant_(empty({options.hidden_size}), options.layerscale_value);
  layer_scale2 = nn::init::constant_(empty({options.hidden_size}), options.layerscale_value);
}

Tensor ViTBlock::forward(const Tensor& input) const {
  nn::ResidualStream stream(input);
  forward(stream);
  return stream.value();
}

void ViTBlock::forward(nn::ResidualStream& stream) const {
  stream += scaled(attend(stream.normalized(*norm1)), layer_scale1);
  stream += scaled(mlp(stream.normalized(*norm2)), layer_scale2);
}

Tensor ViTBlock::attend(const Tensor& x) const {
  const Tensor queries = nn::split_heads(query(x), options_.num_attention_heads);
  const Tensor keys = nn::split_heads(key(x), options_.num_attention_heads);
  const Tensor values = nn::split_heads(value(x), options_.num_attention_heads);
  const Tensor attended = scaled_dot_product_attention(
      queries, keys, values, {.dropout_p = is_training() ? options_.attention_probs_dropout_prob : 0});
  return dropout(output(nn::merge_heads(attended)), options_.hidden_dropout_prob, is_training());
}

Tensor ViTBlock::mlp(const Tensor& x) const {
  if (options_.use_swiglu_ffn) {
    const std::vector<Tensor> halves = fc1(x).chunk(2, -1);
    return fc2(silu(halves[0]) * halves[1]);
  }
  const Tensor result = nn::feed_forward(x, fc1, options_.hidden_act, fc2);
  return is_dinov2(options_) ? result : dropout(result, options_.hidden_dropout_prob, is_training());
}

Tensor ViTBlock::scaled(const Tensor& branch, const Tensor& scale) const {
  if (!scale.defined()) return branch;
  if (!is_training() || options_.drop_path_rate == 0) return branch * scale;
  const Tensor samples = ones({branch.size(0), 1, 1}, {scale.dtype(), scale.device()});
  return branch * (dropout(samples, options_.drop_path_rate, /*training=*/true) * scale);
}

void ViTBlock::fields(nn::Visitor& v) {
  const bool dino = is_dinov2(options_);
  v(dino ? "norm1" : "layernorm_before", norm1);
  v("attention.attention.query", query);
  v("attention.attention.key", key);
  v("attention.attention.value", value);
  v("attention.output.dense", output);
  v("layer_scale1.lambda1", layer_scale1);
  v(dino ? "norm2" : "layernorm_after", norm2);
  v(options_.use_swiglu_ffn ? "mlp.weights_in" : dino ? "mlp.fc1" : "intermediate.dense", fc1);
  v(options_.use_swiglu_ffn ? "mlp.weights_out" : dino ? "mlp.fc2" : "output.dense", fc2);
  v("layer_scale2.lambda1", layer_scale2);
}

ViT::ViT(const ViTOptions& options) : embeddings(options), layernorm(vit_norm(options)), options_(options) {
  for (int64_t i = 0; i < options.num_hidden_layers; ++i) blocks->push_back(ViTBlock(options));
  classifier = dense((is_dinov2(options) ? 2 : 1) * options.hidden_size, options.num_labels, options);
}

Tensor ViT::forward(const Tensor& images) const {
  nn::ResidualStream stream(embeddings(images));
  for (const nn::Child<ViTBlock>& block : *blocks) {
    if (options_.activation_checkpointing) {
      stream = nn::ResidualStream(nn::checkpointed_call(block, stream.value()));
    } else {
      block(stream);
    }
  }
  return classifier(pooled(stream.normalized(*layernorm)));
}

Tensor ViT::pooled(const Tensor& tokens) const {
  Tensor first = tokens.select(1, 0);
  if (!is_dinov2(options_)) return first;
  return cat({first, tokens.narrow(1, 1, tokens.size(1) - 1).mean({1}).to(first.dtype())}, 1);
}

void ViT::fields(nn::Visitor& v) {
  const std::string body = is_dinov2(options_) ? "dinov2." : "vit.";
  v(body + "embeddings", embeddings);
  v(body + "encoder.layer", blocks);
  v(body + "layernorm", layernorm);
  v("classifier", classifier);
}

}  // namespace ramet::models
