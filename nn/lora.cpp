#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/core/ops.h>
#include <ramet/nn/affine.h>
#include <ramet/nn/lora.h>
#include <ramet/nn/tree.h>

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

Tensor LoRA::forward(const Tensor& input) const {
  return linear(linear(dropout(input, options_.dropout, is_training()), lora_A) * scale(), lora_B);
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
    if (!layer->adapter) layer->adapter = LoRA(*layer, options);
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
    const Tensor update = dynamic_cast<LoRA&>(*layer->adapter).update();
    layer->weight.add_(layer->transposed() ? update.t() : update);
    layer->adapter = nullptr;
  }
}

}  // namespace ramet::nn
