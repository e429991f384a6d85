#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/io/npy.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/serving/file_format.h>
#include <ramet/train/serving/inputs.h>
#include <ramet/train/serving/mask_writer.h>
#include <ramet/train/serving/prediction.h>
#include <ramet/train/serving/prediction_table.h>
#include <ramet/train/types/image_targets.h>

#include <algorithm>
#include <cmath>
#include <deque>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

/// `outputs` are those of the samples from `first` on.
void require_finite(const Tensor& outputs, int64_t first, const PredictionInputs& inputs,
                    const fs::path& path) {
  // A sum is finite only if all its terms are, and saves a look at each.
  if (std::isfinite(outputs.sum().item<double>())) return;
  const std::vector<double> numbers = outputs.to_vector<double>();
  const auto bad = std::ranges::find_if_not(numbers, [](double number) { return std::isfinite(number); });
  if (bad == numbers.end()) return;
  const int64_t sample = first + (bad - numbers.begin()) / (outputs.numel() / outputs.size(0));
  fail<InputError>("{}: {} {}: the model's output is {}; is the input far outside the training data?",
                   path.string(), inputs.key_name, inputs.key(sample), std::isnan(*bad) ? "NaN" : "infinite");
}

PredictionInputs open_and_warn(const Experiment& experiment, const fs::path& path, const Warn& warn) {
  PredictionInputs inputs = open_prediction_inputs(experiment, path);
  std::ranges::for_each(inputs.warnings, warn);
  return inputs;
}

std::vector<Tensor> run_on_batch(TrainedModel& trained, const data::Batch& batch, int64_t first,
                                 const PredictionInputs& inputs, const fs::path& path) {
  try {
    return trained(batch);
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const Error& error) {
    // Only the model knows what the fields of a user's own may hold.
    if (trained.experiment().data_info().fields.empty()) throw;
    fail<InputError>("{}: from {} {} to {}: {}", path.string(), inputs.key_name, inputs.key(first),
                     inputs.key(first + batch.size() - 1), error.what());
  }
}

/// Gives `take` the outputs of each batch.
void run_on_all(TrainedModel& trained, const PredictionInputs& inputs, const fs::path& path,
                const std::function<void(const std::vector<Tensor>&)>& take) {
  const data::DatasetPtr& samples = inputs.dataset;
  // No more at once than a micro-batch in training, which is known to fit in memory.
  const Experiment& experiment = trained.experiment();
  const int64_t parts = experiment.partition().parts(experiment.batch_size());
  const data::Sampler in_order(samples->size(), {.batch_size = experiment.batch_size() / parts});
  data::Loader loader(
      samples, in_order,
      {.end_step = in_order.steps_per_epoch(), .training = false, .device = experiment.device()});
  int64_t done = 0;
  while (const std::optional<data::Batch> batch = loader.next()) {
    const std::vector<Tensor> results = run_on_batch(trained, *batch, done, inputs, path);
    for (const Tensor& result : results) require_finite(result, done, inputs, path);
    take(results);
    done += batch->size();
  }
}

void write_arrays(TrainedModel& trained, const PredictionInputs& inputs, const fs::path& input,
                  const std::vector<fs::path>& files) {
  std::deque<io::NpyWriter> writers;
  std::vector<Dims> shapes;
  run_on_all(trained, inputs, input, [&](const std::vector<Tensor>& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      Dims shape = results[i].sizes();
      shape[0] = inputs.dataset->size();
      if (i == writers.size())
        writers.emplace_back(files[i], shapes.emplace_back(shape), trained.experiment().dtype());
      if (shape != shapes[i])
        fail<InputError>("{}: the samples' outputs differ in shape, which does not fit an array",
                         files[i].string());
      writers[i].append(results[i]);
    }
  });
  for (io::NpyWriter& writer : writers) writer.commit();
}

std::string output_name(const fs::path& output) {
  return output == kStandardOutput ? "standard output" : output.string();
}

/// A table of labels is as likely to be called "labels.csv" as the predictions are.
void refuse_own_data(const Json& section, const fs::path& output) {
  for (const char* key : {"train", "validation"}) {
    std::vector<fs::path> paths;
    if (section.has(key)) list_paths(section[key], paths);
    std::error_code error;
    if (std::ranges::any_of(paths, [&](const fs::path& path) { return fs::equivalent(path, output, error); }))
      fail<InputError>("{}: the output would overwrite the run's own data.{}", output.string(), key);
  }
}

WrittenPredictions write_masks(TrainedModel& trained, const fs::path& input, const fs::path& output,
                               const Warn& warn) {
  const Experiment& experiment = trained.experiment();
  const PredictionInputs inputs = open_and_warn(experiment, input, warn);
  MaskWriter masks(output, experiment.outputs().front(), inputs, experiment.config()["data"],
                   experiment.preprocessing());
  run_on_all(trained, inputs, input,
             [&](const std::vector<Tensor>& results) { masks.append(results.front()); });
  return {inputs.dataset->size(), {output}};
}

}  // namespace

WrittenPredictions predict(TrainedModel& trained, const fs::path& input, const fs::path& output,
                           const Warn& warn) {
  const std::string format = output == kStandardOutput ? ".csv" : format_of(output);
  if (has_masks(trained.preprocessing().values) && format != ".npy") {
    if (format == ".csv")
      fail<InputError>("{}: masks do not fit a table; name a folder for them", output_name(output));
    return write_masks(trained, input, output, warn);
  }
  if (format != ".csv" && format != ".npy")
    fail<InputError>("{}: the output's name must end in .csv or .npy", output.string());
  const Experiment& experiment = trained.experiment();
  const std::vector<Output>& outputs = experiment.outputs();
  std::vector<fs::path> files(format == ".npy" ? outputs.size() : 1, output);
  for (size_t i = 0; i < files.size(); ++i) {
    if (files.size() > 1) files[i].replace_extension(outputs[i].name + output.extension().string());
    if (std::error_code error; fs::equivalent(input, files[i], error))
      fail<InputError>("{}: the output would overwrite the input", files[i].string());
    refuse_own_data(experiment.config()["data"], files[i]);
  }
  const PredictionInputs inputs = open_and_warn(experiment, input, warn);
  const int64_t samples = inputs.dataset->size();
  if (format == ".npy") {
    write_arrays(trained, inputs, input, files);
    return {samples, files};
  }
  if (std::ranges::none_of(outputs, fits_table)) {
    Dims shape = outputs.front().shape;
    shape.insert(0, samples);
    fail<InputError>(
        "{}: the outputs {} have a class for each position, which does not fit a table; write .npy",
        output_name(output), shape);
  }
  for (const Output& each : outputs) {
    if (!fits_table(each))
      warn(fmt::format("the output \"{}\" has a class for each position, so the table leaves it out",
                       each.name));
  }
  PredictionTable table(output, outputs, inputs, experiment.dtype());
  run_on_all(trained, inputs, input, [&](const std::vector<Tensor>& results) { table.append(results); });
  table.commit();
  return {samples, files};
}

std::vector<Predictions> predict(TrainedModel& trained, const fs::path& input, const Warn& warn) {
  const Experiment& experiment = trained.experiment();
  const PredictionInputs inputs = open_and_warn(experiment, input, warn);
  std::vector<std::vector<Tensor>> batches(experiment.outputs().size());
  run_on_all(trained, inputs, input, [&](const std::vector<Tensor>& results) {
    for (size_t i = 0; i < results.size(); ++i) batches[i].push_back(results[i].to(kCPU, experiment.dtype()));
  });
  std::vector<std::string> keys(inputs.dataset->size());
  for (int64_t sample = 0; sample < std::ssize(keys); ++sample) keys[sample] = inputs.key(sample);

  std::vector<Predictions> all;
  for (const Output& output : experiment.outputs()) {
    const std::vector<Tensor>& parts = batches[all.size()];
    // An output whose shape changes from batch to batch fits no one tensor.
    const bool is_regular = std::ranges::all_of(
        parts, [&](const Tensor& part) { return part.sizes().slice(1) == parts.front().sizes().slice(1); });
    const Tensor raw = is_regular ? cat(parts) : Tensor();
    Predictions& predictions = all.emplace_back(Predictions{.keys = keys, .outputs = raw});
    if (!fits_table(output) || !is_regular) continue;
    const Tensor numbers = table_numbers(output, raw);
    (output.kind == Output::Kind::Values ? predictions.values : predictions.probabilities) = numbers;
    if (output.kind != Output::Kind::Classes) continue;
    for (const int64_t label : numbers.argmax(1).to_vector<int64_t>())
      predictions.labels.push_back(output.class_names[label]);
  }
  return all;
}

}  // namespace ramet::train
