#pragma once

// The part of an LSTM or a GRU that goes step by step: one direction of one layer, over T steps of N samples
// with H units. G is H times the cell's number of gates. No size is 0, and all tensors but the lengths have
// one compute dtype. They are contiguous unless a comment says otherwise.

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

enum class Cell : uint8_t { Lstm, Gru };

constexpr int64_t gate_count(Cell cell) { return cell == Cell::Lstm ? 4 : 3; }

/// What forward works on, and leaves for backward. Time `t` lies between the slots `t` and `t + 1` of the
/// states, so the initial state is in the first slot or, in `reverse`, in the last. A state passes through
/// padding unchanged.
struct Recurrence {
  Cell cell;
  bool reverse;
  /// int64 [N], or undefined.
  Tensor lengths;
  /// [T, N, G]. The input's sums, with their bias, which forward replaces by the gates' values.
  Tensor gates;
  /// [T + 1, N, H]
  Tensor hidden;
  /// [T + 1, N, H]. An LSTM's cell state. A GRU keeps here the hidden state's sums for its new gate.
  Tensor memory;

  int64_t steps() const { return gates.size(0); }
  int64_t time_of(int64_t step) const { return reverse ? steps() - 1 - step : step; }
  /// The slot that holds the state before `time`.
  int64_t slot_before(int64_t time) const { return reverse ? time + 1 : time; }
};

struct RecurrenceGradients {
  /// [T, N, G] each, with zeros in the padding. For an LSTM they are one tensor.
  Tensor input_sums;
  Tensor hidden_sums;
  /// [N, H] each: those of the final state, which backward replaces by those of the initial one. A GRU has no
  /// `memory`.
  Tensor hidden;
  Tensor memory;
};

/// `output` [T, N, H] may have gaps between its rows, and gets zeros in the padding. `weight` is [G, H], and
/// `bias` [G] is optional.
inline constinit Kernel<void(const Tensor& weight, const Tensor& bias, const Tensor& output,
                             const Recurrence& recurrence)>
    recurrence{"recurrence"};

/// `grad_output` is laid out as `output`, or undefined for zeros. Its padding is not read.
inline constinit Kernel<void(const Tensor& weight, const RecurrenceGradients& grads,
                             const Tensor& grad_output, const Recurrence& recurrence)>
    recurrence_backward{"recurrence_backward"};

}  // namespace ramet::kernels
