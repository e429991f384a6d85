#include <ramet/core/check.h>
#include <ramet/core/communicator.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/guards.h>
#include <ramet/core/kernels/graph.h>

#include <algorithm>

namespace ramet::distributed {
namespace {

/// The purpose of an exchange whose message is why the capture failed, if it did.
constexpr std::string_view kEndOfCapture = "the end of a capture";

}  // namespace

Member* Member::of(Communicator& communicator) { return communicator.member_.get(); }

template <class Action>
void Member::perform(const Action& action) {
  is_capturing_ ? kernels::interrupt_graph(place_.device, action) : action();
}

std::vector<std::string> Member::exchange(std::string_view message, std::string_view purpose) {
  std::vector<std::string> messages =
      rendezvous_.exchange(place_.local_rank, pack_text(purpose).append(message));
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    std::string_view rest = messages[rank];
    const std::string_view theirs = take_text(rest);
    if (theirs != purpose) {
      if (theirs == kEndOfCapture && !rest.empty()) throw Error(std::string(rest));
      fail(
          "the replicas are out of step: replica {} has come to {}, and replica {} to {}. All must make the "
          "same calls, so a batch norm that spans them cannot be in a branch that only some take",
          place_.rank, purpose, rank, theirs);
    }
    messages[rank].erase(0, messages[rank].size() - rest.size());
  }
  return messages;
}

size_t Member::agree(std::string_view purpose, bool on_launches) {
  size_t fewest = started_.size();
  for (const std::string& message : exchange(pack(Progress{started_.size(), launched_}), purpose)) {
    const auto theirs = unpack<Progress>(message);
    RAMET_CHECK(!on_launches || theirs.launched == launched_,
                "the replicas are out of step: before {}, one has started {} sums and another {}", purpose,
                launched_, theirs.launched);
    fewest = std::min(fewest, theirs.started);
  }
  return fewest;
}

void Member::run(const Tensor& operand, std::string_view purpose, Priority priority,
                 const Collective& collective) {
  const size_t ready = agree(fmt::format("{} ({} {})", purpose, operand.dtype(), operand.sizes()), true);
  holds_sums_back_ = true;
  ++collectives_run_;
  if (operand.numel() > 0) {
    perform([&transport = transport_for(priority), operand, collective] {
      collective(transport, operand);
      transport.wait();
    });
  }
  launch_sums(ready);
}

Transport& Member::transport_for(Priority priority) {
  if (priority == Priority::Normal || !join_again_) return transport_;
  if (urgent_transport_ == nullptr) urgent_transport_ = &join_again_();
  return *urgent_transport_;
}

void Member::start_sum(const Tensor& tensor) {
  if (tensor.numel() > 0) started_.push_back(tensor);
  if (!holds_sums_back_) launch_sums(started_.size());
}

void Member::launch_sums(size_t count) {
  for (; launched_ < count; ++launched_)
    perform([this, sum = started_[launched_]] { transport_.all_reduce(sum); });
}

void Member::wait(std::string_view purpose) {
  int64_t bytes = 0;
  for (const Tensor& tensor : started_) bytes += tensor.nbytes();
  agree(fmt::format("{} ({} sums, {} bytes)", purpose, started_.size(), bytes), false);
  launch_sums(started_.size());
  perform([this] { transport_.wait(); });
  forget_sums();
}

void Member::start_transfers(Transfers transfers) {
  perform([this, transfers = std::move(transfers)] { transport_.transfer(transfers); });
}

void Member::finish_transfers() {
  perform([this] { transport_.wait(); });
}

void Member::forget_sums() {
  started_.clear();
  launched_ = 0;
  holds_sums_back_ = false;
}

std::optional<std::string> Member::capture_together(const std::function<void()>& capture) {
  std::string own_problem;
  try {
    const detail::ScopedValue<bool> capturing(is_capturing_, true);
    capture();
  } catch (const Error& error) {
    own_problem = error.what();
  }
  forget_sums();
  // A replica that is still capturing meets this exchange with another of its own, throws, and comes here.
  std::optional<std::string> problem;
  for (bool all_are_here = false; !all_are_here;) {
    all_are_here = true;
    for (const std::string& message :
         rendezvous_.exchange(place_.local_rank, pack_text(kEndOfCapture) + own_problem)) {
      std::string_view rest = message;
      if (take_text(rest) != kEndOfCapture) {
        all_are_here = false;
      } else if (!problem && !rest.empty()) {
        problem = rest;
      }
    }
  }
  return problem;
}

}  // namespace ramet::distributed
