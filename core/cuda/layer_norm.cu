// A block takes a row, and each of its threads keeps eight elements in registers. Only what lies beyond the
// reach of a whole block is read more than once.

#include <ramet/core/kernels/layer_norm.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/cuda/row_block.cuh>

namespace ramet::cuda {
namespace {

using kernels::RowNorm;

constexpr int kHeld = 8;
/// As many as a multiprocessor has registers for in backward.
constexpr int kMostThreads = 768;

/// A thread's share of a row, in packs of `N` columns. Only a `kWide` one may have more than it holds.
template <int N, bool kWide>
struct Share {
  static constexpr int kPacks = kHeld / N;

  int64_t columns;

  __device__ static int column_of(int pack) { return static_cast<int>(pack * blockDim.x + threadIdx.x) * N; }

  /// `read(column)` of each pack that it holds. With no branch between them, all are in flight at once.
  template <class Read>
  __device__ auto read_held(const Read& read) const {
    std::array<decltype(read(0)), kPacks> held;
    RAMET_UNROLL for (int pack = 0; pack < kPacks; ++pack) held[pack] =
        read(column_of(pack) < columns ? column_of(pack) : 0);
    return held;
  }
  /// Calls `body(pack, column)` for those.
  template <class Body>
  __device__ void for_each_held(const Body& body) const {
    RAMET_UNROLL for (int pack = 0; pack < kPacks; ++pack) {
      if (column_of(pack) < columns) body(pack, column_of(pack));
    }
  }
  /// Calls `body(column)` for the others.
  template <class Body>
  __device__ void for_each_further(const Body& body) const {
    if constexpr (kWide) {
      RAMET_KEEP_ROLLED for (int64_t column = column_of(kPacks); column < columns;
                             column += int64_t{kMostThreads} * N) body(column);
    }
  }
};

/// Zeros if `from` is null.
template <int N, class T>
__device__ Lanes<ComputeType<T>, N> load_optional(const T* from, int64_t offset) {
  return from != nullptr ? load<N>(from + offset) : Lanes<ComputeType<T>, N>(0);
}

/// Calls `body.template operator()<T, Narrow, N, kWide>()`.
template <class Body>
void visit_packs(const Tensor& x, const Tensor& y, int64_t columns, std::initializer_list<Tensor> others,
                 const Body& body) {
  const auto fits = [](const Tensor& tensor) { return !tensor.defined() || is_aligned(tensor.data_ptr()); };
  const bool packs = columns % 4 == 0 && fits(x) && fits(y) && std::ranges::all_of(others, fits);
  kernels::visit_row_norm(x, y, [&]<class T, class Narrow> {
    if constexpr (std::is_same_v<T, float> || std::is_same_v<T, BFloat16>) {
      if (packs && columns <= int64_t{kHeld} * kMostThreads)
        return body.template operator()<T, Narrow, 4, false>();
      if (packs) return body.template operator()<T, Narrow, 4, true>();
    }
    body.template operator()<T, Narrow, 1, true>();
  });
}

template <class T, class Narrow, class Real = ComputeType<T>>
struct Forward {
  Narrow* y;
  T* sum;
  const T* x;
  const Narrow* branch;
  const Real* weight;
  const Real* bias;
  Real* statistics;
  int64_t rows;
  int64_t columns;
  Real eps;
  bool centered;
};

template <class T, class Narrow, int N, bool kWide>
__global__ void __launch_bounds__(kMostThreads) layer_norm_kernel(const Forward<T, Narrow> p) {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;
  const Share<N, kWide> share{p.columns};
  const Real part = 1 / static_cast<Real>(p.columns);
  BlockCombiner block;
  for (int64_t row = blockIdx.x; row < p.rows; row += gridDim.x) {
    const int64_t offset = row * p.columns;
    const auto read = [&](int64_t c) {
      const V sum = load<N>(p.x + offset + c) + load_optional<N>(p.branch, offset + c);
      // Rounded as it is stored, since backward reads that.
      return V::from([&](int k) { return kernels::convert<Real>(kernels::convert<T>(sum[k])); });
    };
    const auto held = share.read_held(read);
    const auto for_each = [&](const auto& body) {
      share.for_each_held([&](int pack, int c) { body(c, held[pack]); });
      share.for_each_further([&](int64_t c) { body(c, read(c)); });
    };

    Real total = 0;
    for_each([&](int64_t c, const V& value) {
      if (p.sum != nullptr) store(p.sum + offset + c, value);
      total += value.sum();
    });
    const Real mean = p.centered ? block.sum(total) * part : 0;
    Real squares = 0;
    for_each([&](int64_t /*c*/, const V& value) { squares += ((value - mean) * (value - mean)).sum(); });
    const Real inverse_std = 1 / std::sqrt(block.sum(squares) * part + p.eps);
    for_each([&](int64_t c, const V& value) {
      store(p.y + offset + c,
            (value - mean) * inverse_std * load<N>(p.weight + c) + load_optional<N>(p.bias, c));
    });
    if (threadIdx.x == 0) store(p.statistics + 2 * row, pair_of(mean, inverse_std));
  }
}

void layer_norm(const Tensor& y, const Tensor& sum, const Tensor& x, const Tensor& branch, const Tensor& bias,
                const RowNorm& norm, double eps) {
  constexpr int64_t kMostBlocks = 1 << 20;
  Queue& queue = Queue::of(x.device());
  const LaunchShape shape{std::min(norm.rows(), kMostBlocks),
                          threads_for_row(norm.columns(), kHeld, kMostThreads), BlockCombiner::kSharedBytes};
  visit_packs(
      x, y, norm.columns(), {sum, branch, norm.weight, bias}, [&]<class T, class Narrow, int N, bool kWide> {
        using Real = ComputeType<T>;
        launch(queue, layer_norm_kernel<T, Narrow, N, kWide>, shape,
               Forward<T, Narrow>{queue.use<Narrow>(y), queue.use<T>(sum), queue.use<T>(x),
                                  queue.use<Narrow>(branch), queue.use<Real>(norm.weight),
                                  queue.use<Real>(bias), queue.use<Real>(norm.statistics), norm.rows(),
                                  norm.columns(), static_cast<Real>(eps), norm.centered});
      });
}

template <class T, class Narrow, class Real = ComputeType<T>>
struct Backward {
  T* grad_x;
  Narrow* grad_branch;
  /// Null, or [blocks, 2, columns]: each block's share of the weight's gradient and of the bias's.
  Real* partials;
  const Narrow* grad_y;
  const T* grad_sum;
  const T* sum;
  const Real* weight;
  const Real* statistics;
  int64_t rows;
  int64_t columns;
  bool centered;
};

template <class T, class Narrow, int N, bool kWide>
__global__ void __launch_bounds__(kMostThreads) layer_norm_backward_kernel(const Backward<T, Narrow> p) {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;
  struct Inputs {
    V grad;
    V sum;
    V direct;
  };
  const Share<N, kWide> share{p.columns};
  const Real part = 1 / static_cast<Real>(p.columns);
  const auto partial = [&](int which, int64_t c) {
    return p.partials + (2 * blockIdx.x + which) * p.columns + c;
  };
  BlockCombiner block;
  std::array<V, Share<N, kWide>::kPacks> of_weight{};
  std::array<V, Share<N, kWide>::kPacks> of_bias{};
  for (int64_t row = blockIdx.x; row < p.rows; row += gridDim.x) {
    const int64_t offset = row * p.columns;
    const auto read = [&](int64_t c) {
      return Inputs{load<N>(p.grad_y + offset + c), load<N>(p.sum + offset + c),
                    load_optional<N>(p.grad_sum, offset + c)};
    };
    const Lanes<Real, 2> statistics = load<2>(p.statistics + 2 * row);
    const auto normalized = [&](const Inputs& in) { return (in.sum - statistics[0]) * statistics[1]; };
    const auto held = share.read_held(read);

    Lanes<Real, 2> through(0);
    const auto add_terms = [&](int64_t c, const Inputs& in) {
      const V scaled = in.grad * load<N>(p.weight + c);
      through += pair_of(scaled.sum(), (scaled * normalized(in)).sum());
    };
    share.for_each_held([&](int pack, int c) {
      add_terms(c, held[pack]);
      of_weight[pack] += held[pack].grad * normalized(held[pack]);
      of_bias[pack] += held[pack].grad;
    });
    share.for_each_further([&](int64_t c) {
      const Inputs in = read(c);
      add_terms(c, in);
      if (p.partials == nullptr) return;
      const bool first = row == blockIdx.x;
      store(partial(0, c), in.grad * normalized(in) + (first ? V(0) : load<N>(partial(0, c))));
      store(partial(1, c), in.grad + (first ? V(0) : load<N>(partial(1, c))));
    });
    through = block.sums(through) * pair_of(p.centered ? part : 0, part);

    const auto write = [&](int64_t c, const Inputs& in) {
      const V inner = in.grad * load<N>(p.weight + c) - through[0] - normalized(in) * through[1];
      const V total = inner * statistics[1] + in.direct;
      store(p.grad_x + offset + c, total);
      if (!std::is_same_v<T, Narrow> && p.grad_branch != nullptr) store(p.grad_branch + offset + c, total);
    };
    share.for_each_held([&](int pack, int c) { write(c, held[pack]); });
    share.for_each_further([&](int64_t c) { write(c, read(c)); });
  }
  if (p.partials == nullptr) return;
  share.for_each_held([&](int pack, int c) {
    store(partial(0, c), of_weight[pack]);
    store(partial(1, c), of_bias[pack]);
  });
}

/// A block takes a warp's width of the columns of `partials` [count, 2, columns], and its warps share the
/// rows.
template <class Real>
__global__ void __launch_bounds__(kMaxBlockSize)
    add_partials_kernel(Real* grad_weight, Real* grad_bias, const Real* partials, int count,
                        int64_t columns) {
  const int64_t column = int64_t{blockIdx.x} * kWarpSize + threadIdx.x % kWarpSize;
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  const bool inside = column < 2 * columns;
  Real total = 0;
  for (int row = static_cast<int>(threadIdx.x) / kWarpSize; inside && row < count; row += 8 * warps) {
    total += Lanes<Real, 8>::from([&](int k) {
               return row + k * warps < count ? partials[(row + k * warps) * (2 * columns) + column] : 0;
             }).sum();
  }
  Real* of_warps = shared_memory<Real>();
  of_warps[threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.x >= kWarpSize || !inside) return;
  for (int warp = 1; warp < warps; ++warp) total += of_warps[warp * kWarpSize + threadIdx.x];
  (column < columns ? grad_weight[column] : grad_bias[column - columns]) = total;
}

void layer_norm_backward(const Tensor& grad_y, const Tensor& grad_sum, const Tensor& sum, const RowNorm& norm,
                         const kernels::RowNormGradients& grads) {
  Queue& queue = Queue::of(sum.device());
  const int64_t columns = norm.columns();
  const int threads = threads_for_row(columns, kHeld, kMostThreads);
  // As many as the GPU's registers hold at once, since each leaves its partial sums.
  const int64_t blocks =
      std::min<int64_t>(norm.rows(), int64_t{queue.multiprocessors()} * (kMostThreads / threads));
  const Tensor partials =
      grads.weight.defined() ? empty_strided(blocks * 2 * columns, 1, norm.weight.options()) : Tensor();
  visit_packs(
      sum, grad_y, columns, {grads.x, grads.branch, grad_sum, norm.weight},
      [&]<class T, class Narrow, int N, bool kWide> {
        using Real = ComputeType<T>;
        launch(queue, layer_norm_backward_kernel<T, Narrow, N, kWide>,
               {blocks, threads, BlockCombiner::kSharedBytes},
               Backward<T, Narrow>{queue.use<T>(grads.x), queue.use<Narrow>(grads.branch),
                                   queue.use<Real>(partials), queue.use<Narrow>(grad_y),
                                   queue.use<T>(grad_sum), queue.use<T>(sum), queue.use<Real>(norm.weight),
                                   queue.use<Real>(norm.statistics), norm.rows(), columns, norm.centered});
        if (!partials.defined()) return;
        const int adders = threads_for_row(blocks * kWarpSize, 8, kMaxBlockSize);
        launch(queue, add_partials_kernel<Real>,
               {ceil_div(2 * columns, kWarpSize), adders, adders * sizeof(Real)},
               queue.use<Real>(grads.weight), queue.use<Real>(grads.bias), queue.use<Real>(partials),
               static_cast<int>(blocks), columns);
      });
}

RAMET_REGISTER_KERNEL(layer_norm, CUDA, layer_norm);
RAMET_REGISTER_KERNEL(layer_norm_backward, CUDA, layer_norm_backward);

}  // namespace
}  // namespace ramet::cuda
