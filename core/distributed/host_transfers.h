#pragma once

#include <ramet/core/distributed/layout.h>
#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/distributed/transport.h>

namespace ramet::distributed {

/// One replica's transfers through this process's memory, and through MPI between processes.
class HostTransfers {
 public:
  /// One for each replica of this process.
  static std::vector<HostTransfers> make(Rendezvous& rendezvous, const GroupLayout& layout);

  /// It waits for no other replica.
  void start(const Transfers& transfers);
  /// Completes all that were started. Every replica calls it at the same point.
  void finish();

 private:
  struct Shared;
  /// What MPI receives for a tensor on a GPU.
  struct Staged {
    Tensor destination;
    Tensor on_host;
  };

  HostTransfers(Rendezvous& rendezvous, std::shared_ptr<Shared> shared, int local_rank)
      : rendezvous_(rendezvous), shared_(std::move(shared)), local_rank_(local_rank) {}

  void copy_from_neighbours() const;

  Rendezvous& rendezvous_;
  std::shared_ptr<Shared> shared_;
  int local_rank_;
  bool is_under_way_ = false;
  std::vector<Parcel> from_neighbours_;  // Their peers are local ranks.
  std::vector<Staged> staged_;
};

}  // namespace ramet::distributed
