#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/run_folder.h>
#include <ramet/train/weights.h>

namespace ramet::train {

namespace fs = std::filesystem;

NamedTensors read_weights(const fs::path& source) {
  std::error_code error;
  if (fs::is_directory(source, error)) return read_checkpoint(find_checkpoint(source)).weights();
  return io::read_safetensors(source).tensors;
}

NamedTensors export_safetensors(const fs::path& run, const fs::path& file, std::optional<DType> dtype) {
  if (is_checkpoint_file(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  NamedTensors weights = read_checkpoint(find_checkpoint(run)).weights();
  for (auto& [name, tensor] : weights) {
    if (!dtype || !tensor.is_floating_point()) continue;
    tensor = tensor.to(*dtype);
    if (!isfinite(tensor).all().item<bool>()) {
      fail<InputError>("{} has values too large for {}; export with a wider --dtype", name, *dtype);
    }
  }
  io::write_safetensors(file, weights, {{"format", "pt"}});
  return weights;
}

}  // namespace ramet::train
