#pragma once

// The state behind the simulated runtime. One lock covers all of it, and the work that devices do.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

/// Work runs only when the host waits for it, or for something that depends on it.
struct CUstream_st {  // NOLINT(readability-identifier-naming)
  int device = 0;
  bool destroyed = false;
  uint64_t finished = 0;
  std::deque<std::function<void()>> pending = {};
  /// Takes the work in place of `pending` during a capture.
  std::optional<std::vector<std::function<void()>>> captured = {};
  bool capture_is_spoilt = false;

  uint64_t submitted() const { return finished + pending.size(); }
};

namespace ramet::simulator {

/// Fresh memory is full of it: NaN as any real type, and -1 as an index.
inline constexpr unsigned char kPoison = 0xFF;
inline constexpr int kAllDevices = -1;

struct Gpu {
  size_t total_bytes = 0;
  size_t used_bytes = 0;
  bool faulted = false;
  bool has_context = false;
  std::map<const void*, size_t> raised_shared_limits = {};  // By kernel.
};

struct CallRecord {
  int64_t count = 0;
  int64_t failing = 0;  // Which call is to fail, counting from 1.
  int64_t hanging = 0;  // Which is never to return.
};

struct Machine {
  std::recursive_mutex mutex;
  std::vector<Gpu> gpus;
  std::deque<CUstream_st> streams;
  std::map<std::string, CallRecord, std::less<>> calls;
  bool reversed = false;
  std::string fault;  // The latest.
};

Machine& machine();
/// The value of an environment variable.
std::string setting(const char* variable, const char* otherwise);
/// The calling thread's.
int& current_device();
bool is_device(int device);
/// Notes that this process has a context on the current device, which takes some hundred MB of a real one.
void make_context();
bool is_stream(cudaStream_t stream);
/// Whether it is a stream that is not being captured. The back end's graphs have no events and no waits.
bool is_running(cudaStream_t stream);

/// The body of a function of the runtime: locks, counts, fails if a test has asked for it, and notes an
/// error.
cudaError_t runtime_call(const char* name, const std::function<cudaError_t()>& body);

/// Queues work that may touch the memory of the device `reach`, or of `kAllDevices`.
void submit(cudaStream_t stream, int reach, std::function<void()> work);
/// Queues a wait until `other` has finished so many pieces of work.
void submit_wait(cudaStream_t stream, cudaStream_t other, uint64_t position);
cudaError_t finish_stream(cudaStream_t stream);
/// Runs all that the device's streams hold.
cudaError_t finish_device(int device);

/// While it lives, this thread may touch the memory of the device `reach`, or of `kAllDevices`.
class MemoryAccess {
 public:
  explicit MemoryAccess(int reach);
  ~MemoryAccess();
  MemoryAccess(const MemoryAccess&) = delete;
  MemoryAccess& operator=(const MemoryAccess&) = delete;
};

/// Pages that only work on `device` may touch, and that end where a forbidden one begins.
std::byte* map_device_pages(int device, size_t bytes);
void unmap_device_pages(std::byte* first, size_t bytes);

bool is_pinned_memory(const void* address, size_t bytes);

}  // namespace ramet::simulator
