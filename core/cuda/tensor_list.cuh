#pragma once

// Many tensors in one launch. Their addresses go to the GPU as a table, and each block takes a piece of one.

#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/tensor_making.h>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {

template <class Item>
struct ListEntry {
  Item item;
  int64_t size;
  int64_t first_block;
  bool packed;  // Whether its memory takes accesses of `kListLanes` elements.
};

inline constexpr int kListLanes = 4;
inline constexpr int64_t kPieceSize = int64_t{4} * kListLanes * kBlockSize;

template <class Item>
struct ListTable {
  const ListEntry<Item>* entries;
  int64_t count;

  /// Calls `body(item, offset, lanes)` for this thread's share of its block's piece, where `lanes` is an
  /// `integral_constant`.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    int64_t first = 0;
    for (int64_t last = count - 1; first < last;) {
      const int64_t middle = (first + last + 1) / 2;
      if (entries[middle].first_block <= blockIdx.x) {
        first = middle;
      } else {
        last = middle - 1;
      }
    }
    const ListEntry<Item> entry = entries[first];
    const int64_t begin = (blockIdx.x - entry.first_block) * kPieceSize;
    const int64_t end = std::min(begin + kPieceSize, entry.size);
    const int64_t packed_end = entry.packed ? end / kListLanes * kListLanes : begin;
    for (int64_t i = begin + threadIdx.x * kListLanes; i < packed_end; i += kBlockSize * kListLanes) {
      body(entry.item, i, std::integral_constant<int, kListLanes>());
    }
    for (int64_t i = packed_end + threadIdx.x; i < end; i += kBlockSize)
      body(entry.item, i, std::integral_constant<int, 1>());
  }
};

template <class Item>
class TensorList {
 public:
  void add(const Item& item, int64_t size, bool packed) {
    if (size == 0) return;
    entries_.push_back({item, size, blocks_, packed});
    blocks_ += ceil_div(size, kPieceSize);
  }

  int64_t blocks() const { return blocks_; }

  /// The kernel's first parameter is a `ListTable<Item>`.
  template <class Kernel, class... Arguments>
  void launch(Queue& queue, Kernel kernel, size_t shared_bytes, const Arguments&... arguments) {
    if (entries_.empty()) return;
    const auto bytes = static_cast<int64_t>(entries_.size() * sizeof(ListEntry<Item>));
    const Tensor table = empty_strided(bytes, 1, {kUInt8, queue.device()});
    kernels::copy(queue.device(), table, from_blob(entries_.data(), bytes, {kUInt8, Device(kCPU)}));
    cuda::launch(queue, kernel, {blocks_, kBlockSize, shared_bytes},
                 ListTable<Item>{queue.use<ListEntry<Item>>(table), std::ssize(entries_)}, arguments...);
  }

 private:
  std::vector<ListEntry<Item>> entries_;
  int64_t blocks_ = 0;
};

/// Calls `body.template operator()<T>()` for each floating element type.
template <class Body>
void for_each_floating(const Body& body) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) visit_floating(dtype, body);
}

}  // namespace ramet::cuda
