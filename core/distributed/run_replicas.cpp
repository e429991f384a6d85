#include <ramet/core/check.h>
#include <ramet/core/communicator.h>
#include <ramet/core/distributed/host_transport.h>
#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/distributed/supervisor.h>
#include <ramet/core/processes.h>

#include <algorithm>

namespace ramet {
namespace {

using namespace distributed;
using Body = std::function<void(Communicator&)>;

std::vector<std::string> replica_names(const GroupLayout& layout) {
  std::vector<std::string> names(layout.devices.size());
  for (size_t local_rank = 0; local_rank < names.size(); ++local_rank)
    names[local_rank] =
        fmt::format("replica {} on {}", layout.first_rank + local_rank, layout.devices[local_rank]);
  return names;
}

/// This process's replicas, and what connects them to all the others.
class Group {
 public:
  Group(GroupLayout layout, double timeout_seconds)
      : layout_(std::move(layout)),
        timeout_seconds_(timeout_seconds),
        rendezvous_(replica_names(layout_), World::joined(), timeout_seconds),
        supervisor_(rendezvous_, timeout_seconds, layout_.uses_nccl) {
    if (layout_.uses_nccl) {
      nccl_ = kernels::configure_nccl(layout_.devices.front());
    } else {
      host_transports_ = make_host_transports(rendezvous_, layout_);
    }
  }

  void run(const Body& body) {
    supervisor_.run([&](int local_rank) {
      Communicator communicator(connect(local_rank));
      body(communicator);
      communicator.wait("the end of its work");
      communicator.synchronize();
    });
  }

 private:
  std::unique_ptr<Member> connect(int local_rank) {
    const Member::Place place{.local_rank = local_rank,
                              .rank = layout_.first_rank + local_rank,
                              .size = layout_.size,
                              .device = layout_.devices[local_rank],
                              .transport_name = transport_name(),
                              .all_on_gpus = layout_.all_on_gpus};
    if (!layout_.uses_nccl)
      return std::make_unique<Member>(place, rendezvous_, *host_transports_[local_rank]);
    const Member::Join join = [this, place]() -> Transport& { return join_nccl(place); };
    return std::make_unique<Member>(place, rendezvous_, join(), nccl_.groups_may_overlap ? join : nullptr);
  }

  std::string_view transport_name() const {
    if (layout_.uses_nccl) return "NCCL";
    return rendezvous_.world() != nullptr ? "MPI" : "host memory";
  }

  Transport& join_nccl(const Member::Place& place) {
    return supervisor_.adopt([&] {
      std::string offer = place.rank == 0 ? kernels::new_group_id(place.device) : "";
      return kernels::join_group(
          place.device, {.group_id = rendezvous_.exchange(place.local_rank, std::move(offer))[0],
                         .rank = place.rank,
                         .size = place.size,
                         .timeout_seconds = timeout_seconds_,
                         .is_abandoned = [this] { return rendezvous_.has_failed(); },
                         .report_failure = [this](const auto& error) { rendezvous_.record_failure(error); }});
    });
  }

  GroupLayout layout_;
  double timeout_seconds_;
  NcclSettings nccl_;
  Rendezvous rendezvous_;
  std::vector<std::unique_ptr<Transport>> host_transports_;
  Supervisor supervisor_;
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
    processes::set_timeout(options.timeout_seconds);
    Group(agree_on_layout(devices), options.timeout_seconds).run(body);
  });
}

}  // namespace ramet
