#include <ramet/core/ops.h>
#include <ramet/core/ops/recurrent.h>
#include <ramet/core/threads.h>
#include <ramet/nn/nn.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet::nn {
namespace {

/// The output, and the gradients of all parameters.
template <class Recurrent>
std::vector<Tensor> output_and_gradients(const Recurrent& module, const Tensor& x, const Tensor& lengths) {
  const std::shared_ptr<Recurrent> copy = module.clone(x.device());
  std::vector<Tensor> results{copy->forward(x, {}, lengths).output};
  results[0].square().sum().backward();
  for (const Tensor& parameter : copy->parameters()) results.push_back(parameter.grad());
  return results;
}

TEST(Recurrent, GivesTheSameBitsWhetherThreadsShareSamplesOrUnits) {
  set_num_threads("cpu:2", 1);
  set_num_threads("cpu:3", 3);
  const auto compare = [](const auto& module) {
    for (const int64_t samples : {5, 29}) {
      const Tensor x = randn({4, samples, 3});
      const Tensor lengths = randint(0, 5, {samples});
      const std::vector<Tensor> one = output_and_gradients(module, x.to("cpu:2"), lengths);
      const std::vector<Tensor> three = output_and_gradients(module, x.to("cpu:3"), lengths);
      for (size_t i = 0; i < one.size(); ++i)
        EXPECT_EQ(one[i].to_vector<float>(), three[i].to_vector<float>());
    }
  };
  compare(LSTM(3, 131, {.bidirectional = true}));
  compare(GRU(3, 150));
}

TEST(Recurrent, DropoutDoesNotDependOnHowTheBatchIsShared) {
  for (const bool batch_first : {false, true}) {
    GRU gru(3, 8, {.num_layers = 3, .batch_first = batch_first, .dropout = 0.5});
    const int64_t batch_dim = batch_first ? 0 : 1;
    const Tensor x = randn({6, 6, 3});
    const auto run = [&](int64_t first, int64_t samples) {
      const KeyedRandomGuard keyed({.seed = 1, .first_sample = first, .samples = samples});
      return gru.forward(x.narrow(batch_dim, first, samples)).output;
    };
    const Tensor whole = run(0, 6);
    EXPECT_TRUE(whole.equal(cat({run(0, 2), run(2, 3), run(5, 1)}, batch_dim)));
    EXPECT_TRUE((whole != 0).all().item<bool>()) << "the last layer has no dropout";
    gru.eval();
    EXPECT_FALSE(whole.allclose(run(0, 6)));
  }
}

TEST(Recurrent, ASampleWithoutStepsKeepsItsState) {
  const LSTM lstm(3, 4, {.bidirectional = true});
  const Tensor h = randn({2, 2, 4}).requires_grad_();
  const auto [output, state] = lstm.forward(randn({5, 2, 3}), {h, 2 * h}, tensor({3, 0}));
  EXPECT_TRUE(output.select(1, 1).equal(zeros({5, 8})));
  EXPECT_TRUE(state.c.select(1, 1).equal(2 * h.select(1, 1)));
  (state.h + state.c).sum().backward();
  EXPECT_TRUE(h.grad().select(1, 1).equal(full({2, 4}, 3.0)));
}

TEST(Recurrent, NanInThePaddingsGradientReachesNothing) {
  const GRU gru(3, 4, {.num_layers = 2, .bidirectional = true});
  const Tensor output = gru.forward(randn({5, 3}), {}, tensor({3})).output;
  output.backward(ones_like(output).masked_fill(arange(5).unsqueeze(1) >= 3, NAN));
  for (const Tensor& parameter : gru.parameters()) EXPECT_FALSE(isnan(parameter.grad()).any().item<bool>());
}

TEST(Recurrent, TheFusedLayerEqualsItsDefinition) {
  for (const kernels::Cell cell : {kernels::Cell::Lstm, kernels::Cell::Gru}) {
    const int64_t gates = kernels::gate_count(cell) * 4;
    const auto drawn = [](const Dims& sizes) { return randn(sizes, kFloat64); };
    const auto direction = [&] {
      return detail::DirectionWeights{drawn({gates, 3}), drawn({gates, 4}), drawn({gates}), drawn({gates})};
    };
    const detail::RecurrentLayer layer{
        cell, {direction(), direction()}, drawn({2, 3, 4}), {}, tensor({2, 0, 5})};
    const Tensor x = drawn({5, 3, 3});
    x.select(1, 1).fill_(NAN);
    const detail::RecurrentResult fused = detail::recurrent_layer(x, layer);
    const detail::RecurrentResult plain = detail::decompose_recurrent_layer(x, layer);
    EXPECT_TRUE(fused.output.allclose(plain.output, 1e-12, 1e-12));
    EXPECT_TRUE(fused.h.allclose(plain.h, 1e-12, 1e-12));
    EXPECT_TRUE(cell == kernels::Cell::Gru || fused.c.allclose(plain.c, 1e-12, 1e-12));
  }
}

TEST(Recurrent, SquashesEveryMagnitudeAsTanhDoes) {
  // With its update gate shut and a weight of 1, a GRU's state is the tanh of its input.
  GRUCell cell(1, 1);
  cell.load_state_dict({{"weight_ih", tensor({0.0, 0.0, 1.0}).unsqueeze(1)},
                        {"weight_hh", zeros({3, 1})},
                        {"bias_ih", tensor({0.0, -1000.0, 0.0})},
                        {"bias_hh", zeros({3})}});
  const Tensor sizes = cat({exp(linspace(-60, 80, 300)), linspace(0, 3, 3000)});
  const Tensor x = cat({sizes, -sizes}).unsqueeze(1);
  EXPECT_TRUE(cell.forward(x).to(kFloat64).allclose(tanh(x.to(kFloat64)), 5e-7, 0));
  cell.load_state_dict({{"bias_ih", tensor({0.0, -1000.0, double{NAN}})}}, {.strict = false});
  EXPECT_TRUE(isnan(cell.forward(x)).all().item<bool>());
}

TEST(Recurrent, AutocastRoundsTheOutputButNotTheState) {
  const LSTM lstm(3, 4, {.num_layers = 2});
  const Tensor x = randn({6, 2, 3});
  const AutocastGuard autocast;
  const auto [whole, last] = lstm.forward(x);
  EXPECT_EQ(whole.dtype(), kBFloat16);
  EXPECT_EQ(last.c.dtype(), kFloat32);
  EXPECT_TRUE(
      lstm.forward(x.slice(0, 2), lstm.forward(x.slice(0, 0, 2)).state).output.equal(whole.slice(0, 2)));
}

TEST(Recurrent, ClonesKeepTiesAndShareNothing) {
  LSTM lstm(4, 4, {.num_layers = 2});
  lstm.weights[1].weight_hh = lstm.weights[0].weight_hh;
  lstm.freeze("bias_ih_l1");
  const std::shared_ptr<LSTM> copy = lstm.clone();
  EXPECT_TRUE(copy->weights[1].weight_hh.is_same(copy->weights[0].weight_hh));
  EXPECT_FALSE(copy->weights[0].weight_hh.is_alias_of(lstm.weights[0].weight_hh));
  EXPECT_FALSE(copy->weights[1].bias_ih.requires_grad());
  const Tensor x = randn({3, 4});
  EXPECT_TRUE(copy->forward(x).output.equal(lstm.forward(x).output));

  const GRUCell cell(4, 2);
  EXPECT_FALSE(cell.clone()->weight_ih.is_alias_of(cell.weight_ih));
  EXPECT_TRUE(cell.clone()->forward(x).equal(cell.forward(x)));
}

TEST(Recurrent, NamesWhatDoesNotFit) {
  const Child<LSTM> lstm{3, 4, LSTMOptions{.num_layers = 2, .batch_first = true}};
  const Tensor x = randn({2, 5, 3});
  EXPECT_ERROR(lstm(randn({2, 5, 4})),
               "LSTM: expected an input of [batch, time, 3] or [time, 3], got [2, 5, 4]");
  EXPECT_ERROR(lstm(x, LSTMState{zeros({1, 2, 4})}), "LSTM: expected a state of [2, 2, 4]");
  EXPECT_ERROR(lstm(x, LSTMState{zeros({2, 2, 4}, kFloat64)}),
               "the hidden state must have the input's dtype");
  EXPECT_ERROR(lstm(x, LSTMState{}, tensor({5, 6})), "lstm: length 6 (at position 1) is out of range");
  EXPECT_ERROR(lstm(x, LSTMState{}, tensor({5})), "the lengths must have sizes [2]");
  EXPECT_ERROR(lstm(x, LSTMState{}, ones({2})), "must have an integer dtype");
  EXPECT_ERROR(lstm(randn({2, 0, 3})), "lstm: the input has no steps");
  EXPECT_ERROR(GRUCell(3, 4).forward(x), "GRUCell: expected an input of [batch, 3] or [3]");
  EXPECT_ERROR(GRU(3, 0), "GRU: input_size and hidden_size must be positive");
  EXPECT_ERROR(GRU(3, 4, {.num_layers = 0}), "GRU: num_layers must be positive");
}

}  // namespace
}  // namespace ramet::nn
