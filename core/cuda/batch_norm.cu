// The passes that sum run from the tensor's end, which the previous kernel has just written. Those that apply
// run from its start, which the sums have just read.

#include <ramet/core/tensor_making.h>
#include <ramet/core/cuda/batch_norm.cuh>
#include <ramet/core/cuda/channel_sums.cuh>

namespace ramet::cuda {
namespace {

using kernels::BatchNormLayer;
using kernels::StatisticsWriter;

/// The bound also lets the compiler spend registers on loads in flight.
#define RAMET_SWEEP_KERNEL __global__ void __launch_bounds__(kBlockSize, kSweepBlocksPerMultiprocessor)

/// How many groups of `T` make `Bytes`.
template <class T, size_t Bytes>
constexpr int kGroupsIn = static_cast<int>(Bytes / (kGroup * sizeof(T)));

template <class T>
using Piece = Fetched<T, kGroup>;

Tensor aligned(const Tensor& tensor) {
  return !tensor.defined() || is_aligned(tensor.data_ptr()) ? tensor : tensor.clone();
}

/// Runs `sum_kernel(sums, sum_arguments...)` over `x`, and then `add_up(sums)`.
template <class SumKernel, class AddUp, class... Arguments>
void sum_channels(Queue& queue, const Tensor& x, const AddUp& add_up, SumKernel sum_kernel,
                  const Arguments&... sum_arguments) {
  const Sweep sweep(queue, x, ChannelSums::kWidestTile);
  const Tensor scratch = empty_strided(ChannelSums::scratch_bytes(sweep), 1, {kUInt8, queue.device()});
  const ChannelSums sums(sweep, queue.use(scratch));
  launch(queue, sum_kernel, {sweep.blocks(), kBlockSize, ChannelSums::kSharedBytes}, sums, sum_arguments...);
  add_up(sums);
}

/// One pass of sums and squares is accurate if it measures from near the values. So a thread measures from
/// one of its own, and then moves its sums, in float64, to the channel's first.
template <class T>
RAMET_SWEEP_KERNEL moments_kernel(ChannelSums totals, const T* x) {
  using V = GroupLanes<T>;
  using Wide = Lanes<double, kGroup>;
  const Walk walk(totals.sweep());
  const V first = walk.per_channel(x);
  const V origin = walk.whole_groups() > 0 ? walk.last_whole_group().read(x).lanes() : first;
  V sums(0);
  V squares(0);
  walk.for_each<kGroupsIn<T, 128>, Direction::Backward>(
      [&](auto group) { return group.read(x); },
      [&](auto group, const Piece<T>& piece) {
        const V values = piece.lanes();
        const V deviation = V::from([&](int k) { return group.has(k) ? values[k] - origin[k] : 0; });
        sums += deviation;
        squares += deviation * deviation;
      });
  const auto widened = [](const V& lanes) { return Wide::from([&](int k) { return lanes[k]; }); };
  const Wide move = widened(origin) - widened(first);
  const Wide moved_sums = widened(sums) + Wide::from([&](int k) { return walk.elements_in(k); }) * move;
  totals.write_parts(moved_sums, widened(squares) + move * (widened(sums) + moved_sums));
}

template <class T>
RAMET_SWEEP_KERNEL statistics_kernel(ChannelSums sums, StatisticsWriter<ComputeType<T>> writer, const T* x,
                                     double rows) {
  sums.add_up([&](int64_t channel, ChannelSums::Pair total) {
    writer.write_from_sums(channel, kernels::convert<double>(x[channel]), total.first, total.second, rows);
  });
}

template <class Real>
StatisticsWriter<Real> writer_of(Queue& queue, const Tensor& statistics, const BatchNormLayer& layer) {
  return {statistics, layer, [&](const Tensor& tensor) { return queue.use(tensor); }};
}

void measure(const Tensor& statistics, const Tensor& x, const BatchNormLayer& layer) {
  Queue& queue = Queue::of(x.device());
  const Tensor input = aligned(x);
  const int64_t rows = x.numel() / x.size(1);
  visit_floating(x.dtype(), [&]<class T> {
    const auto add_up = [&](const ChannelSums& sums) {
      launch(queue, statistics_kernel<T>, {sums.adding_blocks()}, sums,
             writer_of<ComputeType<T>>(queue, statistics, layer), queue.use<T>(input),
             static_cast<double>(rows));
    };
    sum_channels(queue, x, add_up, moments_kernel<T>, queue.use<T>(input));
  });
}

template <class Real>
__global__ void adopt_kernel(StatisticsWriter<Real> writer, int64_t channels, const Real* mean,
                             const Real* variance) {
  for_each_item(channels, [&](int64_t channel) { writer.write(channel, mean[channel], variance[channel]); });
}

void adopt(const Tensor& statistics, const Tensor& mean, const Tensor& variance,
           const BatchNormLayer& layer) {
  Queue& queue = Queue::of(statistics.device());
  visit_floating(statistics.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    launch(queue, adopt_kernel<Real>, {blocks_for(queue, mean.numel())},
           writer_of<Real>(queue, statistics, layer), mean.numel(), queue.use<Real>(mean),
           queue.use<Real>(variance));
  });
}

template <class T, class Real = ComputeType<T>>
RAMET_SWEEP_KERNEL apply_kernel(Sweep sweep, T* y, uint8_t* zeroed, const T* x,
                                StatisticsView<Real> statistics, const T* residual, bool relu) {
  const Walk walk(sweep);
  const Normalization<Real, kGroup> normalized(statistics,
                                               [&](const Real* row) { return walk.per_channel(row); });
  walk.for_each<kGroupsIn<T, 96>, Direction::Forward>(
      [&](auto group) {
        return std::array{group.read(x), residual != nullptr ? group.read(residual) : Piece<T>()};
      },
      [&](auto group, const std::array<Piece<T>, 2>& pieces) {
        GroupLanes<T> values = normalized(pieces[0].lanes());
        if (residual != nullptr) values += pieces[1].lanes();
        if (zeroed != nullptr) {
          unsigned bits = 0;
          RAMET_UNROLL for (int k = 0; k < kGroup; ++k) bits |= values[k] <= 0 ? 1U << k : 0;
          zeroed[group.index] = static_cast<uint8_t>(bits);
        }
        group.write(y, relu ? through_relu(values, values) : values);
      });
}

void apply(const Tensor& y, const Tensor& zeroed, const Tensor& x, const Tensor& statistics,
           const Tensor& residual, bool relu) {
  Queue& queue = Queue::of(x.device());
  const Sweep sweep(queue, x, kBlockSize);
  visit_floating(x.dtype(), [&]<class T> {
    launch(queue, apply_kernel<T>, {sweep.blocks()}, sweep, queue.use<T>(y), queue.use<uint8_t>(zeroed),
           queue.use<T>(aligned(x)), StatisticsView<ComputeType<T>>(queue, statistics),
           queue.use<T>(aligned(residual)), relu);
  });
}

template <class T>
struct OutputGradient {
  struct Pieces {
    Piece<T> grad;
    Piece<T> second_term;
    Piece<T> x;
    unsigned zeroed;
  };

  const T* grad;
  const T* second_term;
  const uint8_t* zeroed;
  bool relu;
};

template <class T, class Real = ComputeType<T>>
RAMET_SWEEP_KERNEL gradient_sums_kernel(ChannelSums totals, T* passed, OutputGradient<T> output, const T* x,
                                        StatisticsView<Real> statistics) {
  using V = GroupLanes<T>;
  using Pieces = OutputGradient<T>::Pieces;
  const Walk walk(totals.sweep());
  const Normalization<Real, kGroup> normalized(statistics,
                                               [&](const Real* row) { return walk.per_channel(row); });
  V of_weight(0);
  V of_bias(0);
  walk.for_each<kGroupsIn<T, 64>, Direction::Backward>(
      [&](auto group) {
        return Pieces{group.read(output.grad),
                      output.second_term != nullptr ? group.read(output.second_term) : Piece<T>(),
                      group.read(x), output.zeroed != nullptr ? output.zeroed[group.index] : 0U};
      },
      [&](auto group, const Pieces& pieces) {
        const V input = pieces.x.lanes();
        V grad = pieces.grad.lanes();
        if (output.second_term != nullptr) grad = packed<T>(grad + pieces.second_term.lanes()).lanes();
        if (output.zeroed != nullptr) {
          grad = V::from([&](int k) { return (pieces.zeroed & (1U << k)) != 0 ? Real(0) : grad[k]; });
        } else if (output.relu) {
          grad = through_relu(normalized(input), grad);
        }
        if (passed != nullptr) group.write(passed, grad);
        of_weight += grad * (input - normalized.mean);
        of_bias += grad;
      });
  totals.write_parts(of_weight, of_bias);
}

template <class Real>
RAMET_SWEEP_KERNEL parameter_gradients_kernel(ChannelSums sums, Real* grad_weight, Real* grad_bias,
                                              StatisticsView<Real> statistics) {
  sums.add_up([&](int64_t channel, ChannelSums::Pair total) {
    grad_weight[channel] = static_cast<Real>(total.first * statistics[kernels::kInverseStd][channel]);
    grad_bias[channel] = static_cast<Real>(total.second);
  });
}

void parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& passed,
                         const kernels::BatchNormOutputGradient& output, const Tensor& x,
                         const Tensor& statistics) {
  Queue& queue = Queue::of(x.device());
  visit_floating(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    const StatisticsView<Real> view(queue, statistics);
    const auto add_up = [&](const ChannelSums& sums) {
      launch(queue, parameter_gradients_kernel<Real>, {sums.adding_blocks()}, sums,
             queue.use<Real>(grad_weight), queue.use<Real>(grad_bias), view);
    };
    sum_channels(
        queue, x, add_up, gradient_sums_kernel<T>, queue.use<T>(passed),
        OutputGradient<T>{queue.use<T>(aligned(output.grad)), queue.use<T>(aligned(output.second_term)),
                          queue.use<uint8_t>(output.zeroed), output.relu},
        queue.use<T>(aligned(x)), view);
  });
}

template <class T, class Real = ComputeType<T>>
RAMET_SWEEP_KERNEL input_gradient_kernel(Sweep sweep, T* grad_x, const T* grad_y, bool relu, const T* x,
                                         BackwardView<Real> view) {
  const Walk walk(sweep);
  const InputGradient<Real, kGroup> gradient(view, [&](const Real* row) { return walk.per_channel(row); });
  walk.for_each<kGroupsIn<T, 64>, Direction::Forward>(
      [&](auto group) { return std::array{group.read(grad_y), group.read(x)}; },
      [&](auto group, const std::array<Piece<T>, 2>& pieces) {
        const GroupLanes<T> grad = pieces[0].lanes();
        const GroupLanes<T> input = pieces[1].lanes();
        group.write(grad_x, gradient(relu ? through_relu(gradient.normalized(input), grad) : grad, input));
      });
}

void input_gradient(const Tensor& grad_x, const Tensor& grad, bool relu,
                    const kernels::BatchNormBackward& backward) {
  Queue& queue = Queue::of(grad.device());
  const Sweep sweep(queue, grad, kBlockSize);
  visit_floating(grad.dtype(), [&]<class T> {
    launch(queue, input_gradient_kernel<T>, {sweep.blocks()}, sweep, queue.use<T>(grad_x),
           queue.use<T>(aligned(grad)), relu, queue.use<T>(aligned(backward.x)),
           BackwardView<ComputeType<T>>(queue, backward));
  });
}

RAMET_REGISTER_KERNEL(batch_norm_measure, CUDA, measure);
RAMET_REGISTER_KERNEL(batch_norm_adopt, CUDA, adopt);
RAMET_REGISTER_KERNEL(batch_norm, CUDA, apply);
RAMET_REGISTER_KERNEL(batch_norm_parameter_gradients, CUDA, parameter_gradients);
RAMET_REGISTER_KERNEL(batch_norm_input_gradient, CUDA, input_gradient);

}  // namespace
}  // namespace ramet::cuda
