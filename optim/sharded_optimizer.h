#pragma once

// Data-parallel training in which each replica updates its own share of the parameters, and whose result need
// not depend on the number of replicas.

#include <ramet/core/communicator.h>
#include <ramet/optim/optimizer.h>

namespace ramet::detail {
class GradientExchange;
class Shards;
}  // namespace ramet::detail

namespace ramet::optim {

struct ShardingOptions {
  /// Adds the gradients of a batch's parts along one fixed tree, so that the bits are the same on any number
  /// of replicas. For the same on any number of threads, also call `set_thread_independent`.
  bool fixed_order = false;
  /// Sends each gradient to its owner after every backward, so that a replica never holds them all. Otherwise
  /// a replica first adds up its own parts, and sends less often.
  bool shard_gradients = false;
  /// About how much travels at a time.
  int64_t bucket_bytes = int64_t{25} << 20;
  /// On `meta`, sizes the step as that of the first among so many replicas.
  int simulated_replicas = 1;
};

/// The parts of a batch that a replica computes, in ascending order. There may be none. Without `fixed_order`
/// they are `rank`, `rank + replicas` and so on.
std::vector<int64_t> own_parts(int64_t parts, int rank, int replicas, const ShardingOptions& options);

/// Gives each replica a share of an optimizer's parameters, with their state. All replicas make the same
/// calls.
///
/// A large tensor is cut into slices if the optimizer treats each element alone. A `RuleOptimizer`, such as
/// Muon, keeps whole tensors. Parameters that are frozen at the start stay so.
class ShardedOptimizer {
 public:
  /// `optimizer` has its groups and its clipping, and has not yet taken a step. From now on only its options
  /// may be used directly. It and `communicator` must outlive this.
  ShardedOptimizer(Optimizer& optimizer, Communicator& communicator, const ShardingOptions& options = {});
  ~ShardedOptimizer();
  ShardedOptimizer(const ShardedOptimizer&) = delete;
  ShardedOptimizer& operator=(const ShardedOptimizer&) = delete;

  /// Calls `backward` for each of this replica's `own_parts`. It runs one forward and one backward, whose
  /// loss is divided by the size of the whole batch. The gradients leave the parameters for their owners
  /// while it runs.
  void sum_gradients(int64_t parts, const std::function<void(int64_t part)>& backward);
  /// Clips and updates this replica's share, drops the gradients, and gives all replicas the new weights.
  void step(const Schedule& schedule, int64_t step_index);
  void step();

  /// Replica 0 gets the whole state, as `Optimizer::state_dict` would give it, and the others nothing.
  NamedTensors state_dict();
  /// Takes this replica's share of a whole state, from any number of replicas.
  void load_state_dict(const NamedTensors& state) { optimizer_.load_state_dict(own_share_of(state)); }

  // The same one tensor at a time, for a state that no replica has room for.

  /// The entries of `state_dict` on `meta`.
  NamedTensors describe_state();
  /// Replica 0 gets that entry of the last `describe_state`.
  Tensor gather_state(size_t entry);
  /// Views of a whole state, for the optimizer's own `load_state_dict`.
  NamedTensors own_share_of(const NamedTensors& state) const;

  /// For the trainer.
  const detail::Shards& shards() const { return *shards_; }

 private:
  struct StateEntry {
    size_t parameter;
    Tensor description;
    Tensor own;
  };

  Optimizer& optimizer_;
  std::unique_ptr<detail::Shards> shards_;
  std::unique_ptr<detail::GradientExchange> exchange_;
  std::vector<StateEntry> entries_;
  std::vector<std::pair<const void*, uint64_t>> sums_;  // As `sum_gradients` left them.
};

}  // namespace ramet::optim
