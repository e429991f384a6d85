#include <ramet/core/tensor_making.h>
#include <ramet/nn/detail/overlapping_views.h>

#include <algorithm>
#include <map>
#include <span>
#include <unordered_set>

namespace ramet::nn {
namespace {

/// One past a tensor's last element, counted from the start of its storage.
int64_t end_of(const Tensor& tensor) {
  int64_t end = tensor.storage_offset() + 1;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) end += (tensor.size(dim) - 1) * tensor.stride(dim);
  return end;
}

}  // namespace

std::unordered_map<const void*, Tensor> convert_overlapping(
    const std::vector<MemberTensor>& members, const std::function<Tensor(const Tensor&)>& convert) {
  std::map<std::pair<const void*, DType>, std::vector<Tensor>> by_storage;
  std::unordered_set<const void*> seen;
  for (const MemberTensor& member : members) {
    const Tensor& tensor = member.tensor;
    if (!tensor.is_sparse() && tensor.numel() > 0 && seen.insert(tensor.id()).second)
      by_storage[{tensor.impl().storage.get(), tensor.dtype()}].push_back(tensor);
  }

  std::unordered_map<const void*, Tensor> converted;
  for (auto& [storage, views] : by_storage) {
    std::ranges::sort(views, {}, &Tensor::storage_offset);
    for (size_t first = 0, last = 0; first < views.size(); first = last) {
      const int64_t start = views[first].storage_offset();
      int64_t end = end_of(views[first]);
      for (last = first + 1; last < views.size() && views[last].storage_offset() < end; ++last)
        end = std::max(end, end_of(views[last]));
      if (last - first == 1) continue;
      const Tensor flat = convert(alias(views[first], end - start, 1, start));
      for (const Tensor& view : std::span(views).subspan(first, last - first)) {
        converted[view.id()] =
            alias(flat, view.sizes(), view.strides(), flat.storage_offset() + view.storage_offset() - start);
      }
    }
  }
  return converted;
}

}  // namespace ramet::nn
