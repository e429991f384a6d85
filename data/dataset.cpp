#include <ramet/data/arrays/column.h>
#include <ramet/data/key_counts.h>
#include <ramet/data/sampler.h>
#include <ramet/io/checksum.h>

namespace ramet::data {

std::vector<Field> DatasetInfo::all_fields() const {
  if (!fields.empty()) return fields;
  return {{"inputs", input_dtype, input_shape}, {"targets", target_dtype, target_shape, Field::Role::Target}};
}

void Dataset::check(const Limits& limits) const {
  if (size() == 0 || (!limits.classes && !limits.vocab_size && !limits.probability_targets)) return;
  constexpr int64_t kBatchSize = 256;
  const Sampler in_order(size(), {.batch_size = kBatchSize});
  for (int64_t step = 0; step < in_order.steps_per_epoch(); ++step) {
    const std::vector<int64_t> indices = in_order.indices(step);
    const Batch batch = get_batch({.indices = indices});
    if (limits.vocab_size && batch.contains("inputs") && !batch.inputs().is_floating_point()) {
      Column(batch.inputs(), "inputs", {}, indices.front()).check_ids(limits);
    }
    if (!batch.contains("targets")) continue;
    if (limits.classes && !batch.targets().is_floating_point()) {
      Column(batch.targets(), "targets", {}, indices.front()).check_labels(limits);
    } else if (limits.probability_targets) {
      Column(batch.targets(), "targets", {.dtype = kFloat64}, indices.front()).check_probabilities(limits);
    }
  }
}

uint64_t sample_key(std::span<const std::byte> inputs, std::span<const std::byte> targets) {
  return (io::hash(inputs) & ~kTargetBits) | (io::hash(targets) & kTargetBits);
}

}  // namespace ramet::data
