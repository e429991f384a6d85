#pragma once

// The fields of a run's batches: how checkpoints describe them, and whether data fits them.

#include <ramet/data/dataset.h>
#include <ramet/train/metric.h>

namespace ramet::train {

/// `info`, with the shapes and dtypes of its fields "inputs" and "targets" in their own members too.
data::DatasetInfo with_plain_members(data::DatasetInfo info);

/// For `Checkpoint::data`.
Json describe_layout(const data::DatasetInfo& info);
/// The reverse. Values have the type `real`.
data::DatasetInfo stored_layout(const Json& described, DType real);

/// For messages. Two datasets suit one model if their texts are the same.
std::string layout_text(const data::DatasetInfo& info);

/// Throws an `InputError` unless `batch` has each of `fields`, with its dtype and shape.
void check_fields(const data::Batch& batch, const std::vector<data::Field>& fields);
/// Reads every sample, and throws an `InputError` for the first label that an output has no class for.
void check_labels(const data::Dataset& dataset, const std::vector<Output>& outputs);
/// Only those tensors of `batch`, in that order.
data::Batch select_fields(const data::Batch& batch, const std::vector<data::Field>& fields);
/// A batch on `meta`.
data::Batch meta_batch(const std::vector<data::Field>& fields, int64_t samples);

}  // namespace ramet::train
