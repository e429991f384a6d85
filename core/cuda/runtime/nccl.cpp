// Collectives between GPUs, through NCCL.

#include <nccl.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/cuda/runtime/polled_barrier.h>
#include <ramet/core/cuda/runtime/queue.h>
#include <ramet/core/distributed/timeout.h>
#include <ramet/core/distributed/transport.h>
#include <ramet/core/runtime/warning.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

namespace ramet::cuda {
namespace {

using distributed::Stopwatch;

/// Whether the call has finished. Throws if it has failed.
bool is_finished(ncclResult_t result, std::string_view call, ncclComm_t communicator) {
  if (result == ncclSuccess || result == ncclInProgress) return result == ncclSuccess;
  const std::string_view reason = ncclGetLastError(communicator);
  fail("{} failed: {}{}{}", call, ncclGetErrorString(result), reason.empty() ? "" : "; ", reason);
}

ncclDataType_t summable_type(DType dtype) {
  switch (dtype) {
    case kInt64: return ncclInt64;
    case kFloat32: return ncclFloat32;
    case kFloat64: return ncclFloat64;
    default: fail("replicas sum float32, float64 or int64, but were given {}", dtype);
  }
}

/// A `Parcel` as NCCL takes it.
struct Block {
  int peer;
  void* data;
  size_t bytes;
};

/// The calls of one group.
struct Round {
  std::vector<Block> sends;
  std::vector<Block> receives;
};

/// NCCL cuts a long group into several kernels, at points that may differ between ranks, and can then
/// deadlock. So the groups are kept short. A parcel's round depends only on its number among those of its
/// two ranks, since both must put it in the same one.
std::vector<Round> plan_rounds(const distributed::Transfers& transfers, int ranks, Queue& queue) {
  constexpr int kSendsPerRound = 128;
  const size_t per_peer = std::max(1, kSendsPerRound / std::max(1, ranks - 1));
  std::vector<Round> rounds;
  const auto deal = [&](const std::vector<distributed::Parcel>& parcels, std::vector<Block> Round::* list) {
    std::vector<size_t> dealt(ranks);
    for (const auto& [peer, tensor] : parcels) {
      const size_t round = dealt.at(peer)++ / per_peer;
      if (round == rounds.size()) rounds.emplace_back();
      (rounds[round].*list).push_back({peer, queue.use(tensor), static_cast<size_t>(tensor.nbytes())});
    }
  };
  deal(transfers.sends, &Round::sends);
  deal(transfers.receives, &Round::receives);
  return rounds;
}

/// The communicator is non-blocking: no NCCL call holds up its thread, so another can always abort it.
class NcclTransport final : public distributed::Transport {
 public:
  NcclTransport(Device device, distributed::Membership membership)
      : device_(device), membership_(std::move(membership)), neighbours_(membership_.group_id) {}
  NcclTransport(const NcclTransport&) = delete;
  NcclTransport& operator=(const NcclTransport&) = delete;

  /// Nothing can be done here about a call that fails.
  ~NcclTransport() override {
    if (stream_ == nullptr) return;
    static_cast<void>(cudaSetDevice(device_.index()));
    if (!settled_ || cudaStreamQuery(stream_) != cudaSuccess) abort();
    if (communicator_ != nullptr) static_cast<void>(ncclCommDestroy(communicator_));
    static_cast<void>(cudaStreamSynchronize(stream_));  // Before `in_use_` goes back to the allocator.
    for (cudaEvent_t event : {handover_, probe_}) {
      if (event != nullptr) static_cast<void>(cudaEventDestroy(event));
    }
    static_cast<void>(cudaStreamDestroy(stream_));
    static_cast<void>(cudaGetLastError());
  }

  void join() {
    ncclUniqueId id;
    RAMET_CHECK(membership_.group_id.size() == sizeof(id), "a NCCL group id has {} bytes, not {}", sizeof(id),
                membership_.group_id.size());
    std::memcpy(&id, membership_.group_id.data(), sizeof(id));
    Queue::of(device_);
    // Ahead of the queue's kernels, which could fill the GPU until backward ends. CUDA clamps the number.
    constexpr int kMostUrgent = -100;
    RAMET_CUDA(cudaStreamCreateWithPriority, &stream_, cudaStreamNonBlocking, kMostUrgent);
    RAMET_CUDA(cudaEventCreateWithFlags, &handover_, cudaEventDisableTiming);
    RAMET_CUDA(cudaEventCreateWithFlags, &probe_, cudaEventDisableTiming);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    call("ncclCommInitRankConfig", [&] {
      return ncclCommInitRankConfig(&communicator_, membership_.size, id, membership_.rank, &config);
    });
  }

  void all_reduce(const Tensor& tensor) override {
    const ncclDataType_t type = summable_type(tensor.dtype());
    void* data = start_on({tensor}).front();
    launch("ncclAllReduce",
           [&] { return ncclAllReduce(data, data, tensor.numel(), type, ncclSum, communicator_, stream_); });
  }

  void all_gather(const Tensor& all, const Tensor& own) override {
    const std::vector<void*> data = start_on({all, own});
    launch("ncclAllGather",
           [&] { return ncclAllGather(data[1], data[0], own.nbytes(), ncclUint8, communicator_, stream_); });
  }

  void broadcast(const Tensor& tensor, int root) override {
    void* data = start_on({tensor}).front();
    launch("ncclBroadcast", [&] {
      return ncclBroadcast(data, data, tensor.nbytes(), ncclUint8, root, communicator_, stream_);
    });
  }

  void transfer(const distributed::Transfers& transfers) override {
    constexpr std::string_view kName = "a group of ncclSend and ncclRecv";
    Queue& queue = Queue::of(device_);
    const std::vector<Round> rounds = plan_rounds(transfers, membership_.size, queue);
    for (const distributed::Parcel& parcel : transfers.sends) in_use_.push_back(parcel.tensor);
    for (const distributed::Parcel& parcel : transfers.receives) in_use_.push_back(parcel.tensor);
    if (!rounds.empty()) order(queue.stream(), stream_);
    // Ranks differ in their number of rounds, and one with none must also keep still while others launch.
    meet_neighbours(kName);
    for (const Round& round : rounds) call(kName, [&] { return start_group(round); });
    meet_neighbours(kName);
  }

  void wait() override {
    check_not_aborted();
    if (in_use_.empty()) return;
    Queue& queue = Queue::of(device_);
    order(stream_, queue.stream());
    // Whoever takes these tensors or their memory next waits for this queue, and so for the collectives.
    for (const Tensor& tensor : in_use_) queue.use(tensor);
    queue.submitted();
    in_use_.clear();
  }

  void check_health() override {
    RAMET_CUDA(cudaSetDevice, device_.index());
    {
      const std::scoped_lock lock(mutex_);
      if (aborted_) return;
      poll("a NCCL collective");
    }
    // A probe follows what is on the stream. Once it is through, another is sent.
    const cudaError_t status = cudaEventQuery(probe_);
    if (status == cudaErrorNotReady) return check_patience("a NCCL collective", since_probe_.seconds());
    check_status(status, "cudaEventQuery");
    RAMET_CUDA(cudaEventRecord, probe_, stream_);
    since_probe_ = {};
  }

  void abort() noexcept override {
    std::unique_lock lock(mutex_);
    aborted_ = true;
    ncclComm_t doomed = std::exchange(communicator_, nullptr);
    lock.unlock();  // The replica's thread need not wait for the end of the abort.
    if (doomed == nullptr) return;
    static_cast<void>(cudaSetDevice(device_.index()));  // A new thread would get a context on the first GPU.
    static_cast<void>(ncclCommAbort(doomed));
  }

 private:
  /// Makes what is put on `later` from now on wait for what is on `earlier`.
  void order(cudaStream_t earlier, cudaStream_t later) {
    RAMET_CUDA(cudaEventRecord, handover_, earlier);
    RAMET_CUDA(cudaStreamWaitEvent, later, handover_, 0);
  }

  /// Puts the stream behind the calling thread's queue, and returns the tensors' addresses.
  std::vector<void*> start_on(std::initializer_list<Tensor> tensors) {
    Queue& queue = Queue::of(device_);
    std::vector<void*> addresses;
    for (const Tensor& tensor : tensors) {
      addresses.push_back(queue.use(tensor));
      in_use_.push_back(tensor);
    }
    order(queue.stream(), stream_);
    return addresses;
  }

  /// The caller holds the lock.
  ncclResult_t start_group(const Round& round) {
    is_finished(ncclGroupStart(), "ncclGroupStart", communicator_);
    try {
      for (const auto& [peer, data, bytes] : round.sends)
        is_finished(ncclSend(data, bytes, ncclUint8, peer, communicator_, stream_), "ncclSend",
                    communicator_);
      for (const auto& [peer, data, bytes] : round.receives)
        is_finished(ncclRecv(data, bytes, ncclUint8, peer, communicator_, stream_), "ncclRecv",
                    communicator_);
    } catch (...) {
      static_cast<void>(ncclGroupEnd());  // An open group would swallow this thread's later calls.
      throw;
    }
    return ncclGroupEnd();
  }

  /// A collective's kernel runs until every rank has launched its own. Meanwhile a thread that allocates, or
  /// loads a kernel, may wait for that GPU with a lock of the driver held, and so block a launch that is
  /// still due. Therefore the threads of one process launch together, and do nothing else until all have.
  template <class Start>
  void launch(std::string_view name, const Start& start) {
    meet_neighbours(name);
    call(name, start);
    meet_neighbours(name);
  }

  void meet_neighbours(std::string_view name) {
    neighbours_.arrive();
    await(name, [&] { return neighbours_.all_have_arrived(); });
  }

  /// Returns once NCCL has done its part on the host. Only then is a collective on the stream, and only then
  /// may the next call be made.
  template <class Start>
  void call(std::string_view name, const Start& start) {
    settled_ = false;
    const bool finished = locked([&] {
      const ncclResult_t result = start();  // It may set `communicator_`.
      return is_finished(result, name, communicator_);
    });
    if (!finished) await(name, [&] { return poll(name); });
    settled_ = true;
  }

  /// Calls `is_done()`, with the lock held, until it says yes or waiting has become pointless.
  template <class IsDone>
  void await(std::string_view name, const IsDone& is_done) {
    constexpr double kSpinSeconds = 1e-3;
    for (Stopwatch wait; !locked(is_done);) {
      RAMET_CHECK(!membership_.is_abandoned || !membership_.is_abandoned(),
                  "{} on {} was given up, as another replica has failed", name, device_);
      const double waited = wait.seconds();
      check_patience(name, waited);
      waited < kSpinSeconds ? std::this_thread::yield()
                            : std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  template <class Action>
  bool locked(const Action& action) {
    const std::scoped_lock lock(mutex_);
    check_not_aborted();
    return action();
  }

  /// Whether no call is in progress. Throws if anything has failed. The caller holds the lock.
  bool poll(std::string_view name) const {
    ncclResult_t state = ncclSuccess;
    is_finished(ncclCommGetAsyncError(communicator_, &state), "ncclCommGetAsyncError", communicator_);
    return is_finished(state, name, communicator_);
  }

  void check_patience(std::string_view name, double waited) const {
    if (membership_.timeout_seconds <= 0 || waited <= membership_.timeout_seconds) return;
    fail<distributed::Timeout>(
        "{} on {} (rank {} of {}) timed out after {} s: another replica has stalled or died", name, device_,
        membership_.rank, membership_.size, membership_.timeout_seconds);
  }

  void check_not_aborted() const { RAMET_CHECK(!aborted_, "communication on {} was aborted", device_); }

  Device device_;
  distributed::Membership membership_;
  cudaStream_t stream_ = nullptr;

  // The replica's thread's.
  PolledBarrier neighbours_;
  cudaEvent_t handover_ = nullptr;
  std::vector<Tensor> in_use_;
  bool settled_ = false;  // Whether the latest call went through.

  // The watching thread's.
  cudaEvent_t probe_ = nullptr;
  Stopwatch since_probe_;

  std::mutex mutex_;  // NCCL allows one thread at a time in a communicator, and aborting frees it.
  ncclComm_t communicator_ = nullptr;
  std::atomic<bool> aborted_ = false;
};

std::string gpu_identity(Device device) {
  require(device);
  cudaDeviceProp properties{};
  RAMET_CUDA(cudaGetDeviceProperties, &properties, device.index());
  std::string digits;
  for (const char byte : properties.uuid.bytes) digits += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return digits;
}

bool has_value(const char* variable, std::string_view value) {
  const char* actual = std::getenv(variable);
  return actual != nullptr && actual == value;
}

/// The kernels of two communicators can deadlock unless NCCL starts them in the order of their launches.
bool ask_to_keep_launch_order() {
  constexpr int kFirstThatCan = NCCL_VERSION(2, 26, 0);
  int version = 0;
  is_finished(ncclGetVersion(&version), "ncclGetVersion", nullptr);
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*overwrite=*/0);
  return version >= kFirstThatCan && has_value("NCCL_LAUNCH_ORDER_IMPLICIT", "1");
}

/// With some drivers, the order in which an NVSwitch adds changes from one start to the next.
bool ask_for_sums_that_repeat() {
  if (is_deterministic()) setenv("NCCL_NVLS_ENABLE", "0", /*overwrite=*/0);
  return has_value("NCCL_NVLS_ENABLE", "0");
}

distributed::NcclSettings configure_nccl(Device /*device*/) {
  // NCCL reads each variable only once.
  static const bool keeps_order = ask_to_keep_launch_order();
  static const bool sums_repeat = ask_for_sums_that_repeat();
  if (is_deterministic() && !sums_repeat) {
    warn_once("nvls",
              "NCCL may sum in the NVSwitch, where a run may not repeat bit for bit; NCCL_NVLS_ENABLE=0 "
              "prevents that, and train.deterministic=false accepts it");
  }
  return {.groups_may_overlap = keeps_order};
}

std::string new_group_id(Device device) {
  Queue::of(device);
  ncclUniqueId id;
  is_finished(ncclGetUniqueId(&id), "ncclGetUniqueId", nullptr);
  return {static_cast<const char*>(id.internal), sizeof(id)};
}

std::unique_ptr<distributed::Transport> join_group(Device device, const distributed::Membership& membership) {
  configure_nccl(device);
  auto transport = std::make_unique<NcclTransport>(device, membership);
  try {
    transport->join();
  } catch (...) {
    if (membership.report_failure) membership.report_failure(std::current_exception());
    throw;
  }
  return transport;
}

RAMET_REGISTER_KERNEL(gpu_identity, CUDA, gpu_identity);
RAMET_REGISTER_KERNEL(configure_nccl, CUDA, configure_nccl);
RAMET_REGISTER_KERNEL(new_group_id, CUDA, new_group_id);
RAMET_REGISTER_KERNEL(join_group, CUDA, join_group);

}  // namespace
}  // namespace ramet::cuda
