#pragma once

// The ranks of a NCCL communicator. The machine's lock covers all of it.

#include <nccl.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/simulator/mailbox.h"

namespace ramet::simulator {

struct Call {
  /// What all ranks must agree on.
  struct Kind {
    std::string_view function;
    size_t count;
    ncclDataType_t type;
    int root = 0;

    bool operator==(const Kind&) const = default;
    /// Of one rank's contribution; 0 for a type that is not modelled.
    size_t bytes() const;
  };

  Kind kind;
  const void* send;
  void* receive;
  cudaStream_t stream;
};

struct Rank {
  std::string gpu = {};  // With its machine. Empty until it joins.
  int device = -1;       // Only for a rank of this process.
  ncclResult_t state = ncclInProgress;
  bool gone = false;
  bool aborted = false;
  int64_t calls = 0;
  std::optional<Call> call = {};  // While it is in progress.
  cudaStream_t stream = nullptr;  // Of its latest call.
};

/// A call stays in progress until every rank has made its own, as NCCL's may. Only then does the collective
/// go on the ranks' streams, where it is put off like any other work.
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
  void write_result(const Call& call, int64_t number, Contributions all) const;

  std::vector<Rank> ranks_;
  std::optional<Mailbox> mailbox_;
  size_t seed_;
  bool is_complete_ = false;
  std::string error_;
};

}  // namespace ramet::simulator
