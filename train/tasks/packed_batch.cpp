#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/core/random/random_tape.h>
#include <ramet/core/runtime/meta.h>
#include <ramet/core/runtime/varying_sizes.h>
#include <ramet/data/completions.h>
#include <ramet/models/head.h>
#include <ramet/models/joined_samples.h>
#include <ramet/train/tasks/packed_batch.h>
#include <ramet/train/types/text_fields.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {
namespace {

using data::kIgnoredTarget;

std::vector<int64_t> values_of(const Tensor& ids) {
  return ids.is_meta() ? std::vector<int64_t>(ids.numel()) : ids.to_vector<int64_t>();
}

std::vector<RowSize> row_sizes(std::span<const int64_t> targets, int64_t width) {
  // A row without targets keeps one token, so that every parameter still gets a gradient.
  std::vector<RowSize> sizes(targets.size() / width, {.tokens = 1});
  for (int64_t row = 0; row < std::ssize(sizes); ++row) {
    for (int64_t position = 0; position < width; ++position) {
      if (targets[row * width + position] != kIgnoredTarget)
        sizes[row] = {position + 1, sizes[row].scored + 1};
    }
  }
  return sizes;
}

/// A GPU's libraries make a plan for each shape, so there a little padding stays to round the total up.
std::vector<int64_t> kept_lengths(const std::vector<RowSize>& rows, int64_t width, Device device) {
  std::vector<int64_t> lengths(rows.size());
  std::ranges::transform(rows, lengths.begin(), &RowSize::tokens);
  const int64_t step = planned_device(device).is_cuda() ? 64 : 1;
  int64_t missing = (step - std::reduce(lengths.begin(), lengths.end()) % step) % step;
  for (int64_t& length : lengths) {
    const int64_t added = std::min(missing, width - length);
    length += added;
    missing -= added;
  }
  return lengths;
}

/// `logits` is [M, T, classes] and the result [M, T], which is 0 where a target is ignored.
Tensor target_log_probs(const Tensor& logits, const Tensor& targets) {
  return -cross_entropy(logits.flatten(0, 1), targets.flatten(), {.reduction = Reduction::None})
              .view(targets.sizes());
}

/// [scored]. Backward computes the logits of each chunk again.
Tensor log_probs_in_chunks(const ScoredTokens& scored) {
  const Device device = scored.features.device();
  const int64_t step = planned_device(device).is_cuda() ? 2048 : 256;
  const int64_t count = scored.targets.numel();
  std::vector<RandomStream> draws;
  std::vector<Tensor> chunks;
  for (const Tensor& features : scored.features.split(step, 1)) {
    const int64_t first = step * std::ssize(chunks);
    const int64_t end = std::min(first + step, count);
    const PackedSamples own = scored.samples.selection(arange(first, end, device));
    const PackedSamples::Guard packing(&own);
    // The chunks are parts of one call of the head, and so share its draws.
    const RandomTapeGuard tape(draws,
                               first == 0 ? RandomTapeGuard::Mode::Record : RandomTapeGuard::Mode::Replay);
    const auto score = [head = scored.head,
                        targets = scored.targets.slice(1, first, end)](const Tensor& rows) {
      const detail::ModuleCall call(head);
      return target_log_probs(head->forward(rows), targets);
    };
    chunks.push_back(checkpoint(score, features));
  }
  return cat(chunks, 1).squeeze(0);
}

}  // namespace

bool has_ignored_targets(const Tensor& targets) {
  return targets.device().is_cpu() && !targets.is_floating_point() &&
         std::ranges::count(targets.to_vector<int64_t>(), kIgnoredTarget) > 0;
}

bool is_packed_by(std::string_view field, const Tensor& values) {
  return field == kAttentionMask ? values.device().is_cpu() : has_ignored_targets(values);
}

std::vector<RowSize> row_sizes(std::string_view field, const Tensor& values) {
  const Tensor targets = field == kAttentionMask ? where(values != 0, 0, kIgnoredTarget) : values;
  return row_sizes(values_of(targets), targets.size(-1));
}

void resize_rows(std::string_view field, const Tensor& values, RowSize size) {
  const bool is_mask = field == kAttentionMask;
  values.fill_(is_mask ? 0 : kIgnoredTarget);
  values.slice(-1, size.tokens - size.scored, size.tokens).fill_(is_mask ? 1 : 0);
}

ScoredTokens forward_packed(const nn::Module& model, const Tensor& inputs, const Tensor& targets,
                            Device device) {
  RAMET_CHECK(inputs.dim() == 2 && inputs.numel() > 0 && inputs.sizes() == targets.sizes(),
              "a language model needs inputs and targets of one shape [N, T], but these are {} and {}",
              inputs.sizes(), targets.sizes());
  const int64_t width = inputs.size(1);
  const std::vector<int64_t> all_ids = values_of(inputs);
  const std::vector<int64_t> all_targets = values_of(targets);
  const std::vector<int64_t> lengths = kept_lengths(row_sizes(all_targets, width), width, device);
  std::vector<int64_t> ids;
  std::vector<int64_t> scored;
  std::vector<int64_t> labels;
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    for (int64_t place = row * width; place < row * width + lengths[row]; ++place) {
      if (all_targets[place] != kIgnoredTarget) {
        scored.push_back(std::ssize(ids));
        labels.push_back(all_targets[place]);
      }
      ids.push_back(all_ids[place]);
    }
  }

  VaryingSizesGuard::start_round(device, std::ssize(ids));
  const PackedSamples packed(lengths, width, device);
  const PackedSamples::Guard packing(&packed);
  const auto before_head = models::forward_to_head(model, tensor(ids, device).unsqueeze(0));
  if (!before_head) fail("{} cannot take packed samples", model.name());
  const Tensor numbers = tensor(scored, device);
  return {.samples = packed.selection(numbers),
          .features = before_head->features.squeeze(0).index_select(0, numbers).unsqueeze(0),
          .targets = tensor(labels, device).unsqueeze(0),
          .head = before_head->head};
}

Tensor sequence_log_probs(nn::Module& model, const Tensor& inputs, const Tensor& targets, Device device) {
  if (inputs.numel() == 0 || !models::takes_joined_samples(model))
    return target_log_probs(model(inputs.to(device)), targets.to(device)).sum({1});
  const ScoredTokens scored = forward_packed(model, inputs, targets, device);
  const Tensor log_probs = log_probs_in_chunks(scored);
  // In their padded rows, each sum has one order, wherever the row lies.
  return index_add(zeros({targets.numel()}, {log_probs.dtype(), device}), 0, scored.samples.places(),
                   log_probs)
      .view(targets.sizes())
      .sum({1});
}

}  // namespace ramet::train
