#include <ramet/core/check.h>
#include <ramet/core/ops.h>
#include <ramet/train/metrics/outputs.h>

#include <algorithm>
#include <numeric>

namespace ramet::train {
namespace {

using Kind = Output::Kind;

/// The logits of a vocabulary at all positions may not fit in memory.
constexpr int64_t kRowsThroughHead = 256;

bool is_binary(const Output& output) { return output.kind == Kind::Classes && output.shape.product() == 1; }

Tensor classes_last(const Output& output, const Tensor& batch) {
  if (batch.dim() == 2) return batch;
  Dims order;
  for (int64_t dim = 0; dim < batch.dim(); ++dim) {
    if (dim != output.class_dim) order.push_back(dim);
  }
  order.push_back(output.class_dim);
  const int64_t classes = batch.size(output.class_dim);
  return batch.permute(order).reshape({batch.numel() / classes, classes});
}

Tensor true_classes(const Output& output, const Tensor& targets) {
  if (targets.is_floating_point())
    return is_binary(output) ? (targets.flatten() > 0.5).to(kInt64) : classes_last(output, targets).argmax(1);
  const Tensor labels = targets.flatten().to(kInt64);
  return output.ignore_index ? where(labels == *output.ignore_index, -1, labels) : labels;
}

Tensor actual_rows(const Output& output, const Tensor& outputs, const Tensor& targets) {
  if (!targets.defined()) return {};
  if (output.kind == Kind::Classes) return true_classes(output, targets);
  RAMET_CHECK(targets.numel() == outputs.numel(), "the output \"{}\" is {}, but its target \"{}\" is {}",
              output.name, outputs.sizes(), output.target, targets.sizes());
  const Tensor rows = predicted_rows(output, targets.reshape(outputs.sizes()));
  return output.kind == Kind::YesOrNo ? rows > 0.5 : rows;
}

}  // namespace

Output completed(Output output) {
  if (output.kind == Kind::Values) return output;
  const int64_t dims = std::ssize(output.shape) + 1;
  if (output.shape.product() == 1) output.kind = Kind::Classes;
  if (output.class_dim < 0) output.class_dim += dims;
  RAMET_CHECK(is_binary(output) || (output.class_dim > 0 && output.class_dim < dims),
              "the output \"{}\" has samples of the shape {}, and so no classes in dimension {}", output.name,
              output.shape, output.class_dim);
  if (output.kind == Kind::YesOrNo) return output;
  // Beside names, a bare number could be taken for a class.
  const char* prefix = output.class_names.empty() ? "" : "unused_";
  for (int64_t label = std::ssize(output.class_names); label < columns_of(output); ++label)
    output.class_names.push_back(prefix + std::to_string(label));
  return output;
}

int64_t columns_of(const Output& output) {
  if (output.kind == Kind::Values) return output.shape.product();
  return is_binary(output) ? 2 : output.shape[output.class_dim - 1];
}

int64_t positions_of(const Output& output) {
  return is_binary(output) ? 1 : output.shape.product() / columns_of(output);
}

Tensor predicted_rows(const Output& output, const Tensor& outputs) {
  if (output.kind == Kind::Values) {
    const Tensor rows = outputs.reshape({outputs.size(0), outputs.sizes().slice(1).product()}).to(kFloat64);
    return output.std == 1 && output.mean == 0 ? rows : rows * output.std + output.mean;
  }
  if (!is_binary(output)) return classes_last(output, outputs);
  const Tensor yes = outputs.reshape({outputs.size(0), 1});
  return cat({zeros_like(yes), yes}, 1);
}

Tensor probabilities_or_values(const Output& output, const Tensor& rows) {
  if (output.kind == Kind::Values) return rows;
  return output.kind == Kind::Classes ? softmax(rows.to(kFloat64), 1) : sigmoid(rows.to(kFloat64));
}

MetricInput all_rows(const Output& output, const Tensor& outputs, const Tensor& targets) {
  return {predicted_rows(output, outputs.detach()), actual_rows(output, outputs, targets)};
}

void visit_scored_rows(const Output& output, const Tensor& outputs,
                       const std::function<Tensor(const Tensor&)>& head, const Tensor& targets,
                       const RowVisitor& visit) {
  const MetricInput all{head ? outputs.reshape({-1, outputs.size(-1)}) : predicted_rows(output, outputs),
                        actual_rows(output, outputs, targets)};
  const int64_t rows = all.predicted.size(0);
  std::vector<int64_t> places(rows);
  std::iota(places.begin(), places.end(), 0);
  if (output.kind == Kind::Classes && targets.defined()) {
    const std::vector<int64_t> labels = all.actual.to_vector<int64_t>();
    RAMET_CHECK(std::ssize(labels) == rows, "the output \"{}\" is {}, but its target \"{}\" is {}",
                output.name, outputs.sizes(), output.target, targets.sizes());
    const int64_t classes = columns_of(output);
    for (const int64_t label : labels) {
      if (label >= classes || label < (output.ignore_index ? -1 : 0)) {
        fail<InputError>("\"{}\" has the label {}, but the output \"{}\" has {} classes", output.target,
                         label, output.name, classes);
      }
    }
    std::erase_if(places, [&](int64_t place) { return labels[place] < 0; });
  }
  if (!head && std::ssize(places) == rows) return visit(all, places);

  const int64_t step = head ? kRowsThroughHead : rows;
  for (int64_t first = 0; first < std::ssize(places); first += step) {
    const std::vector<int64_t> some(places.begin() + first,
                                    places.begin() + std::min(first + step, std::ssize(places)));
    const Tensor index = tensor(some, {kInt64, outputs.device()});
    const Tensor taken = all.predicted.index_select(0, index);
    visit({head ? head(taken) : taken, targets.defined() ? all.actual.index_select(0, index) : Tensor()},
          some);
  }
}

}  // namespace ramet::train
