#pragma once

// How each op becomes ONNX nodes. An op that writes in place shares the mapping of the plain one.

#include <ramet/onnx/call.h>

namespace ramet::onnx {

/// By the name under which the op reports itself.
using Mappings = std::map<std::string_view, Wire (*)(Call&)>;

Mappings elementwise_mappings();
Mappings shape_mappings();
Mappings ordering_mappings();
Mappings reduction_mappings();
Mappings layer_mappings();
Mappings recurrent_mappings();
Mappings spatial_mappings();

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace ramet::onnx
