#include <ramet/core/check.h>
#include <ramet/core/ops/elementwise.h>
#include <ramet/onnx/surround.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/run/export_metadata.h>
#include <ramet/train/serving/classifier_export.h>
#include <ramet/train/serving/onnx_export.h>
#include <ramet/train/serving/raw_inputs.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/types/stored_quantity.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/table_windows.h>

#include <algorithm>
#include <cmath>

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

OnnxOptions checked_options(const TrainedModel& trained, const std::filesystem::path& file,
                            std::optional<DType> weight_dtype) {
  if (is_needed_by_checkpoint(file)) {
    fail<InputError>("{}: the export would overwrite a part of a checkpoint", file.string());
  }
  return {.metadata = export_metadata(trained.experiment().config()["data"], trained.preprocessing()),
          .weight_dtype = weight_dtype};
}

std::vector<io::OnnxPort> answer_ports(const Output& output, const std::vector<std::string>& columns) {
  const auto unused = [&](std::string name) {
    while (std::ranges::count(columns, name) > 0) name += '_';
    return name;
  };
  if (output.kind == Output::Kind::Values) {
    io::OnnxPort port{unused(output.value_name.empty() ? "value" : output.value_name), kFloat64, {"batch"}};
    if (output.shape.product() > 1) port.sizes.emplace_back(output.shape.product());
    return {port};
  }
  return {{unused("label"), kUInt8, {"batch"}, /*is_text=*/true},
          {unused("probabilities"), kFloat32, {"batch", columns_of(output)}}};
}

/// What `predict` writes to a table, for the `answer_ports`.
onnx::Wires answers(const Output& output, const onnx::Wire& result, const onnx::Wire& readable) {
  using onnx::node;
  onnx::Graph& graph = *result.graph;
  if (output.kind == Output::Kind::Values) {
    const int64_t steps = output.shape.product();
    const onnx::Wire shape = steps > 1 ? graph.list({-1, steps}) : graph.list({-1});
    const onnx::Wire values = node("Reshape", {result, shape}).to(kFloat64) * output.std + output.mean;
    return {where(steps > 1 ? readable.unsqueeze({1}) : readable, values, values.scalar(NAN))};
  }
  onnx::Wire logits = node("Reshape", {result, graph.list({-1, output.shape.product()})});
  // A lone logit is the second class's.
  if (output.shape.product() == 1) logits = node("Pad", {logits, graph.list({0, 1, 0, 0})});
  const onnx::Wire likeliest = graph.add("ArgMax", {logits}, {{"axis", 1}, {"keepdims", 0}}, kInt64)[0];
  const onnx::Texts labels{node("Gather", {onnx::texts(graph, output.class_names).wire, likeliest})};
  return {labels.unless(!readable, "").wire,
          where(readable.unsqueeze({1}), node("Softmax", {logits}), logits.scalar(NAN))};
}

}  // namespace

OnnxSummary export_raw_onnx(TrainedModel& trained, const std::filesystem::path& file,
                            std::optional<DType> weight_dtype) {
  const Experiment& experiment = trained.experiment();
  const Json& section = experiment.config()["data"];
  if (!trained.preprocessing().values.has("features")) {
    fail<InputError>(
        "--raw is for a model of a table's columns, but this one's data.type is {}; without it, the "
        "file's metadata says how to prepare the input",
        section["type"].dump());
  }
  const Output& output = experiment.outputs().front();
  const std::optional<data::WindowShape> window = trained_window(trained.preprocessing().values);
  const int64_t steps = window && output.kind == Output::Kind::Values ? window->steps : 1;
  const bool is_one_answer =
      output.kind == Output::Kind::Classes ? positions_of(output) == 1 : output.shape.product() == steps;
  if (experiment.outputs().size() > 1 || !is_one_answer)
    fail<InputError>("--raw is for a model that gives one class or one number for each row");
  OnnxOptions options = checked_options(trained, file, weight_dtype);
  if (output.kind == Output::Kind::Classes)
    options.metadata["classes"] = Json::array_of(output.class_names).dump();

  const data::TableEncoding encoding = encoding_for_prediction(trained.preprocessing().values);
  data::TableOptions stated;
  read_feature_options(section, stated);
  if (section.has("decimal")) stated.decimal = section["decimal"].string().front();
  const std::vector<std::string> columns = raw::column_names(encoding);
  onnx::Surroundings surroundings{{}, answer_ports(output, columns), {}};
  for (const std::string& name : columns) {
    surroundings.inputs.push_back({name, kUInt8, {"batch"}, /*is_text=*/true});
    if (window) surroundings.inputs.back().sizes.emplace_back(window->length);
  }
  surroundings.connect = [&](const onnx::Wires& cells, const onnx::AddModule& model) {
    const raw::ModelInputs rows =
        window ? raw::encode_windows(cells, experiment.data_info().input_shape, encoding, stated)
               : raw::encode_rows(cells, encoding, stated);
    return answers(output, model({rows.values}).front(), rows.readable);
  };
  const std::string& field = experiment.inputs().front().name;
  const auto forward = [&](nn::Module& copy, const std::vector<Tensor>& tensors) {
    return experiment.task().predict(copy, data::Batch(NamedTensors{{field, tensors.front()}}));
  };
  return onnx::export_surrounded(trained.model(), forward,
                                 {{field, meta_batch(experiment.inputs(), 2).at(field)}}, surroundings, file,
                                 options);
}

OnnxSummary export_onnx(TrainedModel& trained, const std::filesystem::path& file,
                        std::optional<DType> weight_dtype) {
  const Experiment& experiment = trained.experiment();
  OnnxOptions options = checked_options(trained, file, weight_dtype);
  for (const Output& output : experiment.outputs()) options.output_names.push_back(output.name);
  if (!experiment.task().uses_loss())
    options.metadata["outputs"] = describe_outputs(experiment.outputs()).dump();

  hugging_face::warn_of_changed_texts(experiment.config()["data"], "the graph");
  // The logits of an encoder are those of its `hf` export, so a number is in its own unit.
  const std::optional<data::Quantity> quantity =
      is_text_encoder(trained.model()) ? stored_quantity(trained.preprocessing().values) : std::nullopt;
  if (quantity) {
    Preprocessing unscaled = trained.preprocessing();
    store_quantity({.name = quantity->name, .unit = quantity->unit}, unscaled.values);
    options.metadata = export_metadata(experiment.config()["data"], unscaled);
  }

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
    std::vector<Tensor> outputs = experiment.task().predict(copy, data::Batch(std::move(named)));
    if (quantity) outputs.front() = outputs.front() * quantity->std + quantity->mean;
    return outputs;
  };

  // Plain data does not say which dimension is open, so the model decides. A window keeps its length.
  const bool may_guess = experiment.data_info().fields.empty() && inputs.size() == 1 &&
                         !trained_window(trained.preprocessing().values);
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
