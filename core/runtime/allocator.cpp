#include <ramet/core/check.h>
#include <ramet/core/kernels/factories.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/runtime/varying_sizes.h>

#include <algorithm>
#include <bit>

namespace ramet {
namespace {

constinit thread_local VaryingSizesGuard* varying_sizes = nullptr;

/// Eight sizes for each power of two: near sizes share blocks, and at most an eighth of a block is wasted.
int64_t block_size(int64_t bytes) {
  const auto eighth = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  const int64_t step = std::max(eighth, Allocator::kAlignment);
  return (bytes + step - 1) / step * step;
}

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Allocator::Block Allocator::allocate(int64_t bytes) {
  if (bytes == 0) return {};
  const int64_t size = block_size(bytes);
  const std::scoped_lock lock(mutex_);
  std::vector<Block>* cached = &cached_[size];
  if (cached->empty()) {
    const bool borrows = varying_sizes != nullptr && varying_sizes->lender_ == this;
    cached = borrows ? larger_cached(size) : nullptr;
    if (borrows && cached == nullptr) release_outgrown(size);
  }
  const Block block = cached != nullptr ? cached->back() : Block{allocate_new(size), size};
  if (cached != nullptr) cached->pop_back();
  stats_.allocated_bytes += block.size;
  stats_.peak_allocated_bytes = std::max(stats_.peak_allocated_bytes, stats_.allocated_bytes);
  return block;
}

std::vector<Allocator::Block>* Allocator::larger_cached(int64_t size) {
  // A small tensor must not take the block that a large one is about to need.
  constexpr int64_t kMostOversize = 16;
  for (int64_t larger = size; larger / kMostOversize < size; larger = block_size(larger + 1)) {
    const auto found = cached_.find(larger);
    if (found != cached_.end() && !found->second.empty()) return &found->second;
  }
  return nullptr;
}

void Allocator::release_outgrown(int64_t size) {
  int64_t outgrown = 0;
  for (const auto& [other, blocks] : cached_) {
    if (!blocks.empty()) outgrown = std::max(outgrown, other);
  }
  if (outgrown == 0 || outgrown > size) return;
  system_free(cached_[outgrown].back().data, outgrown);
  cached_[outgrown].pop_back();
  stats_.reserved_bytes -= outgrown;
}

void* Allocator::allocate_new(int64_t size) {
  // Sizes that keep changing would otherwise leave a block of every size behind.
  constexpr int64_t kAlwaysKept = int64_t{256} << 20;
  const int64_t idle = stats_.reserved_bytes - stats_.allocated_bytes;
  if (idle > kAlwaysKept && idle / 3 > stats_.peak_allocated_bytes) release_cached();

  std::optional<void*> block = system_allocate(size);
  if (!block) {
    release_cached();
    block = system_allocate(size);
  }
  if (!block) {
    fail<OutOfMemoryError>("out of memory on {}: {:.1f} MiB more were needed, with {:.1f} MiB in use{}",
                           device_, mebibytes(size), mebibytes(stats_.allocated_bytes), capacity());
  }
  stats_.reserved_bytes += size;
  ++stats_.system_allocations;
  return *block;
}

void Allocator::deallocate(Block block) {
  if (block.size == 0) return;
  const std::scoped_lock lock(mutex_);
  cached_[block.size].push_back(block);
  stats_.allocated_bytes -= block.size;
}

void Allocator::release_cached() {
  for (auto& [size, blocks] : cached_) {
    for (const Block& block : blocks) system_free(block.data, size);
    blocks.clear();
  }
  stats_.reserved_bytes = stats_.allocated_bytes;
}

MemoryStats Allocator::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak_allocated_bytes = stats_.allocated_bytes;
}

void Allocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  release_cached();
}

VaryingSizesGuard::VaryingSizesGuard(int64_t& largest_scale)
    : largest_scale_(largest_scale), current_(varying_sizes, this) {}

void VaryingSizesGuard::start_round(Device device, int64_t scale) {
  if (varying_sizes == nullptr) return;
  Allocator& allocator = kernels::allocator(device);
  // In a larger round, each tensor would take a block that was meant for the next larger one.
  const bool is_largest = scale > varying_sizes->largest_scale_;
  varying_sizes->lender_ = is_largest ? nullptr : &allocator;
  if (!is_largest) return;
  varying_sizes->largest_scale_ = scale;
  allocator.empty_cache();
}

MemoryStats memory_stats(Device device) { return kernels::allocator(device).stats(); }
void reset_peak_memory_stats(Device device) { kernels::allocator(device).reset_peak(); }
void empty_cache(Device device) { kernels::allocator(device).empty_cache(); }

}  // namespace ramet
