#pragma once

// Exports a module with further nodes before and after it, which may work on text.

#include <ramet/onnx/export.h>
#include <ramet/onnx/graph.h>

namespace ramet::onnx {

/// Adds the module's nodes, and gives its outputs.
using AddModule = std::function<Wires(const Wires& inputs)>;

struct Surroundings {
  std::vector<io::OnnxPort> inputs;
  std::vector<io::OnnxPort> outputs;
  /// Leads from a wire for each of `inputs` to one for each of `outputs`.
  std::function<Wires(const Wires& inputs, const AddModule& module)> connect;
};

/// `inputs` are those of the module. The file has `io::kOnnxTextOpset`.
OnnxSummary export_surrounded(const nn::Module& model, const detail::OnnxForward& forward,
                              const std::vector<OnnxInput>& inputs, const Surroundings& surroundings,
                              const std::filesystem::path& path, const OnnxOptions& options);

}  // namespace ramet::onnx
