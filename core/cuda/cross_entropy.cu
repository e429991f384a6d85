// A block takes a row of logits and reads it once, keeping a running softmax. Where the gradient is to
// replace the row, shared memory holds it in between.

#include <ramet/core/kernels/cross_entropy.h>
#include <ramet/core/cuda/fetched.cuh>
#include <ramet/core/cuda/row_block.cuh>

namespace ramet::cuda {
namespace {

using kernels::ClassTargets;
using kernels::RowDetails;

/// Two such blocks share a multiprocessor, so one can read while the other writes.
constexpr int kMostThreads = 512;
/// The packs that a thread loads before it uses the first.
constexpr int kBatch = 4;

template <class Real>
constexpr Real kLowest = -std::numeric_limits<Real>::infinity();

/// For 16-bit logits, the exact function would take longer than their way through memory.
template <class T, class Real>
__device__ Real exp_for(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 2) return __expf(x);
#endif
  return std::exp(x);
}

/// It passes over a NaN, which comes back with the exponential.
struct Larger {
  template <class Real>
  __device__ Real operator()(Real a, Real b) const {
    return std::fmax(a, b);
  }
};

template <class Real>
__device__ Real as_shift(Real largest) {
  return largest == kLowest<Real> ? 0 : largest;
}

template <class T, int N>
struct Scorer {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;
  using Raw = Stored<T, N>;

  Scorer(Queue& queue, const Tensor& logits, const ClassTargets& targets)
      : rows(logits.size(0)),
        width(logits.size(1)),
        classes(static_cast<int>(targets.classes)),
        labels(queue.use<int64_t>(targets.labels)),
        weights(queue.use<Real>(targets.class_weights)),
        ignore_index(targets.ignore_index),
        smoothing(static_cast<Real>(targets.label_smoothing)) {
    RAMET_CHECK(width <= 1 << 30, "cross_entropy: {} classes are too many for a GPU", targets.classes);
  }

  LaunchShape launch_shape(const Queue& queue) const {
    return {blocks_for(queue, rows, 1), threads_for_row(classes, N * kBatch, kMostThreads),
            BlockCombiner::kSharedBytes};
  }

  /// -1 if it is ignored. One out of range has been reported, and counts for nothing until the host hears.
  __device__ int label_of(int64_t row) const {
    const int64_t label = labels[row];
    return label != ignore_index && label >= 0 && label < classes ? static_cast<int>(label) : -1;
  }
  __device__ Real weight(int label) const { return weights != nullptr ? weights[label] : 1; }
  __device__ Real extra_share(int label) const { return (1 - smoothing) * weight(label); }
  __device__ V even_share(int c) const {
    const Real share = smoothing / static_cast<Real>(classes);
    return V::from([&](int k) { return c + k < classes ? share * weight(c + k) : 0; });
  }
  __device__ Real even_total(BlockCombiner& block) const {
    if (smoothing == 0 || weights == nullptr) return smoothing;
    Real total = 0;
    for_each_column([&](int c) { total += even_share(c).sum(); });
    return block.sum(total);
  }

  /// Calls `body(column)` for this thread's packs.
  template <class Body>
  __device__ void for_each_column(const Body& body) const {
    for (int c = static_cast<int>(threadIdx.x) * N; c < classes; c += static_cast<int>(blockDim.x) * N)
      body(c);
  }
  /// Calls `body(column, read(column))` for the same, with a batch of reads in flight.
  template <class Read, class Body>
  __device__ void for_each_pack(const Read& read, const Body& body) const {
    const int step = static_cast<int>(blockDim.x) * N;
    for (int first = static_cast<int>(threadIdx.x) * N; first < classes; first += kBatch * step) {
      std::array<Raw, kBatch> batch;
      RAMET_UNROLL for (int i = 0; i < kBatch; ++i) batch[i] =
          read(first + i * step < classes ? first + i * step : first);
      RAMET_UNROLL for (int i = 0; i < kBatch; ++i) {
        if (first + i * step < classes) body(first + i * step, batch[i]);
      }
    }
  }
  /// With `filler` for padding.
  __device__ V values(const Raw& raw, int c, Real filler = kLowest<Real>) const {
    const V x = V::from([&](int k) { return kernels::convert<Real>(raw.elements[k]); });
    if (c + N <= classes) return x;
    return V::from([&](int k) { return c + k < classes ? x[k] : filler; });
  }

  template <class Read>
  __device__ void write_gradient(T* out, const Read& read, int label, const RowDetails<Real>& details,
                                 Real grad, Real even_total) const {
    if (label < 0) return for_each_column([&](int c) { store_at_once(out + c, V(0)); });
    const Real extra = grad * extra_share(label);
    const Real factor = (extra + grad * even_total) * std::exp(-details.log_total);
    for_each_pack(read, [&](int c, const Raw& raw) {
      const V x = values(raw, c);
      V result = V::from([&](int k) { return factor * exp_for<T>(x[k] - details.shift); });
      if (smoothing > 0) result = result - grad * even_share(c);
      if (c <= label && label < c + N)
        result = result - V::from([&](int k) { return c + k == label ? extra : 0; });
      store_at_once(out + c, result);
    });
  }

  int64_t rows;
  int64_t width;
  int classes;
  const int64_t* labels;
  const Real* weights;
  int64_t ignore_index;
  Real smoothing;
};

/// Shared memory has room for the first `cached` columns of a row. A thread reads back only what it put
/// there.
template <class T, int N, class Real>
__global__ void __launch_bounds__(kMostThreads, 2)
    cross_entropy_kernel(const Scorer<T, N> scorer, Real* losses, RowDetails<Real>* all_details, T* logits,
                         int cached, bool replace) {
  using V = Lanes<Real, N>;
  using Raw = Stored<T, N>;
  using Details = RowDetails<Real>;
  Raw* const cache = reinterpret_cast<Raw*>(shared_memory<unsigned char>() + BlockCombiner::kSharedBytes);
  BlockCombiner block;
  const Real even_total = scorer.even_total(block);
  for (int64_t row = blockIdx.x; row < scorer.rows; row += gridDim.x) {
    T* const x = logits + row * scorer.width;
    const auto read = [&](int c) { return *reinterpret_cast<const Raw*>(x + c); };
    const auto reread = [&](int c) { return c < cached ? cache[c / N] : read(c); };
    const int label = scorer.label_of(row);
    Details details{};
    Real loss = 0;
    if (label >= 0) {
      const Real own = kernels::convert<Real>(x[label]);
      Real largest = kLowest<Real>;
      Real earlier = kLowest<Real>;  // The largest before the label, which wins a tie.
      Real total = 0;
      scorer.for_each_pack(read, [&](int c, const Raw& raw) {
        if (c < cached) cache[c / N] = raw;
        const V values = scorer.values(raw, c);
        const Real before = largest;
        RAMET_UNROLL for (int k = 0; k < N; ++k) largest = Larger()(largest, values[k]);
        if (c + N <= label) {
          earlier = largest;
        } else if (c < label) {
          RAMET_UNROLL for (int k = 0; k < N; ++k) earlier =
              c + k < label ? Larger()(earlier, values[k]) : earlier;
        }
        const Real shift = as_shift(largest);
        total = total * exp_for<T>(before - shift) +
                V::from([&](int k) { return exp_for<T>(values[k] - shift); }).sum();
      });
      const Lanes<Real, 2> tops = block(pair_of(largest, earlier), Larger());
      details.shift = as_shift(tops[0]);
      details.log_total = std::log(block.sum(total * std::exp(largest - details.shift)));
      details.weight = scorer.weight(label);
      details.outcome = own == tops[0] && own > tops[1] ? Details::kRight : Details::kWrong;
      loss = scorer.extra_share(label) * (details.shift - own + details.log_total);
      if (scorer.smoothing > 0) {
        Real gaps = 0;
        scorer.for_each_column([&](int c) {
          gaps += (scorer.even_share(c) * (details.shift - scorer.values(reread(c), c, details.shift))).sum();
        });
        loss += even_total * details.log_total + block.sum(gaps);
      }
    }
    if (threadIdx.x == 0) {
      losses[row] = loss;
      all_details[row] = details;
    }
    if (replace) scorer.write_gradient(x, reread, label, details, 1, even_total);
  }
}

/// The shared memory that a block may have if two are to fit.
struct SharedBudget {
  explicit SharedBudget(Queue& queue) {
    constexpr int kKeptByDriver = 1024;
    RAMET_CUDA(cudaDeviceGetAttribute, &bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
               queue.device().index());
    bytes = bytes / 2 - kKeptByDriver;
  }

  int bytes = 0;
};

void cross_entropy(const Tensor& losses, const Tensor& details, const Tensor& logits,
                   const ClassTargets& targets, kernels::Logits fate) {
  Queue& queue = Queue::of(logits.device());
  const bool replace = fate == kernels::Logits::ReplaceWithGradient;
  visit_lanes(logits.dtype(), logits.size(1), {logits}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    const Scorer<T, N> scorer(queue, logits, targets);
    const auto kernel = cross_entropy_kernel<T, N, Real>;
    LaunchShape shape = scorer.launch_shape(queue);
    size_t packs = 0;
    if (replace) {
      const int budget = queue.resource<SharedBudget>().bytes;
      RAMET_CUDA(cudaFuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, budget);
      packs = std::min<size_t>(ceil_div(targets.classes, N), (budget - shape.shared_bytes) / (N * sizeof(T)));
      shape.shared_bytes += packs * N * sizeof(T);
    }
    launch(queue, kernel, shape, scorer, queue.use<Real>(losses), queue.use<RowDetails<Real>>(details),
           queue.use<T>(logits), static_cast<int>(packs * N), replace);
  });
}

template <class T, int N, class Real>
__global__ void __launch_bounds__(kMostThreads, 2)
    cross_entropy_backward_kernel(const Scorer<T, N> scorer, T* grad_logits, const Real* grads,
                                  int64_t grad_stride, const RowDetails<Real>* details, const T* logits) {
  BlockCombiner block;
  const Real even_total = scorer.even_total(block);
  for (int64_t row = blockIdx.x; row < scorer.rows; row += gridDim.x) {
    const int64_t offset = row * scorer.width;
    const auto read = [&](int c) { return *reinterpret_cast<const Stored<T, N>*>(logits + offset + c); };
    const RowDetails<Real> own = details[row];
    scorer.write_gradient(grad_logits + offset, read, scorer.label_of(row), own, grads[row * grad_stride],
                          even_total);
  }
}

void cross_entropy_backward(const Tensor& grad_logits, const Tensor& grad_losses, const Tensor& details,
                            const Tensor& logits, const ClassTargets& targets) {
  Queue& queue = Queue::of(logits.device());
  visit_lanes(logits.dtype(), logits.size(1), {grad_logits, logits}, [&]<class T, int N> {
    using Real = ComputeType<T>;
    const Scorer<T, N> scorer(queue, logits, targets);
    launch(queue, cross_entropy_backward_kernel<T, N, Real>, scorer.launch_shape(queue), scorer,
           queue.use<T>(grad_logits), queue.use<Real>(grad_losses), grad_losses.stride(0),
           queue.use<RowDetails<Real>>(details), queue.use<T>(logits));
  });
}

RAMET_REGISTER_KERNEL(cross_entropy, CUDA, cross_entropy);
RAMET_REGISTER_KERNEL(cross_entropy_backward, CUDA, cross_entropy_backward);

}  // namespace
}  // namespace ramet::cuda
