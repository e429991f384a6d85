#pragma once

// One layer of an LSTM or a GRU, in one or both directions. `nn::LSTM` and `nn::GRU` stack them.

#include <ramet/core/kernels/recurrent.h>

namespace ramet::detail {

/// G is H times the cell's number of gates. The biases are both there or both absent.
struct DirectionWeights {
  Tensor weight_ih;  ///< [G, features]
  Tensor weight_hh;  ///< [G, H]
  Tensor bias_ih = {};
  Tensor bias_hh = {};
};

struct RecurrentLayer {
  kernels::Cell cell;
  /// The second, if there is one, runs from the end.
  std::vector<DirectionWeights> directions;
  /// The initial state, [directions, batch, H] each, or undefined for zeros. Only an LSTM has a `c`.
  Tensor h = {};
  Tensor c = {};
  /// Integers [batch], from 0 to the input's steps. What lies after a sample's length is never read.
  Tensor lengths = {};
};

struct RecurrentResult {
  /// [time, batch, directions * H], with zeros in the padding.
  Tensor output;
  /// The final state. It has the weights' dtype, so autocast does not round it.
  Tensor h;
  Tensor c;
};

/// `x` is [time, batch, features]. An observer sees one op, "lstm" or "gru", since ONNX has nodes for them
/// that take any length. Its inputs are `x`, `lengths`, `h`, `c` and then each direction's four weights.
RecurrentResult recurrent_layer(const Tensor& x, const RecurrentLayer& layer);

/// Its definition in plain ops.
RecurrentResult decompose_recurrent_layer(const Tensor& x, const RecurrentLayer& layer);

}  // namespace ramet::detail
