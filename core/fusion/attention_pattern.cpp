// Attention that is spelled out, and attention on the thirds of one projection.

#include <ramet/core/fusion/patterns.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <cmath>

namespace ramet::fusion {
namespace {

constexpr double kUnseen = -std::numeric_limits<double>::infinity();

Dims with_swapped(Dims dims, size_t first, size_t second) {
  std::swap(dims[first], dims[second]);
  return dims;
}

bool widens(const Call& conversion) {
  const DType dtype = conversion.results.front()->tensor.dtype();
  const Tensor& input = *conversion.inputs.front();
  return input.is_floating_point() && promote_types(input.dtype(), dtype) == dtype;
}

/// The tensor that `view` is a view of, if no program can ask for a gradient in between.
const Value* hidden_base(const Search& search, const Tensor& view) {
  const Value* value = search.find(view);
  while (value != nullptr && value->producer->is_view)
    value = value->is_hidden ? search.find(*value->producer->inputs.front()) : nullptr;
  return value;
}

/// The tensor [batch, time, 3 * heads * dim] whose thirds the three are, if there is one.
Tensor packed_projection(const Search& search, const std::array<Tensor, 3>& operands, bool transposed_key) {
  const Value* base = hidden_base(search, operands[0]);
  if (base == nullptr || operands[0].dim() != 4) return {};
  const Tensor& packed = base->tensor;
  const Dims& sizes = operands[0].sizes();
  const int64_t width = sizes[1] * sizes[3];
  if (packed.sizes() != Dims{sizes[0], sizes[2], 3 * width} || !packed.is_contiguous() || width == 0)
    return {};
  const Dims strides = {sizes[2] * 3 * width, sizes[3], 3 * width, 1};
  for (int64_t part = 0; part < 3; ++part) {
    const Tensor& third = operands[part];
    const auto as_heads = [&](const Dims& dims) {
      return part == 1 && transposed_key ? with_swapped(dims, 2, 3) : dims;
    };
    if (hidden_base(search, third) != base || third.dim() != 4 || as_heads(third.sizes()) != sizes ||
        !same_strides(sizes, as_heads(third.strides()), strides) ||
        third.storage_offset() != packed.storage_offset() + part * width)
      return {};
  }
  return packed;
}

/// [batch, heads, time, dim], as `scaled_dot_product_attention` gives it.
Tensor attend_to_thirds(const Tensor& packed, int64_t heads, const AttentionOptions& options) {
  return packed_attention(packed, heads, options).unflatten(2, {heads, -1}).transpose(1, 2);
}

std::optional<Fusion> match_packed_attention(const Search& search, const Call& last) {
  const auto& [query, key, value, options] = arguments_of<Tensor, Tensor, Tensor, AttentionOptions>(last);
  const Tensor packed = packed_projection(search, {query, key, value}, /*transposed_key=*/false);
  if (!packed.defined()) return std::nullopt;
  return Fusion{
      .parts = {&last},
      .results = {last.results.front()},
      .run = [packed, heads = query.size(1),
              settings = options] { return std::vector{attend_to_thirds(packed, heads, settings)}; },
      .remark = "split"};
}

/// What lies between the product of queries and keys and the softmax.
struct ScoreSteps {
  struct Filling {
    Tensor mask;
    double value;
  };

  double scale = 1;
  std::vector<Filling> fillings;
  std::vector<Tensor> biases;

  /// From the softmax backwards. Returns the step's input, or null if attention has no such step.
  const Tensor* peel(const Call& call) {
    const Tensor& result = call.results.front()->tensor;
    const auto are_scores = [&](const Tensor& x) { return x.sizes() == result.sizes(); };
    if (call.name == "to") return widens(call) ? call.inputs.front() : nullptr;
    if (call.name == "masked_fill") {
      // No score that it replaces would have counted beside this much.
      constexpr double kHighestFilling = -1e9;
      const auto& [scores, mask, filling] = arguments_of<Tensor, Tensor, Scalar>(call);
      const auto value = filling.to<double>();
      if (!(value * std::min(scale, 1.0) <= kHighestFilling) || !are_scores(scores)) return nullptr;
      fillings.push_back({mask, value});
      return &scores;
    }
    if (call.name == "add") {
      const auto terms = plain_terms(call);
      if (!terms || scale != 1) return nullptr;
      const size_t side = (*terms)[0]->requires_grad() ? 0 : 1;
      const Tensor& bias = *(*terms)[1 - side];
      if (bias.requires_grad() || !bias.is_floating_point() || !are_scores(*(*terms)[side])) return nullptr;
      biases.push_back(bias);
      return (*terms)[side];
    }
    const auto& [left, right] = arguments_of<Operand, Operand>(call);
    if (!right.is_number && !(left.is_number && call.name == "mul")) return nullptr;
    const auto number = (right.is_number ? right : left).number.to<double>();
    scale *= call.name == "mul" ? number : 1 / number;
    return scale > 0 && std::isfinite(scale) ? call.inputs.front() : nullptr;
  }

  /// It is a new tensor, since backward keeps it and the program may write to its own.
  Tensor mask() const {
    Tensor bias;
    for (const Tensor& each : biases) bias = bias.defined() ? bias + each : widened(each).clone();
    for (const auto& [unseen, value] : fillings)
      bias = where(unseen, value, bias.defined() ? Operand(bias) : Operand(0.0));
    return bias;
  }

  /// Where a huge finite mask covers a whole row, rounding wipes out its scores, and the fused op would
  /// compute something else. Only the mask's values tell, and a GPU's would have to be waited for.
  bool keeps_every_row(const Search& search) const {
    constexpr double kLargestShift = 64;
    const auto is_infinite = [](const Filling& filling) { return filling.value == kUnseen; };
    if (biases.empty() && std::ranges::all_of(fillings, is_infinite)) return true;
    const auto is_readable = [&](const Tensor& x) { return x.is_cpu() && search.find(x) == nullptr; };
    if (!std::ranges::all_of(biases, is_readable) ||
        !std::ranges::all_of(fillings, is_readable, &Filling::mask))
      return false;
    const Tensor largest = amax(mask(), -1);
    return all((abs(largest) <= kLargestShift) | (largest == kUnseen)).item<bool>();
  }
};

bool suit_attention(const std::array<Tensor, 3>& operands, bool autocast) {
  const Tensor& query = operands[0];
  return query.dim() >= 3 && std::ranges::all_of(operands, [&](const Tensor& x) {
           const size_t leading = query.sizes().size() - 2;
           return x.dim() == query.dim() && x.sizes().slice(0, leading) == query.sizes().slice(0, leading) &&
                  x.numel() > 0 &&
                  (x.dtype() == query.dtype() ||
                   (autocast && x.dtype() != kFloat64 && query.dtype() != kFloat64));
         });
}

/// The call that makes `last` a merge of heads, [batch, heads, time, dim] to [batch, time, ...].
const Call* heads_before_time(const Search& search, const Call& last) {
  if (last.is_view || (last.name != "contiguous" && last.name != "reshape" && last.name != "flatten"))
    return nullptr;
  const Tensor& turned = *last.inputs.front();
  const Call* turn = search.only_use_of(turned, {"transpose", "permute"});
  if (turn == nullptr || turned.dim() != 4 || !last.results.front()->tensor.is_contiguous()) return nullptr;
  const Tensor& heads = *turn->inputs.front();
  const bool swaps = turned.sizes() == with_swapped(heads.sizes(), 1, 2) &&
                     same_strides(turned.sizes(), turned.strides(), with_swapped(heads.strides(), 1, 2));
  return swaps ? turn : nullptr;
}

/// matmul [+ mul or div] [+ masked_fill or add] + softmax [+ dropout] + matmul [+ the merge of heads]
std::optional<Fusion> match_attention(const Search& search, const Call& last) {
  if (last.name == "scaled_dot_product_attention") return match_packed_attention(search, last);
  const Call* turn = heads_before_time(search, last);
  const Call* mixing = turn != nullptr ? search.only_use_of(*turn->inputs.front(), {"matmul"}) : &last;
  if (mixing == nullptr || mixing->name != "matmul") return std::nullopt;
  Fusion fusion{.parts = {mixing}, .results = {last.results.front()}, .run = {}};
  if (turn != nullptr) fusion.parts.insert(fusion.parts.end(), {turn, &last});
  const auto take = [&](const Tensor& tensor, std::initializer_list<std::string_view> names) {
    const Call* call = search.only_use_of(tensor, names);
    if (call != nullptr) fusion.parts.push_back(call);
    return call;
  };

  const Call* dropping = take(*mixing->inputs.front(), {"dropout"});
  // A softmax in float32 is often rounded to the dtype of the values, which the fused op does too.
  const Tensor& weights = *(dropping != nullptr ? dropping : mixing)->inputs.front();
  const Call* rounding =
      weights.dtype() == mixing->results.front()->tensor.dtype() ? take(weights, {"to"}) : nullptr;
  const Call* weighing = take(rounding != nullptr ? *rounding->inputs.front() : weights, {"softmax"});
  if (weighing == nullptr) return std::nullopt;
  const auto& [masked, dim] = arguments_of<Tensor, int64_t>(*weighing);
  if (dim != -1 && dim != masked.dim() - 1) return std::nullopt;
  ScoreSteps steps;
  const Tensor* scores = &masked;
  while (const Call* step = take(*scores, {"masked_fill", "add", "mul", "div", "to"})) {
    scores = steps.peel(*step);
    if (scores == nullptr) return std::nullopt;
  }
  const Call* scoring = take(*scores, {"matmul"});
  if (scoring == nullptr) return std::nullopt;
  const std::array operands = {*scoring->inputs[0], *scoring->inputs[1], *mixing->inputs[1]};
  if (!suit_attention(operands, last.autocast) || !steps.keeps_every_row(search)) return std::nullopt;

  // The fused op keeps its operands and its result for backward, where the separate ones may keep copies. So
  // what a program could still write to is copied.
  std::array<bool, 3> is_safe{};
  std::ranges::transform(operands, is_safe.begin(),
                         [&](const Tensor& x) { return search.is_out_of_reach(x); });
  const Tensor& promised = last.results.front()->tensor;
  const Tensor packed = is_safe == std::array{true, true, true}
                            ? packed_projection(search, operands, /*transposed_key=*/true)
                            : Tensor();
  if (packed.defined()) fusion.remark = "split";
  fusion.run = [operands, is_safe, packed, steps, merges = turn != nullptr, sizes = promised.sizes(),
                copies = !search.is_out_of_reach(promised),
                rate = dropping != nullptr ? std::get<1>(arguments_of<Tensor, double, bool>(*dropping)) : 0] {
    const AttentionOptions options{.attn_mask = steps.mask(), .dropout_p = rate, .scale = steps.scale};
    const auto own = [&](size_t i) { return is_safe[i] ? operands[i] : operands[i].clone(); };
    Tensor out = packed.defined()
                     ? attend_to_thirds(packed, operands[0].size(1), options)
                     : scaled_dot_product_attention(own(0), own(1).transpose(-1, -2), own(2), options);
    if (merges) out = out.transpose(1, 2).reshape(sizes);
    return std::vector{copies && out.is_contiguous() ? out.clone() : out};
  };
  return fusion;
}

}  // namespace

Pattern attention_pattern() {
  return {[](const Call& call) { return call.name == "matmul" && call.inputs.back()->dim() >= 3; },
          match_attention};
}

}  // namespace ramet::fusion
