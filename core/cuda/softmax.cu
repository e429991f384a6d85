// Softmax and cross-entropy.

#include <ramet/core/kernels/reductions.h>
#include <ramet/core/cuda/rows.cuh>

namespace ramet::cuda {
namespace {

/// Subtracting the largest value first keeps the exponentials in range.
template <class Real>
struct RowNormalizer {
  Real shift;
  Real total;  // Of exp(x - shift).
};

template <class T, class Real, int N>
__device__ RowNormalizer<Real> normalizer_of(const RowTeam<Real, N>& team, const T* row) {
  const Real largest = team.max([&](int64_t c) { return load<N>(row + c); });
  const Real shift = largest == -std::numeric_limits<Real>::infinity() ? 0 : largest;
  return {shift, team.sum([&](int64_t c) { return (load<N>(row + c) - shift).exp(); })};
}

template <class T, int N>
__global__ void softmax_kernel(Rows rows, T* y, const T* x, bool log) {
  using Real = ComputeType<T>;
  const RowTeam<Real, N> team(rows);
  team.for_each_row([&](int64_t /*row*/, int64_t offset) {
    const RowNormalizer<Real> normalizer = normalizer_of(team, x + offset);
    const Real total = normalizer.total == 0 ? 1 : normalizer.total;  // A fully masked row.
    const Real correction = log ? std::log(total) : 1 / total;
    team.for_each_column([&](int64_t c) {
      const auto shifted = load<N>(x + offset + c) - normalizer.shift;
      store(y + offset + c, log ? shifted - correction : shifted.exp() * correction);
    });
  });
}

void softmax(const Tensor& y, const Tensor& x, bool log) {
  Queue& queue = Queue::of(x.device());
  const Rows rows = Rows::of(x, x.size(-1));
  visit_lanes(x.dtype(), rows.columns, {y, x}, [&]<class T, int N> {
    launch(queue, softmax_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(y), queue.use<T>(x),
           log);
  });
}

template <class T, int N>
__global__ void softmax_backward_kernel(Rows rows, T* grad_x, const T* grad_y, const T* y, bool log) {
  const RowTeam<ComputeType<T>, N> team(rows);
  team.for_each_row([&](int64_t /*row*/, int64_t offset) {
    const auto total = team.sum([&](int64_t c) {
      const auto grad = load<N>(grad_y + offset + c);
      return log ? grad : grad * load<N>(y + offset + c);
    });
    team.for_each_column([&](int64_t c) {
      const auto grad = load<N>(grad_y + offset + c);
      const auto result = load<N>(y + offset + c);
      store(grad_x + offset + c, log ? grad - result.exp() * total : result * (grad - total));
    });
  });
}

void softmax_backward(const Tensor& grad_x, const Tensor& grad_y, const Tensor& y, bool log) {
  Queue& queue = Queue::of(y.device());
  const Rows rows = Rows::of(y, y.size(-1));
  visit_lanes(y.dtype(), rows.columns, {grad_x, grad_y, y}, [&]<class T, int N> {
    launch(queue, softmax_backward_kernel<T, N>, rows.launch_shape(queue), rows, queue.use<T>(grad_x),
           queue.use<T>(grad_y), queue.use<T>(y), log);
  });
}

/// A row's loss is the sum over classes of share(class) * -log p(class). The target's share comes on top of
/// the even one that label smoothing gives every class.
template <class T, int N>
struct Targets {
  using Real = ComputeType<T>;

  Targets(Queue& queue, const kernels::CrossEntropyInputs& inputs)
      : classes(inputs.logits.size(1)),
        labels(queue.use<int64_t>(inputs.targets)),
        weights(queue.use<Real>(inputs.class_weights)),
        ignore_index(inputs.ignore_index),
        smoothing(static_cast<Real>(inputs.label_smoothing)) {}

  /// A label out of range has been reported, and counts for nothing until the host hears of it.
  __device__ bool counts(int64_t label) const {
    return label != ignore_index && label >= 0 && label < classes;
  }
  __device__ Real weight(int64_t label) const { return weights != nullptr ? weights[label] : 1; }
  __device__ Real extra_share(int64_t label) const { return (1 - smoothing) * weight(label); }
  __device__ Lanes<Real, N> even_share(int64_t c) const {
    const Lanes<Real, N> share = smoothing / static_cast<Real>(classes);
    return weights != nullptr ? share * load<N>(weights + c) : share;
  }
  __device__ Real even_total(const RowTeam<Real, N>& team) const {
    return smoothing > 0 && weights != nullptr ? team.sum([&](int64_t c) { return even_share(c); })
                                               : smoothing;
  }

  int64_t classes;
  const int64_t* labels;
  const Real* weights;
  int64_t ignore_index;
  Real smoothing;
};

template <class T, int N, class Real>
__global__ void cross_entropy_kernel(Rows rows, Real* losses, Real* weights, Real* normalizers,
                                     const T* logits, Targets<T, N> targets) {
  const RowTeam<Real, N> team(rows);
  const Real even_total = targets.even_total(team);
  team.for_each_row([&](int64_t row, int64_t offset) {
    const int64_t label = targets.labels[row];
    if (!targets.counts(label)) {
      if (team.is_leader()) losses[row] = weights[row] = 0;
      return;
    }
    const T* x = logits + offset;
    const RowNormalizer<Real> normalizer = normalizer_of(team, x);
    const Real log_total = std::log(normalizer.total);
    Real loss =
        targets.extra_share(label) * (normalizer.shift - kernels::convert<Real>(x[label]) + log_total);
    if (targets.smoothing > 0) {
      loss += even_total * log_total + team.sum([&](int64_t c) {
        return targets.even_share(c) * (normalizer.shift - load<N>(x + c));
      });
    }
    if (!team.is_leader()) return;
    losses[row] = loss;
    weights[row] = targets.weight(label);
    normalizers[2 * row] = normalizer.shift;
    normalizers[2 * row + 1] = log_total;
  });
}

void cross_entropy(const Tensor& losses, const Tensor& weights, const Tensor& normalizers,
                   const kernels::CrossEntropyInputs& inputs) {
  const Tensor& logits = inputs.logits;
  Queue& queue = Queue::of(logits.device());
  const Rows rows = Rows::of(logits, logits.size(1));
  visit_lanes(logits.dtype(), rows.columns, {logits, inputs.class_weights}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    launch(queue, cross_entropy_kernel<T, N, Real>, rows.launch_shape(queue), rows, queue.use<Real>(losses),
           queue.use<Real>(weights), queue.use<Real>(normalizers), queue.use<T>(logits),
           Targets<T, N>(queue, inputs));
  });
}

template <class T, int N, class Real>
__global__ void cross_entropy_backward_kernel(Rows rows, T* grad_logits, const Real* grads,
                                              int64_t grad_stride, const Real* normalizers, const T* logits,
                                              Targets<T, N> targets) {
  using V = Lanes<Real, N>;
  const RowTeam<Real, N> team(rows);
  const Real even_total = targets.even_total(team);
  team.for_each_row([&](int64_t row, int64_t offset) {
    const int64_t label = targets.labels[row];
    if (!targets.counts(label))
      return team.for_each_column([&](int64_t c) { store(grad_logits + offset + c, V(0)); });
    const Real grad = grads[row * grad_stride];
    const Real shift = normalizers[2 * row];
    const Real log_total = normalizers[2 * row + 1];
    const Real extra = targets.extra_share(label);
    team.for_each_column([&](int64_t c) {
      const V probability = (load<N>(logits + offset + c) - shift - log_total).exp();
      const V share = targets.even_share(c) + V::from([&](int k) { return c + k == label ? extra : 0; });
      store(grad_logits + offset + c, grad * ((extra + even_total) * probability - share));
    });
  });
}

void cross_entropy_backward(const Tensor& grad_logits, const Tensor& grad_losses, const Tensor& normalizers,
                            const kernels::CrossEntropyInputs& inputs) {
  const Tensor& logits = inputs.logits;
  Queue& queue = Queue::of(logits.device());
  const Rows rows = Rows::of(logits, logits.size(1));
  visit_lanes(logits.dtype(), rows.columns, {grad_logits, logits, inputs.class_weights}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    launch(queue, cross_entropy_backward_kernel<T, N, Real>, rows.launch_shape(queue), rows,
           queue.use<T>(grad_logits), queue.use<Real>(grad_losses), grad_losses.stride(0),
           queue.use<Real>(normalizers), queue.use<T>(logits), Targets<T, N>(queue, inputs));
  });
}

RAMET_REGISTER_KERNEL(softmax, CUDA, softmax);
RAMET_REGISTER_KERNEL(softmax_backward, CUDA, softmax_backward);
RAMET_REGISTER_KERNEL(cross_entropy, CUDA, cross_entropy);
RAMET_REGISTER_KERNEL(cross_entropy_backward, CUDA, cross_entropy_backward);

}  // namespace
}  // namespace ramet::cuda
