// A single query would fill one lane of the tiles, and copying the keys into them would cost more than using
// them. Here they are read where they lie, in spans that all heads of a group take in turn. Each span has a
// softmax of its own, so threads can share even one long head, and the spans are joined in their order.

#include <ramet/core/cpu/attention/single_query.h>
#include <ramet/core/kernels/attention_layout.h>
#include <ramet/core/tensor_making.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/attention/single_query.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/matmul/prefetch.h>
#include <ramet/core/cpu/softmax_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kSpanKeys = 64;

/// The rows of one head of a tensor [batch, heads, time, dim].
template <class T>
class HeadRows {
 public:
  explicit HeadRows(const Tensor& tensor)
      : stride(tensor.stride(2)),
        dim(tensor.size(3)),
        data_(tensor.data_ptr<T>()),
        batch_stride_(tensor.stride(0)),
        head_stride_(tensor.stride(1)) {}

  T* at(int64_t batch, int64_t head, int64_t row = 0) const {
    return data_ + batch * batch_stride_ + head * head_stride_ + row * stride;
  }

  const int64_t stride;
  const int64_t dim;

 private:
  T* data_;
  int64_t batch_stride_;
  int64_t head_stride_;
};

/// Sets the `scores` of `count` keys, and up to three more.
template <class T>
HWY_INLINE void score_keys(float* scores, const T* query, const T* keys, int64_t stride, int64_t count,
                           int64_t dim, float scale) {
  constexpr int64_t kKeys = 4;
  static_assert(kSpanKeys % kKeys == 0);
  for (int64_t first = 0; first < count; first += kKeys) {
    std::array<Pack, kKeys> sums{Pack(0), Pack(0), Pack(0), Pack(0)};
    std::array<const T*, kKeys> rows;
    for (int64_t key = 0; key < kKeys; ++key) rows[key] = keys + std::min(first + key, count - 1) * stride;
    for_each_pack<T>(dim, [&](int64_t i, auto lanes) {
      const Pack values = lanes.load(query + i);
      HWY_UNROLL(4)
      for (int64_t key = 0; key < kKeys; ++key) sums[key] += values * lanes.load(rows[key] + i);
    });
    HWY_UNROLL(4)
    for (int64_t key = 0; key < kKeys; ++key) scores[first + key] = scale * sum_lanes(sums[key]);
  }
}

/// The sum of `count` rows, each times its weight.
template <class Out, class T>
HWY_INLINE void weighted_sum(Out* out, const float* weights, const T* rows, int64_t stride, int64_t count,
                             int64_t dim) {
  // Several packs at a time need not wait for each other.
  constexpr int64_t kPacks = 4;
  int64_t first = 0;
  for (; first + kPacks * kPackSize <= dim; first += kPacks * kPackSize) {
    std::array<Pack, kPacks> sums{Pack(0), Pack(0), Pack(0), Pack(0)};
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t i = 0; i < kPacks; ++i)
        sums[i] += Pack(weights[row]) * AllLanes::load(rows + row * stride + first + i * kPackSize);
    }
    for (int64_t i = 0; i < kPacks; ++i) AllLanes::store(out + first + i * kPackSize, sums[i]);
  }
  for_each_pack<float>(dim - first, [&](int64_t i, auto lanes) {
    Pack sum(0);
    for (int64_t row = 0; row < count; ++row)
      sum += Pack(weights[row]) * lanes.load(rows + row * stride + first + i);
    lanes.store(out + first + i, sum);
  });
}

/// Turns `scores` into their exponentials below the largest, and returns that.
HWY_INLINE float exponentiate(float* scores, int64_t count) {
  const auto largest = static_cast<float>(highest_of(scores, count));
  const Pack shift(largest == -kInfinity ? 0 : largest);
  for_each_pack<float>(count, [&](int64_t i, auto lanes) {
    lanes.store(scores + i, quick_exp(lanes.load(scores + i) - shift));
  });
  return largest;
}

template <class T>
class SingleQueries {
 public:
  explicit SingleQueries(const kernels::AttentionInputs& inputs)
      : inputs_(inputs),
        layout_(inputs,
                [](const Tensor& list) { return list.defined() ? list.data_ptr<int64_t>() : nullptr; }),
        queries_(inputs.query),
        keys_(inputs.key),
        values_(inputs.value),
        key_heads_(inputs.key.size(1)),
        group_(layout_.heads / key_heads_),
        spans_(ceil_div(layout_.all_keys, kSpanKeys)),
        parts_(layout_.count * layout_.heads * spans_),
        memory_(empty_strided(parts_ * (values_.dim + 2), 1, {kFloat32, inputs.query.device()})),
        largest_(memory_.data_ptr<float>()),
        totals_(largest_ + parts_),
        sums_(totals_ + parts_) {}

  void run(const Tensor& out, const Tensor& log_sum_exp) const {
    const int64_t span_cost = group_ * std::min(kSpanKeys, layout_.all_keys) * (keys_.dim + values_.dim);
    parallel_for_each(out.device(), parts_ / group_, span_cost, [&](int64_t item) {
      attend_span(item / spans_ / key_heads_, item / spans_ % key_heads_, item % spans_);
    });
    const HeadRows<T> results(out);
    float* const logs = log_sum_exp.data_ptr<float>();
    parallel_for_each(out.device(), parts_ / spans_, spans_ * values_.dim, [&](int64_t head) {
      logs[head] = join_spans(results.at(head / layout_.heads, head % layout_.heads), head * spans_);
    });
  }

 private:
  HWY_FLATTEN void attend_span(int64_t batch, int64_t key_head, int64_t span) const {
    const kernels::KeyRange seen = layout_.keys_of(layout_.sequence(batch), 0);
    const int64_t first = std::min(seen.begin + span * kSpanKeys, seen.end);
    const int64_t count = std::min(kSpanKeys, seen.end - first);
    const T* const keys = keys_.at(batch, key_head, first);
    const T* const values = values_.at(batch, key_head, first);
    const auto scale = static_cast<float>(inputs_.scale);
    // The weights of a whole model have passed through the caches since these were last read.
    for (int64_t key = 0; key < count; ++key) {
      prefetch(keys + key * keys_.stride, keys_.dim * sizeof(T));
      prefetch(values + key * values_.stride, values_.dim * sizeof(T));
    }
    for (int64_t head = key_head * group_; head < (key_head + 1) * group_; ++head) {
      std::array<float, kSpanKeys> scores;
      score_keys(scores.data(), queries_.at(batch, head), keys, keys_.stride, count, keys_.dim, scale);
      if (inputs_.bias.defined()) {
        const float* bias = HeadRows<float>(inputs_.bias).at(batch, head) + first;
        for (int64_t key = 0; key < count; ++key) scores[key] += bias[key];
      }
      const int64_t part = (batch * layout_.heads + head) * spans_ + span;
      largest_[part] = exponentiate(scores.data(), count);
      totals_[part] = static_cast<float>(
          sum_over<float>(count, [&](int64_t i, auto lanes) { return lanes.load(scores.data() + i); }));
      weighted_sum(sums_ + part * values_.dim, scores.data(), values, values_.stride, count, values_.dim);
    }
  }

  /// Returns the log-sum-exp.
  HWY_FLATTEN float join_spans(T* out, int64_t first_part) const {
    float* const factors = largest_ + first_part;
    const float largest = exponentiate(factors, spans_);
    float total = 0;
    for (int64_t span = 0; span < spans_; ++span) total += factors[span] * totals_[first_part + span];
    for (int64_t span = 0; span < spans_ && total != 0; ++span) factors[span] /= total;
    weighted_sum(out, factors, sums_ + first_part * values_.dim, values_.dim, spans_, values_.dim);
    return largest + std::log(total);
  }

  const kernels::AttentionInputs& inputs_;
  kernels::AttentionLayout layout_;
  HeadRows<T> queries_;
  HeadRows<T> keys_;
  HeadRows<T> values_;
  int64_t key_heads_;
  int64_t group_;
  int64_t spans_;
  /// A part is one head's share of one span: its largest score, the total of its exponentials below that, and
  /// the sum of the values that those weight.
  int64_t parts_;
  Tensor memory_;
  float* largest_;
  float* totals_;
  float* sums_;
};

void attend_single(const Tensor& out, const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs) {
  visit_floating(out.dtype(), [&]<class T> {
    if constexpr (!std::is_same_v<T, double>) SingleQueries<T>(inputs).run(out, log_sum_exp);
  });
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

HWY_EXPORT(attend_single);

bool attend_single_queries(const Tensor& out, const Tensor& log_sum_exp,
                           const kernels::AttentionInputs& inputs) {
  if (inputs.query.size(2) > 1 || inputs.dropout_p > 0 || inputs.segment_offsets.defined() ||
      out.dtype() == kFloat64)
    return false;
  HWY_DYNAMIC_DISPATCH(attend_single)(out, log_sum_exp, inputs);
  return true;
}

}  // namespace ramet::cpu
#endif
