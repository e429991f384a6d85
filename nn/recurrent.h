#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  /// Takes and gives [batch, time, features] instead of [time, batch, features]. The state is not affected.
  bool batch_first = false;
  /// On the output of each layer but the last.
  double dropout = 0;
  bool bidirectional = false;
};
using LSTMOptions = RecurrentOptions;
using GRUOptions = RecurrentOptions;

/// The parameters of one direction of one layer, or of a cell. Each has its gates one after another: an
/// LSTM's input, forget, cell and output, and a GRU's reset, update and new.
struct RecurrentWeights {
  Parameter weight_ih;  ///< [gates * hidden_size, features]
  Parameter weight_hh;  ///< [gates * hidden_size, hidden_size]
  Parameter bias_ih;
  Parameter bias_hh;
};

/// The hidden and the cell state. An undefined tensor stands for zeros.
struct LSTMState {
  Tensor h = {};
  Tensor c = {};

  /// The same values outside the graph, to carry into the next batch.
  LSTMState detach() const;
};

struct LSTMResult {
  Tensor output;
  LSTMState state;
};

struct GRUResult {
  Tensor output;
  Tensor state;
};

/// What `LSTM` and `GRU` share. Their input is [time, batch, input_size], and their output has
/// `directions() * hidden_size` features. A state is [num_layers * directions(), batch, hidden_size]. The
/// batch dimension may be absent from all three.
///
/// `lengths` has an integer for each sample, on any device. What lies after a sample's length is not read,
/// and gives zeros; its final state is the one at its length, where the reverse direction starts.
class RNNBase : public Module {
 public:
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t input_size() const { return weights[0].weight_ih.size(1); }
  int64_t hidden_size() const { return weights[0].weight_hh.size(1); }
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }
  const RecurrentOptions& options() const { return options_; }

  /// In the order of a state's first dimension. Their names are like "weight_ih_l0" and "bias_hh_l1_reverse".
  std::vector<RecurrentWeights> weights;

 protected:
  enum class Kind : uint8_t { Lstm, Gru };

  RNNBase(Kind kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);

  LSTMResult run(const Tensor& input, const LSTMState& state, const Tensor& lengths) const;

 private:
  Kind kind_;
  RecurrentOptions options_;
};

class LSTM : public Cloneable<LSTM, RNNBase> {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {})
      : Cloneable(Kind::Lstm, input_size, hidden_size, options) {}

  LSTMResult forward(const Tensor& input, const LSTMState& state = {}, const Tensor& lengths = {}) const;
};

class GRU : public Cloneable<GRU, RNNBase> {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {})
      : Cloneable(Kind::Gru, input_size, hidden_size, options) {}

  GRUResult forward(const Tensor& input, const Tensor& state = {}, const Tensor& lengths = {}) const;
};

struct RecurrentCellOptions {
  bool bias = true;
};
using LSTMCellOptions = RecurrentCellOptions;
using GRUCellOptions = RecurrentCellOptions;

/// One step, from [batch, input_size] and a state of [batch, hidden_size] to the next state. The batch
/// dimension may be absent.
class LSTMCell : public Cloneable<LSTMCell>, public RecurrentWeights {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const LSTMCellOptions& options = {});

  LSTMState forward(const Tensor& input, const LSTMState& state = {}) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;
};

/// The same for a GRU.
class GRUCell : public Cloneable<GRUCell>, public RecurrentWeights {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const GRUCellOptions& options = {});

  Tensor forward(const Tensor& input, const Tensor& state = {}) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;
};

}  // namespace ramet::nn
