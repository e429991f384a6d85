#pragma once

// Training one model on several devices, each with a share of the batch. These are for the body of
// `run_replicas`; with a lone replica they add nothing.

#include <ramet/core/communicator.h>
#include <ramet/core/processes.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// Gives the parameters and buffers of every replica's module the values of replica 0's.
void broadcast_state(Module& module, Communicator& communicator);
/// The same for the buffers alone.
void broadcast_buffers(Module& module, Communicator& communicator);

/// This replica's clone of `source`, which the replicas of a process may share. All get the values of the
/// first process's source.
template <std::derived_from<Module> M>
auto replicate(const M& source, Communicator& communicator) {
  auto replica = source.clone(communicator.device());
  if (processes::count() > 1) broadcast_state(*replica, communicator);
  return replica;
}

struct ReducerOptions {
  /// About how much is summed at a time. Larger buckets travel more efficiently, and start later.
  int64_t bucket_bytes = int64_t{25} << 20;
};

/// Sums a module's gradients over the replicas, in flat buckets that start while backward still runs. Sums
/// are in float32, or in float64 for such parameters.
///
/// A parameter that only some replicas use gets the sum on all, and one that none uses gets no gradient. A
/// sparse gradient stays sparse. To get the gradient of a mean, divide each loss by the size of the whole
/// batch.
class GradientReducer {
 public:
  /// `communicator` must outlive it.
  GradientReducer(const Module& module, Communicator& communicator, const ReducerOptions& options = {});
  ~GradientReducer();
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  /// `loss.backward(gradient)`, after which each `grad()` is its sum over the replicas. That includes what it
  /// held before: to accumulate, use `Tensor::backward` for all slices but the last. The results share memory
  /// with the buckets, so drop them with `zero_grad` before the next step.
  void backward(const Tensor& loss, const Tensor& gradient = {});

 private:
  class Buckets;
  std::unique_ptr<Buckets> buckets_;
};

/// While it lives, batch norm on this thread takes its statistics over the inputs of all replicas, as if they
/// were one batch. Every replica must then run each such layer, with no samples if it has none.
class [[nodiscard]] SyncBatchNormGuard {
 public:
  SyncBatchNormGuard(const Module& module, Communicator& communicator);
  ~SyncBatchNormGuard();
  SyncBatchNormGuard(const SyncBatchNormGuard&) = delete;
  SyncBatchNormGuard& operator=(const SyncBatchNormGuard&) = delete;

 private:
  struct Scope;
  std::unique_ptr<Scope> scope_;
};

}  // namespace ramet::nn
