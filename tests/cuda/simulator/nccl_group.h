#pragma once

// The ranks of a NCCL communicator. The machine's lock covers all of it.

#include <nccl.h>

#include <optional>
#include <string>
#include <vector>

#include "cuda/simulator/mailbox.h"
#include "cuda/simulator/nccl_links.h"

namespace ramet::simulator {

struct Rank {
  std::string gpu = {};  // With its machine. Empty until it joins.
  int device = -1;       // Only for a rank of this process.
  ncclResult_t state = ncclInProgress;
  bool gone = false;
  bool aborted = false;
  int64_t calls = 0;
  std::optional<Call> call = {};         // While it is in progress.
  std::vector<Transfer> transfers = {};  // The same for a group of sends and receives.
  cudaStream_t stream = nullptr;         // Of its latest call.
};

/// A call stays in progress until every rank has made its own, as NCCL's may. Only then does the collective
/// go on the ranks' streams, where it is put off like any other work.
///
/// A group of sends and receives involves only its peers. It stays in progress until each has made the
/// matching call, so ranks that wait for each other in separate groups never finish.
///
/// A rank that aborts holds nobody up. Collectives that have yet to run complete without an error, and with
/// zeros for its part.
class Group {
 public:
  /// With `RAMET_SIMULATOR_NETWORK`, the ranks talk through files in that folder, and a rank's stream runs up
  /// to each of its calls at once.
  Group(const std::string& id, int size);

  int size() const { return static_cast<int>(ranks_.size()); }
  Rank& operator[](int rank) { return ranks_[rank]; }
  const std::string& error() const { return error_; }

  void join(int rank);
  void start(int rank, const Call& call);
  void start(int rank, std::vector<Transfer> transfers);
  void leave(int rank, bool aborts);
  /// Takes in what other processes have done, and completes the calls that all have made.
  void advance();
  bool have_all_left() const;

 private:
  using Contributions = std::vector<std::string>;

  void read_mail();
  void set_state(ncclResult_t state, std::string reason = "");
  void finish_joining();
  void finish_call_in_this_process();
  void finish_call_by_mail(Rank& rank);
  void finish_transfers(int rank);
  void write_result(const Call& call, int64_t number, Contributions all) const;

  std::vector<Rank> ranks_;
  std::optional<Mailbox> mailbox_;
  Links links_;
  size_t seed_;
  bool is_complete_ = false;
  std::string error_;
};

}  // namespace ramet::simulator
