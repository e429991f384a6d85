#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/io/csv.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/serving/prediction_table.h>
#include <ramet/train/types/row_keys.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace ramet::train {
namespace {

using Kind = Output::Kind;

/// The digits that tell any two results of `dtype` apart, where one unit of the output is `scale` in
/// `number`.
int digits_for(double number, double scale, DType dtype) {
  constexpr int kOfDouble = std::numeric_limits<double>::max_digits10;
  constexpr int kOfFloat = std::numeric_limits<float>::max_digits10;
  if (dtype == kFloat64 || scale <= 0) return kOfDouble;
  const double leading = std::floor(std::log10(std::abs(number) / scale));
  return kOfFloat + static_cast<int>(std::clamp<double>(leading, 0, kOfDouble - kOfFloat));
}

bool has_named_questions(const Output& output) {
  return output.kind == Kind::YesOrNo && std::ssize(output.class_names) == output.shape.product();
}

/// The likeliest class, or all that are more likely than not.
std::string label_text(const Output& output, std::span<const double> row) {
  if (output.kind == Kind::Classes) return output.class_names[std::ranges::max_element(row) - row.begin()];
  std::string labels;
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] > 0.5) labels += (labels.empty() ? "" : ";") + output.class_names[i];
  }
  return labels;
}

std::vector<std::string> column_names(const Output& output, const std::vector<std::string>& steps) {
  std::vector<std::string> names;
  const int64_t size = output.shape.product();
  if (output.kind == Kind::Classes || has_named_questions(output)) {
    names.emplace_back(output.kind == Kind::Classes ? "label" : "labels");
    for (const std::string& name : output.class_names) names.push_back("probability_" + name);
  } else if (size == std::ssize(steps) && !output.value_name.empty()) {
    for (const std::string& step : steps) names.push_back(output.value_name + step);
  } else if (size == 1) {
    names.push_back(output.value_name.empty() ? "value" : output.value_name);
  } else {
    for (int64_t i = 0; i < size; ++i)
      names.push_back(fmt::format("{}_{}", output.kind == Kind::Values ? "value" : "probability", i));
  }
  return names;
}

/// After the first of the `names`. One such as the true "label" gives way to the prediction of that name.
void insert_kept(std::vector<std::string> kept, std::vector<std::string>& names) {
  std::set<std::string> taken(names.begin(), names.end());
  for (std::string& name : kept) {
    while (!taken.insert(name).second) name.insert(0, "input_");
  }
  names.insert(names.begin() + 1, kept.begin(), kept.end());
}

}  // namespace

Tensor table_numbers(const Output& output, const Tensor& result) {
  const Tensor wide = result.to(kCPU, kFloat64);
  return probabilities_or_values(
             output, output.kind == Kind::YesOrNo ? wide.flatten(1) : predicted_rows(output, wide))
      .contiguous();
}

bool fits_table(const Output& output) { return output.kind != Kind::Classes || positions_of(output) == 1; }

PredictionTable::PredictionTable(const std::filesystem::path& path, const std::vector<Output>& outputs,
                                 const PredictionInputs& inputs, DType dtype)
    : file_(path), outputs_(outputs), inputs_(inputs), kept_(RowKeys::kept_of(inputs)), dtype_(dtype) {
  std::vector<std::string> names{inputs.key_name};
  for (const Output& output : outputs) {
    if (!fits_table(output)) continue;
    for (const std::string& name : column_names(output, RowKeys::step_names(inputs)))
      names.push_back(outputs.size() > 1 ? output.name + '_' + name : name);
  }
  if (kept_ != nullptr) insert_kept(kept_->columns(), names);
  std::ranges::transform(names, names.begin(), io::csv_cell);
  const std::string header = fmt::format("{}\n", fmt::join(names, ","));
  bool ascii = io::is_ascii(header);
  for (int64_t i = 0; ascii && i < inputs.dataset->size(); ++i) ascii = io::is_ascii(input_cells(i));
  if (!ascii) file_.write_byte_order_mark();
  file_.write(header);
}

std::string PredictionTable::input_cells(int64_t sample) const {
  std::string text = io::csv_cell(io::to_valid_utf8(inputs_.key(sample)));
  for (size_t column = 0; kept_ != nullptr && column < kept_->columns().size(); ++column)
    text += ',' + io::csv_cell(kept_->cell(sample, column));
  return text;
}

void PredictionTable::append(const std::vector<Tensor>& results) {
  std::vector<Tensor> numbers(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (!fits_table(outputs_[i])) continue;
    if (results[i].sizes().slice(1) != outputs_[i].shape)
      fail<InputError>(
          "the output \"{}\" changes its shape with the input, and so has no fixed columns; write .npy",
          outputs_[i].name);
    numbers[i] = table_numbers(outputs_[i], results[i]);
  }
  std::string text;
  for (int64_t sample = 0; sample < results.front().size(0); ++sample) {
    text += input_cells(written_++);
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (!numbers[i].defined()) continue;
      const Output& output = outputs_[i];
      const std::span<const double> row(numbers[i].data_ptr<double>() + sample * numbers[i].size(1),
                                        numbers[i].size(1));
      if (output.kind == Kind::Classes || has_named_questions(output))
        text += ',' + io::csv_cell(label_text(output, row));
      for (const double number : row) {
        // Values that lie close to a large mean, or probabilities close to 1, differ only in their late
        // digits.
        const double scale = output.kind == Kind::Values ? output.std : 1 - number;
        text += fmt::format(",{:.{}g}", number, digits_for(number, scale, dtype_));
      }
    }
    text += '\n';
  }
  file_.write(text);
}

}  // namespace ramet::train
