// Optimizer steps and clipping: many tensors, shared among the threads as if they were one.

#include <hwy/cache_control.h>
#include <ramet/core/kernels/update.h>

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/update.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::UpdateOperands;

constexpr int64_t kUpdateCost = 2;
constexpr int64_t kUpdateBlock = 2048;
constexpr int64_t kLookAhead = 512;
/// With more parameters, a rounded copy leaves the caches before the next step reads it.
constexpr int64_t kMostCachedElements = int64_t{1} << 22;

/// A tensor's elements, which may be cut only at multiples of `grain`. Fixed cuts keep the rounding
/// independent of the number of threads.
struct Extent {
  int64_t size;
  int64_t grain;

  int64_t cut_at(int64_t position) const {
    return position >= size ? size : std::max<int64_t>(position, 0) / grain * grain;
  }
};

Extent extent_of(const Tensor& tensor) { return {tensor.numel(), kUpdateBlock}; }

Extent extent_of(const UpdateOperands& operands) {
  const int64_t size = operands.gradient.numel();
  return {size, operands.rows.defined() && size > 0 ? size / operands.rows.numel() : kUpdateBlock};
}

template <class Item>
int64_t total_size(std::span<const Item> items) {
  int64_t total = 0;
  for (const Item& item : items) total += extent_of(item).size;
  return total;
}

/// Calls `body(index, begin, end)` on pieces that cover all items, with one wake-up of the threads.
template <class Item, class Body>
void for_each_piece(Device device, std::span<const Item> items, int64_t element_cost, const Body& body) {
  parallel_for(device, total_size(items), element_cost, [&](int64_t first, int64_t last) {
    int64_t start = 0;
    for (size_t index = 0; index < items.size() && start < last; ++index) {
      const Extent extent = extent_of(items[index]);
      const int64_t begin = extent.cut_at(first - start);
      const int64_t end = extent.cut_at(last - start);
      if (begin < end) body(index, begin, end);
      start += extent.size;
    }
  });
}

/// The moments of a dead unit decay into subnormal numbers and stay there, which many processors take a
/// hundred times as long to multiply.
Pack flushed(Pack x) { return select(abs(x) < Pack(std::numeric_limits<float>::min()), Pack(0), x); }
double flushed(double x) { return x; }

/// Updates `count` elements from `offset` on.
template <class T, class Rule>
HWY_NOINLINE HWY_FLATTEN void update_run(const Rule& shared_rule, const UpdateOperands& operands,
                                         int64_t offset, const T* gradient, int64_t count,
                                         bool exceeds_caches) {
  using V = PackOf<T>;
  const Rule rule = shared_rule;  // A local copy can stay in registers.
  const auto slot = [&](const Tensor& state) {
    return state.defined() ? state.data_ptr<ComputeType<T>>() + offset : nullptr;
  };
  T* const parameter = operands.parameter.data_ptr<T>() + offset;
  auto* const first = slot(operands.state[0]);
  auto* const second = slot(operands.state[1]);
  auto* const third = slot(operands.state[2]);
  auto* const rounded = operands.rounded.defined() ? operands.rounded.data_ptr<BFloat16>() + offset : nullptr;
  const bool bypasses = exceeds_caches && rounded != nullptr &&
                        reinterpret_cast<uintptr_t>(rounded) % (kPackSize * sizeof(BFloat16)) == 0;
  const V scale(operands.gradient_scale.defined() ? *operands.gradient_scale.data_ptr<double>() : 1);

  for_each_pack<T>(count, [&](int64_t i, auto lanes) {
    // The processor by itself does not fetch this many streams far enough ahead.
    const auto fetch_ahead = [i](const auto*... streams) {
      ((streams != nullptr ? __builtin_prefetch(streams + i + kLookAhead) : void()), ...);
    };
    fetch_ahead(parameter, gradient, first, second, third, bypasses ? nullptr : rounded);
    functors::UpdateState<V> state{V(0), V(0), V(0)};
    if (first != nullptr) state.first = lanes.load(first + i);
    if (second != nullptr) state.second = lanes.load(second + i);
    if (third != nullptr) state.third = lanes.load(third + i);
    V value = lanes.load(parameter + i);
    rule(value, scale * lanes.load(gradient + i), state);
    lanes.store(parameter + i, value);
    if constexpr (std::is_same_v<T, float>) {
      if (rounded != nullptr) bypasses ? lanes.stream(rounded + i, value) : lanes.store(rounded + i, value);
    }
    if (first != nullptr) lanes.store(first + i, flushed(state.first));
    if (second != nullptr) lanes.store(second + i, flushed(state.second));
    if (third != nullptr) lanes.store(third + i, flushed(state.third));
  });
  if (bypasses) hwy::FlushStream();
}

template <template <class> class Rule, class Settings>
void update(Device device, std::span<const UpdateOperands> tensors, const Settings& settings) {
  const bool exceeds_caches = total_size(tensors) > kMostCachedElements;
  for_each_piece(device, tensors, kUpdateCost, [&](size_t index, int64_t begin, int64_t end) {
    const UpdateOperands& operands = tensors[index];
    visit_floating(operands.parameter.dtype(), [&]<class T> {
      const Rule<PackOf<T>> rule(settings, operands.step, operands.rows.defined());
      const T* gradient = operands.gradient.data_ptr<T>();
      if (!operands.rows.defined())
        return update_run(rule, operands, begin, gradient + begin, end - begin, exceeds_caches);

      const int64_t* rows = operands.rows.data_ptr<int64_t>();
      const int64_t width = extent_of(operands).grain;
      for (int64_t i = begin / width; i < end / width; ++i) {
        update_run(rule, operands, rows[i] * width, gradient + i * width, width, /*exceeds_caches=*/false);
      }
    });
  });
}

void sgd_update(Device device, std::span<const UpdateOperands> tensors,
                const functors::SgdSettings& settings) {
  update<functors::SgdRule>(device, tensors, settings);
}

void adam_update(Device device, std::span<const UpdateOperands> tensors,
                 const functors::AdamSettings& settings) {
  update<functors::AdamRule>(device, tensors, settings);
}

void rmsprop_update(Device device, std::span<const UpdateOperands> tensors,
                    const functors::RmspropSettings& settings) {
  update<functors::RmspropRule>(device, tensors, settings);
}

void adagrad_update(Device device, std::span<const UpdateOperands> tensors,
                    const functors::AdagradSettings& settings) {
  update<functors::AdagradRule>(device, tensors, settings);
}

void sum_of_squares(const Tensor& total, std::span<const Tensor> tensors) {
  std::vector<int64_t> first_block = {0};
  for (const Tensor& tensor : tensors)
    first_block.push_back(first_block.back() + ceil_div(tensor.numel(), kUpdateBlock));
  std::vector<double> sums(first_block.back());

  for_each_piece(total.device(), tensors, 1, [&](size_t index, int64_t begin, int64_t end) {
    visit_floating(tensors[index].dtype(), [&]<class T> {
      const T* data = tensors[index].data_ptr<T>();
      for (int64_t start = begin; start < end; start += kUpdateBlock) {
        sums[first_block[index] + start / kUpdateBlock] =
            sum_over<T>(std::min(kUpdateBlock, end - start), [&](int64_t i, auto lanes) {
              const PackOf<T> x = lanes.load(data + start + i);
              return x * x;
            });
      }
    });
  });
  *total.data_ptr<double>() = std::accumulate(sums.begin(), sums.end(), 0.0);
}

void scale_all(const Tensor& factor, std::span<const Tensor> tensors) {
  const double value = *factor.data_ptr<double>();
  if (value == 1) return;
  for_each_piece(factor.device(), tensors, 1, [&](size_t index, int64_t begin, int64_t end) {
    visit_floating(tensors[index].dtype(), [&]<class T> {
      T* data = tensors[index].data_ptr<T>() + begin;
      const PackOf<T> scale(value);
      for_each_pack<T>(end - begin,
                       [&](int64_t i, auto lanes) { lanes.store(data + i, scale * lanes.load(data + i)); });
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(sgd_update);
RAMET_REGISTER_SIMD_KERNEL(adam_update);
RAMET_REGISTER_SIMD_KERNEL(rmsprop_update);
RAMET_REGISTER_SIMD_KERNEL(adagrad_update);
RAMET_REGISTER_SIMD_KERNEL(sum_of_squares);
RAMET_REGISTER_SIMD_KERNEL(scale_all);
}  // namespace ramet::cpu
#endif
