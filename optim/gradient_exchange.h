#pragma once

#include <ramet/optim/sharded_optimizer.h>
#include <ramet/optim/shards.h>

namespace ramet::detail {

/// Adds terms along a fixed binary tree, whose node of height h and number j covers the leaves from j * 2^h
/// on. A leaf may be absent. The sum of a whole node may stand for its leaves, which does not change a bit.
class TreeSum {
 public:
  /// `term` covers the leaves from `first` up to `end`, after all that were added before. It may be written
  /// to.
  void add(int64_t first, int64_t end, Tensor term);
  /// Replaces each term that keeps a larger tensor alive.
  void copy_views();
  /// The sum, which is undefined without terms. The next one starts afresh.
  Tensor take();

 private:
  /// Adds up each node whose leaves all lie before `end`.
  void settle(int64_t end);

  std::vector<std::pair<int64_t, Tensor>> waiting_;
};

/// Brings the gradients of a batch's parts to the replicas that own them, and adds them there.
///
/// It works in rounds. In each, a replica computes one node of the tree: one part, or several that it adds up
/// itself. During the node's last backward, buckets of gradients leave as they fill, in a fixed order.
class GradientExchange {
 public:
  GradientExchange(const Shards& shards, const optim::ShardingOptions& options);

  /// Leaves each sum as the gradient of a `Shards::Layout::own`.
  void run(int64_t parts, const std::function<void(int64_t part)>& backward);
  /// The norm of all those gradients on all replicas, in float64.
  Tensor norm() const;

 private:
  /// A nested backward may reach a parameter more than once. What comes after the first time has a tree of
  /// its own, so that the first can leave at once.
  struct Channel {
    size_t parameter;
    TreeSum of_node = {};   // Whole gradients of this replica's parts.
    TreeSum of_slice = {};  // This replica's slice, from all replicas.
  };
  struct Bucket {
    std::vector<size_t> channels = {};
    size_t missing = 0;
  };
  struct SparseTerm {
    size_t channel;
    int64_t part;
    Tensor gradient;
  };
  struct Arrival {
    size_t channel;
    int sender;
    Tensor term;
  };
  class Hooks;

  void run_part(int64_t part, bool ends_node, const std::function<void(int64_t)>& backward);
  void on_arrival(size_t parameter);
  void take_gradient(size_t channel);
  void send_next_bucket();
  void add_arrivals();
  void add_term(TreeSum& sum, int64_t first, int64_t leaves, Tensor term) const;
  /// The sum of each parameter's sparse gradients, on each of its owners.
  std::vector<Tensor> gather_sparse_terms();
  void set_gradient(size_t parameter, Tensor dense, const Tensor& sparse);

  const Shards& shards_;
  optim::ShardingOptions options_;
  std::vector<Channel>
      channels_;  // One for each parameter's first gradient, then one for each one's later ones.
  std::vector<Bucket> buckets_;  // The last has all those later ones.
  std::vector<size_t> bucket_of_;
  std::vector<Tensor> sparse_squares_;

  // Of the round under way.
  int64_t first_leaf_ = 0;
  int64_t leaves_of_node_ = 1;
  size_t sent_ = 0;
  std::vector<Arrival> in_flight_;
  bool is_in_flight_ = false;
  std::vector<SparseTerm> sparse_terms_;

  // Of the backward under way.
  int64_t part_ = 0;
  bool ends_node_ = false;
  int64_t collectives_before_ = 0;
  std::vector<bool> has_arrived_;
  std::optional<size_t> latest_;
};

}  // namespace ramet::detail
