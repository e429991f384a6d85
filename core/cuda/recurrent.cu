// Each step is one product and one kernel. The host never waits, so a graph replays them all at once.

#include <ramet/core/kernels/matmul.h>
#include <ramet/core/kernels/recurrent_cells.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/cuda/launch.cuh>

namespace ramet::cuda {
namespace {

using functors::CellRows;

struct OneUnit {
  template <class Real>
  RAMET_INLINE Real load(const Real* from) const {
    return *from;
  }
  template <class Real>
  RAMET_INLINE void store(Real* to, Real value) const {
    *to = value;
  }
};

template <class Cell, class Real>
__global__ void cell_kernel(CellRows<Real> rows, const Real* sums, int64_t time) {
  for_each_item(rows.samples() * rows.width(), [&](int64_t item) {
    const int64_t sample = item / rows.width();
    const Real* its_sums = rows.is_padding(time, sample)
                               ? nullptr
                               : sums + sample * kernels::gate_count(Cell::kCell) * rows.width();
    const functors::CellRow<Real> row = rows.row(time, sample);
    const int64_t unit = item % rows.width();
    for (int64_t gate = 0; its_sums != nullptr && gate < Cell::kOpenedGates; ++gate)
      functors::open_gate<Real>(row, its_sums, gate, unit, OneUnit());
    functors::finish_step<Cell, Real>(row, its_sums, rows.output(time, sample), unit, OneUnit());
  });
}

template <class Cell, class Real>
__global__ void cell_backward_kernel(CellRows<Real> rows, int64_t time) {
  for_each_item(rows.samples() * rows.width(), [&](int64_t item) {
    const int64_t sample = item / rows.width();
    functors::step_backward<Cell, Real>(rows.row(time, sample), rows.gradients(time, sample),
                                        rows.is_padding(time, sample), item % rows.width(), OneUnit());
  });
}

void recurrence(const Tensor& weight, const Tensor& bias, const Tensor& output,
                const kernels::Recurrence& given) {
  Queue& queue = Queue::of(weight.device());
  const Tensor sums = empty({output.size(1), weight.size(0)}, weight.options());
  const Tensor transposed = weight.t();
  functors::visit_cell(given, [&]<class Cell, class Real> {
    for (int64_t step = 0; step < given.steps(); ++step) {
      const int64_t time = given.time_of(step);
      kernels::matmul(sums, given.hidden[given.slot_before(time)], transposed, bias, Activation::None);
      const CellRows<Real> rows(given, output, {}, [&](const Tensor& tensor) { return queue.use(tensor); });
      launch(queue, cell_kernel<Cell, Real>, {blocks_for(queue, rows.samples() * rows.width())}, rows,
             queue.use<Real>(sums), time);
    }
  });
}

void recurrence_backward(const Tensor& weight, const kernels::RecurrenceGradients& grads,
                         const Tensor& grad_output, const kernels::Recurrence& given) {
  Queue& queue = Queue::of(weight.device());
  functors::visit_cell(given, [&]<class Cell, class Real> {
    for (int64_t step = given.steps() - 1; step >= 0; --step) {
      const int64_t time = given.time_of(step);
      const CellRows<Real> rows(given, grad_output, grads,
                                [&](const Tensor& tensor) { return queue.use(tensor); });
      launch(queue, cell_backward_kernel<Cell, Real>, {blocks_for(queue, rows.samples() * rows.width())},
             rows, time);
      kernels::add_matmul(grads.hidden, grads.hidden_sums[time], weight);
    }
  });
}

RAMET_REGISTER_KERNEL(recurrence, CUDA, recurrence);
RAMET_REGISTER_KERNEL(recurrence_backward, CUDA, recurrence_backward);

}  // namespace
}  // namespace ramet::cuda
