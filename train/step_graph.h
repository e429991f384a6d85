#pragma once

#include <ramet/core/kernels/graph.h>
#include <ramet/core/key_table.h>
#include <ramet/data/batch.h>

namespace ramet::train {

/// Runs a step's forward and backward as one CUDA graph, for as long as its batches keep their shape. The
/// bits are the same as without.
class StepGraph {
 public:
  /// Takes a batch on the GPU, and leaves gradients in the parameters. It must do the same for every batch of
  /// one shape, and draw random numbers only under a `KeyedRandomGuard`.
  using Work = std::function<void(const data::Batch&)>;

  StepGraph(Device device, std::vector<Tensor> parameters, uint64_t seed);

  /// Has the effect of `work(batch.to(device))`, on parameters that have no gradients.
  void run(const data::Batch& batch, int64_t step, const Work& work);
  /// Gives the graph's memory back, ahead of other work.
  void release();

 private:
  struct Form {
    Dims sizes;
    Dims strides;
    DType dtype;

    bool operator==(const Form&) const = default;
  };

  struct Captured {
    KeyTable keys;
    data::Batch batch;
    std::unique_ptr<kernels::Graph> graph = {};
    std::vector<Tensor> gradients = {};  // After `graph`, so that they go first.
    int64_t replays = 0;
  };

  void note_form(const data::Batch& batch);
  void try_to_capture(const data::Batch& batch, const Work& work);
  void replay(const data::Batch& batch, int64_t step);

  Device device_;
  std::vector<Tensor> parameters_;
  uint64_t seed_;
  std::vector<Form> form_;
  int64_t streak_ = 0;  // Steps of that form so far.
  int64_t streak_needed_;
  std::optional<Captured> captured_;
};

}  // namespace ramet::train
