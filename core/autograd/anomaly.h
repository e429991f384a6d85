#pragma once

// What the rest of the library tells a `DetectAnomalyGuard`. Without one, each call is one test.

#include <ramet/core/autograd/node.h>

namespace ramet::autograd {

/// Words such as "the Linear 'head.0' of a Sequential". `outermost` is the first of the running modules.
using DescribeModule = std::string (*)(const void* outermost, const void* module);

/// `call` is any address that stands for this call of `module`.
void enter_module(const void* call, const void* module, DescribeModule describe);
void leave_module(const void* call) noexcept;

/// The words for the module that is running, which last for ever. Null if there is none.
const std::string* current_place();

/// Runs `node.apply`, or `apply_once`, and fails if that gives a NaN.
Gradients apply_watched(const Node& node, const std::function<Gradients()>& apply);
bool is_detecting_anomalies();

}  // namespace ramet::autograd
