#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/io/csv.h>
#include <ramet/io/npy.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/serving/prediction.h>
#include <ramet/train/tasks/output_meaning.h>
#include <ramet/train/types/data.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using Kind = OutputMeaning::Kind;

/// The digits that tell any two results of `dtype` apart, where one unit of the output is `scale` in
/// `number`.
int digits_for(double number, double scale, DType dtype) {
  constexpr int kOfDouble = std::numeric_limits<double>::max_digits10;
  constexpr int kOfFloat = std::numeric_limits<float>::max_digits10;
  if (dtype == kFloat64 || scale <= 0) return kOfDouble;
  const double leading = std::floor(std::log10(std::abs(number) / scale));
  return kOfFloat + static_cast<int>(std::clamp<double>(leading, 0, kOfDouble - kOfFloat));
}

class CsvPredictions {
 public:
  CsvPredictions(const fs::path& path, const OutputMeaning& meaning, const PredictionInputs& inputs,
                 DType dtype)
      : file_(path), meaning_(meaning), inputs_(inputs), dtype_(dtype) {
    const std::string first_line = header();
    bool ascii = io::is_ascii(first_line);
    for (int64_t i = 0; ascii && i < inputs.dataset->size(); ++i) ascii = io::is_ascii(inputs.key(i));
    // Without a byte-order mark, Excel garbles accents.
    file_.write((ascii ? "" : "\xEF\xBB\xBF") + first_line);
  }

  void append(const Tensor& outputs) {
    const Tensor numbers = numbers_of(outputs.to(kCPU, kFloat64)).contiguous();
    std::string text;
    for (int64_t i = 0; i < numbers.size(0); ++i) {
      const std::span<const double> row(numbers.data_ptr<double>() + i * numbers.size(1), numbers.size(1));
      text += io::csv_cell(io::to_valid_utf8(inputs_.key(written_++)));
      if (meaning_.kind() == Kind::Classes) {
        text += ',' + io::csv_cell(meaning_.class_names()[std::ranges::max_element(row) - row.begin()]);
      }
      for (const double number : row)
        text += fmt::format(",{:.{}g}", number, digits_for(number, scale_of(number), dtype_));
      text += '\n';
    }
    file_.write(text);
  }

  void commit() { file_.commit(); }

 private:
  std::string header() const {
    std::string line = inputs_.key_name;
    if (meaning_.kind() == Kind::Classes) {
      line += ",label";
      for (const std::string& name : meaning_.class_names())
        line += ',' + io::csv_cell("probability_" + name);
    } else if (meaning_.size() == 1) {
      line += ',' + io::csv_cell(meaning_.value_name().empty() ? "value" : meaning_.value_name());
    } else {
      const char* noun = meaning_.kind() == Kind::Values ? "value" : "probability";
      for (int64_t i = 0; i < meaning_.size(); ++i) line += fmt::format(",{}_{}", noun, i);
    }
    return line + '\n';
  }

  Tensor numbers_of(const Tensor& outputs) const {
    if (meaning_.kind() == Kind::Classes) return softmax(meaning_.class_scores(outputs), 1);
    return meaning_.kind() == Kind::Values ? meaning_.values(outputs) : sigmoid(outputs.flatten(1));
  }

  /// Values that lie close to a large mean, or probabilities close to 1, differ only in their late digits.
  double scale_of(double number) const {
    return meaning_.kind() == Kind::Values ? meaning_.value_scale() : 1 - number;
  }

  io::AtomicFile file_;
  const OutputMeaning& meaning_;
  const PredictionInputs& inputs_;
  DType dtype_;
  int64_t written_ = 0;
};

PredictionInputs open_checked_inputs(const Experiment& experiment, const fs::path& path) {
  PredictionInputs inputs =
      open_prediction_inputs(experiment.config()["data"], experiment.data_context(), path);
  const Dims& trained_shape = experiment.data_info().input_shape;
  if (const Dims shape = inputs.dataset->info().input_shape; shape != trained_shape) {
    fail<InputError>("{}: its {} samples have the shape {}, but the model was trained on {}", path.string(),
                     inputs.dataset->size(), shape, trained_shape);
  }
  inputs.dataset->check({.vocab_size = experiment.model_facts().vocab_size});
  return inputs;
}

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

template <class Writer>
void write_all(TrainedModel& trained, const PredictionInputs& inputs, const fs::path& path, Writer writer) {
  const data::DatasetPtr& samples = inputs.dataset;
  // No more at once than a slice in training, which is known to fit in memory.
  const Experiment& experiment = trained.experiment();
  const int64_t slices = experiment.config()["train"]["accumulation_steps"].integer();
  const data::Sampler in_order(samples->size(),
                               {.batch_size = std::max<int64_t>(experiment.batch_size() / slices, 1)});
  data::Loader loader(
      samples, in_order,
      {.end_step = in_order.steps_per_epoch(), .training = false, .device = experiment.device()});
  int64_t done = 0;
  while (const std::optional<data::Batch> batch = loader.next()) {
    const Tensor outputs = trained(batch->inputs());
    require_finite(outputs, done, inputs, path);
    writer.append(outputs);
    done += outputs.size(0);
  }
  writer.commit();
}

}  // namespace

int64_t predict(TrainedModel& trained, const fs::path& input, const fs::path& output,
                const std::function<void(const std::string&)>& warn) {
  const std::string format = io::loose_key(io::to_valid_utf8(output.extension().string()));
  if (format != ".csv" && format != ".npy") {
    fail<InputError>("{}: the output's name must end in .csv or .npy", output.string());
  }
  if (std::error_code error; fs::equivalent(input, output, error)) {
    fail<InputError>("{}: the output would overwrite the input", output.string());
  }
  const Experiment& experiment = trained.experiment();
  const OutputMeaning meaning(experiment);
  const PredictionInputs inputs = open_checked_inputs(experiment, input);
  for (const std::string& warning : inputs.warnings) warn(warning);

  Dims shape = experiment.model_facts().output_shape;
  shape[0] = inputs.dataset->size();
  if (format == ".npy") {
    write_all(trained, inputs, input, io::NpyWriter(output, shape, experiment.dtype()));
  } else if (meaning.kind() == Kind::Classes && meaning.positions() > 1) {
    fail<InputError>(
        "{}: the outputs {} have a class for each position, which does not fit a table; write .npy",
        output.string(), shape);
  } else {
    write_all(trained, inputs, input, CsvPredictions(output, meaning, inputs, experiment.dtype()));
  }
  return shape[0];
}

}  // namespace ramet::train
