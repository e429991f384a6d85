#pragma once

// Writes a module as an ONNX model, by tracing its eval-mode forward on `meta`.

#include <ramet/nn/module.h>

#include <filesystem>
#include <map>

namespace ramet {

/// No graph computes what the module does, or the export's arguments do not fit it. Nothing was written.
class OnnxError : public InputError {
 public:
  using InputError::InputError;
};

struct OnnxInput {
  std::string name;
  /// Only its dtype and sizes count, so it may be on `meta`. Every floating dtype stands for float32.
  Tensor example;
  /// The dimensions that may have any size, by name. Dimensions of one name have one size.
  std::map<int64_t, std::string> dynamic = {{0, "batch"}};
};

struct OnnxOptions {
  /// By default "output", or "output_0", "output_1" and so on.
  std::vector<std::string> output_names = {};
  std::map<std::string, std::string> metadata = {};
  /// How floating-point weights are stored: by default as they are. The graph widens them to float32.
  std::optional<DType> weight_dtype = {};
  /// Where the file would be larger, or larger than the format's 2 GiB, the weights go to `<path>.data`.
  int64_t max_file_bytes = std::numeric_limits<int64_t>::max();
};

/// What was written.
struct OnnxSummary {
  /// Each like "input: float32 [batch, 3, 224, 224]".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// The model's file, then that of its external data, if it has one.
  std::vector<std::filesystem::path> files;
};

namespace detail {

using OnnxForward = std::function<std::vector<Tensor>(nn::Module&, const std::vector<Tensor>&)>;
OnnxSummary export_onnx(const nn::Module& model, const OnnxForward& forward,
                        const std::vector<OnnxInput>& inputs, const std::filesystem::path& path,
                        const OnnxOptions& options);

}  // namespace detail

/// Exports a module that maps one tensor to one tensor. The module is not changed, and the file is written
/// atomically.
OnnxSummary export_onnx(const nn::Module& model, const OnnxInput& input, const std::filesystem::path& path,
                        const OnnxOptions& options = {});

/// Exports any module. `forward(copy, tensors)` gets a copy of `model` on `meta` and one tensor for each
/// input, and returns a tensor or a vector of them.
template <std::derived_from<nn::Module> Model, std::invocable<Model&, const std::vector<Tensor>&> Forward>
OnnxSummary export_onnx(const Model& model, const Forward& forward, const std::vector<OnnxInput>& inputs,
                        const std::filesystem::path& path, const OnnxOptions& options = {}) {
  const auto typed = [&](nn::Module& copy, const std::vector<Tensor>& tensors) {
    return std::vector<Tensor>{forward(static_cast<Model&>(copy), tensors)};
  };
  return detail::export_onnx(model, typed, inputs, path, options);
}

}  // namespace ramet
