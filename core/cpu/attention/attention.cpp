// Attention in tiles, after Dao et al., "FlashAttention" (2022): forward keeps a running softmax over blocks
// of keys, and backward computes the weights again from their log-sum-exp.

#include <ramet/core/cpu/attention/single_query.h>
#include <ramet/core/kernels/attention_layout.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/attention/attention_scores-inl.h>
#include <ramet/core/cpu/softmax_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using kernels::AttentionInputs;

/// What to subtract from scores before the exponential. Those of a query that sees nothing stay -infinity.
template <class V>
V as_shift(V level) {
  return select(level == V(kHiddenScore), V(0), level);
}

template <class Real>
class Forward : AttentionScores<Real> {
 public:
  using AttentionScores<Real>::AttentionScores;

  void run(int64_t number, const Tensor& out, const Tensor& all_sums) {
    const Block block = this->shape.query_block(number);
    Real* log_sum_exp = all_sums.data_ptr<Real>() + this->shape.row_number(block);
    this->load_queries(block);
    this->lookahead.add(rows_of(out, block));
    if (number + 1 < this->shape.query_blocks()) this->expect_queries(this->shape.query_block(number + 1));
    largest_.fill(static_cast<Real>(kHiddenScore));
    sums_.fill(0);
    this->for_each_key_block([&](int64_t first, Update update) {
      exponentiate();
      if (update == Update::Add) scale_rows(block.count);
      if (this->drops()) {
        this->for_each_score_pack([weights = this->scores.data, factors = this->kept.data](int64_t i) {
          AllLanes::store(weights + i, AllLanes::load(weights + i) * AllLanes::load(factors + i));
        });
      }
      this->sum_over_keys(out_, update, this->scores, this->values.from(first), this->shape.value_dim);
    });
    for_each_pack<Real>(block.count, [&](int64_t query, auto lanes) {
      const V sum = lanes.load(&sums_[query]);
      lanes.store(&row_factors_[query], select(sum == V(0), V(0), V(1) / sum));
      lanes.store(log_sum_exp + query, lanes.load(&largest_[query]) + log(sum));
    });
    scale_rows(block.count);
    store_tile<Real>(rows_of(out, block), out_);
  }

 private:
  using V = PackOf<Real>;

  /// Turns scores into exponentials below the largest score so far. `row_factors_` brings what was summed
  /// before to that level.
  HWY_FLATTEN void exponentiate() {
    this->for_each_query_pack([&](int64_t query, int64_t count) {
      const Rows<Real> column{this->scores.data + query, kScoreStride};
      const V before = AllLanes::load(&largest_[query]);
      V largest = before;
      for (int64_t key = 0; key < count; ++key) largest = highest(largest, AllLanes::load(column[key]));
      const V shift = as_shift(largest);
      const V decay = quick_exp(before - shift);
      V sum = AllLanes::load(&sums_[query]) * decay;
      for (int64_t key = 0; key < count; ++key) {
        const V weight = quick_exp(AllLanes::load(column[key]) - shift);
        AllLanes::store(column[key], weight);
        sum += weight;
      }
      AllLanes::store(&largest_[query], largest);
      AllLanes::store(&sums_[query], sum);
      AllLanes::store(&row_factors_[query], decay);
    });
  }

  void scale_rows(int64_t rows) {
    for (int64_t query = 0; query < rows; ++query) {
      const V factor(row_factors_[query]);
      for (Real *at = out_[query], *end = out_[query + 1]; at < end; at += kLanes<Real>)
        AllLanes::store(at, AllLanes::load(at) * factor);
    }
  }

  const Tile<Real> out_{this->device, kQueryBlock, this->shape.value_dim};
  std::array<Real, kQueryBlock> largest_;
  std::array<Real, kQueryBlock> sums_;
  std::array<Real, kQueryBlock> row_factors_;
};

struct BackwardTensors {
  const Tensor& grad_query;
  const Tensor& grad_key;
  const Tensor& grad_value;
  const Tensor& grad_out;
  const Tensor& out;
  const Tensor& log_sum_exp;
};

template <class Real>
class Backward : AttentionScores<Real> {
 public:
  Backward(const AttentionInputs& inputs, const AttentionShape& of_inputs, const BackwardTensors& tensors)
      : AttentionScores<Real>(inputs, of_inputs), tensors_(tensors) {}

  /// One thread sums all that goes into a key head, so the order does not depend on the threads.
  void run(int64_t key_head_number) {
    grad_keys_.fill(0);
    grad_values_.fill(0);
    const int64_t end = this->shape.first_block_of(key_head_number + 1);
    for (int64_t i = this->shape.first_block_of(key_head_number); i < end; ++i) run_block(i, i + 1 == end);
    store_tile<Real>(rows_of(tensors_.grad_key, this->key_head()), grad_keys_);
    store_tile<Real>(rows_of(tensors_.grad_value, this->key_head()), grad_values_);
  }

 private:
  using V = PackOf<Real>;

  void run_block(int64_t number, bool ends_key_head) {
    const Block block = this->shape.query_block(number);
    const int64_t dim = this->shape.dim;
    const int64_t value_dim = this->shape.value_dim;
    this->load_queries(block);
    load_outputs(block);
    look_ahead(block, number + 1, ends_key_head);
    this->for_each_key_block([&](int64_t first, Update update) {
      this->multiply_seen(grad_scores_, this->values.from(first), transposed_grad_out_, value_dim);
      through_softmax();
      this->sum_over_queries(grad_values_.from(first), this->scores, grad_out_, value_dim);
      this->sum_over_queries(grad_keys_.from(first), grad_scores_, this->queries, dim);
      this->sum_over_keys(grad_queries_, update, grad_scores_, this->keys.from(first), dim);
    });
    store_tile<Real>(rows_of(tensors_.grad_query, block), grad_queries_, this->scale());
  }

  void look_ahead(const Block& block, int64_t next_number, bool ends_key_head) {
    this->lookahead.add(rows_of(tensors_.grad_query, block));
    if (ends_key_head) {
      this->lookahead.add(rows_of(tensors_.grad_key, this->key_head()));
      this->lookahead.add(rows_of(tensors_.grad_value, this->key_head()));
    }
    if (next_number == this->shape.query_blocks()) return;
    const Block next = this->shape.query_block(next_number);
    this->expect_queries(next);
    this->lookahead.add(rows_of(tensors_.out, next));
    this->lookahead.add(rows_of(tensors_.grad_out, next));
  }

  void load_outputs(const Block& block) {
    load_tile<Real>(grad_out_, rows_of(tensors_.grad_out, block));
    transpose_tile<Real>(transposed_grad_out_, grad_out_, block.count, this->shape.value_dim);
    std::copy_n(tensors_.log_sum_exp.data_ptr<Real>() + this->shape.row_number(block), block.count,
                log_sum_exp_.begin());
    const StoredRows outputs = rows_of(tensors_.out, block);
    outputs.for_each_row<Real>([&](int64_t query, const auto* out) {
      V sum(0);
      for_each_pack<Real>(outputs.columns, [&, grad = grad_out_[query]](int64_t c, auto lanes) {
        sum += lanes.load(out + c) * AllLanes::load(grad + c);
      });
      mean_grad_[query] = sum_lanes(sum);
    });
  }

  /// Turns the scores into the weights after dropout, and the gradient of those into that of the scores.
  HWY_FLATTEN void through_softmax() {
    Real* const weights = this->scores.data;
    Real* const grads = grad_scores_.data;
    const Real* const factors = this->drops() ? this->kept.data : nullptr;
    this->for_each_query_pack([&](int64_t query, int64_t count) {
      const V shift = as_shift(AllLanes::load(&log_sum_exp_[query]));
      const V mean = AllLanes::load(&mean_grad_[query]);
      for (int64_t i = query; i < count * kScoreStride; i += kScoreStride) {
        const V weight = quick_exp(AllLanes::load(weights + i) - shift);
        const V factor = factors == nullptr ? V(1) : AllLanes::load(factors + i);
        AllLanes::store(weights + i, weight * factor);
        AllLanes::store(grads + i, weight * (AllLanes::load(grads + i) * factor - mean));
      }
    });
  }

  const BackwardTensors& tensors_;
  const Tile<Real> grad_keys_{this->device, this->shape.layout.most_keys, this->shape.dim};
  const Tile<Real> grad_values_{this->device, this->shape.layout.most_keys, this->shape.value_dim};
  const Tile<Real> grad_queries_{this->device, kQueryBlock, this->shape.dim};
  const Tile<Real> grad_scores_{this->device, kKeyBlock, kScoreStride};
  const Tile<Real> grad_out_{this->device, kQueryBlock, this->shape.value_dim};
  const Tile<Real> transposed_grad_out_{this->device, this->shape.value_dim, kScoreStride};
  std::array<Real, kQueryBlock> log_sum_exp_{};
  /// The gradients of a query's weights, averaged by the weights, which equals dot(out, grad_out).
  std::array<Real, kQueryBlock> mean_grad_{};
};

template <class Body>
void visit_real(DType dtype, const Body& body) {
  dtype == kFloat64 ? body.template operator()<double>() : body.template operator()<float>();
}

void attention(const Tensor& out, const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  if (attend_single_queries(out, log_sum_exp, inputs)) return;
  const AttentionShape shape(inputs);
  visit_real(out.dtype(), [&]<class Real> {
    parallel_for_uneven(out.device(), shape.costs_before_blocks(), [&](int64_t begin, int64_t end) {
      Forward<Real> forward(inputs, shape);
      for (int64_t number = begin; number < end; ++number) forward.run(number, out, log_sum_exp);
    });
  });
}

void attention_backward(const Tensor& grad_query, const Tensor& grad_key, const Tensor& grad_value,
                        const Tensor& grad_out, const Tensor& out, const Tensor& log_sum_exp,
                        const AttentionInputs& inputs) {
  const AttentionShape shape(inputs);
  const BackwardTensors tensors{grad_query, grad_key, grad_value, grad_out, out, log_sum_exp};
  const std::vector<int64_t> by_block = shape.costs_before_blocks();
  std::vector<int64_t> costs(shape.all_key_heads() + 1);
  for (int64_t i = 0; i < std::ssize(costs); ++i) costs[i] = 2 * by_block[shape.first_block_of(i)];
  visit_real(out.dtype(), [&]<class Real> {
    parallel_for_uneven(out.device(), costs, [&](int64_t begin, int64_t end) {
      Backward<Real> backward(inputs, shape, tensors);
      for (int64_t key_head = begin; key_head < end; ++key_head) backward.run(key_head);
    });
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
RAMET_REGISTER_SIMD_KERNEL(attention);
RAMET_REGISTER_SIMD_KERNEL(attention_backward);
}  // namespace ramet::cpu
#endif
