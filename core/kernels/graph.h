#pragma once

#include <ramet/core/kernels/dispatch.h>

#include <functional>

namespace ramet::kernels {

/// The work that a function once gave a GPU. It belongs to the thread that captured it.
///
/// It holds the memory of the function's temporaries. Every other tensor that the function used or left
/// behind must outlive its last replay, and those left behind should go before it does.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Does that work, on the same addresses and with the same arguments.
  virtual void replay() = 0;
};

/// Calls `function`, whose work on `device` goes into the result instead of running. What it copies from the
/// host is taken as constant. Reading a value back is an error. Only GPUs have this kernel.
inline constinit Kernel<std::unique_ptr<Graph>(Device device, const std::function<void()>& function)>
    capture_graph{"capture_graph"};

/// During a capture on this thread: has each replay call `action` on the host at this point, after the work
/// so far has been launched. It is for what a CUDA graph must not hold, such as a collective.
inline constinit Kernel<void(Device device, const std::function<void()>& action)> interrupt_graph{
    "interrupt_graph"};

}  // namespace ramet::kernels
