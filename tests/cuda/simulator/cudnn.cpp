// cuDNN's graph API. Its heuristics suggest engines that the back end must pass over before one that will do.

#include <algorithm>
#include <memory>
#include <string_view>

#include "cuda/simulator/cudnn_state.h"
#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"
#include "cuda/simulator/versions.h"

using namespace ramet;
using namespace ramet::simulator;
using namespace ramet::simulator::dnn;

struct cudnnContext {  // NOLINT(readability-identifier-naming)
  int device;
  cudaStream_t stream = nullptr;
};

namespace {

struct Engine {
  std::vector<cudnnBackendNumericalNote_t> notes;
  Flaw flaw = Flaw::None;
  bool builds = true;
};

constexpr int64_t kOnTensorCores = 1;
/// The heuristics do not suggest it.
constexpr int64_t kBlackwellBackward = 5;
const std::map<int64_t, Engine> kEngines = {
    {0, {.notes = {}, .builds = false}},
    {kOnTensorCores, {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, Flaw::Tf32}},
    {2, {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, Flaw::Nondeterministic}},
    {3, {}},
    {kBlackwellBackward, {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}}}};
constexpr int64_t kWorkspaceBytes = 1024;

State& state_of(cudnnBackendDescriptor_t descriptor) { return *static_cast<State*>(descriptor); }

size_t size_of(cudnnBackendAttributeType_t type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR: return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR: return 8;
    default: return 4;
  }
}

DType dtype_from(cudnnDataType_t type) {
  switch (type) {
    case CUDNN_DATA_HALF: return kFloat16;
    case CUDNN_DATA_BFLOAT16: return kBFloat16;
    case CUDNN_DATA_FLOAT: return kFloat32;
    case CUDNN_DATA_DOUBLE: return kFloat64;
    case CUDNN_DATA_BOOLEAN: return kBool;
    case CUDNN_DATA_INT64: return kInt64;
    default: return kInt32;
  }
}

std::vector<State> tensors_of(const State& operation) {
  std::vector<State> tensors;
  for (const auto& [name, parts] : operation.parts) {
    if (parts.at(0).type == CUDNN_BACKEND_TENSOR_DESCRIPTOR) tensors.push_back(parts[0]);
  }
  return tensors;
}

/// What the rules below need to know of an operation graph.
struct GraphKind {
  explicit GraphKind(const State& graph) {
    const std::vector<State>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
    is_attention = operations.size() > 1;
    dtype = TensorInfo(tensors_of(operations.at(0)).at(0)).dtype;
    for (const State& operation : operations) {
      is_backward |= operation.type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR;
      if (operation.type != CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR || keys > 0) continue;
      const TensorInfo transposed_keys(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
      head_size = transposed_keys.sizes[2];
      keys = transposed_keys.sizes[3];
      has_lengths = operation.parts.contains(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC);
    }
    // Without the float32 sum that ends the other form, the engine stores the scores' gradient.
    is_deterministic_backward =
        is_backward && operations.back().type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
  }

  /// The faults for which NVIDIA's cudnn-frontend has workarounds.
  bool meets_a_known_fault() const {
    const size_t version = cudnnGetVersion();
    return is_attention && (version == 91000 || version == 91001 ||
                            (version <= 91500 && is_backward && keys % 128 != 0 && !has_lengths));
  }

  DType dtype;
  bool is_attention = false, is_backward = false, is_deterministic_backward = false, has_lengths = false;
  int64_t head_size = 0, keys = 0;
};

/// A convolution has one dtype throughout. A test can refuse any graph by making "cudnn.graph" fail.
bool has_engines(const State& graph) {
  if (should_fail("cudnn.graph")) return false;
  const GraphKind kind(graph);
  if (kind.is_attention) return capability_of(current_device()) >= 80 && kind.head_size % 8 == 0;
  return std::ranges::all_of(tensors_of(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS)),
                             [&](const State& tensor) { return TensorInfo(tensor).dtype == kind.dtype; });
}

/// A test takes it away for one plan, and so for all engines that the plan tries, by making "cudnn.compile"
/// fail.
thread_local bool compiles = true;

void finalize_engine(State& engine) {
  const std::span notes(kEngines.at(engine.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)).notes);
  engine.set_bytes(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes.data(), notes.size_bytes());
}

void suggest_engines(State& heuristics) {
  std::vector<State>& results = heuristics.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  if (heuristics.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK) return;
  compiles = !should_fail("cudnn.compile");
  const State& graph = heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const bool tensor_cores = capability_of(current_device()) >= 80 && !should_fail("cudnn.tensor_cores");
  for (const auto& [index, traits] : kEngines) {
    if (index == kBlackwellBackward || (index == kOnTensorCores && !tensor_cores)) continue;
    State engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {graph};
    finalize_engine(engine);
    results.push_back(
        {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, true, {}, {{CUDNN_ATTR_ENGINECFG_ENGINE, {engine}}}});
  }
}

const State& engine_of(const State& plan) {
  return plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
}

const Engine& traits_of(const State& plan) {
  return kEngines.at(engine_of(plan).get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
}

const State& graph_of(const State& plan) { return engine_of(plan).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH); }

/// Counts, as "cudnn.slow_engine", the runs that the real library would do several times slower than it
/// could.
void note_if_slow(const State& plan, const GraphKind& kind) {
  const int capability = capability_of(current_device());
  const bool on_amperes_kernels =
      kind.is_deterministic_backward && capability / 10 == 10 &&
      engine_of(plan).get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) != kBlackwellBackward;
  if (on_amperes_kernels || (kind.dtype == kBFloat16 && capability < 80)) should_fail("cudnn.slow_engine");
}

/// All that a run needs, once its arguments have been checked.
struct Execution {
  std::vector<State> operations;
  std::map<int64_t, void*> addresses = {};
  std::map<int64_t, uint32_t> by_value = {};  // The host's memory may change after the call.

  cudnnStatus_t bind(const State& tensor, const State& pack, cudaStream_t stream) {
    const TensorInfo info(tensor);
    if (info.is_virtual) return CUDNN_STATUS_SUCCESS;
    const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    if (ids.size() != pointers.size() || std::ranges::count(ids, info.id) != 1) return CUDNN_STATUS_BAD_PARAM;
    void* address = pointers[std::ranges::find(ids, info.id) - ids.begin()];
    if (info.is_by_value) {
      addresses[info.id] = std::memcpy(&by_value[info.id], address, sizeof(uint32_t));
      return CUDNN_STATUS_SUCCESS;
    }
    addresses[info.id] = address;
    if (!is_multiple(address, tensor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)))
      return CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER;
    return is_device_memory(stream, address, bytes_spanned(info.dtype, info.sizes, info.strides))
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND;
  }
};

}  // namespace

TensorInfo::TensorInfo(const State& tensor)
    : id(tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
      dtype(dtype_from(tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))),
      sizes(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
      strides(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
      is_virtual(tensor.get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0),
      is_by_value(tensor.get<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0) {}

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM"
                                                                 : "CUDNN_STATUS_INTERNAL_ERROR";
}

void cudnnGetLastErrorString(char* message, size_t size) {
  std::strncpy(message, "refused by the simulator", size);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  *handle = new cudnnContext{current_device()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  *descriptor = new State{type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  delete &state_of(descriptor);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  State& state = state_of(descriptor);
  if (state.finalized) return CUDNN_STATUS_BAD_PARAM;
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    state.set_bytes(name, values, count * size_of(type));
    return CUDNN_STATUS_SUCCESS;
  }
  state.parts[name].clear();
  for (cudnnBackendDescriptor_t part :
       std::span(static_cast<const cudnnBackendDescriptor_t*>(values), count)) {
    if (!state_of(part).finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    state.parts[name].push_back(state_of(part));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Attribute name,
                                       cudnnBackendAttributeType_t type, int64_t limit, int64_t* count,
                                       void* values) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  const State& state = state_of(descriptor);
  if (!state.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && state.parts.contains(name)) {
    const std::vector<State>& parts = state.parts.at(name);
    *count = std::ssize(parts);
    for (int64_t i = 0; i < std::min(limit, *count); ++i)
      state_of(static_cast<cudnnBackendDescriptor_t*>(values)[i]) = parts[i];
    return CUDNN_STATUS_SUCCESS;
  }
  if (!state.values.contains(name)) return CUDNN_STATUS_BAD_PARAM;
  const std::vector<std::byte>& bytes = state.values.at(name);
  *count = static_cast<int64_t>(bytes.size() / size_of(type));
  std::copy_n(bytes.begin(), std::min(limit, *count) * size_of(type), static_cast<std::byte*>(values));
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  if (should_fail(__func__)) return CUDNN_STATUS_INTERNAL_ERROR;
  State& state = state_of(descriptor);
  if (state.type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR && !has_engines(state))
    return CUDNN_STATUS_NOT_SUPPORTED;
  if (state.type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
    if (!kEngines.contains(state.get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX))) return CUDNN_STATUS_BAD_PARAM;
    finalize_engine(state);
  }
  if (state.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) suggest_engines(state);
  if (state.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (!traits_of(state).builds) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    // Attention's kernels are compiled as they are planned.
    if (GraphKind(graph_of(state)).is_attention && !compiles)
      return CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED;
    state.code = std::make_shared<char>();
    state.set(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, kWorkspaceBytes);
  }
  state.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t execution_plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  if (should_fail(__func__)) return CUDNN_STATUS_EXECUTION_FAILED;
  const State& plan = state_of(execution_plan);
  const State& pack = state_of(variant_pack);
  if (!plan.finalized || !pack.finalized) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  void* workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (handle->device != current_device() || !is_multiple(workspace, 128) ||
      !is_device_memory(handle->stream, workspace, kWorkspaceBytes)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  const auto execution =
      std::make_shared<Execution>(Execution{graph_of(plan).parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)});
  for (const State& operation : execution->operations) {
    for (const State& tensor : tensors_of(operation)) {
      const cudnnStatus_t status = execution->bind(tensor, pack, handle->stream);
      if (status != CUDNN_STATUS_SUCCESS) return status;
    }
  }
  const GraphKind kind(graph_of(plan));
  note_if_slow(plan, kind);
  const Flaw of_attention = kind.meets_a_known_fault() ? Flaw::Wrong : Flaw::None;
  const Flaw flaw = kind.is_attention ? of_attention : traits_of(plan).flaw;
  const cudaError_t status =
      enqueue(handle->stream, [execution, workspace, flaw, code = std::weak_ptr(plan.code)] {
        if (code.expired()) throw std::logic_error("a kernel ran after its cuDNN plan was destroyed");
        std::memset(workspace, kPoison, kWorkspaceBytes);
        run_graph(execution->operations, execution->addresses, flaw);
      });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
