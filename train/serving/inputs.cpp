#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/io/npy.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/experiment/sample_layout.h>
#include <ramet/train/serving/inputs.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/text_fields.h>

#include <algorithm>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using Fields = std::vector<data::Field>;

/// Tensors that are the model's inputs as they stand, but for the width of their numbers.
class StoredFields final : public data::Dataset {
 public:
  StoredFields(data::Batch all, Fields fields) : all_(std::move(all)), fields_(std::move(fields)) {}

  int64_t size() const override { return all_.size(); }
  data::DatasetInfo info() const override { return {.fields = fields_}; }
  std::string fingerprint() const override { fail("the inputs of a prediction have no fingerprint"); }

  data::Batch get_batch(const data::BatchRequest& request) const override {
    const Tensor index =
        tensor(std::vector(request.indices.begin(), request.indices.end()), {kInt64, Device(kCPU)});
    NamedTensors tensors;
    for (const data::Field& field : fields_) {
      const Tensor rows = all_.at(field.name).index_select(0, index);
      // Real numbers in place of ids stay as they are, for the check to refuse.
      const bool converts = is_floating_point(field.dtype) || !rows.is_floating_point();
      tensors.push_back({field.name, converts ? rows.to(field.dtype) : rows});
    }
    return data::Batch(std::move(tensors));
  }

 private:
  data::Batch all_;
  Fields fields_;
};

PredictionInputs open_fields(const Fields& fields, const fs::path& path) {
  std::vector<std::string> names(fields.size());
  std::ranges::transform(fields, names.begin(), &data::Field::name);
  const bool is_array = path.extension() != ".safetensors";
  if (is_array && fields.size() > 1)
    fail<InputError>("{}: the model takes a .safetensors file with the tensors {}", path.string(),
                     fmt::join(names, ", "));
  NamedTensors tensors =
      is_array ? NamedTensors{{names.front(), io::read_npy(path)}} : io::read_safetensors(path).tensors;
  std::erase_if(tensors,
                [&](const NamedTensor& entry) { return std::ranges::count(names, entry.name) == 0; });
  try {
    return {.dataset = std::make_shared<StoredFields>(select_fields(data::Batch(std::move(tensors)), fields),
                                                      fields)};
  } catch (const Error& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

}  // namespace

PredictionInputs open_prediction_inputs(const Experiment& experiment, const fs::path& path) {
  const Json& section = experiment.config()["data"];
  const data::DatasetInfo& info = experiment.data_info();
  const Fields& fields = experiment.inputs();
  const Fields of_data = info.all_fields();
  // A task may give the model inputs of its own, such as noise. Of texts that are encoded apart, it takes
  // one.
  const bool takes_data =
      !text_fields(info).empty() || std::ranges::all_of(fields, [&](const data::Field& field) {
        return std::ranges::count(of_data, field) > 0;
      });
  auto open = takes_data ? data_types().traits<DataTraits>(section).open_inputs : nullptr;
  if (!open && takes_data && info.fields.empty()) open = open_array_inputs;
  PredictionInputs inputs = open ? open(section, experiment.data_context(), path) : open_fields(fields, path);

  const int64_t samples = inputs.dataset->size();
  if (samples == 0) fail<InputError>("{}: it has no samples", path.string());
  if (const data::DatasetInfo found = inputs.dataset->info(); found.fields.empty() && info.fields.empty()) {
    if (found.input_shape != info.input_shape) {
      fail<InputError>("{}: its {} samples have the shape {}, but the model was trained on {}", path.string(),
                       samples, found.input_shape.str(), info.input_shape.str());
    }
  } else {
    const int64_t first = 0;
    try {
      check_fields(inputs.dataset->get_batch({.indices = {&first, 1}}), fields);
    } catch (const InputError& error) {
      fail<InputError>("{}: {}", path.string(), error.what());
    }
  }
  inputs.dataset->check({.vocab_size = experiment.model_facts().vocab_size});
  return inputs;
}

}  // namespace ramet::train
