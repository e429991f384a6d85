#include <ramet/train/experiment/batch_partition.h>

#include <algorithm>

namespace ramet::train {

int64_t BatchPartition::pieces(int64_t samples, int64_t most) const {
  return std::clamp<int64_t>(samples / fewest_samples, 1, most);
}

int64_t BatchPartition::parts(int64_t batch_size) const {
  const int64_t filled_slices = pieces(batch_size, slices);
  return is_virtual() ? pieces(batch_size, filled_slices * virtual_replicas) : filled_slices * replicas;
}

std::vector<int64_t> BatchPartition::own_parts(int64_t batch_size) const {
  return optim::own_parts(parts(batch_size), rank, replicas, exchange.value_or(optim::ShardingOptions()));
}

std::vector<data::Range> BatchPartition::operator()(int64_t batch_size) const {
  const data::Range batch{0, batch_size};
  std::vector<data::Range> places;
  for (const int64_t part : own_parts(batch_size)) {
    if (is_virtual()) {
      places.push_back(batch.part(part, parts(batch_size)));
      continue;
    }
    const data::Range slice = batch.part(part / replicas, pieces(batch_size, slices));
    const int64_t takers = pieces(slice.count, replicas);
    places.push_back(rank < takers ? slice.part(rank, takers) : data::Range());
  }
  return places;
}

int64_t BatchPartition::own_samples(int64_t batch_size) const {
  int64_t samples = 0;
  for (const data::Range& place : (*this)(batch_size)) samples += place.count;
  return samples;
}

int64_t BatchPartition::most_slices(int64_t batch_size) const {
  const int64_t side_by_side = is_virtual() ? virtual_replicas : replicas;
  return (pieces(batch_size, batch_size) + side_by_side - 1) / side_by_side;
}

}  // namespace ramet::train
