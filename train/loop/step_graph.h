#pragma once

#include <ramet/core/communicator.h>
#include <ramet/core/kernels/graph.h>
#include <ramet/core/random/key_table.h>
#include <ramet/data/batch.h>

namespace ramet::train {

/// Runs a step's forward and backward as a CUDA graph, for as long as its batches keep their shape. The bits
/// are the same as without. Where most steps have to do without a graph, it warns once.
///
/// Replicas capture and replay in the same steps. Their collectives stay outside, between the parts of the
/// graph: NCCL may deadlock when the threads of one process capture them, and may add in another order.
class StepGraph {
 public:
  /// Takes a batch on the GPU, and leaves gradients in the parameters. It must do the same for every batch of
  /// one shape, and draw random numbers only under a `KeyedRandomGuard`.
  using Work = std::function<void(const data::Batch&)>;

  struct Options {
    Device device;
    uint64_t seed = 0;
    Communicator* group = nullptr;  ///< Null for a lone replica.
    /// What the step runs that may not do the same each time, and so rules a graph out.
    std::optional<std::string> uncapturable = {};
  };

  StepGraph(std::vector<Tensor> parameters, const Options& options);

  /// Has the effect of `work(batch.to(device))`, on parameters that have no gradients.
  /// A batch that `is_packed` stays where it is, and no graph serves it, since its values decide on the
  /// shapes.
  void run(const data::Batch& batch, int64_t step, const Work& work, bool is_packed);
  /// Gives the graph's memory back, ahead of other work. Every replica calls it at the same point.
  void release();
  /// How many steps have run as a graph.
  int64_t replays() const { return replays_; }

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
    int64_t replays_before;
    std::unique_ptr<kernels::Graph> graph = {};
    std::vector<Tensor> gradients = {};  // After `graph`, so that they go first.
  };

  /// Notes the batch's form, and returns whether it is that of the batch before.
  bool keeps_form(const data::Batch& batch);
  bool holds_in_all_replicas(bool holds_here) const;
  void try_to_capture(const data::Batch& batch, const Work& work);
  void capture(const data::Batch& batch, const Work& work);
  void replay(const data::Batch& batch, int64_t step);

  Options options_;
  std::vector<Tensor> parameters_;
  std::optional<std::string> obstacle_;  // Why there will be no graph.
  bool has_warned_ = false;
  std::vector<Form> form_;
  int64_t streak_ = 0;  // Steps of that form so far.
  int64_t streak_needed_;
  int64_t steps_ = 0;
  int64_t replays_ = 0;
  std::optional<Captured> captured_;
};

}  // namespace ramet::train
