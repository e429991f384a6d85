// What both directions of attention share: the scores of a block of queries against one block of keys after
// another. Scores are held as [keys, queries], so each query has a lane, and its softmax needs no sum across
// lanes.

#include <ramet/core/kernels/attention.h>

#include <numeric>

#if defined(RAMET_CORE_CPU_ATTENTION_SCORES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#undef RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#else
#define RAMET_CORE_CPU_ATTENTION_SCORES_INL_H
#endif

#include <ramet/core/cpu/tiles-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {

inline constexpr int64_t kQueryBlock = 32;
inline constexpr int64_t kKeyBlock = 96;
inline constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// Consecutive positions of one head.
struct Block {
  int64_t batch = -1;
  int64_t head = -1;
  int64_t first = 0;
  int64_t count = 0;
};

/// `tensor` is [batch, heads, time, dim].
inline StoredRows rows_of(const Tensor& tensor, const Block& block) {
  const Dims& strides = tensor.strides();
  const int64_t offset = block.batch * strides[0] + block.head * strides[1] + block.first * strides[2];
  return {tensor.dtype(), static_cast<std::byte*>(tensor.data_ptr()) + offset * element_size(tensor.dtype()),
          strides[2], block.count, tensor.sizes()[3]};
}

struct AttentionShape {
  explicit AttentionShape(const kernels::AttentionInputs& inputs)
      : batch(inputs.query.size(0)),
        heads(inputs.query.size(1)),
        key_heads(inputs.key.size(1)),
        queries(inputs.query.size(2)),
        keys(inputs.key.size(2)),
        dim(inputs.query.size(3)),
        value_dim(inputs.value.size(3)) {}

  int64_t group() const { return heads / key_heads; }
  int64_t blocks_per_head() const { return ceil_div(queries, kQueryBlock); }
  int64_t block_cost() const { return kQueryBlock * keys * (dim + value_dim) / kPackSize; }
  /// Blocks of queries are numbered through all heads, so those of one key head are consecutive.
  Block query_block(int64_t number) const {
    const int64_t head = number / blocks_per_head();
    const int64_t first = number % blocks_per_head() * kQueryBlock;
    return {head / heads, head % heads, first, std::min(kQueryBlock, queries - first)};
  }
  /// Of the block's first query, among all of [batch, heads, queries].
  int64_t row_number(const Block& block) const {
    return (block.batch * heads + block.head) * queries + block.first;
  }

  int64_t batch, heads, key_heads, queries, keys, dim, value_dim;
};

/// One thread's tiles.
template <class Real>
class AttentionScores {
 public:
  explicit AttentionScores(const kernels::AttentionInputs& inputs)
      : shape(inputs), device(inputs.query.device()), inputs_(inputs) {
    std::iota(lane_numbers_.begin(), lane_numbers_.end(), Real(0));
  }

  bool drops() const { return inputs_.dropout_p > 0; }
  Real scale() const { return static_cast<Real>(inputs_.scale); }
  /// All positions of the key head that the current queries use.
  const Block& key_head() const { return key_head_; }

  void load_queries(const Block& block) {
    block_ = block;
    load_tile<Real>(queries, rows_of(inputs_.query, block), scale());
    transpose_tile<Real>(transposed_queries_, queries, block.count, shape.dim);
    if (key_head_.batch == block.batch && key_head_.head == block.head / shape.group()) return;
    key_head_ = {block.batch, block.head / shape.group(), 0, shape.keys};
    load_tile<Real>(keys, rows_of(inputs_.key, key_head_));
    load_tile<Real>(values, rows_of(inputs_.value, key_head_));
  }

  /// Fills `scores` and `kept`, and calls `body(first_key, count)`, for each block of keys that a query may
  /// see. `count` includes padding, whose scores are hidden.
  template <class Body>
  void for_each_key_block(const Body& body) {
    const int64_t after_last = block_.first + block_.count + inputs_.causal_offset;
    const int64_t end = inputs_.causal ? std::min(shape.keys, after_last) : shape.keys;
    for (int64_t first = 0; first < end; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, end - first);
      multiply_tiles<Real>(scores, Update::Set, as_stored(keys.from(first)), transposed_queries_,
                           {padded(count), shape.dim, padded(block_.count)});
      if (inputs_.bias.defined()) add_bias(first, count);
      hide(first, count);
      if (drops()) draw(first, count);
      body(first, padded(count));
    }
  }

  /// Calls `body(offset)` for each pack of the current queries in the first `count` rows of a tile like
  /// `scores`.
  template <class Body>
  HWY_FLATTEN void for_each_score_pack(int64_t count, const Body& body) const {
    for (int64_t query = 0, width = padded(block_.count); query < width; query += kLanes<Real>) {
      for (int64_t key = 0; key < count; ++key) body(key * kQueryBlock + query);
    }
  }

  const AttentionShape shape;
  const Device device;
  const Tile<Real> keys{device, shape.keys, shape.dim};
  const Tile<Real> values{device, shape.keys, shape.value_dim};
  const Tile<Real> queries{device, kQueryBlock, shape.dim};  ///< Scaled.
  const Tile<Real> scores{device, kKeyBlock, kQueryBlock};
  const Tile<Real> kept{device, kKeyBlock, kQueryBlock};  ///< Dropout's factors: 0 or 1 / (1 - p).

 private:
  using V = PackOf<Real>;

  void add_bias(int64_t first, int64_t count) {
    StoredRows bias = rows_of(inputs_.bias, block_);
    bias.data = static_cast<Real*>(bias.data) + first;
    bias.columns = count;
    load_tile<Real>(by_query_, bias);
    transpose_tile<Real>(kept, by_query_, block_.count, count);  // `draw` needs it only afterwards.
    for_each_score_pack(count, [sums = scores.data, terms = kept.data](int64_t i) {
      AllLanes::store(sums + i, AllLanes::load(sums + i) + AllLanes::load(terms + i));
    });
  }

  void hide(int64_t first, int64_t count) {
    // The key, counted within its block, up to which all of the queries see.
    const int64_t diagonal = inputs_.causal ? block_.first + inputs_.causal_offset - first : count;
    for (int64_t key = std::clamp<int64_t>(diagonal + 1, 0, count); key < padded(count); ++key) {
      const V blind(static_cast<Real>(key < count ? key - diagonal : kQueryBlock));
      for (int64_t query = 0; query < padded(block_.count); query += kLanes<Real>) {
        Real* score = scores[key] + query;
        AllLanes::store(score, select(AllLanes::load(&lane_numbers_[query]) < blind, V(kHiddenScore),
                                      AllLanes::load(score)));
      }
    }
  }

  void draw(int64_t first, int64_t count) {
    const double p = inputs_.dropout_p;
    const uint64_t threshold = kernels::drop_threshold(p);
    const std::array<Real, 2> factors = {0, static_cast<Real>(p < 1 ? 1 / (1 - p) : 0)};
    by_query_.fill(0);
    for (int64_t query = 0; query < block_.count; ++query) {
      const uint64_t start = inputs_.stream.offset + (shape.row_number(block_) + query) * shape.keys + first;
      for (int64_t key = 0; key < count;) {
        const PhiloxBlock words = philox(inputs_.stream.key, (start + key) / 4);
        for (uint64_t word = (start + key) % 4; word < 4 && key < count; ++word, ++key)
          by_query_[query][key] = factors[words.words[word] >= threshold];
      }
    }
    transpose_tile<Real>(kept, by_query_, block_.count, count);
  }

  const kernels::AttentionInputs& inputs_;
  const Tile<Real> transposed_queries_{device, shape.dim, kQueryBlock};
  const Tile<Real> by_query_{device, kQueryBlock, kKeyBlock};
  std::array<Real, kQueryBlock> lane_numbers_;
  Block block_;
  Block key_head_;
};

}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
