#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/add_linear.h>
#include <ramet/nn/detail/affine.h>
#include <ramet/nn/detail/field_audit.h>
#include <ramet/nn/detail/lora_factors.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/lora.h>

#include <set>

namespace ramet::nn {
namespace {

/// Each tensor's id, once for each module that holds it.
std::multiset<const void*> holdings(const Module& model) {
  std::multiset<const void*> ids;
  for (const NamedModule& entry : modules_of(model)) {
    for (const MemberTensor& member : members_of(*entry.module).tensors) ids.insert(member.tensor.id());
  }
  return ids;
}

/// Any rows will do that differ from each other and from zero.
Tensor probe_input(const Linear& layer) {
  return sin(arange(1, 2 * layer.in_features() + 1, layer.weight.options().requires_grad(false)))
      .view({2, layer.in_features()});
}

/// A subclass's `forward` may compute with the weight and never call the adapter. Nothing if it cannot run on
/// `meta` with inputs of this rank.
std::optional<bool> ignores_adapter(const Linear& layer, int64_t rank) {
  try {
    const KeyedRandomGuard spare_the_generator({});
    const GradModeGuard with_gradients(true);
    const DeviceGuard placement(kMeta);
    const std::shared_ptr<Linear> copy = layer.clone(kMeta);
    const Child<LoRA> adapter{*copy};
    copy->adapter = adapter;
    // The features may be in any dimension but the first.
    Dims sizes{2};
    while (std::ssize(sizes) < rank) sizes.push_back(layer.in_features());
    const Tensor output = call_forward(*copy, empty(sizes, copy->weight.options().requires_grad(false)));
    if (output.requires_grad()) output.sum().backward();
    return !adapter->lora_B.grad().defined();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// A `forward` that runs on neither rows nor sequences is trusted.
bool ignores_adapter(const Linear& layer) {
  if (has_forward_of<Linear>(layer)) return false;
  const std::optional<bool> on_rows = ignores_adapter(layer, 2);
  return on_rows ? *on_rows : ignores_adapter(layer, 3).value_or(false);
}

double scale_of(const LoRA& adapter) {
  return adapter.options().alpha / static_cast<double>(adapter.options().rank);
}

Tensor reduced(const LoRA& adapter, const Tensor& input) {
  return linear(dropout(input, adapter.options().dropout, adapter.is_training()), adapter.lora_A) *
         scale_of(adapter);
}

void merge_adapter(Linear& layer) {
  const auto& adapter = dynamic_cast<LoRA&>(*layer.adapter);
  if (is_compressed(layer.weight)) {
    const Tensor up = adapter.lora_B * scale_of(adapter);
    layer.weight.set_data(with_update(layer.weight, layer.transposed() ? LowRank{adapter.lora_A.t(), up.t()}
                                                                       : LowRank{up, adapter.lora_A}));
  } else {
    const Tensor update = adapter.update();
    layer.weight.add_(layer.transposed() ? update.t() : update);
  }
  layer.adapter = nullptr;
}

/// A subclass of the layer may use the weight in other ways, and one of the adapter may add something else
/// than its `update`. So such a pair is tried on a copy, and is trusted if it cannot run there.
bool merging_changes_results(const Linear& layer, bool in_training) {
  if (layer.weight.is_meta() || (has_forward_of<Linear>(layer) && has_forward_of<LoRA>(*layer.adapter)))
    return false;
  try {
    const AutocastGuard full_precision(false);
    const DeviceGuard placement(kCPU);
    const std::shared_ptr<Linear> copy = layer.clone(kCPU);
    copy->to(kFloat64);
    copy->train(in_training);
    copy->adapter->eval();
    const auto output = [&] {
      const KeyedRandomGuard same_numbers_each_time({});
      return call_forward(*copy, probe_input(*copy));
    };
    const Tensor before = output();
    merge_adapter(*copy);
    return !allclose(output(), before);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

LoRA::LoRA(const Linear& layer, const LoRAOptions& options) : options_(options) {
  RAMET_CHECK(options.rank > 0, "LoRA: rank must be positive, got {}", options.rank);
  RAMET_CHECK(options.dropout >= 0 && options.dropout <= 1, "LoRA: dropout must be in [0, 1], got {}",
              options.dropout);
  lora_A = empty({options.rank, layer.in_features()}, layer.weight.options());
  initialize_affine(lora_A, {});
  lora_B = zeros({layer.out_features(), options.rank}, layer.weight.options());
  train(layer.is_training());
}

Tensor LoRA::forward(const Tensor& input) const { return linear(reduced(*this, input), lora_B); }

LowRank output_factors(const LoRA& adapter, const Tensor& input) {
  const detail::ModuleCall call(&adapter);
  return {reduced(adapter, input), adapter.lora_B.t()};
}

Tensor add_adapter(Tensor output, const LoRA& adapter, const Tensor& input) {
  const detail::ModuleCall call(&adapter);
  return add_linear(std::move(output), reduced(adapter, input), adapter.lora_B);
}

Tensor LoRA::update() const {
  const AutocastGuard full_precision(false);
  return matmul(lora_B * scale(), lora_A);
}

void LoRA::fields(Visitor& v) {
  v("lora_A", lora_A);
  v("lora_B", lora_B);
}

std::string LoRA::extra_repr() const {
  return fmt::format("rank={}, alpha={}, dropout={}", options_.rank, options_.alpha, options_.dropout);
}

void add_lora(Module& model, std::string_view pattern, const LoRAOptions& options) {
  const std::multiset<const void*> held = holdings(model);
  const std::string ending = fmt::format("*.{}", pattern);
  bool matched = false;
  std::string example;
  std::string tied;
  for (const auto& [name, module] : modules_of(model, Listing::EveryName)) {
    auto* layer = dynamic_cast<Linear*>(module);
    if (layer == nullptr) continue;
    if (example.empty()) example = fmt::format("; the names look like \"{}\"", name);
    if (!glob_match(pattern, name) && !glob_match(ending, name)) continue;
    if (held.count(layer->weight.id()) > 1) {
      tied = name;
      continue;
    }
    matched = true;
    if (layer->adapter) continue;
    if (ignores_adapter(*layer)) {
      fail<InputError>(
          "{} cannot take a LoRA adapter, since the forward of {} would never call it; call Linear::forward "
          "there, or leave the layer out",
          name.empty() ? "the model" : name, layer->name());
    }
    layer->adapter = LoRA(*layer, options);
    audit_fields(*layer, Audit::AllModules);  // A subclass's `fields` may lack the adapter.
  }
  if (matched) return;
  if (!tied.empty()) fail<InputError>("{} cannot take a LoRA adapter, since its weight is tied", tied);
  fail<InputError>("\"{}\" matches no linear layer of {}{}", pattern, model.name(), example);
}

void merge_lora(Module& model) {
  const NoGradGuard no_grad;
  std::vector<Linear*> adapted;  // Removing an adapter during the walk would leave its entry dangling.
  for (const NamedModule& entry : model.named_modules()) {
    auto* layer = dynamic_cast<Linear*>(entry.module);
    if (layer != nullptr && dynamic_cast<LoRA*>(layer->adapter.get()) != nullptr) adapted.push_back(layer);
  }
  for (Linear* layer : adapted) {
    if (!merging_changes_results(*layer, /*in_training=*/false) &&
        !merging_changes_results(*layer, /*in_training=*/true))
      merge_adapter(*layer);
  }
}

}  // namespace ramet::nn
