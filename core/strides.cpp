#include <ramet/core/strides.h>

#include <algorithm>
#include <numeric>

namespace ramet {
namespace {

Dims ascending(size_t count) {
  Dims dims = Dims::filled(count, 0);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

}  // namespace

Dims strides_in_order(const Dims& sizes, const Dims& order) {
  Dims strides = sizes;
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    // Sizes that overflow are refused later, or belong to an empty tensor, whose strides do not matter.
    if (__builtin_mul_overflow(stride, std::max<int64_t>(sizes[order[i]], 1), &stride)) stride = 1;
  }
  return strides;
}

Dims dense_strides(const Dims& sizes, MemoryFormat format) {
  Dims order = ascending(sizes.size());
  if (format == MemoryFormat::ChannelsLast && sizes.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return strides_in_order(sizes, order);
}

Dims memory_order(const Dims& sizes, const Dims& strides) {
  Dims order = ascending(sizes.size());
  // An insertion sort, since std::stable_sort would allocate. Strides tie only where a size is 1.
  const auto before = [&](int64_t a, int64_t b) {
    return strides[a] != strides[b] ? strides[a] > strides[b] : sizes[a] > 1 && sizes[b] == 1;
  };
  for (size_t i = 1; i < order.size(); ++i) {
    for (size_t j = i; j > 0 && before(order[j], order[j - 1]); --j) std::swap(order[j], order[j - 1]);
  }
  return order;
}

Dims dense_strides_like(const Tensor& tensor) {
  if (tensor.is_sparse() || repeats_elements(tensor)) return dense_strides(tensor.sizes());
  return strides_in_order(tensor.sizes(), memory_order(tensor.sizes(), tensor.strides()));
}

bool same_strides(const Dims& sizes, const Dims& a, const Dims& b) {
  if (std::ranges::find(sizes, 0) != sizes.end()) return true;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != 1 && a[i] != b[i]) return false;
  }
  return true;
}

bool is_dense(const Tensor& tensor) {
  return !tensor.is_sparse() && same_strides(tensor.sizes(), tensor.strides(), dense_strides_like(tensor));
}

bool repeats_elements(const Tensor& tensor) {
  // Each step must clear all that the smaller steps reach, which the windows of `unfold` may not.
  const Dims& sizes = tensor.sizes();
  const Dims& strides = tensor.strides();
  for (size_t i = 0; i < strides.size(); ++i) {
    if (sizes[i] <= 1) continue;
    int64_t reach = 0;
    for (size_t j = 0; j < strides.size() && tensor.numel() > 0; ++j) {
      if (j != i && strides[j] <= strides[i]) reach += (sizes[j] - 1) * strides[j];
    }
    if (strides[i] <= reach) return true;
  }
  return false;
}

std::optional<Dims> broadcast_sizes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) return std::nullopt;
  }
  return result;
}

Dims broadcast_strides(const Tensor& tensor, const Dims& sizes) {
  Dims strides = Dims::filled(sizes.size(), 0);
  const size_t added = sizes.size() - tensor.sizes().size();
  for (size_t i = added; i < sizes.size(); ++i) {
    if (tensor.sizes()[i - added] == sizes[i]) strides[i] = tensor.strides()[i - added];
  }
  return strides;
}

std::optional<Dims> view_strides(const Tensor& tensor, const Dims& sizes) {
  if (tensor.is_contiguous()) return dense_strides(sizes);

  // From the innermost dimension outwards, each new one is cut from a run of evenly spaced elements.
  const Dims& old_sizes = tensor.sizes();
  const Dims& old_strides = tensor.strides();
  Dims strides = sizes;
  size_t unused = old_sizes.size();
  int64_t run = 1;
  int64_t stride = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    while (run % sizes[i] != 0) {
      --unused;
      if (old_sizes[unused] == 1) continue;
      if (run == 1) stride = old_strides[unused];
      if (old_strides[unused] != stride * run) return std::nullopt;
      run *= old_sizes[unused];
    }
    strides[i] = stride;
    stride *= sizes[i];
    run /= sizes[i];
  }
  return strides;
}

}  // namespace ramet
