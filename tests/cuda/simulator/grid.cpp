// Each warp runs as far as it can before the next one starts, which is the schedule that a missing barrier
// is least likely to survive. Whether it shows depends on the direction, so tests run both.

#include "cuda/simulator/grid.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <optional>
#include <stdexcept>

#include "cuda/simulator/machine.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

// NOLINTBEGIN(readability-identifier-naming)
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace ramet::cuda {
constexpr size_t kSharedGuardBytes = 1024;
alignas(16) unsigned char block_memory[simulator::kMaxSharedBytes + kSharedGuardBytes];  // See launch.cuh.
}  // namespace ramet::cuda

namespace ramet::simulator {
namespace {

namespace context = boost::context;

/// Gives each thread of a block the stack that it had in the block before.
struct KeptStack {
  unsigned thread;

  context::stack_context allocate() const {
    static std::array<context::stack_context, kMaxThreads> stacks;
    context::stack_context& stack = stacks[thread];
    if (stack.sp == nullptr) {
      stack = context::protected_fixedsize_stack(size_t{256} << 10).allocate();
      const size_t offset = thread % 16 * 256;  // Else all would compete for the same cache lines.
      stack.sp = static_cast<char*>(stack.sp) - offset;
      stack.size -= offset;
    }
    // A fiber's outermost frames never return, so their marks would meet the next fiber.
    ASAN_UNPOISON_MEMORY_REGION(static_cast<char*>(stack.sp) - stack.size, stack.size);
    return stack;
  }
  void deallocate(context::stack_context& /*stack*/) const {}
};

/// In a block of one warp, a lane's writes to shared memory reach the others only at a barrier. Larger
/// blocks, and larger memories, would take too long to copy.
class LaneMemories {
 public:
  LaneMemories(unsigned threads, size_t bytes)
      : bytes_(threads <= kLanes && bytes <= kMostBytes ? bytes : 0) {}

  /// Starts a block.
  void reset() {
    common_.assign(bytes_, kPoison);
    own_.fill(common_);
  }
  void enter(unsigned thread) const { std::ranges::copy(own_[thread % kLanes], +cuda::block_memory); }
  void leave(unsigned thread) { std::copy_n(+cuda::block_memory, bytes_, own_[thread % kLanes].begin()); }
  void publish() {
    const std::vector<unsigned char> before = common_;
    for (const std::vector<unsigned char>& own : own_) {
      if (own == before) continue;
      for (size_t i = 0; i < bytes_; ++i) {
        if (own[i] != before[i]) common_[i] = own[i];
      }
    }
    own_.fill(common_);
  }

 private:
  static constexpr size_t kMostBytes = 2048;

  size_t bytes_;
  std::vector<unsigned char> common_;
  std::array<std::vector<unsigned char>, kLanes> own_;
};

/// Where a thread has stopped.
struct Stop {
  enum Kind { kEnd, kBarrier, kWarpCall, kWarpBarrier };
  Kind kind = kEnd;
  Site site = {};

  bool operator==(const Stop& other) const {
    return kind == other.kind && site.line() == other.site.line() && site.column() == other.site.column();
  }
  std::string str() const {
    if (kind == kEnd) return "has returned";
    return fmt::format("waits for its {} at {}:{}", kind == kBarrier ? "block" : "warp", site.file_name(),
                       site.line());
  }
};

class Block {
 public:
  Block(unsigned threads, size_t shared_bytes, const std::function<void()>& body)
      : threads_(threads), body_(body), fibers_(threads), memories_(threads, shared_bytes) {
    current_ = this;
  }
  /// After a fault, threads are dropped where they stand: AddressSanitizer cannot follow a fiber's unwinding.
  ~Block() {
    for (context::fiber& fiber : fibers_) std::construct_at(&fiber);
    current_ = nullptr;
  }
  static Block& current() { return *current_; }

  void run() {
    const unsigned warps = (threads_ + kLanes - 1) / kLanes;
    Stop first;
    memories_.reset();
    do {
      for (unsigned i = 0; i < warps; ++i) {
        const unsigned warp = in_order(i, warps);
        const Stop stop = run_warp(warp * kLanes, std::min(kLanes, threads_ - warp * kLanes));
        if (i == 0) first = stop;
        if (stop != first) diverged(in_order(0, warps) * kLanes, first, warp * kLanes, stop);
      }
      memories_.publish();
    } while (first.kind == Stop::kBarrier);
  }

  unsigned in_order(unsigned i, unsigned count) const { return reversed_ ? count - 1 - i : i; }

  void wait(const Stop& stop) {
    if (ended_lane_) diverged(*ended_lane_, {}, threadIdx.x, stop);
    stop_ = stop;
    scheduler_ = std::move(scheduler_).resume();
  }

  const uint64_t* exchange(unsigned mask, uint64_t value, const Stop& stop) {
    partial_mask_ |= mask != ~0U;
    std::array<uint64_t, kLanes>& values = values_[round_ % 2];
    values[threadIdx.x % kLanes] = value;
    wait(stop);
    return values.data();
  }

 private:
  /// Runs it to the next barrier or to its end.
  Stop run_warp(unsigned base, unsigned lanes) {
    const unsigned leader = base + in_order(0, lanes);
    const bool starting = !fibers_[leader];
    if (lanes < kLanes) std::memset(values_.data(), kPoison, sizeof(values_));
    Stop stop = resume(leader);
    if (starting && stop.kind == Stop::kEnd) {
      // The others may not wait either, so they need no fibers.
      ended_lane_ = leader;
      for (unsigned i = 1; i < lanes; ++i) {
        threadIdx.x = base + in_order(i, lanes);
        body_();
      }
      ended_lane_.reset();
      return stop;
    }
    while (true) {
      for (unsigned i = 1; i < lanes; ++i) {
        const unsigned thread = base + in_order(i, lanes);
        if (resume(thread) != stop) diverged(leader, stop, thread, stop_);
      }
      if (stop.kind == Stop::kEnd || stop.kind == Stop::kBarrier) return stop;
      if (stop.kind == Stop::kWarpBarrier) memories_.publish();
      if (partial_mask_) throw std::logic_error("a thread " + stop.str() + " without the full mask");
      ++round_;
      stop = resume(leader);
    }
  }

  const Stop& resume(unsigned thread) {
    threadIdx.x = thread;
    context::fiber& fiber = fibers_[thread];
    if (!fiber) {
      fiber = context::fiber(std::allocator_arg, KeptStack{thread}, [this](context::fiber&& scheduler) {
        scheduler_ = std::move(scheduler);
        body_();
        stop_ = {};
        return std::move(scheduler_);
      });
    }
    memories_.enter(thread);
    fiber = std::move(fiber).resume();
    memories_.leave(thread);
    return stop_;
  }

  [[noreturn]] static void diverged(unsigned one, const Stop& its, unsigned other, const Stop& others) {
    throw std::logic_error(fmt::format("the threads of block {} diverge: thread {} {}, while thread {} {}",
                                       blockIdx.x, one, its.str(), other, others.str()));
  }

  static inline Block* current_ = nullptr;

  unsigned threads_;
  const std::function<void()>& body_;
  bool reversed_ = machine().reversed;
  context::fiber scheduler_;
  std::vector<context::fiber> fibers_;
  LaneMemories memories_;
  Stop stop_;                           // Of the thread that ran last.
  std::optional<unsigned> ended_lane_;  // Set while lanes run without fibers.
  bool partial_mask_ = false;
  // Two sets in turn: a lane brings its next value while later lanes have yet to read the last ones.
  std::array<std::array<uint64_t, kLanes>, 2> values_{};
  unsigned round_ = 0;
};

}  // namespace

void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, const std::function<void()>& thread) {
  gridDim = dim3(blocks);
  blockDim = dim3(threads);
  const std::span guard(cuda::block_memory + shared_bytes, cuda::kSharedGuardBytes);
  std::ranges::fill(guard, kPoison);
  Block block(threads, shared_bytes, thread);
  for (unsigned i = 0; i < blocks; ++i) {
    blockIdx.x = block.in_order(i, blocks);
    std::memset(cuda::block_memory, kPoison, shared_bytes);
    block.run();
  }
  if (std::ranges::count(guard, kPoison) != std::ssize(guard)) {
    throw std::logic_error(fmt::format("a kernel wrote past its {} bytes of shared memory", shared_bytes));
  }
}

void meet_block(const Site& site) { Block::current().wait({Stop::kBarrier, site}); }

const uint64_t* meet_warp(unsigned mask, uint64_t value, const Site& site) {
  return Block::current().exchange(mask, value, {Stop::kWarpCall, site});
}

void order_warp(unsigned mask, const Site& site) {
  Block::current().exchange(mask, 0, {Stop::kWarpBarrier, site});
}

}  // namespace ramet::simulator
