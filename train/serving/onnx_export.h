#pragma once

#include <ramet/onnx/export.h>
#include <ramet/train/serving/trained_model.h>

namespace ramet::train {

/// Writes the model with its class names and preprocessing as metadata. The batch is dynamic, and so is the
/// length of a sequence if the model takes others.
OnnxSummary export_onnx(TrainedModel& trained, const std::filesystem::path& file,
                        std::optional<DType> weight_dtype = {});

/// Writes a table's model with its preprocessing: the text of each column's cells goes in, and labels with
/// probabilities, or values in their unit, come out. A row with a cell that the graph cannot read gives NaN.
OnnxSummary export_raw_onnx(TrainedModel& trained, const std::filesystem::path& file,
                            std::optional<DType> weight_dtype = {});

}  // namespace ramet::train
