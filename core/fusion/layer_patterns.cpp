// The patterns around batch norms, linear layers, gates and layer norms.

#include <ramet/core/fusion/patterns.h>
#include <ramet/core/ops/transformer.h>

#include <algorithm>

namespace ramet::fusion {
namespace {

const Tensor& first_input(const Call& call) { return *call.inputs.front(); }
const Tensor& result_of(const Call& call) { return call.results.front()->tensor; }

bool are_alike(const Tensor& a, const Tensor& b) { return a.sizes() == b.sizes() && a.dtype() == b.dtype(); }

Activation activation_of(const Call& call) {
  if (call.name != "gelu") return call.name == "relu" ? Activation::Relu : Activation::None;
  const bool is_exact = std::get<1>(arguments_of<Tensor, GeluApproximation>(call)) == GeluApproximation::None;
  return is_exact ? Activation::Gelu : Activation::GeluTanh;
}

const auto& batch_norm_arguments(const Call& call) {
  return arguments_of<Tensor, BatchNormTensors, BatchNormOptions, AfterBatchNorm>(call);
}

/// batch_norm [+ add] + relu [+ max_pool2d]
std::optional<Fusion> match_batch_norm(const Search& search, const Call& last) {
  const bool pools = last.name == "max_pool2d";
  const Call* relu = pools ? search.only_use_of(first_input(last), {"relu"}) : &last;
  if (relu == nullptr || relu->name != "relu") return std::nullopt;
  Fusion fusion{.parts = {relu}, .results = {last.results.front()}, .run = {}};
  AfterBatchNorm after{.relu = true};

  const Call* norm = search.only_use_of(first_input(*relu), {"batch_norm"});
  if (pools) {
    const auto& [images, kernel_size, options] = arguments_of<Tensor, Dims, MaxPoolOptions>(last);
    if (images.dim() != 4 || options.dilation.product() != 1) return std::nullopt;
    after.pool = {kernel_size, options};
    fusion.parts.push_back(&last);
  } else if (const Call* add = search.only_use_of(first_input(*relu), {"add"})) {
    const auto terms = plain_terms(*add);
    if (!terms || !are_alike(*(*terms)[0], *(*terms)[1])) return std::nullopt;
    // Where both terms are normalised, the later norm takes the other as its residual.
    for (size_t side = 0; side < 2; ++side) {
      const Call* term = search.only_use_of(*(*terms)[side], {"batch_norm"});
      if (term == nullptr || (norm != nullptr && norm->position > term->position)) continue;
      norm = term;
      after.residual = *(*terms)[1 - side];
    }
    fusion.parts.push_back(add);
  }
  if (norm == nullptr) return std::nullopt;
  const AfterBatchNorm& own = std::get<3>(batch_norm_arguments(*norm));
  if (own.relu || own.pool || own.residual.defined()) return std::nullopt;

  fusion.parts.push_back(norm);
  fusion.run = [norm, after] {
    const auto& [x, tensors, options, nothing] = batch_norm_arguments(*norm);
    return std::vector{fused_batch_norm(x, tensors, options, after)};
  };
  return fusion;
}

/// linear + relu or gelu, any number of times [+ linear]
std::optional<Fusion> match_feed_forward(const Search& search, const Call& last) {
  Fusion fusion{.parts = {}, .results = {last.results.front()}, .run = {}};
  std::vector<FeedForwardLayer> layers;
  Tensor input;
  for (const Call* end = &last; end != nullptr; end = search.only_use_of(input, {"relu", "gelu"})) {
    const Activation activation = activation_of(*end);
    const Call* layer =
        activation == Activation::None ? end : search.only_use_of(first_input(*end), {"linear"});
    if (layer == nullptr || layer->name != "linear") break;
    const auto& [x, weight, bias] = arguments_of<Tensor, Tensor, Tensor>(*layer);
    // Such a GELU would lose its second derivative.
    if (end->name == "gelu" && !weight.requires_grad() && result_of(*end).requires_grad()) break;
    layers.insert(layers.begin(), {weight, bias, activation});
    fusion.parts.push_back(layer);
    if (end != layer) fusion.parts.push_back(end);
    input = x;
  }
  if (fusion.parts.size() < 2) return std::nullopt;
  fusion.run = [input, layers] { return std::vector{feed_forward(input, layers)}; };
  return fusion;
}

/// silu or gelu + mul
std::optional<Fusion> match_gating(const Search& search, const Call& last) {
  if (last.name != "mul" || last.inputs.size() != 2) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    const Call* activation = search.only_use_of(*last.inputs[side], {"silu", "gelu"});
    if (activation == nullptr) continue;
    const Tensor& gate = first_input(*activation);
    const Tensor& value = *last.inputs[1 - side];
    // Only then do the separate ops keep both for backward too, so that a program cannot be writing to them.
    if (!are_alike(gate, value) || !gate.requires_grad() || !value.requires_grad()) continue;
    return Fusion{
        {activation, &last}, {last.results.front()}, [gate, value, kind = activation_of(*activation)] {
          if (kind == Activation::None) return std::vector{detail::swiglu(gate, value)};
          return std::vector{detail::geglu(
              gate, value, kind == Activation::Gelu ? GeluApproximation::None : GeluApproximation::Tanh)};
        }};
  }
  return std::nullopt;
}

/// Whether each use rounds it to bfloat16 first.
bool only_feeds_products(const Value& value) {
  return value.is_hidden && std::ranges::all_of(value.consumers, [&](const Call* call) {
           const auto is_value = [&](const Tensor* input) { return input->is_same(value.tensor); };
           return (call->name == "linear" || call->name == "feed_forward") && call->autocast &&
                  call->results.front()->tensor.dtype() == kBFloat16 &&
                  std::none_of(call->inputs.begin() + 1, call->inputs.end(), is_value);
         });
}

NormalizedSum normalize_sum(const Call& norm, const Tensor& x, const Tensor& branch) {
  if (norm.name == "rms_norm") {
    const auto& [sum, shape, weight, eps] = arguments_of<Tensor, Dims, Tensor, std::optional<double>>(norm);
    return add_rms_norm(x, branch, shape, weight, eps);
  }
  const auto& [sum, shape, weight, bias, eps] = arguments_of<Tensor, Dims, Tensor, Tensor, double>(norm);
  return add_layer_norm(x, branch, shape, weight, bias, eps);
}

/// [add +] layer_norm or rms_norm [+ the rounding for the products after it]
std::optional<Fusion> match_residual_norm(const Search& search, const Call& last) {
  if (last.name != "layer_norm" && last.name != "rms_norm") return std::nullopt;
  const Tensor& rows = first_input(last);
  const Value* normalized = last.results.front();
  const bool narrows = last.autocast && rows.dtype() == kFloat32;
  if (narrows && !only_feeds_products(*normalized)) return std::nullopt;
  const Value* narrowed = narrows ? normalized : nullptr;

  // The sum may have other uses. Its gradient will lack the norm's part, so no program may hold it.
  const Value* sum = search.find(rows);
  const Call* add = sum != nullptr && sum->is_hidden && rows.is_contiguous() ? sum->producer : nullptr;
  const bool is_first_use =
      add != nullptr && sum->consumers.front() == &last && std::ranges::count(sum->consumers, &last) == 1;
  if (const auto terms = is_first_use && add->name == "add" ? plain_terms(*add) : std::nullopt) {
    for (size_t side = 0; side < 2; ++side) {
      const Tensor& x = *(*terms)[side];
      const Tensor& branch = *(*terms)[1 - side];
      if (!are_alike(x, rows) || branch.sizes() != rows.sizes() ||
          branch.dtype() != (narrows ? kBFloat16 : rows.dtype()))
        continue;
      return Fusion{{add, &last},
                    {sum, normalized},
                    [&last, x, branch] {
                      NormalizedSum out = normalize_sum(last, x, branch);
                      return std::vector{std::move(out.sum), std::move(out.normalized)};
                    },
                    narrowed};
    }
  }
  if (!narrows) return std::nullopt;
  return Fusion{{&last},
                {normalized},
                [&last] { return std::vector{normalize_sum(last, first_input(last), {}).normalized}; },
                narrowed,
                "bfloat16 output"};
}

bool starts_residual_norm(const Call& call) {
  if (call.name == "layer_norm" || call.name == "rms_norm") return is_autocast_enabled();
  return call.name == "add" && call.inputs.size() == 2 &&
         call.inputs[0]->sizes() == call.inputs[1]->sizes() && call.inputs[0]->dim() > 1 &&
         (call.inputs[0]->requires_grad() || call.inputs[1]->requires_grad());
}

}  // namespace

Pattern batch_norm_pattern() {
  return {[](const Call& call) {
            return call.name == "batch_norm" && !std::get<3>(batch_norm_arguments(call)).relu;
          },
          match_batch_norm};
}

Pattern feed_forward_pattern() {
  return {[](const Call& call) { return call.name == "linear"; }, match_feed_forward};
}

Pattern gating_pattern() {
  return {[](const Call& call) { return call.name == "silu" || call.name == "gelu"; }, match_gating};
}

Pattern residual_norm_pattern() { return {starts_residual_norm, match_residual_norm}; }

}  // namespace ramet::fusion
