#pragma once

#include <ramet/core/distributed/rendezvous.h>
#include <ramet/core/distributed/transport.h>

namespace ramet::distributed {

/// Keeps one replica's calls of its transport in the same order as the others'. The hosts compare notes
/// before each call that waits, which turns what would be a hang or a wrong sum on the GPUs into an error.
class Member {
 public:
  struct Place {
    int seat = 0;
    int rank = 0;
    int size = 1;
    Device device = {};
    std::string_view transport_name = {};
  };

  Member(const Place& place, Rendezvous& rendezvous, Transport& transport)
      : place_(place), rendezvous_(rendezvous), transport_(transport) {}

  const Place& place() const { return place_; }

  std::vector<std::string> exchange(std::string_view message, std::string_view purpose);
  /// Runs one collective on `operand` to its end.
  void run(const Tensor& operand, std::string_view purpose,
           const std::function<void(Transport&)>& collective);
  void start_sum(const Tensor& tensor);
  void wait(std::string_view purpose);
  void throw_if_failed() const { rendezvous_.throw_if_failed(); }

 private:
  /// How many sums a replica has started since the last `wait`, and has passed to its transport.
  struct Progress {
    size_t started;
    size_t launched;
  };

  /// The fewest sums that any replica has started.
  size_t agree(std::string_view purpose, bool on_launches);
  void launch_sums(size_t count);

  Place place_;
  Rendezvous& rendezvous_;
  Transport& transport_;
  std::vector<Tensor> started_;
  size_t launched_ = 0;
  // Batch norm runs collectives during backward, and a replica with an unused parameter starts its sums later
  // than the others. So once `run` has been called, sums are launched only where the replicas agree.
  bool holds_sums_back_ = false;
};

}  // namespace ramet::distributed
