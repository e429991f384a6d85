// Within a process the receiver copies straight from the sender's tensor, between two meetings. The first
// tells it that all have been offered, and the second tells the sender that it may change them again.

#include <ramet/core/check.h>
#include <ramet/core/distributed/host_transfers.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops/factories.h>

#include <map>
#include <tuple>

namespace ramet::distributed {
namespace {

struct Address {
  int process;
  int local_rank;
  int local_size;
};

/// MPI keeps the order of the messages with one tag, so each pair of replicas of two processes gets its own.
int tag_of(const Address& from, const Address& to) { return from.local_rank * to.local_size + to.local_rank; }

/// Autograd must not notice, since this may happen during a backward that uses another part of the storage.
void fill_from(const Tensor& destination, const Tensor& on_host) {
  kernels::copy(destination.device(), destination, on_host.view(destination.sizes()));
}

/// Fetches a GPU's tensor only once, however many peers it goes to.
class Downloads {
 public:
  Tensor on_host(const Tensor& tensor) {
    if (tensor.is_cpu()) return tensor.detach();
    Tensor& copy = copies_[{tensor.data_ptr(), tensor.numel(), tensor.dtype()}];
    if (!copy.defined()) copy = tensor.detach().cpu();
    return copy;
  }

 private:
  std::map<std::tuple<const void*, int64_t, DType>, Tensor> copies_;
};

}  // namespace

struct HostTransfers::Shared {
  int first_rank = 0;
  std::vector<Address> addresses;  // By rank.
  /// On the host, by the local ranks of the sender and then of the receiver.
  std::vector<std::vector<std::vector<Tensor>>> offers;
};

std::vector<HostTransfers> HostTransfers::make(Rendezvous& rendezvous, const GroupLayout& layout) {
  const auto shared = std::make_shared<Shared>();
  shared->first_rank = layout.first_rank;
  for (int process = 0; process < std::ssize(layout.local_sizes); ++process) {
    for (int local_rank = 0; local_rank < layout.local_sizes[process]; ++local_rank)
      shared->addresses.push_back({process, local_rank, layout.local_sizes[process]});
  }
  const int local_size = rendezvous.local_size();
  shared->offers.assign(local_size, std::vector<std::vector<Tensor>>(local_size));
  std::vector<HostTransfers> all;
  all.reserve(local_size);
  for (int local_rank = 0; local_rank < local_size; ++local_rank)
    all.push_back({rendezvous, shared, local_rank});
  return all;
}

void HostTransfers::start(const Transfers& transfers) {
  rendezvous_.throw_if_failed();  // After a failure, a neighbour may still be reading the last offers.
  is_under_way_ = true;
  const Address& own = shared_->addresses[shared_->first_rank + local_rank_];
  std::vector<World::Message> receives;
  for (const auto& [peer, tensor] : transfers.receives) {
    const Address& from = shared_->addresses.at(peer);
    if (from.process == own.process) {
      from_neighbours_.push_back({from.local_rank, tensor});
      continue;
    }
    if (!tensor.is_cpu()) staged_.push_back({tensor, empty(tensor.sizes(), {tensor.dtype(), kCPU})});
    receives.push_back({from.process, tag_of(from, own), tensor.is_cpu() ? tensor : staged_.back().on_host});
  }
  std::vector<World::Message> sends;
  Downloads downloads;
  for (const auto& [peer, tensor] : transfers.sends) {
    const Address& to = shared_->addresses.at(peer);
    if (to.process == own.process) {
      shared_->offers[local_rank_][to.local_rank].push_back(downloads.on_host(tensor));
    } else {
      sends.push_back({to.process, tag_of(own, to), downloads.on_host(tensor)});
    }
  }
  if (World* world = rendezvous_.world()) world->start_transfers(sends, receives);
}

void HostTransfers::finish() {
  if (!is_under_way_) return;
  rendezvous_.meet(local_rank_);
  copy_from_neighbours();
  if (World* world = rendezvous_.world(); world != nullptr && local_rank_ == 0)
    world->finish_transfers([this] { rendezvous_.throw_if_failed(); });
  rendezvous_.meet(local_rank_);
  for (const auto& [destination, on_host] : staged_) fill_from(destination, on_host);
  for (std::vector<Tensor>& offered : shared_->offers[local_rank_]) offered.clear();
  from_neighbours_.clear();
  staged_.clear();
  is_under_way_ = false;
}

void HostTransfers::copy_from_neighbours() const {
  std::vector<size_t> taken(rendezvous_.local_size());
  for (const auto& [neighbour, destination] : from_neighbours_) {
    const std::vector<Tensor>& offered = shared_->offers[neighbour][local_rank_];
    const size_t number = taken[neighbour]++;
    RAMET_CHECK(
        number < offered.size() && offered[number].dtype() == destination.dtype() &&
            offered[number].numel() == destination.numel(),
        "the replicas are out of step: replica {} expects {} {} from replica {}, which has not sent that",
        shared_->first_rank + local_rank_, destination.dtype(), destination.sizes(),
        shared_->first_rank + neighbour);
    fill_from(destination, offered[number]);
  }
}

}  // namespace ramet::distributed
