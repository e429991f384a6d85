#pragma once

#include <ramet/core/cuda/dnn/graph.h>

#include <variant>

namespace ramet::cuda::dnn {

/// The GPU to plan for: a handle, or a descriptor of device properties, which needs no GPU.
using Target = std::variant<cudnnHandle_t, Descriptor>;

/// A graph, and what is asked of an engine for it.
struct Request {
  Graph graph;
  DType dtype;  // The factors'. Tensor cores would round float32 to TF32.
  bool deterministic;
  int64_t max_workspace_bytes;
};

/// The engine configurations whose numerics will do, in the order of cuDNN's heuristics. Nothing is timed, so
/// the order repeats.
std::vector<Descriptor> acceptable_engines(const Request& request, const Target& target);

/// A graph with an engine to run it.
class Plan {
 public:
  /// Takes the first acceptable engine that builds and whose workspace is small enough.
  static std::optional<Plan> find(const Request& request, const Target& target);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  /// Queues the work on the handle's stream.
  void run(cudnnHandle_t handle, std::span<void* const> arguments, std::byte* workspace) const;

 private:
  Plan(Descriptor plan, std::vector<Graph::Binding> bindings);

  Descriptor plan_;
  std::vector<Graph::Binding> bindings_;
  int64_t workspace_bytes_;  // The graph's scratch tensors, then the engine's own.
};

}  // namespace ramet::cuda::dnn
