#include <ramet/core/check.h>
#include <ramet/core/cuda/dnn/plan.h>

#include <algorithm>
#include <exception>

namespace ramet::cuda::dnn {
namespace {

int64_t padded(int64_t bytes) {
  constexpr int64_t kStep = 256;
  return (bytes + kStep - 1) / kStep * kStep;
}

std::vector<cudnnBackendNumericalNote_t> notes_of(const Descriptor& configuration) {
  return configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
      .at(0)
      .get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
}

bool is_acceptable(const Descriptor& configuration, const Request& request) {
  return std::ranges::none_of(notes_of(configuration), [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC: return request.deterministic;
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return !request.tensor_cores;
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION: return true;
      default: return false;
    }
  });
}

/// The engine configurations that the heuristics suggest, best first.
std::vector<Descriptor> suggestions(const Descriptor& graph, const Target& target,
                                    cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  if (const auto* properties = std::get_if<Descriptor>(&target))
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *properties);
  if (!heuristics.try_finalize()) return {};
  return heuristics.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                    heuristics.count_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS));
}

/// The numbers of engines and their settings differ between versions, so any refusal only means that it is
/// not there.
std::optional<Descriptor> configure(const EngineChoice& choice, const Descriptor& graph,
                                    const Target& target) {
  try {
    Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph).set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, choice.index);
    if (const auto* properties = std::get_if<Descriptor>(&target))
      engine.set(CUDNN_ATTR_ENGINE_DEVICEPROP, *properties);
    std::vector<Descriptor> knobs;
    for (const auto& [type, value] : choice.knobs) {
      knobs.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, type)
          .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
          .finalize();
    }
    return Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
        .set(CUDNN_ATTR_ENGINECFG_ENGINE, engine.finalize())
        .set_descriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs)
        .finalize();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Descriptor> acceptable_engines(const Request& request, const Target& target) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set_descriptors(CUDNN_ATTR_OPERATIONGRAPH_OPS, request.graph.operations());
  if (const auto* handle = std::get_if<cudnnHandle_t>(&target))
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, *handle);
  std::vector<Descriptor> engines;
  if (!graph.try_finalize()) return engines;
  if (request.first_choice) {
    const std::optional<Descriptor> chosen = configure(*request.first_choice, graph, target);
    if (chosen && is_acceptable(*chosen, request)) engines.push_back(*chosen);
  }
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : suggestions(graph, target, mode)) {
      if (is_acceptable(configuration, request)) engines.push_back(configuration);
    }
  }
  return engines;
}

std::optional<Plan> Plan::find(const Request& request, const Target& target) {
  const auto* handle = std::get_if<cudnnHandle_t>(&target);
  std::exception_ptr first_failure;  // An engine that fails to build matters only if no other will do.
  for (const Descriptor& configuration : acceptable_engines(request, target)) {
    Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    handle != nullptr ? execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, *handle)
                      : execution.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, std::get<Descriptor>(target));
    try {
      if (!execution.try_finalize()) continue;
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();
      continue;
    }
    Plan plan(execution, request.graph.bindings(),
              std::ranges::count(notes_of(configuration), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0);
    if (plan.workspace_bytes() <= request.max_workspace_bytes) return plan;
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return std::nullopt;
}

Plan::Plan(Descriptor plan, std::vector<Graph::Binding> bindings, bool uses_tensor_cores)
    : plan_(std::move(plan)),
      bindings_(std::move(bindings)),
      workspace_bytes_(plan_.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).at(0)),
      uses_tensor_cores_(uses_tensor_cores) {
  for (const Graph::Binding& binding : bindings_) workspace_bytes_ += padded(binding.scratch_bytes);
}

void Plan::run(cudnnHandle_t handle, std::span<void* const> arguments, std::byte* workspace) const {
  using Kind = Graph::Binding::Kind;
  RAMET_CHECK(std::ranges::count(bindings_, Kind::Argument, &Graph::Binding::kind) == std::ssize(arguments),
              "a cuDNN plan was given {} arguments, which is not as many as its graph has", arguments.size());
  std::vector<int64_t> ids(bindings_.size());
  std::ranges::transform(bindings_, ids.begin(), &Graph::Binding::id);
  std::vector<const void*> addresses;
  addresses.reserve(ids.size());
  auto argument = arguments.begin();
  for (const Graph::Binding& binding : bindings_) {
    switch (binding.kind) {
      case Kind::Argument: addresses.push_back(*argument++); break;
      case Kind::Constant: addresses.push_back(&binding.constant_bits); break;
      case Kind::Scratch: addresses.push_back(workspace); break;
    }
    workspace += padded(binding.scratch_bytes);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_all(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
  RAMET_CUDNN(cudnnBackendExecute, handle, plan_.raw(), pack.raw());
}

}  // namespace ramet::cuda::dnn
