#pragma once

#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/distributed/transport.h>

namespace ramet {
class Communicator;
}

namespace ramet::distributed {

/// Keeps one replica's calls of its transport in the same order as the others'. The hosts compare notes
/// before each call that waits, which turns what would be a hang or a wrong sum on the GPUs into an error.
class Member {
 public:
  struct Place {
    int local_rank = 0;
    int rank = 0;
    int size = 1;
    Device device = {};
    std::string_view transport_name = {};
    bool all_on_gpus = false;
  };
  /// Connects all replicas once more. Every one calls it at the same point.
  using Join = std::function<Transport&()>;
  /// A CUDA graph may keep it, so it holds what it uses by value.
  using Collective = std::function<void(Transport&, const Tensor& operand)>;
  /// An urgent collective does not wait behind the sums that have been started.
  enum class Priority : uint8_t { Normal, Urgent };

  /// `join_again` makes the transport for urgent collectives, when the first comes. Without it they wait.
  Member(const Place& place, Rendezvous& rendezvous, Transport& transport, Join join_again = {})
      : place_(place), rendezvous_(rendezvous), transport_(transport), join_again_(std::move(join_again)) {}
  /// Null for a replica that has no others.
  static Member* of(Communicator& communicator);

  const Place& place() const { return place_; }

  /// How often `run` has been called.
  int64_t collectives_run() const { return collectives_run_; }

  std::vector<std::string> exchange(std::string_view message, std::string_view purpose);
  /// Runs one collective on `operand` to its end.
  void run(const Tensor& operand, std::string_view purpose, Priority priority, const Collective& collective);
  void start_sum(const Tensor& tensor);
  void wait(std::string_view purpose);
  /// Every replica calls it at the same point, also with empty lists. The hosts compare no notes, so the
  /// caller sees to it that sends and receives match. Autograd is not told of the writes.
  ///
  /// Leave the tensors alone until `finish_transfers`. Other calls may come between, and one that waits may
  /// complete the transfers early.
  void start_transfers(Transfers transfers);
  /// Every replica calls it at the same point, before its next start. It also waits for the sums that have
  /// been launched, which must be the same ones in all.
  void finish_transfers();
  void throw_if_failed() const { rendezvous_.throw_if_failed(); }

  /// Every replica calls it, with no sum under way, and with a function that captures a CUDA graph. The hosts
  /// compare notes as usual meanwhile, and the graph gets the transport's calls, to make between its parts.
  /// So all replicas must replay together, and a replay exchanges no messages.
  ///
  /// Returns the message of an `Error` that `capture` threw in any replica, or nothing if all have a graph.
  std::optional<std::string> capture_together(const std::function<void()>& capture);

 private:
  /// How many sums a replica has started since the last `wait`, and has passed to its transport.
  struct Progress {
    size_t started;
    size_t launched;
  };

  /// The fewest sums that any replica has started.
  size_t agree(std::string_view purpose, bool on_launches);
  void launch_sums(size_t count);
  void forget_sums();
  Transport& transport_for(Priority priority);
  /// Calls `action` now, or during a capture leaves it to each replay.
  template <class Action>
  void perform(const Action& action);

  Place place_;
  Rendezvous& rendezvous_;
  Transport& transport_;
  Join join_again_;
  Transport* urgent_transport_ = nullptr;
  bool is_capturing_ = false;
  std::vector<Tensor> started_;
  size_t launched_ = 0;
  int64_t collectives_run_ = 0;
  // Batch norm runs collectives during backward, and a replica with an unused parameter starts its sums later
  // than the others. So once `run` has been called, sums are launched only where the replicas agree.
  bool holds_sums_back_ = false;
};

}  // namespace ramet::distributed
