#include <ramet/core/check.h>
#include <ramet/core/cuda/attention/attention_staging.h>
#include <ramet/core/kernels/attention_layout.h>
#include <ramet/core/ops/factories.h>

#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

struct Sequences {
  Sequences(Queue& queue, const AttentionInputs& inputs, int64_t first_sequence, Side of_side)
      : layout(inputs, [&](const Tensor& list) { return queue.use<const int64_t>(list); }),
        first(first_sequence),
        side(of_side) {}

  __device__ kernels::Sequence at(int64_t entry) const { return layout.sequence(first + entry); }
  __device__ int64_t length_of(const kernels::Sequence& sequence) const {
    return side == Side::Queries ? sequence.queries : sequence.keys;
  }

  kernels::AttentionLayout layout;
  int64_t first;
  Side side;
};

/// Sizes and strides count chunks. Those of the padded tensor have 32 bits, which divide much faster.
struct Geometry {
  uint32_t heads, positions, padded_columns;
  int64_t columns, batch_stride, head_stride, position_stride;
};

enum class Direction : uint8_t { Gather, Scatter };

template <class Chunk>
__global__ void move_sequences(Chunk* padded, Chunk* whole, int64_t count, Geometry g, Sequences sequences,
                               Direction direction) {
  for_each_item(count, [&](int64_t item) {
    const auto chunk = static_cast<uint32_t>(item);
    const uint32_t column = chunk % g.padded_columns;
    const uint32_t row = chunk / g.padded_columns;
    const uint32_t position = row % g.positions;
    const uint32_t matrix = row / g.positions;
    const kernels::Sequence sequence = sequences.at(matrix / g.heads);
    if (position >= sequences.length_of(sequence) || column >= g.columns) {
      if (direction == Direction::Gather) padded[item] = Chunk{};
      return;
    }
    Chunk& place = whole[sequence.batch * g.batch_stride + matrix % g.heads * g.head_stride +
                         (sequence.first + position) * g.position_stride + column];
    if (direction == Direction::Gather) {
      padded[item] = place;
    } else {
      place = padded[item];
    }
  });
}

void move(const Tensor& padded, const Tensor& whole, const AttentionInputs& inputs, int64_t first_sequence,
          Side side, Direction direction) {
  Queue& queue = Queue::of(whole.device());
  const int64_t size = element_size(whole.dtype());
  const auto in_chunks_of = [&]<class Chunk>(Chunk /*type*/) {
    const int64_t step = static_cast<int64_t>(sizeof(Chunk)) / size;
    const int64_t count = padded.numel() / step;
    RAMET_CHECK(count <= UINT32_MAX, "one head of this attention is too large for cuDNN: {}", padded.sizes());
    const Geometry geometry{static_cast<uint32_t>(padded.size(1)),
                            static_cast<uint32_t>(padded.size(2)),
                            static_cast<uint32_t>(padded.size(3) / step),
                            whole.size(3) / step,
                            whole.stride(0) / step,
                            whole.stride(1) / step,
                            whole.stride(2) / step};
    launch(queue, move_sequences<Chunk>, {blocks_for(queue, count)}, queue.use<Chunk>(padded),
           queue.use<Chunk>(whole), count, geometry, Sequences(queue, inputs, first_sequence, side),
           direction);
  };
  const int64_t steps = whole.size(3) | whole.stride(0) | whole.stride(1) | whole.stride(2);
  if (is_aligned(whole.data_ptr()) && steps * size % kAccessBytes == 0)
    return in_chunks_of(Stored<uint32_t, 4>{});
  size == 2 ? in_chunks_of(uint16_t{}) : in_chunks_of(uint32_t{});
}

__global__ void write_lengths(int32_t* lengths, int64_t count, Sequences sequences) {
  for_each_item(count, [&](int64_t entry) {
    lengths[entry] = static_cast<int32_t>(std::max<int64_t>(sequences.length_of(sequences.at(entry)), 1));
  });
}

__global__ void write_seed(uint64_t* seed_and_offset, RandomStream stream, uint64_t first_weight) {
  // The counter's upper half sets these words apart from those of any draw.
  const PhiloxBlock block = philox(stream.current_key(), stream.offset + first_weight, 1);
  seed_and_offset[0] = (uint64_t{block.words[1]} << 32) | block.words[0];
  seed_and_offset[2] = 0;
}

}  // namespace

void gather_sequences(const Tensor& padded, const Tensor& whole, const AttentionInputs& inputs,
                      int64_t first_sequence, Side side) {
  move(padded, whole, inputs, first_sequence, side, Direction::Gather);
}

void scatter_sequences(const Tensor& whole, const Tensor& padded, const AttentionInputs& inputs,
                       int64_t first_sequence, Side side) {
  move(padded, whole, inputs, first_sequence, side, Direction::Scatter);
}

Tensor sequence_lengths(const AttentionInputs& inputs, int64_t first_sequence, int64_t count, Side side) {
  Queue& queue = Queue::of(inputs.query.device());
  Tensor lengths = empty({count}, {kInt32, queue.device()});
  launch(queue, write_lengths, {blocks_for(queue, count)}, queue.use<int32_t>(lengths), count,
         Sequences(queue, inputs, first_sequence, side));
  return lengths;
}

Tensor dropout_seed(const AttentionInputs& inputs, uint64_t first_weight) {
  Queue& queue = Queue::of(inputs.query.device());
  Tensor both = empty({3}, {kInt64, queue.device()});
  launch(queue, write_seed, {.blocks = 1, .threads = 1}, queue.use<uint64_t>(both), inputs.stream,
         first_weight);
  return both;
}

}  // namespace ramet::cuda
