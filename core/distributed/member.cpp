#include <ramet/core/check.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/distributed/packing.h>

#include <algorithm>

namespace ramet::distributed {

std::vector<std::string> Member::exchange(std::string_view message, std::string_view purpose) {
  std::vector<std::string> messages = rendezvous_.exchange(place_.seat, pack_text(purpose).append(message));
  std::string first_purpose;
  for (size_t rank = 0; rank < messages.size(); ++rank) {
    std::string_view rest = messages[rank];
    const std::string_view theirs = take_text(rest);
    if (rank == 0) first_purpose = theirs;
    RAMET_CHECK(
        theirs == first_purpose,
        "the replicas are out of step: replica 0 has come to {}, and replica {} to {}. All must make the "
        "same calls, so a batch norm that spans them cannot be in a branch that only some take",
        first_purpose, rank, theirs);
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

void Member::run(const Tensor& operand, std::string_view purpose,
                 const std::function<void(Transport&)>& collective) {
  const size_t ready = agree(fmt::format("{} ({} {})", purpose, operand.dtype(), operand.sizes()), true);
  holds_sums_back_ = true;
  if (operand.numel() > 0) collective(transport_);
  transport_.wait();
  launch_sums(ready);
}

void Member::start_sum(const Tensor& tensor) {
  if (tensor.numel() > 0) started_.push_back(tensor);
  if (!holds_sums_back_) launch_sums(started_.size());
}

void Member::launch_sums(size_t count) {
  for (; launched_ < count; ++launched_) transport_.all_reduce(started_[launched_]);
}

void Member::wait(std::string_view purpose) {
  int64_t bytes = 0;
  for (const Tensor& tensor : started_) bytes += tensor.nbytes();
  agree(fmt::format("{} ({} sums, {} bytes)", purpose, started_.size(), bytes), false);
  launch_sums(started_.size());
  transport_.wait();
  started_.clear();
  launched_ = 0;
  holds_sums_back_ = false;
}

}  // namespace ramet::distributed
