#include <ramet/core/ops.h>
#include <ramet/models/require.h>
#include <ramet/models/text_batch.h>

#include <algorithm>

namespace ramet::models {
namespace {

void check_shapes(const Tensor& ids, const Tensor& mask, const Tensor& types) {
  require(ids.dim() == 2 && ids.size(1) > 0, "expected input_ids of [N, T] with T above 0, got {}",
          ids.sizes().str());
  require(mask.sizes() == ids.sizes() && (!types.defined() || types.sizes() == ids.sizes()),
          "attention_mask and token_type_ids must have the shape of input_ids, which is {}",
          ids.sizes().str());
}

std::vector<int64_t> lengths_of(const Tensor& mask) {
  const std::vector<int64_t> values = mask.to_vector<int64_t>();
  std::vector<int64_t> lengths;
  for (auto row = values.begin(); row != values.end(); row += mask.size(1)) {
    const auto end = row + mask.size(1);
    const auto padding = std::find(row, end, 0);
    require(padding != row && std::count(padding, end, 0) == end - padding,
            "each row of attention_mask must start with a 1, and have its zeros at the end");
    lengths.push_back(padding - row);
  }
  return lengths;
}

std::vector<int64_t> without_padding(const Tensor& rows, const std::vector<int64_t>& lengths) {
  const std::vector<int64_t> values = rows.to_vector<int64_t>();
  std::vector<int64_t> kept;
  for (auto row = values.begin(); const int64_t length : lengths) {
    kept.insert(kept.end(), row, row + length);
    row += rows.size(1);
  }
  return kept;
}

}  // namespace

TextBatch TextBatch::padded(const Tensor& ids, const Tensor& mask, const Tensor& types) {
  check_shapes(ids, mask, types);
  TextBatch texts;
  texts.ids_ = ids;
  texts.types_ = types;
  texts.positions_ = arange(ids.size(1), ids.device());
  texts.lengths_ = mask.sum({1}, /*keepdim=*/true);
  texts.is_real_ = mask != 0;
  return texts;
}

TextBatch TextBatch::packed(const Tensor& ids, const Tensor& mask, const Tensor& types, int64_t width,
                            Device device) {
  check_shapes(ids, mask, types);
  const std::vector<int64_t> lengths = lengths_of(mask);
  TextBatch texts;
  texts.host_ = std::make_shared<OnHost>(OnHost{without_padding(ids, lengths), lengths});
  const PackedSamples& samples = texts.samples_.emplace(lengths, width, device);
  texts.first_samples_ = samples.selection(samples.offsets().slice(0, 0, -1));
  texts.ids_ = tensor(texts.host_->ids, device).unsqueeze(0);
  if (types.defined()) texts.types_ = tensor(without_padding(types, lengths), device).unsqueeze(0);
  texts.positions_ = samples.positions();
  texts.lengths_ = tensor(lengths, device).unsqueeze(1);
  return texts;
}

Tensor TextBatch::positions_without(int64_t id) const {
  if (!samples_) {
    const AutocastGuard full_precision(false);
    const Tensor counted = (ids_ != id).to(kFloat32);
    const Tensor is_not_later = (positions_.unsqueeze(1) <= positions_).to(kFloat32);
    return (matmul(counted, is_not_later) * counted).to(kInt64);
  }
  std::vector<int64_t> positions;
  for (const int64_t length : host_->lengths) {
    for (int64_t i = 0, count = 0; i < length; ++i)
      positions.push_back(host_->ids[positions.size()] == id ? 0 : ++count);
  }
  return tensor(positions, ids_.device()).unsqueeze(0);
}

AttentionOptions TextBatch::kept_apart(AttentionOptions options) const {
  if (samples_) return samples_->kept_apart(std::move(options));
  options.attn_mask = is_real_.unsqueeze(1).unsqueeze(1);
  return options;
}

Tensor TextBatch::first_of(const Tensor& features) const {
  return samples_ ? features.index_select(1, samples_->offsets().slice(0, 0, -1)) : features.narrow(1, 0, 1);
}

Tensor TextBatch::pool(const Tensor& features, Pooling mode) const {
  const Tensor lengths = lengths_.to(features.dtype());
  switch (mode) {
    case Pooling::Cls: return first_of(features).flatten(0, 1);
    case Pooling::Max: return largest_of(features);
    case Pooling::Mean: return sum_of(features) / lengths;
    case Pooling::MeanSqrtLength: return sum_of(features) / sqrt(lengths);
    case Pooling::WeightedMean:
      return sum_of(features * (positions_ + 1).to(features.dtype()).unsqueeze(1)) /
             (lengths * (lengths + 1) / 2);
    case Pooling::LastToken: break;
  }
  return last_of(features);
}

Tensor TextBatch::sum_of(const Tensor& features) const {
  if (!samples_) return (features * is_real_.unsqueeze(2).to(features.dtype())).sum({1});
  return index_add(zeros({samples_->samples(), features.size(2)}, {features.dtype(), features.device()}), 0,
                   floor_divide(samples_->places(), samples_->width()), features.squeeze(0));
}

Tensor TextBatch::largest_of(const Tensor& features) const {
  if (!samples_)
    return amax(where(is_real_.unsqueeze(2), features, -std::numeric_limits<double>::infinity()), {1});
  // A shorter text repeats its last token.
  const Tensor tokens = samples_->offsets().slice(0, 0, -1).unsqueeze(1) +
                        minimum(arange(std::ranges::max(host_->lengths), features.device()), lengths_ - 1);
  return max(embedding(tokens, features.squeeze(0)), 1).values;
}

Tensor TextBatch::last_of(const Tensor& features) const {
  if (samples_) return features.squeeze(0).index_select(0, samples_->offsets().slice(0, 1) - 1);
  return sum_of(features * (positions_ == lengths_ - 1).unsqueeze(2).to(features.dtype()));
}

}  // namespace ramet::models
