#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/io/safetensors.h>
#include <ramet/io/tensor_pieces.h>
#include <ramet/train/export.h>
#include <ramet/train/export_metadata.h>
#include <ramet/train/hugging_face/writer.h>
#include <ramet/train/weights.h>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

NamedTensors rounded_weights(const Checkpoint& checkpoint, std::optional<DType> dtype) {
  NamedTensors weights = plain_weights(checkpoint);
  for (auto& [name, tensor] : weights) {
    if (!dtype || !tensor.is_floating_point() || tensor.dtype() == dtype) continue;
    const Tensor source = std::exchange(tensor, empty(tensor.sizes(), {*dtype, kCPU}));
    io::copy_in_pieces(tensor, source);
    for (const Tensor& piece : io::pieces_of(tensor)) {
      if (!isfinite(piece).all().item<bool>())
        fail<InputError>("{} has values too large for {}; export with a wider --dtype", name, *dtype);
    }
  }
  return weights;
}

}  // namespace

void choose_weights(Checkpoint& checkpoint, bool averaged) {
  if (averaged && checkpoint.ema.empty()) {
    fail<InputError>("{}: the run keeps no average of its weights, since its config has no \"ema\"",
                     checkpoint.folder.string());
  }
  if (checkpoint.config.has("ema")) checkpoint.config["ema"].set("evaluate", averaged);
}

NamedTensors export_safetensors(const Checkpoint& checkpoint, const fs::path& file,
                                std::optional<DType> dtype) {
  if (is_checkpoint_file(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  NamedTensors weights = rounded_weights(checkpoint, dtype);
  io::write_safetensors(file, weights,
                        safetensors_metadata(checkpoint.config["data"], checkpoint.preprocessing));
  return weights;
}

NamedTensors export_hugging_face(const Checkpoint& checkpoint, const fs::path& folder,
                                 std::optional<DType> dtype) {
  return hugging_face::write_folder(folder, checkpoint.config["model"], rounded_weights(checkpoint, dtype),
                                    checkpoint.preprocessing);
}

}  // namespace ramet::train
