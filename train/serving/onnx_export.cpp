#include <ramet/core/check.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/serving/onnx_export.h>
#include <ramet/train/tasks/encoded_texts.h>

namespace ramet::train {
namespace {

/// Ids are [N, T]. Features are [N, T, F] for attention, and [N, C, L] for a convolution.
Dims possible_sequence_dims(const Tensor& batch) {
  if (!batch.is_floating_point()) return batch.dim() == 2 ? Dims{1} : Dims();
  return batch.dim() == 3 ? Dims{1, 2} : Dims();
}

/// What a reader needs to make sense of outputs that the data's preprocessing does not describe.
Json describe_outputs(const std::vector<Output>& outputs) {
  Json described = Json::Object();
  for (const Output& output : outputs) {
    Json& entry = described.set(output.name, Json::Object());
    if (output.kind == Output::Kind::Classes) entry.set("classes", Json::array_of(output.class_names));
    if (output.kind == Output::Kind::Values) entry = Json::Object{{"mean", output.mean}, {"std", output.std}};
  }
  return described;
}

}  // namespace

OnnxSummary export_onnx(TrainedModel& trained, const std::filesystem::path& file,
                        std::optional<DType> weight_dtype) {
  if (is_needed_by_checkpoint(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  const Experiment& experiment = trained.experiment();
  OnnxOptions options{.metadata = export_metadata(experiment.config()["data"], trained.preprocessing()),
                      .weight_dtype = weight_dtype};
  for (const Output& output : experiment.outputs()) options.output_names.push_back(output.name);
  if (!experiment.task().uses_loss())
    options.metadata["outputs"] = describe_outputs(experiment.outputs()).dump();

  const std::vector<data::Field> fields = is_text_encoder(trained.model())
                                              ? fields_of_one_text(trained.model(), experiment.inputs())
                                              : experiment.inputs();
  const data::Batch example = meta_batch(fields, 2);
  std::vector<OnnxInput> inputs;
  for (const data::Field& field : fields) {
    // The field of plain data has always gone by this name.
    OnnxInput& input =
        inputs.emplace_back(OnnxInput{field.name == "inputs" ? "input" : field.name, example.at(field.name)});
    for (const auto& [dim, name] : field.open_dims) input.dynamic[dim + 1] = name;
  }
  const auto forward = [&](nn::Module& copy, const std::vector<Tensor>& tensors) {
    NamedTensors named;
    for (const data::Field& field : fields) named.push_back({field.name, tensors[named.size()]});
    return experiment.task().predict(copy, data::Batch(std::move(named)));
  };

  // Plain data does not say which dimension is open, so the model decides.
  const bool may_guess = experiment.data_info().fields.empty() && inputs.size() == 1;
  for (const int64_t dim : may_guess ? possible_sequence_dims(inputs.front().example) : Dims()) {
    OnnxInput sequence = inputs.front();
    sequence.dynamic[dim] = "sequence";
    try {
      return ramet::export_onnx(trained.model(), forward, {sequence}, file, options);
    } catch (const OnnxError&) {
      continue;  // A layer fixes this size. Any other fault shows again below.
    }
  }
  return ramet::export_onnx(trained.model(), forward, inputs, file, options);
}

}  // namespace ramet::train
