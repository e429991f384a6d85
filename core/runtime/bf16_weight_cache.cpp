#include <ramet/core/op.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/runtime/bf16_weight_cache.h>
#include <ramet/core/strides.h>

namespace ramet {
namespace {

constinit thread_local Bf16WeightCache* current_copies = nullptr;
constinit thread_local bool avoids_copies = false;

/// No weight ever has this version.
constexpr uint64_t kOutdated = UINT64_MAX;

bool is_whole(const Tensor& view, const Tensor& weight) {
  return view.numel() == weight.numel() && is_dense(view);
}

}  // namespace

Bf16WeightCache::Guard::Guard(Bf16WeightCache& copies) : ScopedValue(current_copies, &copies) {
  // A CUDA graph reads them without asking.
  for (auto& [storage, entry] : copies.entries_) {
    if (entry.copy.defined()) entry.refresh();
  }
}

Bf16WeightCache::Bf16WeightCache(const std::vector<Tensor>& weights) {
  for (const Tensor& weight : weights) {
    if (weight.dtype() != kFloat32 || weight.is_sparse() || !is_dense(weight)) continue;
    const detail::Storage* storage = weight.impl().storage.get();
    if (storage->bytes() == weight.nbytes()) entries_.emplace(storage, Entry{weight.detach()});
  }
}

void Bf16WeightCache::Entry::refresh() {
  if (copy.defined() && version == weight.version()) return;
  if (!copy.defined()) copy = empty_strided(weight.sizes(), weight.strides(), {kBFloat16, weight.device()});
  copy.copy_(weight);
  version = weight.version();
}

Bf16WeightCache::Entry* Bf16WeightCache::find(const Tensor& x) {
  if (current_copies == nullptr) return nullptr;
  const auto found = current_copies->entries_.find(x.impl().storage.get());
  if (found == current_copies->entries_.end()) return nullptr;
  // After `set_data`, another tensor may write to this memory under a version of its own.
  return found->second.weight.impl().version == x.impl().version ? &found->second : nullptr;
}

Tensor Bf16WeightCache::convert(const Tensor& x, DType dtype) {
  Entry* entry = dtype == kBFloat16 && x.dtype() == kFloat32 ? find(x) : nullptr;
  if (entry == nullptr) return x.detach().to(dtype);
  entry->refresh();
  return alias(entry->copy, x.sizes(), x.strides(), x.impl().offset);
}

Tensor Bf16WeightCache::for_update(const Tensor& weight) {
  Entry* entry = find(weight);
  if (entry == nullptr) return {};
  if (!is_whole(weight, entry->weight)) entry->version = kOutdated;
  // A sparse update rewrites only some rows, so the rest must be right already.
  return entry->version == weight.version() ? entry->copy : Tensor();
}

void Bf16WeightCache::updated(const Tensor& weight) {
  Entry* entry = find(weight);
  if (entry == nullptr || !entry->copy.defined()) return;
  mark_written(entry->copy);
  const bool is_current = entry->version != kOutdated && is_whole(weight, entry->weight);
  entry->version = is_current ? weight.version() : kOutdated;
}

NoWeightCopiesGuard::NoWeightCopiesGuard() : ScopedValue(avoids_copies, true) {}

Tensor weight_to_save(const Tensor& weight, const Tensor& factor) {
  return avoids_copies && factor.dtype() != weight.dtype() ? weight.detach() : factor;
}

}  // namespace ramet
