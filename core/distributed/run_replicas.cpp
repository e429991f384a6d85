#include <ramet/core/check.h>
#include <ramet/core/communicator.h>
#include <ramet/core/cuda.h>
#include <ramet/core/distributed/host_transport.h>
#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/processes.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace ramet {
namespace {

using namespace distributed;
using Body = std::function<void(Communicator&)>;
using Clock = std::chrono::steady_clock;

constexpr auto kHealthInterval = std::chrono::milliseconds(100);
/// A replica that has already missed the timeout gets only this much longer to return.
constexpr double kSecondsAfterTimeout = 5;
/// A longer wait would overflow the clock's arithmetic.
constexpr double kLongestTimeout = 1e9;

bool is_timeout(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Timeout&) {
    return true;
  } catch (...) {
    return false;
  }
}

std::vector<std::string> replica_names(const GroupLayout& layout) {
  std::vector<std::string> names(layout.devices.size());
  for (size_t seat = 0; seat < names.size(); ++seat)
    names[seat] = fmt::format("replica {} on {}", layout.first_rank + seat, layout.devices[seat]);
  return names;
}

/// Starts this process's replicas, and watches over them from the calling thread.
class Supervisor {
 public:
  Supervisor(GroupLayout layout, double timeout_seconds)
      : layout_(std::move(layout)),
        timeout_seconds_(timeout_seconds),
        rendezvous_(replica_names(layout_), World::joined(), timeout_seconds),
        transports_(layout_.devices.size()) {
    if (!layout_.uses_nccl) transports_ = make_host_transports(rendezvous_, layout_.first_rank);
  }

  void run(const Body& body) {
    std::vector<std::jthread> threads;
    try {
      for (int seat = 0; seat < rendezvous_.seats(); ++seat)
        threads.emplace_back([this, seat, &body] { run_seat(seat, body); });
    } catch (...) {
      rendezvous_.record_failure(std::current_exception());
    }
    watch(threads.size());
    threads.clear();
    if (!rendezvous_.has_failed()) return;
    abort_transports();
    std::rethrow_exception(rendezvous_.failure());
  }

 private:
  void run_seat(int seat, const Body& body) {
    try {
      const Member::Place place{seat, layout_.first_rank + seat, layout_.size, layout_.devices[seat],
                                transport_name()};
      if (layout_.uses_nccl) join_nccl(place);
      Communicator communicator(std::make_unique<Member>(place, rendezvous_, *transports_[seat]));
      body(communicator);
      communicator.wait("the end of its work");
      cuda::synchronize(place.device);
    } catch (...) {
      rendezvous_.record_failure(std::current_exception());
    }
    const std::scoped_lock lock(mutex_);
    ++returned_;
    changed_.notify_one();
  }

  std::string_view transport_name() const {
    if (layout_.uses_nccl) return "NCCL";
    return rendezvous_.world() != nullptr ? "MPI" : "host memory";
  }

  void join_nccl(const Member::Place& place) {
    std::string offer = place.rank == 0 ? kernels::new_group_id(place.device) : "";
    std::unique_ptr<Transport> transport =
        kernels::join_group(place.device, {.group_id = rendezvous_.exchange(place.seat, std::move(offer))[0],
                                           .rank = place.rank,
                                           .size = place.size,
                                           .timeout_seconds = timeout_seconds_,
                                           .is_abandoned = [this] { return rendezvous_.has_failed(); }});
    const std::scoped_lock lock(mutex_);
    transports_[place.seat] = std::move(transport);
  }

  void watch(size_t threads) {
    std::optional<Clock::time_point> failed_at;
    std::unique_lock lock(mutex_);
    while (!changed_.wait_for(lock, kHealthInterval, [&] { return returned_ == threads; })) {
      if (!rendezvous_.has_failed()) check_transports();
      if (!rendezvous_.has_failed()) continue;
      if (!failed_at) failed_at = Clock::now();
      abort_transports();
      const double patience = is_timeout(rendezvous_.failure()) ? kSecondsAfterTimeout : timeout_seconds_;
      if (std::chrono::duration<double>(Clock::now() - *failed_at).count() > patience) give_up();
    }
  }

  void check_transports() {
    try {
      for (const auto& transport : transports_) {
        if (transport) transport->check_health();
      }
    } catch (...) {
      rendezvous_.record_failure(std::current_exception());
    }
  }

  void abort_transports() {
    aborted_.resize(transports_.size());
    for (size_t seat = 0; seat < transports_.size(); ++seat) {
      if (!transports_[seat] || aborted_[seat]) continue;
      aborted_[seat] = true;
      transports_[seat]->abort();
    }
  }

  /// The stuck thread still uses its caller's stack, so the error cannot be thrown.
  [[noreturn]] void give_up() const {
    std::fputs(("error: " + message_of(rendezvous_.failure()) + '\n').c_str(), stderr);
    std::_Exit(1);
  }

  GroupLayout layout_;
  double timeout_seconds_;
  Rendezvous rendezvous_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::vector<bool> aborted_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t returned_ = 0;
};

}  // namespace

void run_replicas(const std::vector<Device>& devices, const Body& body, const ReplicaOptions& options) {
  processes::run([&] {
    RAMET_CHECK(!devices.empty(), "run_replicas: there are no devices");
    RAMET_CHECK(std::ranges::none_of(devices, &Device::is_meta), "run_replicas: meta has no values to share");
    RAMET_CHECK(options.timeout_seconds > 0, "run_replicas: the timeout must be positive, got {}",
                options.timeout_seconds);
    if (devices.size() == 1 && processes::count() == 1) {
      Communicator alone(devices.front());
      return body(alone);
    }
    const double timeout = std::min(options.timeout_seconds, kLongestTimeout);
    processes::set_timeout(timeout);
    Supervisor(agree_on_layout(devices), timeout).run(body);
  });
}

}  // namespace ramet
