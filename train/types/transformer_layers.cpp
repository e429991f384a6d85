#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/nn/transformer.h>
#include <ramet/train/types/layer_support.h>

#include <cmath>

namespace ramet::train {
namespace {

/// [steps, width], with a sine and a cosine for each wavelength, as in "Attention Is All You Need".
Tensor sinusoidal_positions(int64_t steps, int64_t width) {
  constexpr double kLongestScale = 10'000;
  std::vector<double> values;
  values.reserve(steps * width);
  for (int64_t step = 0; step < steps; ++step) {
    for (int64_t i = 0; i < width; ++i) {
      const double exponent = static_cast<double>(i - i % 2) / static_cast<double>(width);
      const double angle = static_cast<double>(step) / std::pow(kLongestScale, exponent);
      values.push_back(i % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return tensor(values, kFloat32).reshape({steps, width});
}

/// An encoder that first adds the positions to its input, if it has any.
class PositionedEncoder final : public nn::Cloneable<PositionedEncoder, nn::TransformerEncoder> {
 public:
  PositionedEncoder(const nn::Child<nn::TransformerEncoderLayer>& layer, int64_t num_layers, Tensor positions)
      : Cloneable(layer, num_layers), positions_(std::move(positions)) {}

  Tensor forward(const Tensor& input) const {
    if (!positions_.defined()) return TransformerEncoder::forward(input);
    RAMET_CHECK(input.size(1) <= positions_.size(0), "transformer_encoder has {} positions, and gets {}",
                positions_.size(0), input.size(1));
    return TransformerEncoder::forward(input + positions_.narrow(0, 0, input.size(1)));
  }
  void fields(nn::Visitor& v) override {
    TransformerEncoder::fields(v);
    v("positions", positions_);
  }

 private:
  Tensor positions_;
};

ModulePtr make_transformer_encoder(const Json& layer, ModelBuilder& builder) {
  builder.require_input(layer, {"N", "T", "E"});
  builder.facts().features_last = true;
  if (!layer["batch_first"].boolean())
    layer["batch_first"].reject("in a config the batch always comes first");
  const int64_t width = builder.input_size(layer, "d_model", -1);
  const int64_t heads = layer["nhead"].integer();
  RAMET_CHECK(width % heads == 0,
              "{} heads do not divide its {} features; a linear layer before it can widen them", heads,
              width);
  if (!layer["is_causal"].boolean()) builder.facts().sees_later_steps = layer.origin();
  const nn::TransformerEncoderLayer first(
      width, heads,
      {.dim_feedforward = layer["dim_feedforward"].integer(),
       .dropout = layer["dropout"].number(),
       .activation = layer["activation"] == "gelu" ? Activation::Gelu : Activation::Relu,
       .layer_norm_eps = layer["layer_norm_eps"].number(),
       .batch_first = true,
       .norm_first = layer["norm_first"].boolean(),
       .bias = layer["bias"].boolean(),
       .is_causal = layer["is_causal"].boolean()});
  return std::make_shared<PositionedEncoder>(
      first, layer["num_layers"].integer(),
      layer["positions"] == "none" ? Tensor() : sinusoidal_positions(builder.input().size(1), width));
}

}  // namespace

void add_transformer_layers(LayerRegistry& layers) {
  using namespace value;
  const nn::TransformerOptions usual;
  layers.add(
      {"transformer_encoder",
       "Layers of self-attention and a feed-forward network over `[N, T, E]`.",
       {inferred_option("d_model"),
        {"nhead", integer(kSize), kRequired, "The heads, which divide `d_model`."},
        {"num_layers", integer({.min = 1, .max = 1000}), 1, "How many are stacked."},
        {"dim_feedforward", integer(kSize), usual.dim_feedforward, "The feed-forward network's width."},
        {"positions", choice({"sinusoidal", "none"}), "sinusoidal",
         "What is added to the input to tell the steps apart. With `none`, as in PyTorch, it is blind to "
         "their "
         "order unless it is causal."},
        {"is_causal", boolean(), false, "Hides later steps from each."},
        training_only({"dropout", number(kZeroToOne), usual.dropout, "In attention and in both branches."}),
        {"activation", choice({"relu", "gelu"}), "relu", "That of the feed-forward network."},
        {"norm_first", boolean(), false, "Normalises the input of each branch, not the sum after it."},
        {"layer_norm_eps", number(kAboveZero), usual.layer_norm_eps, "Added to the variance."},
        bias_option(),
        {"batch_first", boolean(), true, "PyTorch's; it can only be true here."}}},
      make_transformer_encoder);
}

}  // namespace ramet::train
