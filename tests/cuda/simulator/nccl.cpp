// NCCL's non-blocking communicators, for the threads of one process.
//
// A call stays in progress until every rank has made its own, as NCCL's may. Only then does the collective go
// on the ranks' streams, where it is put off like any other work.

#if __has_include(<nccl.h>)

#include <nccl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"

using namespace ramet::simulator;

namespace {

struct Call {
  /// What all ranks must agree on.
  struct Kind {
    std::string_view function;
    size_t count;
    ncclDataType_t type;
    int root = 0;

    bool operator==(const Kind&) const = default;
  };

  Kind kind;
  const void* send;
  void* receive;
  cudaStream_t stream;
};

struct Rank {
  int device = -1;  // Until it joins.
  ncclResult_t state = ncclInProgress;
  bool gone = false;
  std::optional<Call> call;
};

struct Group {
  std::vector<Rank> ranks;
  std::string error;

  void set_state(ncclResult_t state, std::string reason = "") {
    error = std::move(reason);
    for (Rank& rank : ranks) rank.state = state;
  }
};

/// By id. The machine's lock covers them.
std::deque<Group>& groups() {
  static auto* all = new std::deque<Group>;
  return *all;
}

size_t size_of(ncclDataType_t type) {
  switch (type) {
    case ncclUint8: return 1;
    case ncclFloat32: return 4;
    case ncclInt64:
    case ncclFloat64: return 8;
    default: return 0;
  }
}

using Contributions = std::vector<std::vector<std::byte>>;

template <class T>
void write_sum(T* out, const Contributions& all) {
  std::fill_n(out, all[0].size() / sizeof(T), T(0));
  for (const auto& bytes : all) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i)
      out[i] += reinterpret_cast<const T*>(bytes.data())[i];
  }
}

void write_result(const Call& call, const Contributions& all) {
  auto* out = static_cast<std::byte*>(call.receive);
  if (call.kind.function == "ncclBroadcast") {
    std::ranges::copy(all[call.kind.root], out);
  } else if (call.kind.function == "ncclAllGather") {
    for (const auto& bytes : all) out = std::ranges::copy(bytes, out).out;
  } else {
    switch (call.kind.type) {
      case ncclFloat32: return write_sum(static_cast<float*>(call.receive), all);
      case ncclFloat64: return write_sum(static_cast<double*>(call.receive), all);
      case ncclInt64: return write_sum(static_cast<int64_t*>(call.receive), all);
      default: return write_sum(static_cast<uint8_t*>(call.receive), all);
    }
  }
}

/// Each stream gives its contribution, waits until all have, and takes the result.
bool put_on_streams(const std::vector<Call>& calls) {
  const auto all = std::make_shared<Contributions>(calls.size());
  const int callers_device = current_device();
  bool fine = true;
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    submit(calls[rank].stream, calls[rank].stream->device, [all, rank, call = calls[rank]] {
      const auto* first = static_cast<const std::byte*>(call.send);
      (*all)[rank].assign(first, first + call.kind.count * size_of(call.kind.type));
    });
  }
  std::vector<cudaEvent_t> given(calls.size());
  for (size_t rank = 0; rank < calls.size(); ++rank) {
    current_device() = calls[rank].stream->device;
    fine = fine && cudaEventCreateWithFlags(&given[rank], cudaEventDisableTiming) == cudaSuccess &&
           cudaEventRecord(given[rank], calls[rank].stream) == cudaSuccess;
  }
  current_device() = callers_device;
  for (const Call& call : calls) {
    for (cudaEvent_t event : given) fine = fine && cudaStreamWaitEvent(call.stream, event, 0) == cudaSuccess;
    if (fine) submit(call.stream, call.stream->device, [all, call] { write_result(call, *all); });
  }
  for (cudaEvent_t event : given) fine = cudaEventDestroy(event) == cudaSuccess && fine;
  return fine;
}

void start_if_all_have_called(Group& group) {
  if (!std::ranges::all_of(group.ranks, [](const Rank& rank) { return rank.call && !rank.gone; })) return;
  std::vector<Call> calls;
  calls.reserve(group.ranks.size());
  for (Rank& rank : group.ranks) calls.push_back(*std::exchange(rank.call, std::nullopt));
  if (std::ranges::count(calls, calls[0].kind, &Call::kind) != std::ssize(calls))
    return group.set_state(ncclInvalidUsage, "the ranks made different collective calls");
  group.set_state(put_on_streams(calls) ? ncclSuccess : ncclUnhandledCudaError);
}

}  // namespace

/// Never freed, so that a use after its end is an error and not a crash.
struct ncclComm {  // NOLINT(readability-identifier-naming)
  Group& group;
  Rank& rank;
};

namespace {

ncclResult_t start(ncclComm_t communicator, const Call& call, size_t results) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(std::string(call.kind.function).c_str())) return ncclSystemError;
  if (communicator == nullptr || communicator->rank.gone) return ncclInvalidArgument;
  Rank& rank = communicator->rank;
  if (rank.state != ncclSuccess) return rank.state == ncclInProgress ? ncclInvalidArgument : rank.state;
  const size_t bytes = call.kind.count * size_of(call.kind.type);
  if (bytes == 0 || call.kind.root < 0 || call.kind.root >= std::ssize(communicator->group.ranks) ||
      !is_device_memory(call.stream, call.send, bytes) ||
      !is_device_memory(call.stream, call.receive, results * bytes) || call.stream->device != rank.device) {
    return ncclInvalidArgument;
  }
  rank.call = call;
  rank.state = ncclInProgress;
  start_if_all_have_called(communicator->group);
  return ncclInProgress;
}

ncclResult_t end(const char* name, ncclComm_t communicator) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(name)) return ncclSystemError;
  return std::exchange(communicator->rank.gone, true) ? ncclInvalidArgument : ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(__func__)) return ncclSystemError;
  groups().emplace_back();
  const size_t number = groups().size();
  *id = {};
  std::memcpy(id, &number, sizeof(number));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const std::scoped_lock lock(machine().mutex);
  size_t number = 0;
  std::memcpy(&number, &id, sizeof(number));
  if (should_fail(__func__) || number == 0 || number > groups().size()) return ncclSystemError;
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  if (config == nullptr || config->magic != defaults.magic || config->blocking != 0)
    return ncclInvalidArgument;
  Group& group = groups()[number - 1];
  if (group.ranks.empty()) group.ranks.resize(std::max(size, 1));
  if (std::ssize(group.ranks) != size || rank < 0 || rank >= size || group.ranks[rank].device >= 0)
    return ncclInvalidArgument;

  const bool shared = std::ranges::count(group.ranks, current_device(), &Rank::device) > 0;
  group.ranks[rank].device = current_device();
  static auto& handles = *new std::deque<ncclComm>;  // Kept, so that the use of a destroyed one is noticed.
  *communicator = &handles.emplace_back(ncclComm{group, group.ranks[rank]});
  if (shared) group.set_state(ncclInvalidUsage, "two ranks are on one GPU");
  if (group.error.empty() && std::ranges::count(group.ranks, -1, &Rank::device) == 0)
    group.set_state(ncclSuccess);
  return ncclInProgress;
}

ncclResult_t ncclAllReduce(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  if (operation != ncclSum) return ncclInvalidArgument;
  return start(communicator, {{__func__, count, type}, send, receive, stream}, 1);
}

ncclResult_t ncclAllGather(const void* send, void* receive, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (communicator == nullptr) return ncclInvalidArgument;
  return start(communicator, {{__func__, count, type}, send, receive, stream},
               communicator->group.ranks.size());
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return start(communicator, {{__func__, count, type, root}, send, receive, stream}, 1);
}

// A test that makes this fail gets the error of a lost connection.
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const std::scoped_lock lock(machine().mutex);
  if (communicator == nullptr || communicator->rank.gone) return ncclInvalidArgument;
  if (should_fail(__func__)) communicator->rank.state = ncclRemoteError;
  *state = communicator->rank.state;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) { return end(__func__, communicator); }
ncclResult_t ncclCommAbort(ncclComm_t communicator) { return end(__func__, communicator); }

const char* ncclGetLastError(ncclComm_t communicator) {
  const std::scoped_lock lock(machine().mutex);
  thread_local std::string text;
  text = communicator != nullptr ? communicator->group.error : "";
  return text.c_str();
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    default: return "unhandled system error";
  }
}

#endif
