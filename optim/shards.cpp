#include <ramet/core/distributed/member.h>
#include <ramet/core/op.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/strides.h>
#include <ramet/optim/shards.h>

#include <algorithm>
#include <map>
#include <numeric>

namespace ramet::detail {
namespace {

using distributed::Member;
using distributed::Transfers;

// These two decide the bits of the clipping norm. Each segment costs a launch in each step.
constexpr int64_t kSmallestSegment = int64_t{1} << 20;
constexpr int64_t kMostSegments = 16;

Shards::Layout cut_into_segments(const Tensor& parameter) {
  Shards::Layout layout{.parameter = parameter};
  int64_t rows = 1;
  for (const int64_t dim : memory_order(parameter.sizes(), parameter.strides())) {
    if (rows == 1) rows = parameter.size(layout.dim = dim);
  }
  layout.row_size = parameter.numel() / rows;
  const int64_t count =
      std::clamp<int64_t>(parameter.numel() / kSmallestSegment, 1, std::min(rows, kMostSegments));
  for (int64_t i = 0; i <= count; ++i) layout.segments.push_back(rows * i / count);
  return layout;
}

/// Two owners would each overwrite the other's update of the elements that they share.
void check_apart(const NamedTensors& parameters) {
  std::map<std::pair<const void*, int64_t>, const NamedTensor*> by_address;
  for (const NamedTensor& entry : parameters) {
    const Tensor& tensor = entry.tensor;
    if (!tensor.requires_grad() || tensor.numel() == 0) continue;
    RAMET_CHECK(is_dense(tensor), "{} has gaps in memory, so it cannot be sharded", entry.name);
    const auto [place, is_new] =
        by_address.try_emplace({tensor.impl().storage.get(), tensor.storage_offset()}, &entry);
    RAMET_CHECK(is_new, "{} and {} share elements, so they cannot be sharded; tie them as one parameter",
                entry.name, place->second->name);
  }
  const NamedTensor* before = nullptr;
  for (const auto& [address, entry] : by_address) {
    RAMET_CHECK(before == nullptr || before->tensor.impl().storage.get() != address.first ||
                    before->tensor.storage_offset() + before->tensor.numel() <= address.second,
                "{} and {} share elements, so they cannot be sharded; tie them as one parameter",
                before->name, entry->name);
    before = entry;
  }
}

}  // namespace

Tensor flat_view(const Tensor& dense) { return alias(dense, {dense.numel()}, {1}, dense.storage_offset()); }

Shards::Shards(const NamedTensors& parameters, const std::vector<bool>& can_cut, Communicator& communicator,
               int simulated_replicas)
    : communicator_(communicator),
      replicas_(communicator.device().is_meta() ? simulated_replicas : communicator.size()) {
  RAMET_CHECK(replicas_ > 0, "simulated_replicas must be positive, got {}", replicas_);
  check_apart(parameters);
  for (const auto& [name, parameter] : parameters) {
    RAMET_CHECK(parameter.device() == communicator.device(), "replica {} is on {}, but {} is on {}", rank(),
                communicator.device(), name, parameter.device());
    layouts_.push_back(parameter.requires_grad() && parameter.numel() > 0 ? cut_into_segments(parameter)
                                                                          : Layout{parameter});
  }
  assign_owners(can_cut);
  for (size_t i = 0; i < layouts_.size(); ++i) {
    Layout& layout = layouts_[i];
    if (own_slice(i) == nullptr) continue;
    layout.own = layout.is_whole() ? layout.parameter : own_view(i, layout.parameter).set_requires_grad();
  }
}

/// The largest parameters go first, each segment to the replica that has the least so far.
void Shards::assign_owners(const std::vector<bool>& can_cut) {
  std::vector<size_t> order(layouts_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return layouts_[i].parameter.numel(); });
  std::vector<int64_t> loads(replicas_);
  for (const size_t i : order) {
    Layout& layout = layouts_[i];
    if (layout.segments.empty()) continue;
    const int64_t segments = std::ssize(layout.segments) - 1;
    const int64_t at_once = can_cut[i] ? 1 : segments;
    std::vector<int64_t> counts(replicas_);
    for (int64_t given = 0; given < segments; given += at_once) {
      const auto lightest = std::ranges::min_element(loads);
      *lightest += layout.parameter.numel() * at_once / segments;
      counts[lightest - loads.begin()] += at_once;
    }
    int64_t next = 0;
    for (int owner = 0; owner < replicas_; ++owner) {
      const int64_t first = layout.segments[next];
      next += counts[owner];
      if (counts[owner] > 0) layout.slices.push_back({owner, first, layout.segments[next] - first});
    }
  }
}

const Shards::Slice* Shards::own_slice(size_t parameter) const {
  const std::vector<Slice>& slices = layouts_[parameter].slices;
  const auto found = std::ranges::find(slices, rank(), &Slice::owner);
  return found == slices.end() ? nullptr : &*found;
}

Tensor Shards::own_view(size_t parameter, const Tensor& whole) const {
  const Layout& layout = layouts_[parameter];
  if (layout.is_whole()) return whole.detach();
  const Slice& slice = *own_slice(parameter);
  Dims sizes = whole.sizes();
  sizes[layout.dim] = slice.count;
  return alias(whole, sizes, whole.strides(),
               whole.storage_offset() + slice.first * whole.strides()[layout.dim]);
}

Tensor Shards::elements(size_t parameter, const Tensor& whole, const Slice& rows) const {
  const int64_t row_size = layouts_[parameter].row_size;
  return alias(whole, {rows.count * row_size}, {1}, whole.storage_offset() + rows.first * row_size);
}

std::vector<std::string> Shards::exchange(std::string_view message, std::string_view purpose) const {
  if (communicator_.size() == 1) return std::vector(replicas_, std::string(message));
  return communicator_.exchange(message, purpose);
}

int64_t Shards::collectives_run() const {
  const Member* member = Member::of(communicator_);
  return member != nullptr ? member->collectives_run() : 0;
}

void Shards::start(Transfers transfers) const {
  if (Member* member = Member::of(communicator_)) member->start_transfers(std::move(transfers));
}

void Shards::finish() const {
  if (Member* member = Member::of(communicator_)) member->finish_transfers();
}

void Shards::share_weights() const {
  if (communicator_.size() == 1) return;
  Transfers transfers;
  for (size_t i = 0; i < layouts_.size(); ++i) {
    for (const Slice& slice : layouts_[i].slices) {
      const Tensor weights = elements(i, layouts_[i].parameter, slice);
      if (slice.owner != rank()) transfers.receives.push_back({slice.owner, weights});
      for (int peer = 0; slice.owner == rank() && peer < replicas_; ++peer) {
        if (peer != rank()) transfers.sends.push_back({peer, weights});
      }
    }
  }
  communicator_.barrier("the sharing of the weights");
  start(std::move(transfers));
  finish();
  for (const Layout& layout : layouts_) {
    if (!layout.slices.empty()) mark_written(layout.parameter);
  }
}

Tensor Shards::gather(size_t parameter, const Tensor& own, const Tensor& description) const {
  const Layout& layout = layouts_[parameter];
  if (layout.is_whole() && layout.slices.front().owner == 0) return rank() == 0 ? own : Tensor();
  const TensorOptions options(description.dtype(), communicator_.device());
  Tensor whole;
  Transfers transfers;
  if (rank() == 0) {
    whole = layout.is_whole() ? empty(description.sizes(), options) : empty_like(layout.parameter, options);
    for (const Slice& slice : layout.slices) {
      const Tensor place = layout.is_whole() ? flat_view(whole) : elements(parameter, whole, slice);
      if (slice.owner == 0) place.copy_(flat_view(own));
      if (slice.owner != 0 && place.numel() > 0) transfers.receives.push_back({slice.owner, place});
    }
  } else if (own.defined() && own.numel() > 0) {
    transfers.sends.push_back({0, flat_view(layout.is_whole() ? own.contiguous() : own)});
  }
  communicator_.barrier(fmt::format("the gathering of a tensor {}", description.sizes()));
  start(std::move(transfers));
  finish();
  return whole;
}

}  // namespace ramet::detail
