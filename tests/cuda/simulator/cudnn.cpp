// cuDNN's graph API. Its heuristics suggest engines that the back end must pass over before one that will do.

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "cuda/simulator/cudnn_state.h"
#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"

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

const std::array<Engine, 4> kEngines = {{{.notes = {}, .builds = false},
                                         {{CUDNN_NUMERICAL_NOTE_TENSOR_CORE}, Flaw::Tf32},
                                         {{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC}, Flaw::Nondeterministic},
                                         {}}};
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

/// A convolution has one dtype throughout. A test can refuse any graph by making "cudnn.graph" fail.
bool has_engines(const State& graph) {
  const std::vector<State>& operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const std::vector<State> tensors = tensors_of(operations.at(0));
  const auto has_first_dtype = [&](const State& tensor) {
    return TensorInfo(tensor).dtype == TensorInfo(tensors[0]).dtype;
  };
  return !should_fail("cudnn.graph") &&
         (operations.size() > 1 || std::ranges::all_of(tensors, has_first_dtype));
}

void suggest_engines(State& heuristics) {
  std::vector<State>& results = heuristics.parts[CUDNN_ATTR_ENGINEHEUR_RESULTS];
  if (heuristics.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK) return;
  for (int64_t index = 0; index < std::ssize(kEngines); ++index) {
    State engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
    engine.set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index);
    const std::span notes(kEngines[index].notes);
    engine.set_bytes(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, notes.data(), notes.size_bytes());
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {
        heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)};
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

/// All that a run needs, once its arguments have been checked.
struct Execution {
  std::vector<State> operations;
  std::map<int64_t, void*> addresses = {};
  std::map<int64_t, float> by_value = {};  // The host's memory may change after the call.

  cudnnStatus_t bind(const State& tensor, const State& pack, cudaStream_t stream) {
    const TensorInfo info(tensor);
    if (info.is_virtual) return CUDNN_STATUS_SUCCESS;
    const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto pointers = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    if (ids.size() != pointers.size() || std::ranges::count(ids, info.id) != 1) return CUDNN_STATUS_BAD_PARAM;
    void* address = pointers[std::ranges::find(ids, info.id) - ids.begin()];
    if (info.is_by_value) {
      addresses[info.id] = &(by_value[info.id] = *static_cast<const float*>(address));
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

size_t cudnnGetVersion() { return CUDNN_VERSION; }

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
  if (state.type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) suggest_engines(state);
  if (state.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (!traits_of(state).builds) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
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
  const auto execution = std::make_shared<Execution>(Execution{
      engine_of(plan).part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH).parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)});
  for (const State& operation : execution->operations) {
    for (const State& tensor : tensors_of(operation)) {
      const cudnnStatus_t status = execution->bind(tensor, pack, handle->stream);
      if (status != CUDNN_STATUS_SUCCESS) return status;
    }
  }
  const cudaError_t status = enqueue(handle->stream, [execution, workspace, flaw = traits_of(plan).flaw] {
    std::memset(workspace, kPoison, kWorkspaceBytes);
    run_graph(execution->operations, execution->addresses, flaw);
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
