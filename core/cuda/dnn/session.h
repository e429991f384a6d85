#pragma once

#include <ramet/core/cuda/dnn/plan.h>
#include <ramet/core/cuda/runtime/plan_cache.h>
#include <ramet/core/error.h>

namespace ramet::cuda::dnn {

/// cuDNN on one queue: a handle, which only one thread may use, and the plans made with it.
class Session {
 public:
  static Session& of(Device device) { return Queue::of(device).resource<Session>(); }
  explicit Session(Queue& queue);

  /// Null if cuDNN has no acceptable engine.
  template <class Problem>
  const Plan* plan_for(const Problem& problem) {
    return queue_.resource<PlanCache<Problem, Plan>>().get(
        problem, [&] { return Plan::find(request_for(problem), handle_); });
  }
  /// Also null if cuDNN fails to build one. The first time, it then calls `refused` with cuDNN's error, if
  /// any.
  template <class Problem, class Refused>
  const Plan* plan_or_refusal(const Problem& problem, const Refused& refused) {
    return queue_.resource<PlanCache<Problem, Plan>>().get(problem, [&]() -> std::optional<Plan> {
      std::string failure;
      try {
        if (std::optional<Plan> plan = Plan::find(request_for(problem), handle_)) return plan;
      } catch (const OutOfMemoryError&) {
        throw;
      } catch (const Error& error) {
        failure = error.what();
      }
      refused(failure);
      return std::nullopt;
    });
  }
  /// Undefined arguments are left out.
  void run(const Plan& plan, std::initializer_list<Tensor> arguments);

 private:
  /// A capture changes the queue's stream.
  void follow_queue();

  Queue& queue_;
  cudnnHandle_t handle_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

/// Whether a plan can take `tensor` where it lies.
bool is_aligned(const Tensor& tensor);

inline Extents as_extents(const Dims& dims) { return {dims[0], dims[1], dims[2], dims[3]}; }

}  // namespace ramet::cuda::dnn
