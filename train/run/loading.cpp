#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/ops/factories.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/train/run/loading.h>

#include <algorithm>
#include <unordered_map>

namespace ramet::train {
namespace {

std::unordered_map<std::string, Tensor> by_name(const NamedTensors& tensors) {
  std::unordered_map<std::string, Tensor> table;
  for (const auto& [name, tensor] : tensors) table.emplace(name, tensor);
  return table;
}

bool are_equal(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(io::pieces_of(a), io::pieces_of(b), [](const Tensor& one, const Tensor& other) {
    const bool is_equal = decompressed(one).to(kFloat32).equal(decompressed(other).to(kFloat32));
    io::release_pages(one);
    io::release_pages(other);
    return is_equal;
  });
}

}  // namespace

void load_in_pieces(nn::Module& model, NamedTensors state, const nn::LoadOptions& options) {
  const auto targets = by_name(model.state_dict());
  // Of the targets that have been filled, some of them tied.
  std::unordered_map<const void*, Tensor> sources;
  for (NamedTensor& entry : state) {
    const auto found = targets.find(entry.name);
    const auto skips = [&](const std::string& pattern) { return glob_match(pattern, entry.name); };
    if (found == targets.end() || std::ranges::any_of(options.skip, skips)) continue;
    const Tensor& target = found->second;
    if (target.is_meta() || target.sizes() != entry.tensor.sizes()) continue;
    const auto [source, is_first] = sources.try_emplace(target.id(), entry.tensor);
    if (is_first) io::copy_in_pieces(target, entry.tensor);
    // A second copy of a tied tensor can no longer be compared with a target that has been rounded.
    if (source->second.is_same(entry.tensor) ||
        (is_compressed(target) && are_equal(source->second, entry.tensor)))
      entry.tensor = target;
  }
  // This is left with the checks, and with copies of each tensor onto itself.
  model.load_state_dict(state, options);
}

void load_in_pieces(optim::Optimizer& optimizer, const NamedTensors& state) {
  // The optimizer checks the shapes and makes its tensors from zeros that take no memory.
  NamedTensors blanks = state;
  for (auto& [name, tensor] : blanks) {
    if (tensor.dim() > 0) tensor = zeros({}, tensor.options()).expand(tensor.sizes());
  }
  optimizer.load_state_dict(blanks);
  const auto sources = by_name(state);
  for (const auto& [name, target] : optimizer.state_dict()) io::copy_in_pieces(target, sources.at(name));
}

}  // namespace ramet::train
