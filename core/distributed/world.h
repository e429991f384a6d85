#pragma once

#include <ramet/core/distributed/mpi_library.h>
#include <ramet/core/distributed/timeout.h>
#include <ramet/core/tensor.h>

#include <exception>
#include <mutex>

namespace ramet::distributed {

/// This process's connection to the others. One thread uses it at a time, but any may call `start_transfers`,
/// `announce` and `poll_alarms` meanwhile. After a failure here or in another process, every wait throws.
class World {
 public:
  /// Throws to end a wait early.
  using Interruption = std::function<void()>;
  /// A contiguous tensor on a `cpu:N`, on its way to or from another process.
  struct Message {
    int process;
    int tag;
    Tensor tensor;
  };

  /// Connects on the first call. Null if this process was started alone.
  static World* join();
  /// The same, but null before `join`.
  static World* joined();

  int rank() const { return place_.rank; }
  int count() const { return place_.count; }
  void set_timeout(double seconds) { timeout_seconds_ = seconds; }
  /// Says how many threads of each process wait for these calls. Returns whether this machine has a core for
  /// each of them, so that waiting may keep one busy.
  bool expect_threads(int threads);

  std::vector<std::string> exchange(std::string_view message, const Interruption& interruption = {});
  /// Of a contiguous tensor on a `cpu:N`, in place.
  void start_sum(const Tensor& tensor);
  void finish_sums(const Interruption& interruption);
  /// Between two processes, the messages with one tag keep their order.
  void start_transfers(const std::vector<Message>& sends, const std::vector<Message>& receives);
  /// Completes those of all threads, which start no others meanwhile.
  void finish_transfers(const Interruption& interruption);

  /// Makes the other processes throw `error`, unless there has been a failure before.
  void announce(const std::exception_ptr& error);
  /// Moves alarms on, in both directions. Throws if there has been a failure.
  void poll_alarms();

 private:
  explicit World(Mpi& mpi) : mpi_(mpi), place_(mpi.place()) { expect_threads(1); }

  /// Fills `gathered_` with `sizes[i]` bytes from process `i`.
  void gather(std::string_view own, std::vector<int> sizes, const Interruption& interruption);
  void await(Mpi::Channel channel, const Interruption& interruption);
  /// Returns whether `done` became true in time.
  bool poll(double seconds, const std::function<bool()>& done) const;
  /// The caller holds the lock.
  void throw_if_failed() const;
  /// At the exit of the process.
  void leave();

  Mpi& mpi_;
  Mpi::Place place_;
  double timeout_seconds_ = 600;
  bool has_cores_to_spare_ = true;

  std::mutex mutex_;   // For each call of MPI, and for the alarm.
  std::string alarm_;  // Of the first failure.
  bool failed_here_ = false;

  // MPI may use these for as long as the process lives, if a wait was cut short.
  std::string gathered_;
  std::vector<int> sizes_;
  std::vector<int> offsets_;
  std::vector<Tensor> summing_;
  std::vector<Tensor> travelling_;
};

/// What the exception says.
std::string message_of(const std::exception_ptr& error);

}  // namespace ramet::distributed
