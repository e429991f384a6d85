#pragma once

// What carries a `Communicator`'s tensors: NCCL, or host memory and MPI.

#include <ramet/core/kernels/dispatch.h>

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace ramet::distributed {

struct Parcel {
  int peer;  ///< A rank among all replicas, and never one's own.
  Tensor tensor;
};

/// The k-th send from one replica to another goes into the k-th receive of that other from it, which has the
/// same dtype and number of elements. A tensor may be sent to several peers.
struct Transfers {
  std::vector<Parcel> sends = {};
  std::vector<Parcel> receives = {};
};

/// One replica's end. The `Communicator` has checked that all replicas make the same calls in the same order,
/// with tensors that are contiguous, not empty, on the replica's device, and alike in dtype and size.
///
/// A collective starts after what the calling thread has already asked of the device, and runs beside what it
/// asks next. The transport holds on to its tensors, and the caller leaves them alone, until `wait`.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Sums float32, float64 or int64 in place, to the same bits on every replica.
  virtual void all_reduce(const Tensor& tensor) = 0;
  /// `all` takes every replica's `own`, in the order of rank. Any dtype.
  virtual void all_gather(const Tensor& all, const Tensor& own) = 0;
  /// Any dtype.
  virtual void broadcast(const Tensor& tensor, int root) = 0;
  /// Any dtype. It counts as a collective, so a replica with nothing to send or receive calls it too.
  virtual void transfer(const Transfers& transfers) = 0;
  /// Puts the calling thread's later ops after every collective started so far. On a GPU it holds up the
  /// stream and not the host.
  virtual void wait() = 0;

  // Other threads call these two, at any time. Both may block.

  /// Called ten times a second. Throws if a collective has failed, or has run for longer than the timeout.
  virtual void check_health() {}
  /// Ends the collectives under way, so that no thread stays blocked on the device. Later ones throw. Sums
  /// that it cuts short may complete with wrong values, also on other replicas, and it may wait for those to
  /// abort too.
  virtual void abort() noexcept {}
};

struct Membership {
  std::string group_id;  ///< From `kernels::new_group_id` on rank 0.
  int rank = 0;
  int size = 1;
  double timeout_seconds = 0;
  /// Whether another replica has failed, so that waiting for it is in vain.
  std::function<bool()> is_abandoned;
  /// Gets the error if joining fails, ahead of the abort that follows.
  std::function<void(const std::exception_ptr&)> report_failure = {};
};

struct NcclSettings {
  /// Whether a GPU may run the collectives of two groups side by side, given that all start them in one
  /// order.
  bool groups_may_overlap = false;
};

}  // namespace ramet::distributed

namespace ramet::kernels {

/// Equal for two devices, also of different processes, exactly when they are one GPU. Empty if NCCL is
/// missing, in which case tensors travel through host memory. It makes no context on the GPU.
inline constinit Kernel<std::string(Device device)> gpu_identity{"gpu_identity"};

/// Sets the variables that NCCL reads, once for the process. `join_group` does so too, but the environment is
/// best changed before the replicas' threads start.
inline constinit Kernel<distributed::NcclSettings(Device device)> configure_nccl{"configure_nccl"};

/// The bytes by which the members of a new group find each other.
inline constinit Kernel<std::string(Device device)> new_group_id{"new_group_id"};

/// Every member calls it on its own thread, each for another GPU. It returns once all have.
inline constinit Kernel<std::unique_ptr<distributed::Transport>(Device device,
                                                                const distributed::Membership& membership)>
    join_group{"join_group"};

}  // namespace ramet::kernels
