#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/serving/onnx_export.h>

namespace ramet::train {
namespace {

/// Ids are [N, T]. Features are [N, T, F] for attention, and [N, C, L] for a convolution.
Dims possible_sequence_dims(const Tensor& batch) {
  if (!batch.is_floating_point()) return batch.dim() == 2 ? Dims{1} : Dims();
  return batch.dim() == 3 ? Dims{1, 2} : Dims();
}

}  // namespace

OnnxSummary export_onnx(TrainedModel& trained, const std::filesystem::path& file,
                        std::optional<DType> weight_dtype) {
  if (is_checkpoint_file(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  const data::DatasetInfo& info = trained.experiment().data_info();
  Dims sizes = info.input_shape;
  sizes.insert(0, 2);
  const Tensor batch = empty(sizes, {info.input_dtype, kMeta});
  const OnnxOptions options{
      .metadata = export_metadata(trained.experiment().config()["data"], trained.preprocessing()),
      .weight_dtype = weight_dtype};

  for (const int64_t dim : possible_sequence_dims(batch)) {
    try {
      return ramet::export_onnx(trained.model(), {"input", batch, {{0, "batch"}, {dim, "sequence"}}}, file,
                                options);
    } catch (const OnnxError&) {
      continue;  // A layer fixes this size. Any other fault shows again below.
    }
  }
  return ramet::export_onnx(trained.model(), {"input", batch}, file, options);
}

}  // namespace ramet::train
