#pragma once

// The sends and receives between the ranks of a NCCL communicator. The machine's lock covers all of it.

#include <map>
#include <memory>
#include <tuple>

#include "cuda/simulator/mailbox.h"
#include "cuda/simulator/nccl_call.h"

namespace ramet::simulator {

/// One `ncclSend`, which has no `call.receive`, or one `ncclRecv`, which has no `call.send`.
struct Transfer {
  Call call;
  int peer;
  int64_t number = 0;  // Among its rank's calls of this function for this peer.

  bool is_send() const { return call.receive == nullptr; }
};

/// The n-th send from one rank to another meets the n-th receive of that other from it.
class Links {
 public:
  /// What a rank tells its peer of a transfer.
  struct Offer {
    std::string terms;  // The count and the type.
    std::shared_ptr<std::string> bytes = std::make_shared<std::string>();
    /// In one process: the transfer begins, and a send has its bytes, once `stream` has come to `position`.
    cudaStream_t stream = nullptr;
    uint64_t position = 0;
  };

  /// `mailbox` is null if all ranks are in this process.
  explicit Links(const Mailbox* mailbox) : mailbox_(mailbox) {}

  /// Gives `transfer` its number, and tells its peer.
  void offer(int rank, Transfer& transfer);
  /// The peer's side of `transfer`, or null if the peer has yet to make that call.
  const Offer* counterpart(int rank, const Transfer& transfer);
  static bool matches(const Transfer& transfer, const Offer& counterpart);
  /// Puts `transfer` on its stream, behind the peer's side. Without one, a receive gets zeros.
  void complete(int rank, const Transfer& transfer);

 private:
  /// Who makes the calls, for whom, and whether they send.
  using Side = std::tuple<int, int, bool>;
  using Key = std::pair<Side, int64_t>;

  static Key key_of_counterpart(int rank, const Transfer& transfer);
  static std::string subject_of(const Key& key);

  const Mailbox* mailbox_;
  std::map<Side, int64_t> counts_;
  std::map<Key, Offer> offers_;
};

}  // namespace ramet::simulator
