#include <ramet/core/ops/indexing.h>
#include <ramet/nn/recurrent.h>
#include <ramet/train/types/layer_support.h>

namespace ramet::train {
namespace {

const Tensor& hidden_state_of(const nn::LSTMResult& result) { return result.state.h; }
const Tensor& hidden_state_of(const nn::GRUResult& result) { return result.state; }

/// An `nn::LSTM` or an `nn::GRU` that gives one tensor, and so fits in a `Sequential`.
template <class Base>
class Recurrent final : public nn::Cloneable<Recurrent<Base>, Base> {
 public:
  Recurrent(int64_t input_size, int64_t hidden_size, const nn::RecurrentOptions& options, bool gives_last)
      : nn::Cloneable<Recurrent, Base>(input_size, hidden_size, options), gives_last_(gives_last) {}

  Tensor forward(const Tensor& input) const {
    const auto result = Base::forward(input);
    if (!gives_last_) return result.output;
    // The output's last step would have a reverse direction that has seen only that step.
    const Tensor& states = hidden_state_of(result);
    return this->options().bidirectional ? cat({states[-2], states[-1]}, 1) : states[-1];
  }

  std::string name() const override { return std::is_same_v<Base, nn::LSTM> ? "LSTM" : "GRU"; }

 private:
  bool gives_last_;
};

template <class Base>
ModulePtr make_recurrent(const Json& layer, ModelBuilder& builder) {
  builder.require_input(layer, {"N", "T", "F"});
  builder.facts().features_last = true;
  if (!layer["batch_first"].boolean())
    layer["batch_first"].reject("in a config the batch always comes first");
  if (layer["bidirectional"].boolean()) builder.facts().sees_later_steps = layer.origin();
  return std::make_shared<Recurrent<Base>>(
      builder.input_size(layer, "input_size", -1), layer["hidden_size"].integer(),
      nn::RecurrentOptions{.num_layers = layer["num_layers"].integer(),
                           .bias = layer["bias"].boolean(),
                           .batch_first = true,
                           .dropout = layer["dropout"].number(),
                           .bidirectional = layer["bidirectional"].boolean()},
      layer["output"].string() == "last");
}

}  // namespace

void add_recurrent_layers(LayerRegistry& layers) {
  using namespace value;
  const Options options{
      inferred_option("input_size"),
      {"hidden_size", integer(kSize), kRequired, "The size of the state, and of each direction's output."},
      {"num_layers", integer({.min = 1, .max = 1000}), 1, "How many are stacked."},
      {"bidirectional", boolean(), false,
       "Also reads from the end, which doubles the output's features and shows each step the later ones."},
      {"output", choice({"sequence", "last"}), "sequence",
       "`sequence` is `[N, T, features]`. `last` is `[N, features]`: each direction's state after all "
       "steps."},
      training_only({"dropout", number(kZeroToOne), 0, "Between the stacked layers."}),
      bias_option(),
      {"batch_first", boolean(), true, "PyTorch's; it can only be true here."}};
  layers.add({"lstm", "A long short-term memory over `[N, T, F]`, which starts from zeros.", options},
             make_recurrent<nn::LSTM>);
  layers.add({"gru", "A gated recurrent unit over `[N, T, F]`, which starts from zeros.", options},
             make_recurrent<nn::GRU>);
}

}  // namespace ramet::train
