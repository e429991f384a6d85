#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/ops.h>

namespace ramet::distributed {

const BatchNormGroup*& batch_norm_group() {
  static constinit thread_local const BatchNormGroup* group = nullptr;
  return group;
}

BatchSpan::BatchSpan(const Tensor& x, const Tensor& member, bool uses_batch)
    : own_count_(x.size(0) * x.sizes().slice(2).product()), count_(own_count_) {
  const BatchNormGroup* group = batch_norm_group();
  if (group == nullptr || !uses_batch || x.is_meta()) return;
  communicator_ = group->communicator;
  const auto named = group->layers.find(member.id());
  layer_ = named != group->layers.end() ? "the batch norm " + named->second : "a batch norm";
  count_ = 0;
  for (const std::string& message : communicator_->exchange(pack(own_count_), layer_))
    count_ += unpack<int64_t>(message);
}

void BatchSpan::widen_moments(const Tensor& mean, const Tensor& variance) const {
  if (communicator_ == nullptr) return;
  // In float64, taking the squared mean from the mean square loses nothing that matters.
  const Tensor moments = stack({mean, variance}).to(kFloat64);
  const Tensor first = moments[0];
  const Tensor second = moments[1];
  second.add_(first.square());
  moments.mul_(static_cast<double>(own_count_) / static_cast<double>(count_));
  communicator_->all_reduce(moments, layer_);
  mean.copy_(first);
  variance.copy_(second.sub_(first.square()).clamp_(0));
}

std::pair<Tensor, Tensor> BatchSpan::widen_sums(const Tensor& first, const Tensor& second) const {
  if (communicator_ == nullptr) return {first, second};
  const Tensor sums = stack({first, second});
  communicator_->all_reduce(sums, "the gradient of " + layer_);
  // Kernels may count on the alignment of a tensor that starts its storage.
  return {sums[0], sums[1].clone()};
}

}  // namespace ramet::distributed
