#pragma once

// Reading a model's tensors as their `Output` describes them.

#include <ramet/train/metric.h>

#include <span>

namespace ramet::train {

/// `output`, which has its shape, with a `class_dim` that counts from the front and a name for each class.
Output completed(Output output);

/// The columns of a `MetricInput`.
int64_t columns_of(const Output& output);
/// Its rows for one sample.
int64_t positions_of(const Output& output);

/// `MetricInput::predicted` for a batch of the output.
Tensor predicted_rows(const Output& output, const Tensor& outputs);
/// What `predict` writes for such rows, as float64: probabilities, or values.
Tensor probabilities_or_values(const Output& output, const Tensor& rows);

/// All rows of a micro-batch, without waiting for the device. `targets` may be undefined.
MetricInput all_rows(const Output& output, const Tensor& outputs, const Tensor& targets);

/// `places` has the number of each row among all rows of the micro-batch.
using RowVisitor = std::function<void(const MetricInput& rows, std::span<const int64_t> places)>;
/// Visits the rows that are not ignored. With a `TaskResult::head` it takes a few at a time.
void visit_scored_rows(const Output& output, const Tensor& outputs,
                       const std::function<Tensor(const Tensor&)>& head, const Tensor& targets,
                       const RowVisitor& visit);

}  // namespace ramet::train
