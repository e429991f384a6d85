#pragma once

// What the core and the library that links MPI know of each other.

#include <ramet/core/dtype.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ramet::distributed {

/// No call but `finalize` waits, so that the caller can watch for timeouts and for others' failures. One
/// thread calls at a time. Buffers must stay valid until their channel is idle.
class Mpi {
 public:
  /// Each has an order of its own.
  enum class Channel : uint8_t { Messages, Sums, Transfers, Farewell };
  struct Place {
    int rank = 0;
    int count = 1;
    int count_on_machine = 1;
  };

  virtual ~Mpi() = default;

  virtual Place place() const = 0;
  /// On `Messages`: process `i` supplies the `sizes[i]` bytes at `offsets[i]` of `all`, and gets the rest.
  virtual void start_gather(char* all, std::span<const int> sizes, std::span<const int> offsets) = 0;
  /// On `Sums`, in place.
  virtual void start_sum(void* values, int64_t count, DType dtype) = 0;
  /// On `Transfers`. Between two processes, those with one tag match in the order of their starts.
  virtual void start_send(const void* data, int64_t bytes, int process, int tag) = 0;
  virtual void start_receive(void* data, int64_t bytes, int process, int tag) = 0;
  /// On `Farewell`: a barrier.
  virtual void start_farewell() = 0;
  /// Moves the channel's work on, and says whether all of it is done.
  virtual bool is_idle(Channel channel) = 0;

  /// To every other process, once at most.
  virtual void send_alarm(std::string_view message) = 0;
  virtual std::optional<std::string> receive_alarm() = 0;

  virtual void finalize() = 0;
  /// Has the launcher end every process.
  virtual void abort(int status) = 0;
};

/// The library exports a function under this name, which initialises MPI.
using StartMpi = Mpi* (*)();
inline constexpr const char* kStartMpiSymbol = "ramet_start_mpi";

}  // namespace ramet::distributed
