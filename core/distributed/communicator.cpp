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

}  // namespace ramet
