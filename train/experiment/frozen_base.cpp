#include <fmt/format.h>
#include <ramet/core/memory.h>
#include <ramet/nn/detail/deferred_weights.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/embedding.h>
#include <ramet/nn/linear.h>
#include <ramet/train/experiment/frozen_base.h>

#include <algorithm>
#include <map>
#include <set>

namespace ramet::train {
namespace {

/// Initial weights are drawn in about this many passes, each of which holds its share in float32.
constexpr int64_t kDrawingPasses = 16;

struct FrozenMatrix {
  std::string name;
  Compression format;
  bool transposed;
  /// Among the `DeferredWeights`, if it can be left out while the model is built.
  std::optional<size_t> number = {};
  Tensor tensor = {};
};

/// What the modules that hold a tensor's storage do with it.
struct Uses {
  const void* tensor = nullptr;
  bool only_as_plain_weight = true;
  bool transposed = false;
  /// Errors in an embedding or in the head go straight into the tokens, so those keep 8 bits.
  bool is_sensitive = false;
};

const void* storage_of(const Tensor& tensor) { return tensor.impl().storage.get(); }

/// Undefined for other modules.
Tensor matrix_of(const nn::Module& module) {
  if (const auto* linear = dynamic_cast<const nn::Linear*>(&module)) return linear->weight;
  if (const auto* table = dynamic_cast<const nn::Embedding*>(&module)) return table->weight;
  return {};
}

std::map<const void*, Uses> uses_by_storage(const nn::Module& model) {
  std::map<const void*, Uses> found;
  Uses* last_linear = nullptr;
  for (const auto& [path, module] : nn::modules_of(model)) {
    const bool is_linear = nn::has_forward_of<nn::Linear>(*module);
    const bool is_table = nn::has_forward_of<nn::Embedding>(*module);
    for (const nn::MemberTensor& member : nn::members_of(*module).tensors) {
      Uses& uses = found[storage_of(member.tensor)];
      const void* earlier = std::exchange(uses.tensor, member.tensor.id());
      uses.only_as_plain_weight &= (is_linear || is_table) && member.tensor.is_same(matrix_of(*module)) &&
                                   (earlier == nullptr || earlier == uses.tensor);
      uses.is_sensitive |= is_table;
      if (!is_linear || !member.tensor.is_same(matrix_of(*module))) continue;
      uses.transposed = dynamic_cast<const nn::Linear&>(*module).transposed();
      last_linear = &uses;
    }
  }
  if (last_linear != nullptr) last_linear->is_sensitive = true;
  return found;
}

/// `numbered` are the `DeferredWeights` of `sketch`.
std::vector<FrozenMatrix> choose_matrices(const nn::Module& sketch, const std::vector<Tensor>& numbered,
                                          Compression format) {
  std::map<const void*, size_t> numbers;
  for (const Tensor& weight : numbered) numbers.emplace(weight.id(), numbers.size());
  // A weight that no constructor made may be a copy of another, which must then have had its values.
  const bool can_defer = std::ranges::all_of(nn::modules_of(sketch), [&](const nn::NamedModule& entry) {
    const Tensor weight = matrix_of(*entry.module);
    return !weight.defined() || numbers.contains(weight.id());
  });
  const std::map<const void*, Uses> all_uses = uses_by_storage(sketch);
  std::vector<FrozenMatrix> chosen;
  for (const auto& [name, tensor] : sketch.named_parameters()) {
    const Uses& uses = all_uses.at(storage_of(tensor));
    if (tensor.requires_grad() || !uses.only_as_plain_weight || tensor.dim() != 2 || tensor.numel() == 0)
      continue;
    FrozenMatrix& matrix = chosen.emplace_back(FrozenMatrix{name, format, uses.transposed});
    if (format == Compression::Int4 && uses.is_sensitive) matrix.format = Compression::Int8;
    if (tensor.size(uses.transposed ? 0 : 1) < kernels::kBlockValues) matrix.format = Compression::BFloat16;
    if (can_defer) matrix.number = numbers.at(tensor.id());
  }
  return chosen;
}

/// Those that have no values become blank.
void compress_matrices(std::vector<FrozenMatrix>& matrices, const nn::Module& model, Device device) {
  std::map<std::string, Tensor> parameters;
  for (const auto& [name, tensor] : model.named_parameters()) parameters.emplace(name, tensor);
  for (FrozenMatrix& matrix : matrices) {
    const Tensor& tensor = matrix.tensor = parameters.at(matrix.name);
    const Tensor rows = matrix.transposed ? tensor.detach().t() : tensor.detach();
    const Tensor compressed = make_compressed({matrix.format, rows.size(0), rows.size(1)}, matrix.transposed,
                                              {tensor.dtype(), device});
    if (!tensor.is_meta()) write_compressed(compressed, tensor);
    tensor.set_requires_grad(false).set_data(compressed);
  }
}

std::set<size_t> numbers_of(std::span<const FrozenMatrix> matrices) {
  std::set<size_t> numbers;
  for (const FrozenMatrix& matrix : matrices) {
    if (matrix.number) numbers.insert(*matrix.number);
  }
  return numbers;
}

/// Builds the model again for each share of the blank matrices, with the others left out.
void draw_blank_matrices(std::vector<FrozenMatrix> matrices, const ModelSteps& steps) {
  const std::set<size_t> deferrable = numbers_of(matrices);
  int64_t elements = 0;
  for (const FrozenMatrix& matrix : matrices) elements += matrix.tensor.numel();
  std::erase_if(matrices, [](const FrozenMatrix& matrix) {
    return compressed_matrix(matrix.tensor)->blocks.defined();
  });
  for (auto next = matrices.begin(); next != matrices.end(); empty_cache(kCPU)) {
    const auto first = next++;
    for (int64_t taken = first->tensor.numel();
         next != matrices.end() && (taken += next->tensor.numel()) <= elements / kDrawingPasses;)
      ++next;
    const std::set<size_t> drawn = numbers_of({first, next});
    const nn::DeferredWeights share(
        [&](size_t number) { return deferrable.contains(number) && !drawn.contains(number); });
    steps.build(kCPU);
    for (const FrozenMatrix& matrix : std::span(first, next))
      write_compressed(matrix.tensor, share.weights().at(*matrix.number));
  }
}

}  // namespace

std::optional<Compression> frozen_format(const Json& config) {
  const Json* name = config["train"].find("frozen_dtype");
  return name != nullptr ? compression_named(name->string()) : std::nullopt;
}

ModulePtr make_compressed_model(const ModelSteps& steps, Compression format, Device device) {
  std::vector<Tensor> numbered;
  const auto build = [&](Device place, const std::set<size_t>& deferred) {
    const nn::DeferredWeights scope([&](size_t number) { return deferred.contains(number); });
    ModulePtr built = steps.build(place);
    if (place.is_meta()) numbered = scope.weights();
    return built;
  };
  // Which matrices are frozen shows only in the finished model.
  ModulePtr model = build(kMeta, {});
  steps.adapt(*model, kMeta);
  std::vector<FrozenMatrix> matrices = choose_matrices(*model, numbered, format);
  if (!device.is_meta()) model = build(kCPU, numbers_of(matrices));
  compress_matrices(matrices, *model, device.is_meta() ? kMeta : kCPU);
  if (!device.is_meta()) steps.adapt(*model, device);
  if (steps.load) steps.load(*model);
  draw_blank_matrices(std::move(matrices), steps);
  return model;
}

void freeze_and_compress(const nn::Module& model, Compression format, Device device) {
  for (const Tensor& parameter : model.parameters()) parameter.set_requires_grad(false);
  std::vector<FrozenMatrix> matrices = choose_matrices(model, {}, format);
  compress_matrices(matrices, model, device);
}

std::optional<std::string> unused_frozen_dtype_warning(const Json& config, const nn::Module& model) {
  const std::vector<Tensor> parameters = model.parameters();
  if (std::ranges::any_of(parameters, is_compressed)) return std::nullopt;
  return fmt::format("train.frozen_dtype is {}, which has no effect: {}",
                     config["train"]["frozen_dtype"].string(),
                     std::ranges::all_of(parameters, &Tensor::requires_grad)
                         ? "nothing is frozen; add `lora` or `freeze`"
                         : "it applies to linear layers and embeddings, and none of their weights is frozen");
}

}  // namespace ramet::train
