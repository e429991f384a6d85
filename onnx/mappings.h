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

inline Wire shape_of(const Wire& x) { return x.graph->add("Shape", {x}, {}, kInt64)[0]; }

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace ramet::onnx
