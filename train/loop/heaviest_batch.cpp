#include <ramet/core/ops.h>
#include <ramet/train/loop/heaviest_batch.h>
#include <ramet/train/tasks/packed_batch.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {
namespace {

constexpr int64_t kSamplesReadAtOnce = 64;
/// Following a longer run through its steps would take seconds.
constexpr int64_t kMostSamplesFollowed = 2'000'000;

/// The total of each sample's rows; nothing if the first samples have no padding, as those of a corpus have
/// none.
std::vector<RowSize> read_sample_sizes(const data::Dataset& dataset, const std::string& field) {
  const data::Sampler in_order(dataset.size(), {.batch_size = kSamplesReadAtOnce});
  std::vector<RowSize> sizes(dataset.size());
  for (int64_t step = 0; step < in_order.steps_per_epoch(); ++step) {
    const std::vector<int64_t> indices = in_order.indices(step);
    const Tensor targets = dataset.get_batch({.indices = indices}).at(field);
    if (step == 0 && !is_packed_by(field, targets)) return {};
    const std::vector<RowSize> rows = row_sizes(field, targets);
    for (size_t row = 0; row < rows.size(); ++row) {
      RowSize& total = sizes[indices[row / (rows.size() / indices.size())]];
      total = {total.tokens + rows[row].tokens, total.scored + rows[row].scored};
    }
  }
  return sizes;
}

/// Fitting a run to its memory takes many dry runs, and the data is read for the first only.
const std::vector<RowSize>& sample_sizes(const data::DatasetPtr& dataset, const std::string& field) {
  thread_local std::weak_ptr<const data::Dataset> known;
  thread_local std::map<std::string, std::vector<RowSize>> by_field;
  if (known.lock() != dataset) by_field.clear();
  known = dataset;
  if (!by_field.contains(field)) by_field.emplace(field, read_sample_sizes(*dataset, field));
  return by_field.at(field);
}

int64_t sum_of_largest(std::vector<RowSize> sizes, int64_t count, int64_t RowSize::* figure) {
  std::ranges::partial_sort(sizes, sizes.begin() + count, std::greater(), figure);
  return std::transform_reduce(sizes.begin(), sizes.begin() + count, int64_t{0}, std::plus(),
                               std::mem_fn(figure));
}

/// The most tokens, and the most scored ones, in any part of any step. None has more than `part_size`
/// samples.
RowSize heaviest_part(const Experiment& experiment, const std::vector<RowSize>& sizes, int64_t part_size) {
  const int64_t steps = experiment.total_steps();
  if (steps == 0 || steps > kMostSamplesFollowed / experiment.batch_size())
    return {sum_of_largest(sizes, part_size, &RowSize::tokens),
            sum_of_largest(sizes, part_size, &RowSize::scored)};

  const data::Sampler sampler = experiment.train_sampler();
  const int replicas = experiment.fewest_replicas();
  RowSize most;
  for (int rank = 0; rank < replicas; ++rank) {
    const BatchPartition partition = experiment.partition(rank, replicas);
    for (int64_t step = 0; step < steps; ++step) {
      for (const data::Range& place : partition(sampler.batch_size(step))) {
        RowSize part;
        for (const int64_t index : sampler.indices(step, place))
          part = {part.tokens + sizes[index].tokens, part.scored + sizes[index].scored};
        most = {std::max(most.tokens, part.tokens), std::max(most.scored, part.scored)};
      }
    }
  }
  return most;
}

/// Targets in which each `rows` rows have about the size `total`. How the tokens are shared among them has no
/// bearing on the memory.
void spread(std::string_view field, const Tensor& targets, RowSize total, int64_t rows) {
  const auto share = [&](int64_t count) { return std::min((count + rows - 1) / rows, targets.size(-1)); };
  resize_rows(field, targets, {share(total.tokens), share(total.scored)});
}

}  // namespace

data::Batch heaviest_batch(const Experiment& experiment, const std::vector<std::string>& packed_targets) {
  data::Batch example = experiment.example_batch();
  const data::DatasetPtr& dataset = experiment.data().train;
  const auto is_padded = [&](const std::string& field) { return !sample_sizes(dataset, field).empty(); };
  if (!dataset || std::ranges::none_of(packed_targets, is_padded)) return example;

  const int64_t part_size =
      experiment.partition(0, experiment.fewest_replicas())(example.size()).front().count;
  NamedTensors tensors = example.tensors();
  for (auto& [name, tensor] : tensors) {
    tensor = zeros(tensor.sizes(), {tensor.dtype(), Device(kCPU)});
    if (std::ranges::count(packed_targets, name) == 0 || !is_padded(name)) continue;
    const int64_t rows_of_sample = tensor.numel() / tensor.size(0) / tensor.size(-1);
    spread(name, tensor, heaviest_part(experiment, sample_sizes(dataset, name), part_size),
           part_size * rows_of_sample);
  }
  return data::Batch(std::move(tensors));
}

}  // namespace ramet::train
