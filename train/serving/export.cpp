#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/io/arrays/tensor_pieces.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/serving/export.h>
#include <ramet/train/serving/hugging_face_export.h>
#include <ramet/train/serving/peft_export.h>

#include <unordered_map>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

Tensor rounded(const NamedTensor& weight, DType dtype) {
  // A compressed matrix is rounded each time that a piece of it is read.
  const bool stays_compressed = is_compressed(weight.tensor);
  Tensor result =
      stays_compressed ? copy_as_held(weight.tensor, dtype) : empty(weight.tensor.sizes(), {dtype, kCPU});
  if (!stays_compressed) io::copy_in_pieces(result, weight.tensor);
  for (const Tensor& piece : io::pieces_of(result)) {
    if (!isfinite(decompressed(piece)).all().item<bool>())
      fail<InputError>("{} has values too large for {}; export with a wider --dtype", weight.name, dtype);
  }
  io::release_pages(result);
  return result;
}

/// Tied tensors are rounded once.
NamedTensors rounded_weights(const NamedTensors& sources, std::optional<DType> dtype) {
  NamedTensors weights = sources;
  std::unordered_map<const void*, Tensor> results;
  for (NamedTensor& weight : weights) {
    if (!dtype || !weight.tensor.is_floating_point() || weight.tensor.dtype() == dtype) continue;
    Tensor& result = results[weight.tensor.id()];
    if (!result.defined()) result = rounded(weight, *dtype);
    weight.tensor = result;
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
  if (is_needed_by_checkpoint(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  NamedTensors weights = rounded_weights(plain_weights(checkpoint), dtype);
  io::write_safetensors(file, weights,
                        safetensors_metadata(checkpoint.config["data"], checkpoint.preprocessing));
  return weights;
}

NamedTensors export_hugging_face(const Checkpoint& checkpoint, const fs::path& folder,
                                 std::optional<DType> dtype) {
  const Json& config = checkpoint.config;
  std::error_code error;
  const bool replaces_base = config.has("lora") && config.has("init") &&
                             fs::equivalent(config["init"]["weights"].string(), folder, error);
  NamedTensors written = hugging_face::write_folder(
      folder, checkpoint, plain_weights(checkpoint),
      [&](const NamedTensors& weights) { return rounded_weights(weights, dtype); });
  if (replaces_base) {
    warn_once(
        "replaced base",
        fmt::format(
            "{} was the run's base model, so an adapter that was exported for it would now be applied twice",
            folder.string()));
  }
  return written;
}

NamedTensors export_peft(const Checkpoint& checkpoint, const fs::path& folder, std::optional<DType> dtype) {
  hugging_face::PeftAdapter adapter = hugging_face::as_peft_adapter(checkpoint);
  adapter.tensors = rounded_weights(adapter.tensors, dtype);
  hugging_face::write_adapter_folder(folder, adapter, checkpoint);
  return adapter.tensors;
}

}  // namespace ramet::train
