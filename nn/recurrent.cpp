#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/recurrent.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/nn/init.h>
#include <ramet/nn/recurrent.h>

#include <cmath>

namespace ramet::nn {
namespace {

using kernels::Cell;

RecurrentWeights make_recurrent_weights(std::string_view owner, Cell cell, int64_t input_size,
                                        int64_t hidden_size, bool bias) {
  RAMET_CHECK(input_size > 0 && hidden_size > 0,
              "{}: input_size and hidden_size must be positive, got {} and {}", owner, input_size,
              hidden_size);
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  const auto draw = [&](const Dims& sizes) { return Parameter(init::uniform_(empty(sizes), -bound, bound)); };
  const int64_t gates = kernels::gate_count(cell) * hidden_size;
  return {draw({gates, input_size}), draw({gates, hidden_size}), bias ? draw({gates}) : Parameter(),
          bias ? draw({gates}) : Parameter()};
}

void name_recurrent_weights(Visitor& v, RecurrentWeights& weights, const std::string& suffix = {}) {
  v("weight_ih" + suffix, weights.weight_ih);
  v("weight_hh" + suffix, weights.weight_hh);
  v("bias_ih" + suffix, weights.bias_ih);
  v("bias_hh" + suffix, weights.bias_hh);
}

detail::DirectionWeights as_direction(const RecurrentWeights& weights) {
  return {weights.weight_ih, weights.weight_hh, weights.bias_ih, weights.bias_hh};
}

/// Applies `change` to those of the two tensors that are there.
template <class Change>
LSTMState map_state(const LSTMState& state, const Change& change) {
  return {state.h.defined() ? change(state.h) : Tensor(), state.c.defined() ? change(state.c) : Tensor()};
}

void check_state_sizes(const Module& owner, const LSTMState& state, const Dims& sizes, const Tensor& input) {
  for (const Tensor& part : {state.h, state.c}) {
    RAMET_CHECK(!part.defined() || part.sizes() == sizes,
                "{}: expected a state of {} for an input of {}, got {}", owner.name(), sizes, input.sizes(),
                part.sizes());
  }
}

LSTMState run_cell(const Module& owner, Cell cell, const RecurrentWeights& weights, const Tensor& input,
                   const LSTMState& state) {
  const int64_t features = weights.weight_ih.size(1);
  RAMET_CHECK((input.dim() == 1 || input.dim() == 2) && input.size(-1) == features,
              "{0}: expected an input of [batch, {1}] or [{1}], got {2}", owner.name(), features,
              input.sizes());
  Dims sizes = input.sizes();
  sizes.back() = weights.weight_hh.size(1);
  check_state_sizes(owner, state, sizes, input);
  const auto as_step = [&](const Tensor& x) { return (input.dim() == 1 ? x.unsqueeze(0) : x).unsqueeze(0); };
  const auto [h, c] = map_state(state, as_step);
  const detail::RecurrentResult next =
      detail::recurrent_layer(as_step(input), {cell, {as_direction(weights)}, h, c});
  return map_state({next.h, next.c}, [&](const Tensor& x) { return x.reshape(sizes); });
}

std::string describe_sizes_and_bias(const RecurrentWeights& weights, std::string_view between = {}) {
  return fmt::format("{}, {}{}{}", weights.weight_ih.size(1), weights.weight_hh.size(1), between,
                     weights.bias_ih.defined() ? "" : ", bias=False");
}

}  // namespace

LSTMState LSTMState::detach() const {
  return map_state(*this, [](const Tensor& x) { return x.detach(); });
}

RNNBase::RNNBase(Kind kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : kind_(kind), options_(options) {
  const std::string_view owner = kind == Kind::Lstm ? "LSTM" : "GRU";
  RAMET_CHECK(options.num_layers > 0, "{}: num_layers must be positive, got {}", owner, options.num_layers);
  RAMET_CHECK(options.dropout >= 0 && options.dropout <= 1, "{}: dropout must be in [0, 1], got {}", owner,
              options.dropout);
  if (options.dropout > 0 && options.num_layers == 1) {
    warn_once(
        "recurrent dropout",
        fmt::format("{}: dropout has no effect with num_layers 1, as it acts only between layers", owner));
  }
  for (int64_t i = 0; i < options.num_layers * directions(); ++i) {
    weights.push_back(make_recurrent_weights(owner, kind == Kind::Lstm ? Cell::Lstm : Cell::Gru,
                                             i < directions() ? input_size : directions() * hidden_size,
                                             hidden_size, options.bias));
  }
}

LSTMResult RNNBase::run(const Tensor& input, const LSTMState& state, const Tensor& lengths) const {
  const bool batched = input.dim() == 3;
  RAMET_CHECK((batched || input.dim() == 2) && input.size(-1) == input_size(),
              "{0}: expected an input of [{1}, {2}] or [time, {2}], got {3}", name(),
              options_.batch_first ? "batch, time" : "time, batch", input_size(), input.sizes());
  const auto swap_batch = [&](const Tensor& x) { return options_.batch_first ? x.transpose(0, 1) : x; };
  Tensor x = batched ? swap_batch(input) : input.unsqueeze(1);
  const int64_t states = std::ssize(weights);
  check_state_sizes(*this, state,
                    batched ? Dims{states, x.size(1), hidden_size()} : Dims{states, hidden_size()}, input);

  detail::RecurrentLayer layer{kind_ == Kind::Lstm ? Cell::Lstm : Cell::Gru, {}};
  if (lengths.defined())
    layer.lengths = (!batched && lengths.dim() == 0 ? lengths.unsqueeze(0) : lengths).to(input.device());
  std::vector<Tensor> hidden;
  std::vector<Tensor> memory;
  for (int64_t first = 0; first < states; first += directions()) {
    // A mask depends on a sample's place in the whole batch only if the batch comes first.
    if (first > 0 && is_training() && options_.dropout > 0)
      x = dropout(x.transpose(0, 1), options_.dropout).transpose(0, 1);
    layer.directions.clear();
    for (int64_t i = first; i < first + directions(); ++i)
      layer.directions.push_back(as_direction(weights[i]));
    const LSTMState initial = map_state(state, [&](const Tensor& all) {
      return (batched ? all : all.unsqueeze(1)).narrow(0, first, directions());
    });
    layer.h = initial.h;
    layer.c = initial.c;
    const auto [output, h, c] = detail::recurrent_layer(x, layer);
    x = output;
    hidden.push_back(h);
    memory.push_back(c);
  }
  const LSTMState last{cat(hidden), kind_ == Kind::Lstm ? cat(memory) : Tensor()};
  if (batched) return {swap_batch(x), last};
  return {x.squeeze(1), map_state(last, [](const Tensor& all) { return all.squeeze(1); })};
}

void RNNBase::fields(Visitor& v) {
  for (int64_t i = 0; i < std::ssize(weights); ++i)
    name_recurrent_weights(v, weights[i],
                           fmt::format("_l{}{}", i / directions(), i % directions() == 1 ? "_reverse" : ""));
}

std::string RNNBase::extra_repr() const {
  std::string text = describe_sizes_and_bias(
      weights[0], options_.num_layers > 1 ? fmt::format(", num_layers={}", options_.num_layers) : "");
  if (options_.batch_first) text += ", batch_first=True";
  if (options_.dropout > 0) text += fmt::format(", dropout={}", options_.dropout);
  if (options_.bidirectional) text += ", bidirectional=True";
  return text;
}

LSTMResult LSTM::forward(const Tensor& input, const LSTMState& state, const Tensor& lengths) const {
  return run(input, state, lengths);
}

GRUResult GRU::forward(const Tensor& input, const Tensor& state, const Tensor& lengths) const {
  const LSTMResult result = run(input, {state}, lengths);
  return {result.output, result.state.h};
}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const LSTMCellOptions& options)
    : RecurrentWeights(
          make_recurrent_weights("LSTMCell", Cell::Lstm, input_size, hidden_size, options.bias)) {}

LSTMState LSTMCell::forward(const Tensor& input, const LSTMState& state) const {
  return run_cell(*this, Cell::Lstm, *this, input, state);
}

void LSTMCell::fields(Visitor& v) { name_recurrent_weights(v, *this); }

std::string LSTMCell::extra_repr() const { return describe_sizes_and_bias(*this); }

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const GRUCellOptions& options)
    : RecurrentWeights(make_recurrent_weights("GRUCell", Cell::Gru, input_size, hidden_size, options.bias)) {}

Tensor GRUCell::forward(const Tensor& input, const Tensor& state) const {
  return run_cell(*this, Cell::Gru, *this, input, {state}).h;
}

void GRUCell::fields(Visitor& v) { name_recurrent_weights(v, *this); }

std::string GRUCell::extra_repr() const { return describe_sizes_and_bias(*this); }

}  // namespace ramet::nn
