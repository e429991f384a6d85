#pragma once

#include <ramet/core/tensor.h>

#include <functional>
#include <memory>
#include <string_view>

namespace ramet {

namespace distributed {
class Member;
}

/// One replica's connection to all the others, in this process and in those that `mpirun` or `srun` started
/// with it. It belongs to that replica's thread.
///
/// Every replica makes the same calls in the same order, with tensors on its own device that are alike in
/// dtype and sizes. Replicas that do not get an error, which quotes each call's `purpose`. Autograd does not
/// follow these calls. On GPUs they return before they have run, as ops do.
class Communicator {
 public:
  /// Of a replica that has no others.
  explicit Communicator(Device device);
  explicit Communicator(std::unique_ptr<distributed::Member> member);
  ~Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  /// From 0 to `size() - 1`, over all processes.
  int rank() const { return rank_; }
  int size() const { return size_; }
  /// From 0, among the replicas of this process.
  int local_rank() const { return local_rank_; }
  Device device() const { return device_; }
  /// What carries the tensors: "NCCL", "MPI" or "host memory". Empty for a lone replica.
  std::string_view transport() const;

  /// Replaces a float32, float64 or int64 tensor with its sum over the replicas. All get the same bits.
  /// Through NCCL it overtakes the sums that `start_all_reduce` has begun.
  void all_reduce(const Tensor& tensor, std::string_view purpose = "all_reduce");
  /// Every replica's tensor, stacked in the order of rank.
  Tensor all_gather(const Tensor& tensor, std::string_view purpose = "all_gather");
  /// Gives every replica the values of the one with rank `root`.
  void broadcast(const Tensor& tensor, int root = 0, std::string_view purpose = "broadcast");

  /// Starts an `all_reduce` of a contiguous tensor that runs beside other work. Leave the tensor alone until
  /// `wait`.
  ///
  /// Where another call has moved tensors since the last `wait`, replicas may reach these starts
  /// at different points between further such calls. Each then begins at the first one by which all have.
  void start_all_reduce(const Tensor& tensor);
  /// Completes every sum that was started.
  void wait(std::string_view purpose = "wait");

  /// Every replica's message, in the order of rank. It involves the hosts only, and waits for no GPU.
  std::vector<std::string> exchange(std::string_view message, std::string_view purpose = "exchange");
  void barrier(std::string_view purpose = "barrier") { exchange({}, purpose); }

  /// Waits for every replica's device, and throws if any replica of any process has failed. A failure ends
  /// the sums under way on GPUs with arbitrary values, so results are safe to save only after this call.
  void synchronize();
  /// Throws if this process knows of a failure. It is no collective call, and waits for nothing.
  void throw_if_failed() const;

  /// `tensor` has an entry for each replica along its first dimension, in float32, float64 or int64. Returns
  /// the sum over the replicas of their entry number `rank()`. It is added in the order of rank, so its bits
  /// do not depend on the transport.
  Tensor reduce_scatter(const Tensor& tensor, std::string_view purpose = "reduce_scatter");
  /// `tensor` has an entry for each replica along its first dimension. Entry `j` of the result is entry
  /// `rank()` of replica `j`'s tensor.
  Tensor all_to_all(const Tensor& tensor, std::string_view purpose = "all_to_all");

 private:
  friend class distributed::Member;

  void check_operand(const Tensor& tensor, std::string_view purpose) const;
  void check_summable(const Tensor& tensor, std::string_view purpose) const;

  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  Device device_;
  std::unique_ptr<distributed::Member> member_;
};

struct ReplicaOptions {
  /// How long a replica waits for the others at one call before that is an error. Time for which the
  /// process is stopped does not count.
  double timeout_seconds = 600;
};

/// Runs `body` once for each of `devices`, each on a thread of its own, and returns when all have. A lone
/// replica runs on the calling thread. Under `mpirun` or `srun` the replicas of all processes form one group,
/// and processes that name the same GPUs share them out.
///
/// If a replica throws, the others fail at their next call of the communicator, and this throws that first
/// error in every process. A thread cannot be made to stop: if one does not return within the timeout, the
/// error is printed and the process ends with status 1.
void run_replicas(const std::vector<Device>& devices, const std::function<void(Communicator&)>& body,
                  const ReplicaOptions& options = {});

}  // namespace ramet
