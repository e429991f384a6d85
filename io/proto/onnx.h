#pragma once

// ONNX model files.

#include <ramet/core/tensor.h>

#include <filesystem>
#include <map>
#include <variant>

namespace ramet::io {

/// The version of the default operator set that the nodes follow.
inline constexpr int64_t kOnnxOpset = 18;
/// The first that splits and matches strings. What the nodes above mean is the same in it.
inline constexpr int64_t kOnnxTextOpset = 20;

struct OnnxAttribute {
  std::string name;
  std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<std::string>> value;
};

struct OnnxNode {
  std::string type;
  std::vector<std::string> inputs;  ///< An absent optional input has an empty name.
  std::vector<std::string> outputs;
  std::vector<OnnxAttribute> attributes;
};

/// An input or an output of a graph.
struct OnnxPort {
  std::string name;
  DType dtype;
  /// A number, or the name of a size that varies.
  std::vector<std::variant<int64_t, std::string>> sizes;
  /// It then holds strings, whatever its `dtype`.
  bool is_text = false;
};

struct OnnxModel {
  std::string name;
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  std::vector<OnnxNode> nodes;  ///< Each comes after those that it reads.
  NamedTensors initializers;
  std::map<std::string, std::string> metadata;
  int64_t opset = kOnnxOpset;
};

/// The number of `dtype` in `TensorProto.DataType`.
int64_t onnx_data_type(DType dtype);

/// Writes atomically. Where the file would have more than `max_bytes`, or than the format allows, the weights
/// go to a second one beside it. Returns that file's path, or an empty one.
std::filesystem::path write_onnx(const std::filesystem::path& path, const OnnxModel& model,
                                 int64_t max_bytes);

}  // namespace ramet::io
