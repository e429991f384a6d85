#include <fmt/format.h>
#include <ramet/core/compressed.h>
#include <ramet/train/run/compressed_weights.h>

#include <algorithm>

namespace ramet::train {
namespace {

constexpr const char* kLeftSuffix = ".update_left";
constexpr const char* kRightSuffix = ".update_right";

/// Undefined if there is none.
Tensor take(NamedTensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  if (found == tensors.end()) return {};
  Tensor tensor = found->tensor;
  tensors.erase(found);
  return tensor;
}

Tensor described_matrix(const Tensor& stored, const Json& description) {
  const std::optional<Compression> format = compression_named(description["format"].string());
  if (!format) description["format"].reject_as_not("bfloat16, int8 or int4");
  const Json& dtype = description["dtype"];
  if (dtype != "float32" && dtype != "float64") dtype.reject_as_not("float32 or float64");
  const Json::Array& sizes = description["sizes"].elements();
  const auto is_size = [&](const Json& size) {
    return size.integer() > 0 && size.integer() <= 2 * stored.numel();
  };
  if (sizes.size() != 2 || !std::ranges::all_of(sizes, is_size))
    description["sizes"].reject_as_not("the two sizes of the stored matrix");
  const bool transposed = description["transposed"].boolean();
  const CompressedMatrix matrix{*format, sizes[transposed ? 1 : 0].integer(),
                                sizes[transposed ? 0 : 1].integer(), stored};
  if (stored.dtype() != matrix.stored_dtype() || stored.sizes() != matrix.stored_sizes()) {
    description.reject(fmt::format("this needs a {} tensor of {}, but the stored one is {} {}",
                                   dtype_name(matrix.stored_dtype()), matrix.stored_sizes().str(),
                                   dtype_name(stored.dtype()), stored.sizes().str()));
  }
  return make_compressed(matrix, transposed, {parse_dtype(dtype.string()), stored.device()});
}

}  // namespace

NamedTensors as_stored(const NamedTensors& tensors, Json& descriptions) {
  NamedTensors stored;
  for (const auto& [name, tensor] : tensors) {
    const CompressedMatrix* matrix = compressed_matrix(tensor);
    if (matrix == nullptr || !is_whole_matrix(tensor) || matrix->format == Compression::None) {
      stored.push_back({name, tensor});
      continue;
    }
    // Plain bfloat16 goes in its logical order, as other programs expect under this name.
    const bool transposed = is_transposed_matrix(tensor);
    const bool has_blocks = kernels::has_blocks(matrix->format);
    stored.push_back({name, transposed && !has_blocks ? matrix->blocks.t() : matrix->blocks});
    if (const std::optional<LowRank> update = update_of(tensor)) {
      stored.push_back({name + kLeftSuffix, update->left});
      stored.push_back({name + kRightSuffix, update->right});
    }
    descriptions.set(name, Json::Object{{"format", compression_name(matrix->format)},
                                        {"dtype", dtype_name(tensor.dtype())},
                                        {"sizes", Json::array_of(tensor.sizes())},
                                        {"transposed", transposed && has_blocks}});
  }
  return stored;
}

NamedTensors from_stored(NamedTensors tensors, const Json& descriptions) {
  for (const auto& [name, description] : descriptions.members()) {
    const LowRank update{take(tensors, name + kLeftSuffix), take(tensors, name + kRightSuffix)};
    const auto entry = std::ranges::find(tensors, name, &NamedTensor::name);
    if (entry == tensors.end()) description.reject("no such tensor is stored");
    entry->tensor = described_matrix(entry->tensor, description);
    if (!update.left.defined() && !update.right.defined()) continue;
    entry->tensor = blame(description, [&] { return with_update(entry->tensor, update); });
  }
  return tensors;
}

}  // namespace ramet::train
