#pragma once

// The arithmetic of one step of kernels/recurrent.h, which the back ends share. `lanes` loads and stores the
// units from `i` on: a pack of them, or one.

#include <ramet/core/kernels/math.h>
#include <ramet/core/kernels/recurrent.h>

#include <limits>

namespace ramet::functors {

/// One sample at one time.
template <class Real>
struct CellRow {
  int64_t width;
  Real* gates;
  const Real* hidden_before;
  Real* hidden_after;
  const Real* memory_before;
  Real* memory_after;
};

template <class Real>
struct CellGradientRow {
  const Real* output;  // Null for zeros.
  Real* input_sums;
  Real* hidden_sums;
  Real* hidden;
  Real* memory;
};

/// A `Recurrence` with its output or its gradients, as addresses.
template <class Real>
class CellRows {
 public:
  /// `address(tensor)` gives the first element, or null for an undefined tensor.
  template <class Address>
  CellRows(const kernels::Recurrence& recurrence, const Tensor& output,
           const kernels::RecurrenceGradients& grads, const Address& address)
      : samples_(recurrence.hidden.size(1)),
        width_(recurrence.hidden.size(2)),
        gate_width_(recurrence.gates.size(2)),
        reverse_(recurrence.reverse),
        lengths_(static_cast<const int64_t*>(address(recurrence.lengths))),
        gates_(static_cast<Real*>(address(recurrence.gates))),
        hidden_(static_cast<Real*>(address(recurrence.hidden))),
        memory_(static_cast<Real*>(address(recurrence.memory))),
        output_(static_cast<Real*>(address(output))),
        output_time_stride_(output.defined() ? output.stride(0) : 0),
        output_sample_stride_(output.defined() ? output.stride(1) : 0),
        grad_input_sums_(static_cast<Real*>(address(grads.input_sums))),
        grad_hidden_sums_(static_cast<Real*>(address(grads.hidden_sums))),
        grad_hidden_(static_cast<Real*>(address(grads.hidden))),
        grad_memory_(static_cast<Real*>(address(grads.memory))) {}

  RAMET_INLINE int64_t samples() const { return samples_; }
  RAMET_INLINE int64_t width() const { return width_; }
  RAMET_INLINE bool is_padding(int64_t time, int64_t sample) const {
    return lengths_ != nullptr && time >= lengths_[sample];
  }

  RAMET_INLINE CellRow<Real> row(int64_t time, int64_t sample) const {
    const int64_t before = ((reverse_ ? time + 1 : time) * samples_ + sample) * width_;
    const int64_t after = ((reverse_ ? time : time + 1) * samples_ + sample) * width_;
    return {width_,           gates_ + (time * samples_ + sample) * gate_width_,
            hidden_ + before, hidden_ + after,
            memory_ + before, memory_ + after};
  }
  RAMET_INLINE Real* output(int64_t time, int64_t sample) const {
    return output_ + time * output_time_stride_ + sample * output_sample_stride_;
  }
  RAMET_INLINE CellGradientRow<Real> gradients(int64_t time, int64_t sample) const {
    const int64_t sums = (time * samples_ + sample) * gate_width_;
    return {output_ != nullptr ? output(time, sample) : nullptr, grad_input_sums_ + sums,
            grad_hidden_sums_ + sums, grad_hidden_ + sample * width_,
            grad_memory_ != nullptr ? grad_memory_ + sample * width_ : nullptr};
  }

 private:
  int64_t samples_;
  int64_t width_;
  int64_t gate_width_;
  bool reverse_;
  const int64_t* lengths_;
  Real* gates_;
  Real* hidden_;
  Real* memory_;
  Real* output_;
  int64_t output_time_stride_;
  int64_t output_sample_stride_;
  Real* grad_input_sums_;
  Real* grad_hidden_sums_;
  Real* grad_hidden_;
  Real* grad_memory_;
};

/// A back end that computes on packs has its own.
template <Number V>
RAMET_INLINE V quick_tanh(V x) {
  return tanh(x);
}

/// A gradient that fades over a long sequence would get stuck among the subnormal numbers, which are slow.
template <class Real, class V>
RAMET_INLINE V without_subnormal(const V& x) {
  return select(abs(x) < V(std::numeric_limits<Real>::min()), V(0), x);
}

/// All that reaches the hidden state after a step.
template <class V, class Real, class Lanes>
RAMET_INLINE V hidden_gradient(const CellGradientRow<Real>& grads, int64_t i, Lanes lanes) {
  const V later = without_subnormal<Real>(lanes.load(grads.hidden + i));
  return grads.output != nullptr ? later + lanes.load(grads.output + i) : later;
}

// Forward takes the `sums` [G] of the hidden state before it. It opens a cell's first `kOpenedGates` one by
// one, and then finds the `next_hidden` state: a CPU overlaps the units' work only if each has a short chain
// of it. A cell's `backward` leaves in `grads.hidden` only what does not go through those sums.

/// The gates are in PyTorch's order: input, forget, candidate and output.
struct LstmCell {
  static constexpr kernels::Cell kCell = kernels::Cell::Lstm;
  static constexpr int64_t kOpenedGates = 4;

  template <class V, class Real, class Lanes>
  RAMET_INLINE static V next_hidden(const CellRow<Real>& row, const Real* /*sums*/, int64_t i, Lanes lanes) {
    const int64_t h = row.width;
    const Real* const gates = row.gates + i;
    const V memory = lanes.load(gates + h) * lanes.load(row.memory_before + i) +
                     lanes.load(gates) * lanes.load(gates + 2 * h);
    lanes.store(row.memory_after + i, memory);
    return lanes.load(gates + 3 * h) * quick_tanh(memory);
  }

  template <class V, class Real, class Lanes>
  RAMET_INLINE static void backward(const CellRow<Real>& row, const CellGradientRow<Real>& grads, int64_t i,
                                    Lanes lanes) {
    const int64_t h = row.width;
    const V one(1);
    const V input = lanes.load(row.gates + i);
    const V forget = lanes.load(row.gates + h + i);
    const V candidate = lanes.load(row.gates + 2 * h + i);
    const V output = lanes.load(row.gates + 3 * h + i);
    const V squashed = quick_tanh(lanes.load(row.memory_after + i));
    const V of_hidden = hidden_gradient<V>(grads, i, lanes);
    const V of_memory = without_subnormal<Real>(lanes.load(grads.memory + i)) +
                        of_hidden * output * (one - squashed * squashed);
    Real* const sums = grads.input_sums + i;
    lanes.store(sums, of_memory * candidate * input * (one - input));
    lanes.store(sums + h, of_memory * lanes.load(row.memory_before + i) * forget * (one - forget));
    lanes.store(sums + 2 * h, of_memory * input * (one - candidate * candidate));
    lanes.store(sums + 3 * h, of_hidden * squashed * output * (one - output));
    lanes.store(grads.memory + i, of_memory * forget);
    lanes.store(grads.hidden + i, V(0));
  }
};

/// The gates are in PyTorch's order: reset, update and new.
struct GruCell {
  static constexpr kernels::Cell kCell = kernels::Cell::Gru;
  static constexpr int64_t kOpenedGates = 2;

  template <class V, class Real, class Lanes>
  RAMET_INLINE static V next_hidden(const CellRow<Real>& row, const Real* sums, int64_t i, Lanes lanes) {
    const int64_t h = row.width;
    Real* const gates = row.gates + i;
    const V recalled = lanes.load(sums + 2 * h + i);
    const V fresh = quick_tanh(lanes.load(gates + 2 * h) + lanes.load(gates) * recalled);
    const V update = lanes.load(gates + h);
    lanes.store(gates + 2 * h, fresh);
    lanes.store(row.memory_after + i, recalled);
    return fresh + update * (lanes.load(row.hidden_before + i) - fresh);
  }

  template <class V, class Real, class Lanes>
  RAMET_INLINE static void backward(const CellRow<Real>& row, const CellGradientRow<Real>& grads, int64_t i,
                                    Lanes lanes) {
    const int64_t h = row.width;
    const V one(1);
    const V reset = lanes.load(row.gates + i);
    const V update = lanes.load(row.gates + h + i);
    const V fresh = lanes.load(row.gates + 2 * h + i);
    const V of_hidden = hidden_gradient<V>(grads, i, lanes);
    const V of_fresh = of_hidden * (one - update) * (one - fresh * fresh);
    const V of_reset = of_fresh * lanes.load(row.memory_after + i) * reset * (one - reset);
    const V of_update = of_hidden * (lanes.load(row.hidden_before + i) - fresh) * update * (one - update);
    lanes.store(grads.input_sums + i, of_reset);
    lanes.store(grads.input_sums + h + i, of_update);
    lanes.store(grads.input_sums + 2 * h + i, of_fresh);
    lanes.store(grads.hidden_sums + i, of_reset);
    lanes.store(grads.hidden_sums + h + i, of_update);
    lanes.store(grads.hidden_sums + 2 * h + i, of_fresh * reset);
    lanes.store(grads.hidden + i, of_hidden * update);
  }
};

/// In either cell, only the third gate has a tanh.
template <class V, class Real, class Lanes>
RAMET_INLINE void open_gate(const CellRow<Real>& row, const Real* sums, int64_t gate, int64_t i,
                            Lanes lanes) {
  const int64_t at = gate * row.width + i;
  const V sum = lanes.load(row.gates + at) + lanes.load(sums + at);
  lanes.store(row.gates + at, gate == 2 ? quick_tanh(sum) : logistic(sum));
}

/// It follows `open_gate`, except in the padding, where `sums` is null.
template <class Cell, class V, class Real, class Lanes>
RAMET_INLINE void finish_step(const CellRow<Real>& row, const Real* sums, Real* output, int64_t i,
                              Lanes lanes) {
  if (sums != nullptr) {
    const V hidden = Cell::template next_hidden<V>(row, sums, i, lanes);
    lanes.store(row.hidden_after + i, hidden);
    lanes.store(output + i, hidden);
    return;
  }
  lanes.store(row.hidden_after + i, lanes.load(row.hidden_before + i));
  if constexpr (Cell::kCell == kernels::Cell::Lstm)
    lanes.store(row.memory_after + i, lanes.load(row.memory_before + i));
  lanes.store(output + i, V(0));
}

template <class Cell, class V, class Real, class Lanes>
RAMET_INLINE void step_backward(const CellRow<Real>& row, const CellGradientRow<Real>& grads, bool is_padding,
                                int64_t i, Lanes lanes) {
  if (!is_padding) return Cell::template backward<V>(row, grads, i, lanes);
  for (int64_t gate = 0; gate < kernels::gate_count(Cell::kCell); ++gate) {
    lanes.store(grads.input_sums + gate * row.width + i, V(0));
    lanes.store(grads.hidden_sums + gate * row.width + i, V(0));
  }
}

/// Calls `body.template operator()<Cell, Real>()`.
template <class Body>
void visit_cell(const kernels::Recurrence& recurrence, const Body& body) {
  const auto with = [&]<class Cell>(Cell /*cell*/) {
    if (recurrence.gates.dtype() == kFloat64) return body.template operator()<Cell, double>();
    body.template operator()<Cell, float>();
  };
  recurrence.cell == kernels::Cell::Lstm ? with(LstmCell()) : with(GruCell());
}

}  // namespace ramet::functors
