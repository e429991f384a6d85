#include <ramet/core/communicator.h>
#include <ramet/core/cuda.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/factories.h>

namespace ramet {
namespace {

using distributed::Member;
using distributed::Transport;

/// Lets `collective` change the tensor through a contiguous one.
void run_in_place(Member& member, const Tensor& tensor, std::string_view purpose, Member::Priority priority,
                  const Member::Collective& collective) {
  const Tensor target = tensor.detach();
  const Tensor block = target.contiguous();
  member.run(block, purpose, priority, collective);
  if (!block.is_same(target)) target.copy_(block);
  mark_written(tensor);
}

/// Sends each other replica its entry of `tensor`, and returns what they send here, stacked in the order of
/// rank. This replica's own entry of the result is left unwritten.
Tensor swap_entries(Communicator& group, const Tensor& tensor, std::string_view purpose) {
  RAMET_CHECK(tensor.dim() > 0 && tensor.size(0) == group.size(),
              "{}: the first dimension must have size {}, an entry for each replica, but the sizes are {}",
              purpose, group.size(), tensor.sizes());
  Tensor received = empty(tensor.sizes(), {tensor.dtype(), tensor.device()});
  Member* member = Member::of(group);
  if (member == nullptr) return received;
  const Tensor sent = tensor.detach().contiguous();
  distributed::Transfers transfers;
  for (int peer = 0; peer < group.size(); ++peer) {
    if (peer == group.rank()) continue;
    transfers.sends.push_back({peer, sent[peer]});
    transfers.receives.push_back({peer, received[peer]});
  }
  member->run(sent, purpose, Member::Priority::Normal,
              [transfers](Transport& transport, const Tensor& /*sent*/) { transport.transfer(transfers); });
  return received;
}

}  // namespace

Communicator::Communicator(Device device) : device_(device) {}

Communicator::Communicator(std::unique_ptr<distributed::Member> member)
    : rank_(member->place().rank),
      size_(member->place().size),
      local_rank_(member->place().local_rank),
      device_(member->place().device),
      member_(std::move(member)) {}

Communicator::~Communicator() = default;

std::string_view Communicator::transport() const { return member_ ? member_->place().transport_name : ""; }

void Communicator::check_operand(const Tensor& tensor, std::string_view purpose) const {
  fusion::run_deferred();
  RAMET_CHECK(tensor.device() == device_, "{}: replica {} is on {}, but the tensor is on {}", purpose, rank_,
              device_, tensor.device());
  RAMET_CHECK(!tensor.is_sparse(), "{}: the tensor is sparse; pass its indices() and values()", purpose);
}

void Communicator::check_summable(const Tensor& tensor, std::string_view purpose) const {
  check_operand(tensor, purpose);
  const DType dtype = tensor.dtype();
  RAMET_CHECK(dtype == kFloat32 || dtype == kFloat64 || dtype == kInt64,
              "{}: replicas sum in float32, float64 or int64, but the tensor is {}", purpose, dtype);
}

void Communicator::all_reduce(const Tensor& tensor, std::string_view purpose) {
  check_summable(tensor, purpose);
  if (!member_) return;
  run_in_place(*member_, tensor, purpose, Member::Priority::Urgent,
               [](Transport& transport, const Tensor& block) { transport.all_reduce(block); });
}

Tensor Communicator::all_gather(const Tensor& tensor, std::string_view purpose) {
  check_operand(tensor, purpose);
  const Tensor own = tensor.detach().contiguous();
  Dims sizes = own.sizes();
  sizes.insert(0, size_);
  Tensor all = empty(sizes, own.options());
  if (!member_) return all.copy_(own);
  member_->run(own, purpose, Member::Priority::Normal,
               [all](Transport& transport, const Tensor& part) { transport.all_gather(all, part); });
  return all;
}

void Communicator::broadcast(const Tensor& tensor, int root, std::string_view purpose) {
  check_operand(tensor, purpose);
  RAMET_CHECK(root >= 0 && root < size_, "{}: there is no replica {} among {}", purpose, root, size_);
  if (!member_) return;
  run_in_place(*member_, tensor, fmt::format("{} from replica {}", purpose, root), Member::Priority::Normal,
               [root](Transport& transport, const Tensor& block) { transport.broadcast(block, root); });
}

void Communicator::start_all_reduce(const Tensor& tensor) {
  check_summable(tensor, "start_all_reduce");
  RAMET_CHECK(tensor.is_contiguous(), "start_all_reduce: the tensor must be contiguous");
  if (!member_) return;
  mark_written(tensor);
  member_->start_sum(tensor.detach());
}

void Communicator::wait(std::string_view purpose) {
  if (member_) member_->wait(purpose);
}

std::vector<std::string> Communicator::exchange(std::string_view message, std::string_view purpose) {
  fusion::run_deferred();
  return member_ ? member_->exchange(message, purpose) : std::vector{std::string(message)};
}

void Communicator::synchronize() {
  cuda::synchronize(device_);
  // A replica aborts only after it has failed. So one that comes to the second barrier, which it does after
  // every device has finished, has cut no sum short.
  barrier("the wait for all devices");
  barrier("the wait for all devices");
}

void Communicator::throw_if_failed() const {
  if (member_) member_->throw_if_failed();
}

Tensor Communicator::reduce_scatter(const Tensor& tensor, std::string_view purpose) {
  check_summable(tensor, purpose);
  const Tensor received = swap_entries(*this, tensor, purpose);
  const auto term = [&](int rank) { return (rank == rank_ ? tensor.detach() : received)[rank]; };
  // A view of `received` would keep all the terms in memory.
  Tensor sum = empty(received[0].sizes(), received.options());
  sum.copy_(term(0));
  for (int rank = 1; rank < size_; ++rank) sum.add_(term(rank));
  return sum;
}

Tensor Communicator::all_to_all(const Tensor& tensor, std::string_view purpose) {
  check_operand(tensor, purpose);
  Tensor received = swap_entries(*this, tensor, purpose);
  received[rank_].copy_(tensor.detach()[rank_]);
  return received;
}

}  // namespace ramet
