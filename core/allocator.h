#pragma once

#include <ramet/core/memory.h>

#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace ramet {

/// One device's memory. Freed blocks wait in lists by size, so a loop that repeats its sizes soon stops
/// asking the system for anything. The block freed last is reused first, while it is still in cache.
class Allocator {
 public:
  static constexpr int64_t kAlignment = 64;

  explicit Allocator(Device device) : device_(device) {}
  virtual ~Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  void* allocate(int64_t bytes);
  /// `bytes` is what was asked for.
  void deallocate(void* block, int64_t bytes);

  MemoryStats stats() const;
  void reset_peak();
  void empty_cache();

 protected:
  /// Nothing if the device is out of memory.
  virtual std::optional<void*> system_allocate(int64_t bytes) = 0;
  virtual void system_free(void* block, int64_t bytes) = 0;

 private:
  void* allocate_new(int64_t size);
  void release_cached();

  Device device_;
  mutable std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<void*>> cached_;
  MemoryStats stats_;
};

namespace detail {

/// The memory behind a tensor and its views.
class Storage {
 public:
  Storage(Allocator& allocator, int64_t bytes)
      : data_(allocator.allocate(bytes)), bytes_(bytes), allocator_(&allocator) {}
  /// Over memory that somebody else owns.
  Storage(void* data, int64_t bytes, std::shared_ptr<const void> owner)
      : data_(data), bytes_(bytes), owner_(std::move(owner)) {}
  ~Storage() {
    if (allocator_ != nullptr) allocator_->deallocate(data_, bytes_);
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  bool is_borrowed() const { return allocator_ == nullptr; }

 private:
  void* data_;
  int64_t bytes_;
  Allocator* allocator_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace detail
}  // namespace ramet
