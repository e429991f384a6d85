#if __has_include(<nccl.h>)

#include "cuda/simulator/nccl_group.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>
#include <set>
#include <utility>

#include "cuda/simulator/machine.h"

namespace ramet::simulator {
namespace {

/// As in NCCL, it is on by default, takes more than two ranks, and its variable is read once.
bool sums_in_the_switch(int ranks) {
  static const bool enabled = setting("NCCL_NVLS_ENABLE", "2") != "0";
  return enabled && ranks > 2;
}

template <class T>
void write_sum(void* result, const std::vector<std::string>& terms) {
  auto* out = static_cast<T*>(result);
  std::fill_n(out, terms[0].size() / sizeof(T), T(0));
  for (const std::string& bytes : terms) {
    for (size_t i = 0; i < bytes.size() / sizeof(T); ++i) {
      T term;
      std::memcpy(&term, bytes.data() + i * sizeof(T), sizeof(T));
      out[i] += term;
    }
  }
}

std::string contribution_to(const Call& call) {
  return {static_cast<const char*>(call.send), call.kind.bytes()};
}

std::optional<Mailbox> mailbox_of(const std::string& id) {
  const std::string folder = setting("RAMET_SIMULATOR_NETWORK", "");
  return folder.empty() ? std::nullopt : std::optional(Mailbox(folder, id));
}

}  // namespace

Group::Group(const std::string& id, int size)
    : ranks_(size),
      mailbox_(mailbox_of(id)),
      links_(mailbox_ ? &*mailbox_ : nullptr),
      seed_(std::hash<std::string>()(id)) {}

void Group::join(int rank) {
  ranks_[rank].device = current_device();
  ranks_[rank].gpu = setting("NCCL_HOSTID", "") + ':' + std::to_string(current_device());
  if (mailbox_) mailbox_->post("gpu", rank, ranks_[rank].gpu);
  advance();
}

void Group::start(int rank, const Call& call) {
  Rank& own = ranks_[rank];
  own.call = call;
  own.stream = call.stream;
  own.state = ncclInProgress;
  ++own.calls;
  if (mailbox_) {
    submit(call.stream, own.device, [this, rank, call, number = own.calls] {
      mailbox_->post(std::to_string(number), rank, contribution_to(call));
    });
    finish_stream(call.stream);
  }
  advance();
}

void Group::start(int rank, std::vector<Transfer> transfers) {
  Rank& own = ranks_[rank];
  own.transfers = std::move(transfers);
  own.stream = own.transfers.front().call.stream;
  own.state = ncclInProgress;
  for (Transfer& transfer : own.transfers) links_.offer(rank, transfer);
  advance();
}

void Group::leave(int rank, bool aborts) {
  ranks_[rank].gone = true;
  ranks_[rank].aborted = aborts;
  ranks_[rank].call.reset();
  ranks_[rank].transfers.clear();
  if (mailbox_) mailbox_->post("gone", rank, aborts ? "aborted" : "destroyed");
}

bool Group::have_all_left() const {
  return std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.gone || rank.gpu.empty(); });
}

void Group::advance() {
  if (mailbox_) read_mail();
  if (!is_complete_) return finish_joining();
  for (int rank = 0; rank < size(); ++rank) finish_transfers(rank);
  if (!mailbox_) return finish_call_in_this_process();
  for (Rank& rank : ranks_) {
    if (rank.call) finish_call_by_mail(rank);
  }
}

void Group::read_mail() {
  for (int rank = 0; rank < size(); ++rank) {
    if (ranks_[rank].gpu.empty()) ranks_[rank].gpu = mailbox_->read("gpu", rank).value_or("");
    const std::optional<std::string> farewell = mailbox_->read("gone", rank);
    ranks_[rank].gone = farewell.has_value();
    ranks_[rank].aborted = farewell == "aborted";
  }
}

void Group::set_state(ncclResult_t state, std::string reason) {
  error_ = std::move(reason);
  for (Rank& rank : ranks_) rank.state = state;
}

void Group::finish_joining() {
  std::set<std::string> gpus;
  for (const Rank& rank : ranks_) {
    if (rank.gpu.empty()) return;
    gpus.insert(rank.gpu);
  }
  is_complete_ = true;
  gpus.size() == ranks_.size() ? set_state(ncclSuccess)
                               : set_state(ncclInvalidUsage, "two ranks are on one GPU");
}

/// Each stream gives its contribution, waits until all have, and takes the result.
void Group::finish_call_in_this_process() {
  if (!std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.call || rank.aborted; })) return;
  const auto all = std::make_shared<Contributions>(size());
  std::vector<std::pair<Call, uint64_t>> calls;  // With the place of the contribution on its stream.
  int64_t number = 0;
  for (int rank = 0; rank < size(); ++rank) {
    if (!ranks_[rank].call) continue;
    const Call call = *std::exchange(ranks_[rank].call, std::nullopt);
    submit(call.stream, call.stream->device, [all, rank, call] { (*all)[rank] = contribution_to(call); });
    calls.emplace_back(call, call.stream->submitted());
    number = ranks_[rank].calls;
  }
  for (const auto& each : calls) {
    if (each.first.kind != calls[0].first.kind)
      return set_state(ncclInvalidUsage, "the ranks made different collective calls");
  }
  for (const auto& each : calls) {
    const Call& call = each.first;
    for (const auto& [other, position] : calls) submit_wait(call.stream, other.stream, position);
    submit(call.stream, call.stream->device, [this, call, number, all] { write_result(call, number, *all); });
  }
  set_state(ncclSuccess);
}

void Group::finish_call_by_mail(Rank& rank) {
  Contributions all;
  for (int other = 0; other < size(); ++other) {
    const std::optional<std::string> given = mailbox_->read(std::to_string(rank.calls), other);
    if (!given && !ranks_[other].aborted) return;
    if (given && given->size() != rank.call->kind.bytes())
      return set_state(ncclInvalidUsage, "the ranks made different collective calls");
    all.push_back(given.value_or(""));
  }
  const Call call = *std::exchange(rank.call, std::nullopt);
  submit(call.stream, rank.device,
         [this, call, number = rank.calls, all] { write_result(call, number, all); });
  rank.state = ncclSuccess;
}

void Group::finish_transfers(int rank) {
  Rank& own = ranks_[rank];
  if (own.transfers.empty() || own.state != ncclInProgress) return;
  for (const Transfer& transfer : own.transfers) {
    const Links::Offer* other = links_.counterpart(rank, transfer);
    if (other == nullptr && !ranks_[transfer.peer].aborted) return;
    if (other != nullptr && !Links::matches(transfer, *other))
      return set_state(ncclInvalidUsage, "a send and its receive differ in count or type");
  }
  for (const Transfer& transfer : std::exchange(own.transfers, {})) links_.complete(rank, transfer);
  own.state = ncclSuccess;
}

void Group::write_result(const Call& call, int64_t number, Contributions all) const {
  for (int rank = 0; rank < size(); ++rank) {
    if (ranks_[rank].aborted) all[rank].assign(call.kind.bytes(), '\0');
  }
  auto* out = static_cast<char*>(call.receive);
  if (call.kind.function == "ncclBroadcast") {
    std::ranges::copy(all[call.kind.root], out);
  } else if (call.kind.function == "ncclAllGather") {
    for (const std::string& bytes : all) out = std::ranges::copy(bytes, out).out;
  } else {
    // All ranks get the same bits, but a group with another id gets others.
    if (sums_in_the_switch(size())) std::ranges::shuffle(all, std::mt19937_64(seed_ + number));
    switch (call.kind.type) {
      case ncclFloat32: return write_sum<float>(out, all);
      case ncclFloat64: return write_sum<double>(out, all);
      case ncclInt64: return write_sum<int64_t>(out, all);
      default: return write_sum<uint8_t>(out, all);
    }
  }
}

}  // namespace ramet::simulator

#endif
