#pragma once

#include <ramet/onnx/trace.h>

namespace ramet::onnx {

/// Traces `forward` at many sizes of the dynamic dimensions, which count from the front, and merges the
/// traces. Sizes that the forward refuses are left out. It must run the same ops at all others but 1.
Trace trace_at_many_sizes(const nn::Module& model, const detail::OnnxForward& forward,
                          const std::vector<OnnxInput>& inputs);

}  // namespace ramet::onnx
