#pragma once

#include <ramet/core/memory.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace ramet {

class Tensor;
struct CompressedMatrix;

/// One device's memory. Freed blocks wait in lists by size, so a loop that repeats its sizes soon stops
/// asking the system for anything. The block freed last is reused first, while it is still in cache.
class Allocator {
 public:
  static constexpr int64_t kAlignment = 64;

  struct Block {
    void* data = nullptr;
    int64_t size = 0;
    uint64_t users =
        0;  // For an asynchronous back end: a bit for each stream that may still be using the block.
  };

  explicit Allocator(Device device) : device_(device) {}
  virtual ~Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  Block allocate(int64_t bytes);
  void deallocate(Block block);

  MemoryStats stats() const;
  void reset_peak();
  void empty_cache();

 protected:
  /// Nothing if the device is out of memory.
  virtual std::optional<void*> system_allocate(int64_t bytes) = 0;
  virtual void system_free(void* block, int64_t bytes) = 0;
  /// The end of the message when memory runs out.
  virtual std::string capacity() const { return ""; }

 private:
  /// The list of the smallest cached blocks that may stand in for one of `size`; null if there is none.
  std::vector<Block>* larger_cached(int64_t size);
  /// Frees the largest cached block, if that is below `size`.
  void release_outgrown(int64_t size);
  void* allocate_new(int64_t size);
  void release_cached();

  Device device_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<Block>> cached_;
  MemoryStats stats_;
};

namespace detail {

/// The memory behind a tensor and its views.
class Storage {
 public:
  Storage(Allocator& allocator, int64_t bytes) : Storage(allocator, allocator.allocate(bytes), bytes) {}
  /// Over memory that somebody else owns.
  Storage(void* data, int64_t bytes, std::shared_ptr<const void> owner)
      : data_(data), bytes_(bytes), owner_(std::move(owner)) {}
  ~Storage() {
    if (allocator_ != nullptr) allocator_->deallocate({data_, block_size_, users_});
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return allocator_ == nullptr; }
  std::atomic<uint64_t>& users() { return users_; }

  /// If set, it computes the first content again. See `autograd::remake_instead_of_saving`.
  std::function<Tensor()> remake;
  /// If set, it holds the values, and there is no `data`: see core/compressed.h.
  std::shared_ptr<const CompressedMatrix> compressed;

 private:
  Storage(Allocator& allocator, Allocator::Block block, int64_t bytes)
      : data_(block.data),
        users_(block.users),
        bytes_(bytes),
        block_size_(block.size),
        allocator_(&allocator) {}

  void* data_;
  std::atomic<uint64_t> users_ = 0;
  int64_t bytes_;
  int64_t block_size_ = 0;
  Allocator* allocator_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace detail
}  // namespace ramet
