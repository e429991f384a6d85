#pragma once

// Datasets over two arrays, inputs [N, ...] and targets [N, ...]. They keep the arrays as stored and convert
// each batch. Arrays that are empty, differ in length or hold a NaN or an infinity are an `InputError` that
// names the file and the sample.

#include <ramet/data/dataset.h>

#include <filesystem>
#include <vector>

namespace ramet::data {

/// What an array's numbers mean.
enum class Meaning : uint8_t {
  /// Inputs: floats, uint8 and bool are values, other integers are indices. Targets: floats are values,
  /// integers and bool are indices.
  Auto,
  /// Quantities, delivered as floating point. uint8 inputs are scaled to 0..1.
  Values,
  /// Ids for an embedding, or class labels, delivered as int64. Floats must be whole numbers. Labels [N, 1]
  /// become [N].
  Indices,
};

/// Where the stored inputs have their channels. Batches are always indexed channels first; those of images
/// are channels-last in memory. Messages call this option `channels`, and its values "first", "last", "none".
enum class Channels : uint8_t {
  /// [N, H, W] has none if it is uint8 or from an IDX file. [N, A, B, C] has them last if C is at most 4
  /// and A is not; if both or neither are, uint8 images are refused as ambiguous. All else is taken as
  /// stored.
  Auto,
  First,  ///< [N, C, ...], delivered as stored.
  Last,   ///< [N, ..., C]
  None,   ///< [N, ...], delivered as [N, 1, ...].
};

/// (value - mean) / std. Each list has one entry, or one per channel (for flat inputs, per feature).
struct Normalize {
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
};

struct ArrayOptions {
  DType dtype = kFloat32;  ///< Of the values in a batch: float32 or float64.
  std::optional<Normalize> normalize = {};
  Channels channels = Channels::Auto;
  Meaning inputs = Meaning::Auto;
  Meaning targets = Meaning::Auto;
};

/// Shares the tensors where it can, so leave them unchanged afterwards.
DatasetPtr tensor_dataset(const Tensor& inputs, const Tensor& targets, const ArrayOptions& options = {});
DatasetPtr idx_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options = {});
DatasetPtr npy_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options = {});
/// Inputs to predict for, from an NPY, an NPZ or an IDX file. Every target is 0.
DatasetPtr unlabeled_dataset(const std::filesystem::path& inputs, const ArrayOptions& options = {});

}  // namespace ramet::data
