#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/train/loop/part_sums.h>

#include <algorithm>

namespace ramet::train {

void PartSum::set(int64_t part, const Tensor& term) {
  terms_.emplace_back(part, term.detach().to({kFloat64, replicas_.device()}, /*copy=*/true));
}

Tensor PartSum::total(std::string_view purpose) const {
  // The first replica always has a part.
  const std::string own_sizes = terms_.empty() ? "" : distributed::pack(terms_.front().second.sizes());
  const auto sizes = distributed::unpack<Dims>(replicas_.exchange(own_sizes, purpose).front());
  const Tensor table = zeros({parts_, sizes.product()}, {kFloat64, replicas_.device()});
  for (const auto& [part, term] : terms_) {
    RAMET_CHECK(term.sizes() == sizes, "{}: one part of the batch gives {}, and another {}", purpose, sizes,
                term.sizes());
    table[part].add_(term.reshape({table.size(1)}));
  }
  // Only one replica has anything but 0 in a row, so this sum is exact in any order.
  replicas_.all_reduce(table, purpose);
  return table.sum(0).view(sizes);
}

BufferMerge::BufferMerge(const nn::Module& module, int64_t parts, Communicator& replicas)
    : module_(module), buffers_(module.buffers()), parts_(parts), replicas_(replicas) {
  for (const Tensor& buffer : buffers_) {
    starts_.push_back(buffer.detach().clone());
    versions_.push_back(buffer.version());
  }
}

void BufferMerge::end_part(int64_t part, double share) {
  const NoGradGuard no_grad;
  Outcome& outcome = outcomes_.emplace_back(part, share, std::vector<Tensor>(buffers_.size()));
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].version() == versions_[i]) continue;
    outcome.values[i] = buffers_[i].clone();
    versions_[i] = buffers_[i].copy_(starts_[i]).version();
  }
}

void BufferMerge::finish() {
  for (size_t i = 0; const auto& [name, buffer] : module_.named_buffers()) {
    const bool is_kept = i < buffers_.size() && buffer.is_same(buffers_[i]);
    ++i;
    RAMET_CHECK(is_kept,
                "a forward has replaced the buffer {} by another tensor; with train.virtual_replicas, write "
                "to it in place",
                name);
  }
  if (buffers_.empty()) return;
  const NoGradGuard no_grad;
  std::string own_writes(buffers_.size(), '0');
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (std::ranges::any_of(outcomes_, [i](const Outcome& outcome) { return outcome.values[i].defined(); }))
      own_writes[i] = '1';
  }
  const std::vector<std::string> writes = replicas_.exchange(own_writes, "the list of written buffers");
  std::vector<size_t> written;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (std::ranges::any_of(writes, [i](const std::string& each) { return each[i] == '1'; }))
      written.push_back(i);
  }
  if (written.empty()) return;

  const auto joined = [&](const std::vector<Tensor>& values) {
    std::vector<Tensor> rows;
    rows.reserve(written.size());
    for (const size_t i : written)
      rows.push_back((values[i].defined() ? values[i] : starts_[i]).to(kFloat64).flatten());
    return cat(rows);
  };
  const Tensor start = joined(starts_);
  PartSum changes(parts_, replicas_);
  for (const auto& [part, share, values] : outcomes_) changes.set(part, (joined(values) - start) * share);
  const Tensor merged = start + changes.total("the running statistics");
  for (int64_t first = 0; const size_t i : written) {
    const Tensor values = merged.narrow(0, first, buffers_[i].numel()).view(buffers_[i].sizes());
    buffers_[i].copy_(buffers_[i].is_floating_point() ? values : round(values));
    first += values.numel();
  }
}

}  // namespace ramet::train
