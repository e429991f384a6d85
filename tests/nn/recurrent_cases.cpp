// recurrent_cases OUT.safetensors: runs recurrent modules, exports some into the working folder, and trains a
// language model. tests/python/test_recurrent.py repeats it all in PyTorch and ONNX Runtime.

#include <ramet/core/ops.h>
#include <ramet/io/safetensors.h>
#include <ramet/nn/nn.h>
#include <ramet/onnx/export.h>
#include <ramet/optim/optim.h>

#include <cmath>
#include <sstream>

namespace ramet {
namespace {

io::Safetensors recording;

void keep(const std::string& prefix, const NamedTensors& values) {
  for (const auto& [name, value] : values) {
    if (value.defined()) recording.tensors.push_back({prefix + name, value.detach().clone()});
  }
}

/// An input, a hidden state, a cell state and lengths, of which only the first must be there.
using Arguments = std::array<Tensor, 4>;

std::vector<Tensor> results_of(const nn::LSTM& lstm, const Arguments& given) {
  const auto [output, state] = lstm.forward(given[0], {given[1], given[2]}, given[3]);
  const auto [h, c] = state;
  return {output, h, c};
}
std::vector<Tensor> results_of(const nn::GRU& gru, const Arguments& given) {
  const auto [output, h] = gru.forward(given[0], given[1], given[3]);
  return {output, h};
}
std::vector<Tensor> results_of(const nn::LSTMCell& cell, const Arguments& given) {
  const auto [h, c] = cell.forward(given[0], {given[1], given[2]});
  return {h, c};
}
std::vector<Tensor> results_of(const nn::GRUCell& cell, const Arguments& given) {
  return {cell.forward(given[0], given[1])};
}

template <class Module>
void record_case(const std::string& name, Module module, const Arguments& given) {
  const std::string prefix = "case/" + name + '/';
  module.to(kFloat64);
  module.eval();
  keep(prefix + "state/", module.state_dict());
  keep(prefix + "given/", {{"x", given[0]}, {"h", given[1]}, {"c", given[2]}, {"lengths", given[3]}});
  Tensor loss = zeros({}, kFloat64);
  int number = 0;
  for (const Tensor& result : results_of(module, given)) {
    keep(prefix + "result/", {{std::to_string(number++), result}});
    loss = loss + (result + 1).square().sum();
  }
  loss.backward();
  for (const auto& [path, parameter] : module.named_parameters())
    keep(prefix + "grad/", {{path, parameter.grad()}});
  for (size_t i = 0; i < 3; ++i) {
    if (given[i].defined()) keep(prefix + "grad/", {{std::string(1, "xhc"[i]), given[i].grad()}});
  }
  std::ostringstream text;
  text << module;
  for (const auto& [path, tensor] : module.state_dict()) text << '\n' << path;
  recording.metadata[name] = text.str();
}

Tensor drawn(const Dims& sizes) { return randn(sizes, kFloat64).requires_grad_(); }

/// [batch, 5, 3], with NaN after each length.
Tensor padded(const Tensor& lengths) {
  const Tensor padding = (arange(5) >= lengths.unsqueeze(1)).unsqueeze(2);
  return randn({lengths.size(0), 5, 3}, kFloat64).masked_fill(padding, NAN).requires_grad_();
}

void record_modules() {
  const nn::RecurrentOptions deep{
      .num_layers = 3, .batch_first = true, .dropout = 0.5, .bidirectional = true};
  const nn::RecurrentOptions bare{.num_layers = 2, .bias = false};
  const Tensor lengths = tensor({2, 5, 1, 4});
  record_case("lstm", nn::LSTM(3, 4), {drawn({5, 2, 3})});
  record_case("gru", nn::GRU(3, 4), {drawn({5, 2, 3})});
  record_case("lstm_deep", nn::LSTM(3, 7, deep), {drawn({2, 5, 3}), drawn({6, 2, 7}), drawn({6, 2, 7})});
  record_case("gru_deep", nn::GRU(3, 7, deep), {drawn({2, 5, 3}), drawn({6, 2, 7})});
  record_case("lstm_lengths", nn::LSTM(3, 7, deep),
              {padded(lengths), drawn({6, 4, 7}), drawn({6, 4, 7}), lengths});
  record_case("gru_lengths", nn::GRU(3, 7, deep), {padded(lengths), {}, {}, lengths.to(kInt32)});
  record_case("lstm_unbatched", nn::LSTM(3, 4, bare), {drawn({5, 3}), drawn({2, 4}), drawn({2, 4})});
  record_case("gru_unbatched", nn::GRU(3, 7, deep), {drawn({5, 3}), drawn({6, 7})});
  record_case("lstm_cell", nn::LSTMCell(3, 4), {drawn({2, 3}), drawn({2, 4}), drawn({2, 4})});
  record_case("lstm_cell_unbatched", nn::LSTMCell(3, 4, {.bias = false}), {drawn({3})});
  record_case("gru_cell", nn::GRUCell(3, 4), {drawn({2, 3}), drawn({2, 4})});
  keep("default/", nn::LSTM(3, 400).state_dict());
}

/// The file takes any batch and length, and runs at sizes that no trace had.
template <class Module>
void record_export(const std::string& name, const Module& module, bool takes_state) {
  const std::map<int64_t, std::string> second = {{1, "batch"}};
  const auto forward = [&](const Module& model, const std::vector<Tensor>& x) {
    return results_of(model, {x[0], takes_state ? x[2] : Tensor(), takes_state ? x[3] : Tensor(), x[1]});
  };
  const Tensor state = empty({4, 2, 7});
  export_onnx(module, forward,
              {{"x", empty({2, 3, 3}), {{0, "batch"}, {1, "time"}}},
               {"lengths", zeros({2}, kInt64)},
               {"h", state, second},
               {"c", state, second}},
              name + ".onnx");
  const Tensor lengths = tensor({2, 5, 0, 4, 1, 5});
  const std::vector<Tensor> given{padded(lengths).to(kFloat32), lengths, randn({4, 6, 7}), randn({4, 6, 7})};
  const std::string prefix = "onnx/" + name + '/';
  keep(prefix, {{"x", given[0]}, {"lengths", given[1]}, {"h", given[2]}, {"c", given[3]}});
  int number = 0;
  for (const Tensor& result : forward(module, given))
    keep(prefix + "output_", {{std::to_string(number++), result}});
}

struct LanguageModel : nn::Cloneable<LanguageModel> {
  nn::Child<nn::Embedding> encoder{23, 10};
  nn::Child<nn::LSTM> rnn{nn::LSTM(10, 12, {.num_layers = 2})};
  nn::Child<nn::Linear> decoder{12, 23};

  void fields(nn::Visitor& v) override {
    v("encoder", encoder);
    v("rnn", rnn);
    v("decoder", decoder);
  }
  nn::LSTMResult forward(const Tensor& ids, const nn::LSTMState& state) const {
    const auto [output, next] = rnn(encoder(ids), state);
    return {decoder(output), next};
  }
};

void record_language_model() {
  constexpr int64_t kSteps = 20;
  constexpr int64_t kLength = 7;
  LanguageModel model;
  model.to(kFloat64);
  const Tensor text = randint(0, 23, {kSteps * kLength + 1, 4});
  keep("lm/", {{"text", text}});
  keep("lm/before/", model.state_dict());

  optim::Adam optimizer(model.named_parameters(), {.lr = 0.02});
  nn::LSTMState state;
  std::vector<Tensor> losses;
  for (int64_t step = 0; step < kSteps; ++step) {
    optimizer.zero_grad();
    const auto [logits, next] = model.forward(text.narrow(0, step * kLength, kLength), state);
    state = next.detach();
    const Tensor loss =
        cross_entropy(logits.flatten(0, 1), text.narrow(0, step * kLength + 1, kLength).flatten());
    loss.backward();
    optim::clip_grad_norm_(model.parameters(), 0.2);
    optimizer.step();
    losses.push_back(loss.detach());
  }
  keep("lm/", {{"losses", stack(losses)}});
  keep("lm/after/", model.state_dict());
}

}  // namespace
}  // namespace ramet

int main(int argc, char** argv) {
  using namespace ramet;
  if (argc != 2) return 2;
  record_modules();
  const nn::RecurrentOptions both_ways{.num_layers = 2, .batch_first = true, .bidirectional = true};
  for (const bool takes_state : {false, true}) {
    const std::string suffix = takes_state ? "_state" : "";
    record_export("lstm" + suffix, nn::LSTM(3, 7, both_ways), takes_state);
    record_export("gru" + suffix, nn::GRU(3, 7, both_ways), takes_state);
  }
  record_language_model();
  io::write_safetensors(argv[1], recording.tensors, recording.metadata);
}
