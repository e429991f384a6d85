#pragma once

#include <ramet/data/batch.h>
#include <ramet/optim/sharded_optimizer.h>

namespace ramet::train {

/// Which samples of a batch fall to one replica. A part is what one forward of one replica takes.
///
/// The batch is cut into consecutive slices, and each slice is shared among the replicas. With virtual
/// replicas it is cut into parts at once, whose samples do not depend on who takes them.
struct BatchPartition {
  int64_t slices = 1;
  /// No slice, and no part that has samples, has fewer than this, unless the batch does.
  int64_t fewest_samples = 1;
  int rank = 0;
  int replicas = 1;
  int64_t virtual_replicas = 0;
  /// Set where gradients go to their owners, as they do with sharding and with virtual replicas.
  std::optional<optim::ShardingOptions> exchange = {};

  bool is_virtual() const { return virtual_replicas > 0; }
  bool shards_gradients() const { return replicas > 1 && exchange && exchange->shard_gradients; }
  /// Of all replicas.
  int64_t parts(int64_t batch_size) const;
  std::vector<int64_t> own_parts(int64_t batch_size) const;
  /// The samples of each of `own_parts`. With virtual replicas there may be no part, and otherwise some may
  /// be empty.
  std::vector<data::Range> operator()(int64_t batch_size) const;
  int64_t own_samples(int64_t batch_size) const;
  /// Beyond so many slices, no part gets smaller.
  int64_t most_slices(int64_t batch_size) const;

 private:
  int64_t pieces(int64_t samples, int64_t most) const;
};

}  // namespace ramet::train
