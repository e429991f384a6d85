// What both directions of attention share: the scores of a block of queries against one block of keys after
// another. Scores are held as [keys, queries], so each query has a lane, and its softmax needs no sum across
// lanes. Padding, and what causality or a window hides, is not computed, but for a fringe along the
// diagonals.

#include <ramet/core/cpu/dropout.h>
#include <ramet/core/kernels/attention_layout.h>

#include <numeric>

#if defined(RAMET_CORE_CPU_ATTENTION_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#undef RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#else
#define RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#endif

#include <ramet/core/cpu/matmul/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline constexpr int64_t kQueryBlock = 64;
inline constexpr int64_t kKeyBlock = 96;
/// Of tiles with a column for each query. With a power of two, a column would crowd into few cache sets.
inline constexpr int64_t kScoreStride = kQueryBlock + kTilePadding;
inline constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// Consecutive positions of one head.
struct Block {
  int64_t batch = -1;
  int64_t head = -1;
  int64_t first = 0;
  int64_t count = 0;
  kernels::Sequence sequence = {};
};

/// `tensor` is [batch, heads, time, dim].
inline StoredRows rows_of(const Tensor& tensor, const Block& block) {
  const Dims& strides = tensor.strides();
  const int64_t offset = block.batch * strides[0] + block.head * strides[1] + block.first * strides[2];
  return {tensor.dtype(), static_cast<std::byte*>(tensor.data_ptr()) + offset * element_size(tensor.dtype()),
          strides[2], block.count, tensor.sizes()[3]};
}

/// Cuts the sequences into blocks of queries. A sequence gets the same sums wherever it lies.
class AttentionShape {
 public:
  explicit AttentionShape(const kernels::AttentionInputs& inputs)
      : layout(inputs,
               [](const Tensor& list) { return list.defined() ? list.data_ptr<int64_t>() : nullptr; }),
        heads(inputs.query.size(1)),
        key_heads(inputs.key.size(1)),
        dim(inputs.query.size(3)),
        value_dim(inputs.value.size(3)) {
    for (int64_t index = 0; index < layout.count; ++index) {
      const kernels::Sequence sequence = layout.sequence(index);
      if (sequence.queries == 0) continue;
      sequences_.push_back(sequence);
      first_blocks_.push_back(first_blocks_.back() + heads * blocks_per_head(sequence));
    }
  }

  int64_t group() const { return heads / key_heads; }
  /// For `parallel_for_uneven`: packed samples differ much in length, and causal queries see few keys at
  /// first.
  std::vector<int64_t> costs_before_blocks() const {
    constexpr int64_t kLoadingInKeys = 32;
    std::vector<int64_t> costs = {0};
    for (int64_t number = 0; number < query_blocks(); ++number) {
      const Block block = query_block(number);
      const auto key_at = [&](int64_t shift) {
        return std::clamp<int64_t>(block.first - block.sequence.first + shift, 0, block.sequence.keys);
      };
      const int64_t keys = std::max<int64_t>(key_at(layout.highest + block.count) - key_at(layout.lowest), 0);
      costs.push_back(costs.back() + 1 +
                      padded(block.count) * (keys + kLoadingInKeys) * (dim + value_dim) / kPackSize);
    }
    return costs;
  }
  int64_t query_blocks() const { return first_blocks_.back(); }
  /// Blocks of queries are numbered through all sequences and heads, so those of one key head are
  /// consecutive.
  Block query_block(int64_t number) const {
    const auto index = std::ranges::upper_bound(first_blocks_, number) - first_blocks_.begin() - 1;
    const kernels::Sequence& sequence = sequences_[index];
    const int64_t own = number - first_blocks_[index];
    const int64_t first = own % blocks_per_head(sequence) * kQueryBlock;
    return {sequence.batch, own / blocks_per_head(sequence), sequence.first + first,
            std::min(kQueryBlock, sequence.queries - first), sequence};
  }
  Block key_head_of(const Block& block) const {
    return {block.batch, block.head / group(), block.sequence.first, block.sequence.keys};
  }
  /// Key heads are numbered through all sequences too.
  int64_t all_key_heads() const { return std::ssize(sequences_) * key_heads; }
  /// The number of the first block of queries that uses a key head, or the end of all after the last.
  int64_t first_block_of(int64_t key_head) const {
    const int64_t index = key_head / key_heads;
    const int64_t own = key_head % key_heads;
    return first_blocks_[index] + (own == 0 ? 0 : own * group() * blocks_per_head(sequences_[index]));
  }
  /// Of the block's first query, among all of [batch, heads, queries].
  int64_t row_number(const Block& block) const {
    return (block.batch * heads + block.head) * layout.all_queries + block.first;
  }

  const kernels::AttentionLayout layout;
  const int64_t heads, key_heads, dim, value_dim;

 private:
  static int64_t blocks_per_head(const kernels::Sequence& sequence) {
    return ceil_div(sequence.queries, kQueryBlock);
  }

  std::vector<kernels::Sequence> sequences_;  // Those that are not empty.
  std::vector<int64_t> first_blocks_ = {0};
};

/// One thread's tiles.
template <class Real>
class AttentionScores {
 public:
  AttentionScores(const kernels::AttentionInputs& inputs, const AttentionShape& of_inputs)
      : shape(of_inputs), device(inputs.query.device()), inputs_(inputs) {
    std::iota(lane_numbers_.begin(), lane_numbers_.end(), Real(0));
  }

  bool drops() const { return inputs_.dropout_p > 0; }
  Real scale() const { return static_cast<Real>(inputs_.scale); }
  /// The sequence's positions of the key head that the current queries use.
  const Block& key_head() const { return key_head_; }

  void load_queries(const Block& block) {
    block_ = block;
    load_tile<Real>(queries, rows_of(inputs_.query, block), scale());
    transpose_tile<Real>(transposed_queries_, queries, block.count, shape.dim);
    lookahead.clear();
    if (holds_keys_of(block)) return;
    key_head_ = shape.key_head_of(block);
    load_tile<Real>(keys, rows_of(inputs_.key, key_head_));
    load_tile<Real>(values, rows_of(inputs_.value, key_head_));
  }

  /// Lines up what `load_queries` will read next.
  void expect_queries(const Block& block) {
    lookahead.add(rows_of(inputs_.query, block));
    if (holds_keys_of(block)) return;
    lookahead.add(rows_of(inputs_.key, shape.key_head_of(block)));
    lookahead.add(rows_of(inputs_.value, shape.key_head_of(block)));
  }

  /// Fills `scores` and `kept`, and calls `body(first_key, update)`, for each block of keys that a query may
  /// see, and at least once. Keys count from the sequence's start, and `update` sets only for the first
  /// block.
  template <class Body>
  void for_each_key_block(const Body& body) {
    const int64_t lowest = block_.first - key_head_.first + shape.layout.lowest;
    const int64_t highest = block_.first - key_head_.first + shape.layout.highest;
    const int64_t end = std::clamp<int64_t>(highest + block_.count, 1, key_head_.count);
    const int64_t begin = std::clamp<int64_t>(lowest, 0, end - 1);
    for (int64_t first = begin; first < end; first += kKeyBlock) {
      key_count_ = std::min(kKeyBlock, end - first);
      diagonal_ = std::min(highest - first, kKeyBlock);
      multiply_seen(scores, keys.from(first), transposed_queries_, shape.dim);
      if (inputs_.bias.defined()) add_bias(first);
      hide_future();
      if (lowest + block_.count - 1 > first) hide_past(lowest - first);
      if (drops()) draw(first);
      body(first, first == begin ? Update::Set : Update::Add);
    }
  }

  // The rest is about the current queries and keys, and about tiles like `scores`.

  /// by_key @ by_query, where a query sees a key.
  void multiply_seen(Rows<Real> out, Rows<Real> by_key, Rows<Real> by_query, int64_t depth) {
    for (int64_t query = 0; query < block_.count; query += kBlockColumns) {
      const int64_t width =
          std::min(kBlockColumns, ceil_div(block_.count - query, kLanes<Real>) * kLanes<Real>);
      multiply_tiles(out.from(0, query), Update::Set, as_stored(by_key), by_query.from(0, query),
                     {keys_seen(query + width), depth, width}, lookahead);
    }
  }
  /// by_query (+)= tile.T @ by_key
  void sum_over_keys(Rows<Real> by_query, Update update, Rows<Real> tile, Rows<Real> by_key,
                     int64_t columns) {
    clear_fringe(tile);
    multiply_tiles(by_query, update, as_transposed(tile), by_key, {block_.count, key_count_, columns},
                   lookahead, {.upper = diagonal_});
  }
  /// by_key += tile @ by_query
  void sum_over_queries(Rows<Real> by_key, Rows<Real> tile, Rows<Real> by_query, int64_t columns) {
    clear_fringe(tile);
    multiply_tiles(by_key, Update::Add, as_stored(tile), by_query, {key_count_, block_.count, columns},
                   lookahead, {.lower = -diagonal_});
  }

  /// Calls `body(query, keys)` for each pack of queries, with the number of keys that any of them sees.
  template <class Body>
  HWY_INLINE void for_each_query_pack(const Body& body) const {
    for (int64_t query = 0; query < block_.count; query += kLanes<Real>)
      body(query, keys_seen(query + kLanes<Real>));
  }
  /// Calls `body(offset)` for each of those keys.
  template <class Body>
  HWY_FLATTEN void for_each_score_pack(const Body& body) const {
    for_each_query_pack([&](int64_t query, int64_t seen) {
      for (int64_t key = 0; key < seen; ++key) body(key * kScoreStride + query);
    });
  }

  const AttentionShape& shape;
  const Device device;
  Lookahead lookahead;
  const Tile<Real> keys{device, shape.layout.most_keys, shape.dim};
  const Tile<Real> values{device, shape.layout.most_keys, shape.value_dim};
  const Tile<Real> queries{device, kQueryBlock, shape.dim};  ///< Scaled.
  const Tile<Real> scores{device, kKeyBlock, kScoreStride};
  const Tile<Real> kept{device, kKeyBlock, kScoreStride};  ///< Dropout's factors: 0 or 1 / (1 - p).

 private:
  using V = PackOf<Real>;

  bool holds_keys_of(const Block& block) const {
    return key_head_.batch == block.batch && key_head_.head == block.head / shape.group() &&
           key_head_.first == block.sequence.first;
  }

  /// By the queries before `end`.
  int64_t keys_seen(int64_t end) const { return std::clamp<int64_t>(end + diagonal_, 0, key_count_); }

  void clear_fringe(Rows<Real> tile) const {
    for_each_query_pack([&](int64_t query, int64_t seen) {
      for (int64_t key = seen, end = std::min(seen + kBlockRows, key_count_); key < end; ++key)
        AllLanes::store(tile[key] + query, V(0));
    });
  }

  void add_bias(int64_t first) {
    StoredRows bias = rows_of(inputs_.bias, block_);
    bias.data = static_cast<Real*>(bias.data) + key_head_.first + first;
    bias.columns = key_count_;
    load_tile<Real>(by_query_, bias);
    transpose_tile<Real>(kept, by_query_, block_.count, key_count_);  // `draw` needs it only afterwards.
    for_each_score_pack([sums = scores.data, terms = kept.data](int64_t i) {
      AllLanes::store(sums + i, AllLanes::load(sums + i) + AllLanes::load(terms + i));
    });
  }

  void hide_future() {
    const V lanes = AllLanes::load(lane_numbers_.data());
    for_each_query_pack([&](int64_t query, int64_t seen) {
      const int64_t last_of_all = query + diagonal_;
      for (int64_t key = keys_seen(query + 1); key < seen; ++key) {
        Real* score = scores[key] + query;
        AllLanes::store(score, select(lanes < V(static_cast<Real>(key - last_of_all)), V(kHiddenScore),
                                      AllLanes::load(score)));
      }
    });
  }

  /// Counted within their blocks, query i sees the keys from i + `lowest` on.
  void hide_past(int64_t lowest) {
    const V lanes = AllLanes::load(lane_numbers_.data());
    for_each_query_pack([&](int64_t query, int64_t seen) {
      const int64_t first_of_any = query + lowest;
      for (int64_t key = 0, end = std::min(seen, first_of_any + kLanes<Real> - 1); key < end; ++key) {
        Real* score = scores[key] + query;
        AllLanes::store(score, select(V(static_cast<Real>(key - first_of_any)) < lanes, V(kHiddenScore),
                                      AllLanes::load(score)));
      }
    });
  }

  void draw(int64_t first) {
    by_query_.fill(0);
    for (int64_t query = 0; query < block_.count; ++query) {
      const uint64_t start = inputs_.stream.offset +
                             shape.layout.first_draw(block_.sequence, block_.head, block_.first + query) +
                             key_head_.first + first;
      dropout_factors(by_query_[query], keys_seen(query + 1), inputs_.stream.key, start, inputs_.dropout_p);
    }
    transpose_tile<Real>(kept, by_query_, block_.count, key_count_);
  }

  const kernels::AttentionInputs& inputs_;
  const Tile<Real> transposed_queries_{device, shape.dim, kScoreStride};
  const Tile<Real> by_query_{device, kQueryBlock, kKeyBlock};
  std::array<Real, kLanes<Real>> lane_numbers_;
  Block block_;
  Block key_head_;
  int64_t key_count_ = 0;
  /// Counted within their blocks, query i sees the keys up to i + `diagonal_`.
  int64_t diagonal_ = 0;
};

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
