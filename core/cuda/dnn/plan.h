#pragma once

#include <ramet/core/cuda/dnn/graph.h>

#include <variant>

namespace ramet::cuda::dnn {

/// The GPU to plan for: a handle, or a descriptor of device properties, which needs no GPU.
using Target = std::variant<cudnnHandle_t, Descriptor>;

/// An engine by its number, with its settings.
struct EngineChoice {
  int64_t index;
  std::vector<std::pair<cudnnBackendKnobType_t, int64_t>> knobs;
};

/// A graph, and what is asked of an engine for it.
struct Request {
  Graph graph;
  bool tensor_cores;  // Whether it may use them. They would round float32 factors to TF32.
  bool deterministic;
  int64_t max_workspace_bytes = INT64_MAX;
  /// Goes before what the heuristics suggest, if cuDNN takes it.
  std::optional<EngineChoice> first_choice = {};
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
  bool uses_tensor_cores() const { return uses_tensor_cores_; }
  /// Queues the work on the handle's stream.
  void run(cudnnHandle_t handle, std::span<void* const> arguments, std::byte* workspace) const;

 private:
  Plan(Descriptor plan, std::vector<Graph::Binding> bindings, bool uses_tensor_cores);

  Descriptor plan_;
  std::vector<Graph::Binding> bindings_;
  int64_t workspace_bytes_;  // The graph's scratch tensors, then the engine's own.
  bool uses_tensor_cores_;
};

}  // namespace ramet::cuda::dnn
