#pragma once

#include <ramet/data/batch.h>

#include <algorithm>

namespace ramet::train {

/// Which samples of a batch fall to one replica. The batch is cut into consecutive slices, and each slice is
/// shared among the replicas.
struct BatchPartition {
  int64_t slices = 1;
  /// No slice, and no share that has samples, has fewer than this, unless the batch does.
  int64_t fewest_samples = 1;
  int rank = 0;
  int replicas = 1;

  /// The replica's share of each slice. Some may be empty.
  std::vector<data::Range> operator()(int64_t batch_size) const {
    std::vector<data::Range> shares(parts(batch_size, slices));
    for (int64_t i = 0; i < std::ssize(shares); ++i) {
      const data::Range slice = data::Range{0, batch_size}.part(i, std::ssize(shares));
      const int64_t takers = parts(slice.count, replicas);
      if (rank < takers) shares[i] = slice.part(rank, takers);
    }
    return shares;
  }

 private:
  int64_t parts(int64_t samples, int64_t most) const {
    return std::clamp<int64_t>(samples / fewest_samples, 1, most);
  }
};

}  // namespace ramet::train
