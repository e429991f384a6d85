// The calls of NCCL's non-blocking communicators.

#if __has_include(<nccl.h>)

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "cuda/simulator/machine.h"
#include "cuda/simulator/nccl_group.h"
#include "cuda/simulator/simulator.h"

using namespace ramet::simulator;

struct ncclComm {  // NOLINT(readability-identifier-naming)
  Group& group;
  int number;

  Rank& rank() const { return group[number]; }
};

namespace {

// These are never freed, so that a use after the end is an error and not a crash. The machine's lock covers
// them.

std::map<std::string, Group>& groups_by_id() {
  static auto* all = new std::map<std::string, Group>;
  return *all;
}

std::deque<ncclComm>& communicators() {
  static auto* all = new std::deque<ncclComm>;
  return *all;
}

/// Whether the kernels of two communicators could meet on one GPU in no fixed order, which may deadlock.
bool races_with_another(const ncclComm& communicator) {
  static const bool keeps_order = setting("NCCL_LAUNCH_ORDER_IMPLICIT", "0") == "1";
  return !keeps_order && std::ranges::any_of(communicators(), [&](const ncclComm& other) {
    const Rank& rank = other.rank();
    return &other != &communicator && !rank.gone && rank.device == communicator.rank().device &&
           rank.stream != nullptr && !rank.stream->pending.empty();
  });
}

/// What a thread has called since its outermost `ncclGroupStart`. Only sends and receives are modelled, on
/// one communicator and one stream.
struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  ncclComm_t communicator = nullptr;
  std::vector<Transfer> transfers = {};
};

OpenGroup& open_group() {
  thread_local OpenGroup group;
  return group;
}

ncclResult_t readiness_of(ncclComm_t communicator) {
  if (communicator == nullptr || communicator->rank().gone) return ncclInvalidArgument;
  const ncclResult_t state = communicator->rank().state;
  return state == ncclInProgress ? ncclInvalidArgument : state;
}

ncclResult_t start(ncclComm_t communicator, const Call& call, size_t results) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(std::string(call.kind.function).c_str())) return ncclSystemError;
  if (open_group().depth > 0) return ncclInvalidUsage;
  if (const ncclResult_t readiness = readiness_of(communicator); readiness != ncclSuccess) return readiness;
  const Rank& rank = communicator->rank();
  const size_t bytes = call.kind.bytes();
  if (bytes == 0 || call.kind.root < 0 || call.kind.root >= communicator->group.size() ||
      !is_device_memory(call.stream, call.send, bytes) ||
      !is_device_memory(call.stream, call.receive, results * bytes) || call.stream->device != rank.device) {
    return ncclInvalidArgument;
  }
  if (!is_running(call.stream) || races_with_another(*communicator)) return ncclInvalidUsage;
  communicator->group.start(communicator->number, call);
  return ncclInProgress;
}

ncclResult_t check(ncclComm_t communicator, const Transfer& transfer) {
  const Call& call = transfer.call;
  if (should_fail(std::string(call.kind.function).c_str())) return ncclSystemError;
  if (const ncclResult_t readiness = readiness_of(communicator); readiness != ncclSuccess) return readiness;
  const size_t bytes = call.kind.bytes();
  if (bytes == 0 || transfer.peer < 0 || transfer.peer >= communicator->group.size() ||
      !is_device_memory(call.stream, transfer.is_send() ? call.send : call.receive, bytes) ||
      call.stream->device != communicator->rank().device) {
    return ncclInvalidArgument;
  }
  const OpenGroup& open = open_group();
  const bool fits = open.transfers.empty() ||
                    (open.communicator == communicator && open.transfers[0].call.stream == call.stream);
  return fits && is_running(call.stream) ? ncclSuccess : ncclInvalidUsage;
}

/// A group in which a call has failed starts nothing.
ncclResult_t close_group() {
  OpenGroup group = std::exchange(open_group(), {});
  if (group.error != ncclSuccess || group.transfers.empty()) return group.error;
  if (const ncclResult_t readiness = readiness_of(group.communicator); readiness != ncclSuccess)
    return readiness;
  if (races_with_another(*group.communicator)) return ncclInvalidUsage;
  group.communicator->group.start(group.communicator->number, std::move(group.transfers));
  return ncclInProgress;
}

/// A call outside a group is a group of its own.
ncclResult_t add_to_group(ncclComm_t communicator, const Transfer& transfer) {
  const std::scoped_lock lock(machine().mutex);
  OpenGroup& open = open_group();
  const ncclResult_t result = check(communicator, transfer);
  if (result == ncclSuccess) {
    open.communicator = communicator;
    open.transfers.push_back(transfer);
  } else {
    open.error = result;
  }
  return open.depth > 0 ? result : close_group();
}

ncclResult_t leave(const char* name, ncclComm_t communicator, bool aborts) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(name)) return ncclSystemError;
  if (communicator->rank().gone) return ncclInvalidArgument;
  make_context();  // NCCL ends by making the caller's GPU current again.
  communicator->group.leave(communicator->number, aborts);
  return ncclSuccess;
}

bool have_all_left(Group& group) {
  const std::scoped_lock lock(machine().mutex);
  group.advance();
  return group.have_all_left();
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(__func__)) return ncclSystemError;
  static int ids = 0;
  *id = {};
  fmt::format_to(static_cast<char*>(id->internal), "{}-{}", getpid(), ++ids);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(__func__) || id.internal[0] == '\0' || id.internal[sizeof(id) - 1] != '\0')
    return ncclSystemError;
  const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
  if (config == nullptr || config->magic != defaults.magic || config->blocking != 0 || rank < 0 ||
      rank >= size)
    return ncclInvalidArgument;
  const std::string name = static_cast<const char*>(id.internal);
  Group& group = groups_by_id().try_emplace(name, name, size).first->second;
  if (group.size() != size || group[rank].device >= 0) return ncclInvalidArgument;
  *communicator = &communicators().emplace_back(ncclComm{group, rank});
  group.join(rank);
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
  return start(communicator, {{__func__, count, type}, send, receive, stream}, communicator->group.size());
}

ncclResult_t ncclBroadcast(const void* send, void* receive, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return start(communicator, {{__func__, count, type, root}, send, receive, stream}, 1);
}

ncclResult_t ncclSend(const void* send, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return add_to_group(communicator, {{{__func__, count, type}, send, nullptr, stream}, peer});
}

ncclResult_t ncclRecv(void* receive, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return add_to_group(communicator, {{{__func__, count, type}, nullptr, receive, stream}, peer});
}

ncclResult_t ncclGroupStart() {
  const std::scoped_lock lock(machine().mutex);
  if (should_fail(__func__)) return ncclSystemError;
  ++open_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const std::scoped_lock lock(machine().mutex);
  OpenGroup& open = open_group();
  if (open.depth == 0) return ncclInvalidUsage;
  if (should_fail(__func__)) open.error = ncclSystemError;
  return --open.depth > 0 ? ncclSuccess : close_group();
}

// A test that makes this fail gets the error of a lost connection.
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const std::scoped_lock lock(machine().mutex);
  if (communicator == nullptr || communicator->rank().gone) return ncclInvalidArgument;
  communicator->group.advance();
  if (should_fail(__func__)) communicator->rank().state = ncclRemoteError;
  *state = communicator->rank().state;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) { return leave(__func__, communicator, false); }

// It returns only once every rank has aborted or ended, as NCCL's may.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  const ncclResult_t result = leave(__func__, communicator, true);
  while (result == ncclSuccess && !have_all_left(communicator->group))
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return result;
}

const char* ncclGetLastError(ncclComm_t communicator) {
  const std::scoped_lock lock(machine().mutex);
  thread_local std::string text;
  text = communicator != nullptr ? communicator->group.error() : "";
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
