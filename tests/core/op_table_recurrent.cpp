// One layer of an LSTM or a GRU. The sizes straddle a pack, a panel's depth and a band of samples, and reach
// the weights whose units the threads share.

#include <ramet/core/ops/recurrent.h>

#include <cmath>
#include <deque>

#include "core/op_table.h"

namespace ramet::testing {
namespace {

using kernels::Cell;

/// `weights` is [directions, G, features], and `recurrent` is [directions, G, 2 + H] with the biases in
/// front. `states` is [2, directions, batch, H].
detail::RecurrentResult run_layer(Cell cell, const Tensor& x, const Tensor& weights, const Tensor& recurrent,
                                  const Tensor& states = {}, const Tensor& lengths = {}, bool bias = true) {
  detail::RecurrentLayer layer{cell, {}, {}, {}, lengths};
  for (int64_t direction = 0; direction < weights.size(0); ++direction) {
    const Tensor its = recurrent[direction];
    layer.directions.push_back({weights[direction], its.slice(1, 2), bias ? its.select(1, 0) : Tensor(),
                                bias ? its.select(1, 1) : Tensor()});
  }
  if (states.defined()) layer.h = states[0];
  if (states.defined() && cell == Cell::Lstm) layer.c = states[1];
  return detail::recurrent_layer(x, layer);
}

Tensor all_results(const detail::RecurrentResult& result) {
  Tensors parts{result.output.flatten().to(result.h.dtype()), result.h.flatten()};
  if (result.c.defined()) parts.push_back(result.c.flatten());
  return cat(parts);
}

struct LayerSizes {
  int64_t directions;
  int64_t steps;
  int64_t samples;
  int64_t features;
  int64_t width;
};

/// The first `count` of the five inputs.
std::vector<std::vector<OpInput>> layer_inputs(Cell cell, size_t count, const std::vector<LayerSizes>& all) {
  std::vector<std::vector<OpInput>> sets;
  for (const auto& [directions, steps, samples, features, width] : all) {
    const int64_t gates = kernels::gate_count(cell) * width;
    const double bound = 1 / std::sqrt(static_cast<double>(width));
    sets.push_back({real({steps, samples, features}, -1, 1), real({directions, gates, features}, -0.5, 0.5),
                    real({directions, gates, 2 + width}, -bound, bound),
                    real({2, directions, samples, width}, -1, 1), integers({samples}, 1, steps + 1)});
    sets.back().resize(count);
  }
  return sets;
}

/// `result`, in terms of the output `y` and the final state `s` of PyTorch's module on `arguments`.
const char* in_pytorch(Cell cell, const std::string& arguments, const std::string& result, bool bias = true) {
  static std::deque<std::string> texts;
  const std::string module =
      std::string(cell == Cell::Lstm ? "torch.nn.LSTM" : "torch.nn.GRU") +
      "(a.shape[2], c.shape[2] - 2, bidirectional=len(b) == 2, bias=" + (bias ? "True)" : "False)");
  const std::string weights =
      std::string("[w for u, v in zip(b, c) for w in (u, v[:, 2:]") + (bias ? ", v[:, 0], v[:, 1])]" : ")]");
  return texts
      .emplace_back("(lambda m: (lambda y, s: " + result +
                    ")(*torch.func.functional_call(m, dict(zip(m.state_dict(), " + weights + ")), (" +
                    arguments + ",))))(" + module + ")")
      .c_str();
}

}  // namespace

std::vector<OpRow> recurrent_rows() {
  const std::vector<LayerSizes> plain = {{1, 4, 3, 6, 5}, {2, 1, 1, 1, 1}, {2, 3, 7, 4, 19}, {1, 2, 0, 3, 2}};
  const std::vector<LayerSizes> padded = {{2, 5, 4, 6, 3}, {1, 3, 53, 3, 9}, {1, 2, 3, 3, 261}};
  const std::vector<LayerSizes> small = {{2, 4, 3, 6, 5}};
  const std::string packed = "torch.nn.utils.rnn.pack_padded_sequence(a, e, enforce_sorted=False)";
  const std::string unpacked = "torch.nn.utils.rnn.pad_packed_sequence(y, total_length=len(a))[0]";
  const auto joined = [](const std::string& output) {
    return "torch.cat([t.flatten() for t in (" + output + ", *s)])";
  };
  return {
      {OP(all_results(run_layer(Cell::Lstm, a, b, c))), in_pytorch(Cell::Lstm, "a", joined("y")),
       layer_inputs(Cell::Lstm, 3, plain)},
      {OP(all_results(run_layer(Cell::Gru, a, b, c))), in_pytorch(Cell::Gru, "a", joined("y")),
       layer_inputs(Cell::Gru, 3, plain)},
      {OP(all_results(run_layer(Cell::Lstm, a, b, c, d, e))),
       in_pytorch(Cell::Lstm, packed + ", (d[0], d[1])", joined(unpacked)),
       layer_inputs(Cell::Lstm, 5, padded)},
      {OP(all_results(run_layer(Cell::Gru, a, b, c, d, e))),
       in_pytorch(Cell::Gru, packed + ", d[0]", joined(unpacked)), layer_inputs(Cell::Gru, 5, padded)},
      // Backward gets a gradient for only one of the results.
      {OP(run_layer(Cell::Lstm, a, b, c, d, {}, /*bias=*/false).c),
       in_pytorch(Cell::Lstm, "a, (d[0], d[1])", "s[1]", /*bias=*/false), layer_inputs(Cell::Lstm, 4, small)},
      {OP(run_layer(Cell::Gru, a, b, c, d, {}, /*bias=*/false).output),
       in_pytorch(Cell::Gru, "a, d[0]", "y", /*bias=*/false), layer_inputs(Cell::Gru, 4, small)},
  };
}

}  // namespace ramet::testing
