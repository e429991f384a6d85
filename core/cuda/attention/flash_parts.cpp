#include <ramet/core/cuda/attention/flash_parts.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/ops/factories.h>

#include <algorithm>
#include <bit>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

constexpr int64_t kLengthStep = 64;
constexpr int64_t kHeadSizeStep = 8;
constexpr int64_t kScoreTile = 128;
constexpr int64_t kMaxGridSize = 65535;

int64_t rounded_up(int64_t size, int64_t step) { return (size + step - 1) / step * step; }

/// The next of about four sizes to each doubling.
int64_t round_size(int64_t size, int64_t smallest_step) {
  return rounded_up(size, std::max(smallest_step, static_cast<int64_t>(std::bit_floor<uint64_t>(size)) / 4));
}

bool needs_padding(const AttentionInputs& inputs, Pass pass) {
  const int64_t keys = inputs.key.size(2);
  // Without lengths or a causal mask, nothing could hide padding, so the length is fixed by nature, as an
  // image's is.
  const bool length_varies =
      inputs.causal && (inputs.query.size(2) % kLengthStep != 0 || keys % kLengthStep != 0);
  return inputs.have_padding() || length_varies || inputs.query.size(3) % kHeadSizeStep != 0 ||
         inputs.value.size(3) % kHeadSizeStep != 0 ||
         (pass == Pass::Backward && backward_needs_lengths(keys));
}

bool is_log_sum_exp(const Tensor& tensor) { return tensor.dtype() == kFloat32; }

bool suits_cudnn(const Tensor& view) {
  if (is_log_sum_exp(view)) return dnn::is_aligned(view) && view.is_contiguous();
  const dnn::Extents strides = shape_of(view).strides;
  return dnn::is_aligned(view) && std::all_of(strides.begin(), strides.end() - 1, [&](int64_t stride) {
           return stride > 0 && stride * element_size(view.dtype()) % dnn::kAlignment == 0;
         });
}

}  // namespace

dnn::Shape shape_of(const Tensor& tensor) {
  dnn::Shape shape{dnn::as_extents(tensor.sizes()), dnn::as_extents(tensor.strides())};
  int64_t span = 1;
  for (size_t dim = 0; dim < 4; ++dim) {
    if (shape.sizes[dim] > 1) span = std::max(span, shape.sizes[dim] * shape.strides[dim]);
  }
  for (size_t dim = 0; dim < 4; ++dim) {
    if (shape.sizes[dim] == 1) shape.strides[dim] = span;
  }
  return shape;
}

FlashParts::FlashParts(const AttentionInputs& inputs, Pass pass, const GpuTraits& gpu)
    : inputs_(inputs),
      group_(inputs.query.size(1) / inputs.key.size(1)),
      padded_(needs_padding(inputs, pass)),
      queries_(padded_ ? round_size(inputs.longest(inputs.query.size(2)), kLengthStep)
                       : inputs.query.size(2)),
      keys_(padded_ ? round_size(inputs.longest(inputs.key.size(2)), kLengthStep) : inputs.key.size(2)) {
  // The deterministic backward pass stores the gradient of every score.
  const int64_t scores = pass == Pass::Backward && inputs.deterministic
                             ? rounded_up(queries_, kScoreTile) * rounded_up(keys_, kScoreTile)
                             : 0;
  const int64_t buffers = padded_ ? 2 * (queries_ + keys_) * inputs.query.size(3) : 0;
  const int64_t head_bytes = group_ * std::max(scores, buffers) * element_size(inputs.query.dtype());
  if (head_bytes > gpu.memory_bytes / 16 || group_ > kMaxGridSize) return;

  const bool packed = inputs.segment_offsets.defined();
  const int64_t all_sequences = packed ? inputs.segment_offsets.numel() - 1 : inputs.query.size(0);
  const int64_t all_heads = inputs.key.size(1);
  const int64_t fitting = std::max<int64_t>(gpu.memory_bytes / 128 / std::max<int64_t>(head_bytes, 1), 1);
  const int64_t heads = std::min({fitting, all_heads, kMaxGridSize / group_});
  const int64_t sequences = std::clamp<int64_t>(fitting / all_heads, 1, kMaxGridSize);
  for (int64_t first = 0; first < all_sequences; first += sequences) {
    // The number of segments changes from call to call too, and an extra one is empty.
    const int64_t count =
        std::min(sequences, packed ? round_size(all_sequences - first, 1) : all_sequences - first);
    for (int64_t head = 0; head < all_heads; head += heads)
      parts_.push_back({first, count, head, std::min(heads, all_heads - head)});
  }
}

dnn::AttentionSettings FlashParts::settings() const {
  return {.dtype = inputs_.query.dtype(),
          .causal = inputs_.causal,
          .scale_bits = std::bit_cast<uint32_t>(static_cast<float>(inputs_.scale)),
          .window = inputs_.window,
          .has_lengths = padded_,
          .dropout_p = inputs_.dropout_p};
}

Tensor FlashParts::heads_of(const Tensor& whole, const FlashPart& part, Side side) const {
  const int64_t each = side == Side::Queries ? group_ : 1;
  return whole.detach().narrow(1, each * part.first_key_head, each * part.key_heads);
}

Tensor FlashParts::view_of(const Tensor& whole, const FlashPart& part, Side side) const {
  return parts_.size() == 1 ? whole
                            : heads_of(whole, part, side).narrow(0, part.first_sequence, part.sequences);
}

Tensor FlashParts::place(const Tensor& whole, const FlashPart& part, Side side) const {
  const TensorOptions options{whole.dtype(), whole.device()};
  if (!padded_) {
    const Tensor view = view_of(whole, part, side);
    return suits_cudnn(view) ? view : empty(view.sizes(), options);
  }
  const bool by_query = side == Side::Queries;
  return empty({part.sequences, part.key_heads * (by_query ? group_ : 1), by_query ? queries_ : keys_,
                is_log_sum_exp(whole) ? 1 : rounded_up(whole.size(3), kHeadSizeStep)},
               options);
}

Tensor FlashParts::load(const Tensor& whole, const FlashPart& part, Side side) const {
  Tensor placed = place(whole, part, side);
  if (padded_) {
    gather_sequences(placed, heads_of(whole, part, side), inputs_, part.first_sequence, side);
  } else if (const Tensor view = view_of(whole, part, side); !suits_cudnn(view)) {
    placed.copy_(view.detach());
  }
  return placed;
}

void FlashParts::store(const Tensor& whole, const Tensor& placed, const FlashPart& part, Side side) const {
  if (padded_) {
    scatter_sequences(heads_of(whole, part, side), placed, inputs_, part.first_sequence, side);
  } else if (const Tensor view = view_of(whole, part, side); !suits_cudnn(view)) {
    view.copy_(placed);
  }
}

Tensor FlashParts::lengths(const FlashPart& part, Side side) const {
  return padded_ ? sequence_lengths(inputs_, part.first_sequence, part.sequences, side) : Tensor();
}

Tensor FlashParts::seed(const FlashPart& part) const {
  if (inputs_.dropout_p == 0) return {};
  const int64_t first_head = (part.first_sequence * inputs_.key.size(1) + part.first_key_head) * group_;
  return dropout_seed(inputs_, first_head * inputs_.query.size(2) * inputs_.key.size(2));
}

}  // namespace ramet::cuda
