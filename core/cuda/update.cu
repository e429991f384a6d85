// Optimizer steps and clipping: one launch for all tensors of a dtype.

#include <ramet/core/kernels/reductions.h>
#include <ramet/core/kernels/update.h>
#include <ramet/core/cuda/combine.cuh>
#include <ramet/core/cuda/tensor_list.cuh>

namespace ramet::cuda {
namespace {

using functors::kUpdateSlots;
using kernels::UpdateOperands;

template <class T, class Rule>
struct Update {
  using Real = ComputeType<T>;

  Rule rule;
  T* parameter;
  const T* gradient;
  const double* gradient_scale;
  BFloat16* rounded;
  std::array<Real*, kUpdateSlots> state = {};
  // For a sparse update.
  const int64_t* rows = nullptr;
  int64_t row_count = 0;
  int64_t width = 0;

  /// `i` counts the elements of the gradient.
  template <int N>
  __device__ void apply(int64_t i) const {
    using V = Lanes<Real, N>;
    int64_t offset = i;
    if (rows != nullptr) {
      const int64_t row = rows[i / width];
      if (row < 0 || row >= row_count) return;  // Reported where it was looked up.
      offset = row * width + i % width;
    }
    V values = load<N>(parameter + offset);
    const V grads = load<N>(gradient + i) * (gradient_scale != nullptr ? Real(*gradient_scale) : Real(1));
    std::array<V, kUpdateSlots> slots;
    RAMET_UNROLL for (size_t s = 0; s < kUpdateSlots; ++s) slots[s] =
        state[s] != nullptr ? load<N>(state[s] + offset) : V(0);
    RAMET_UNROLL for (int k = 0; k < N; ++k) {
      functors::UpdateState<Real> element{slots[0][k], slots[1][k], slots[2][k]};
      rule(values[k], grads[k], element);
      slots[0][k] = element.first;
      slots[1][k] = element.second;
      slots[2][k] = element.third;
    }
    store(parameter + offset, values);
    if constexpr (std::is_same_v<T, float>) {
      if (rounded != nullptr) store(rounded + offset, values);
    }
    RAMET_UNROLL for (size_t s = 0; s < kUpdateSlots; ++s) {
      if (state[s] != nullptr) store(state[s] + offset, slots[s]);
    }
  }
};

template <class Item>
__global__ void __launch_bounds__(kBlockSize) update_kernel(ListTable<Item> table) {
  table.for_each(
      [](const Item& item, int64_t i, auto lanes) { item.template apply<decltype(lanes)::value>(i); });
}

template <template <class> class Rule, class Settings>
void update(Device device, std::span<const UpdateOperands> tensors, const Settings& settings) {
  Queue& queue = Queue::of(device);
  for_each_floating([&]<class T> {
    using Real = ComputeType<T>;
    using Item = Update<T, Rule<Real>>;
    TensorList<Item> list;
    for (const UpdateOperands& operands : tensors) {
      const int64_t size = operands.gradient.numel();
      if (operands.parameter.dtype() != dtype_of<T>() || size == 0) continue;
      Item item{Rule<Real>(settings, operands.step, operands.rows.defined()),
                queue.use<T>(operands.parameter), queue.use<T>(operands.gradient),
                queue.use<double>(operands.gradient_scale), queue.use<BFloat16>(operands.rounded)};
      for (size_t s = 0; s < kUpdateSlots; ++s) item.state[s] = queue.use<Real>(operands.state[s]);
      if (operands.rows.defined()) {
        item.rows = queue.use<int64_t>(operands.rows);
        item.width = size / operands.rows.numel();
        item.row_count = operands.parameter.numel() / item.width;
      }
      list.add(item, size,
               item.width % kListLanes == 0 && is_aligned(item.parameter) && is_aligned(item.gradient) &&
                   std::ranges::all_of(item.state, is_aligned));
    }
    list.launch(queue, update_kernel<Item>, 0);
  });
}

/// The terms are grouped by their places alone. Alignment only decides how a group is read.
template <class T>
struct Terms {
  const T* data;
  bool aligned;

  template <int N>
  __device__ Lanes<ComputeType<T>, N> read(int64_t i) const {
    if (aligned) return load<N>(data + i);
    return Lanes<ComputeType<T>, N>::from([&](int k) { return load<1>(data + i + k)[0]; });
  }
};

template <class T>
__global__ void sum_of_squares_kernel(ListTable<Terms<T>> table, double* sums) {
  ComputeType<T> own = 0;
  table.for_each([&](const Terms<T>& terms, int64_t i, auto lanes) {
    const auto x = terms.template read<decltype(lanes)::value>(i);
    own += (x * x).sum();
  });
  const double total = combined_over(kBlockSize, double{own}, [](double a, double b) { return a + b; });
  if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

void sum_of_squares(const Tensor& total, std::span<const Tensor> tensors) {
  Queue& queue = Queue::of(total.device());
  int64_t blocks = 0;
  for (const Tensor& tensor : tensors) blocks += ceil_div(tensor.numel(), kPieceSize);
  const Tensor sums = empty_strided(blocks, 1, total.options());
  auto* next = queue.use<double>(sums);
  for_each_floating([&]<class T> {
    TensorList<Terms<T>> list;
    for (const Tensor& tensor : tensors) {
      if (tensor.dtype() == dtype_of<T>())
        list.add({queue.use<T>(tensor), is_aligned(tensor.data_ptr())}, tensor.numel(), /*packed=*/true);
    }
    list.launch(queue, sum_of_squares_kernel<T>, kCombineBytes, next);
    next += list.blocks();
  });
  kernels::sum(total, sums, {.extent = blocks}, 1);
}

template <class T>
TensorList<T*> list_of(Queue& queue, std::span<const Tensor> tensors) {
  TensorList<T*> list;
  for (const Tensor& tensor : tensors) {
    if (tensor.dtype() == dtype_of<T>())
      list.add(queue.use<T>(tensor), tensor.numel(), is_aligned(tensor.data_ptr()));
  }
  return list;
}

template <class T>
__global__ void scale_kernel(ListTable<T*> table, const double* factor) {
  if (*factor == 1) return;
  const auto scale = static_cast<ComputeType<T>>(*factor);
  table.for_each([&](T* data, int64_t i, auto lanes) {
    store(data + i, load<decltype(lanes)::value>(data + i) * scale);
  });
}

void scale_all(const Tensor& factor, std::span<const Tensor> tensors) {
  Queue& queue = Queue::of(factor.device());
  for_each_floating([&]<class T> {
    list_of<T>(queue, tensors).launch(queue, scale_kernel<T>, 0, queue.use<double>(factor));
  });
}

RAMET_REGISTER_KERNEL(sgd_update, CUDA, update<functors::SgdRule>);
RAMET_REGISTER_KERNEL(adam_update, CUDA, update<functors::AdamRule>);
RAMET_REGISTER_KERNEL(rmsprop_update, CUDA, update<functors::RmspropRule>);
RAMET_REGISTER_KERNEL(adagrad_update, CUDA, update<functors::AdagradRule>);
RAMET_REGISTER_KERNEL(sum_of_squares, CUDA, sum_of_squares);
RAMET_REGISTER_KERNEL(scale_all, CUDA, scale_all);

}  // namespace
}  // namespace ramet::cuda
