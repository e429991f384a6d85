#if __has_include(<nccl.h>)

#include "cuda/simulator/nccl_links.h"

#include <fmt/format.h>

#include <algorithm>

#include "cuda/simulator/machine.h"

namespace ramet::simulator {
namespace {

std::string terms_of(const Transfer& transfer) {
  return fmt::format("{} of type {}", transfer.call.kind.count, static_cast<int>(transfer.call.kind.type));
}

}  // namespace

Links::Key Links::key_of_counterpart(int rank, const Transfer& transfer) {
  return {{transfer.peer, rank, !transfer.is_send()}, transfer.number};
}

std::string Links::subject_of(const Key& key) {
  const auto [rank, peer, is_send] = key.first;
  return fmt::format("{}-{}-{}", is_send ? "to" : "from", peer, key.second);
}

void Links::offer(int rank, Transfer& transfer) {
  const Side side = {rank, transfer.peer, transfer.is_send()};
  transfer.number = counts_[side]++;
  const Call& call = transfer.call;
  Offer offer{.terms = terms_of(transfer), .stream = call.stream};
  if (transfer.is_send()) {
    submit(call.stream, call.stream->device, [call, bytes = offer.bytes] {
      bytes->assign(static_cast<const char*>(call.send), call.kind.bytes());
    });
  }
  offer.position = call.stream->submitted();
  if (mailbox_ == nullptr) {
    offers_[{side, transfer.number}] = std::move(offer);
    return;
  }
  finish_stream(call.stream);
  mailbox_->post(subject_of({side, transfer.number}), rank, offer.terms + '\n' + *offer.bytes);
}

const Links::Offer* Links::counterpart(int rank, const Transfer& transfer) {
  const Key key = key_of_counterpart(rank, transfer);
  if (const auto found = offers_.find(key); found != offers_.end()) return &found->second;
  if (mailbox_ == nullptr) return nullptr;
  const std::optional<std::string> letter = mailbox_->read(subject_of(key), transfer.peer);
  if (!letter) return nullptr;
  const size_t end_of_terms = letter->find('\n');
  Offer& offer = offers_[key];
  offer.terms = letter->substr(0, end_of_terms);
  *offer.bytes = letter->substr(end_of_terms + 1);
  return &offer;
}

bool Links::matches(const Transfer& transfer, const Offer& counterpart) {
  return counterpart.terms == terms_of(transfer);
}

void Links::complete(int rank, const Transfer& transfer) {
  const auto entry = offers_.extract(key_of_counterpart(rank, transfer));
  const Offer other = entry.empty() ? Offer{} : entry.mapped();
  const Call& call = transfer.call;
  if (other.stream != nullptr) submit_wait(call.stream, other.stream, other.position);
  if (transfer.is_send()) return;
  submit(call.stream, call.stream->device, [call, bytes = other.bytes] {
    bytes->resize(call.kind.bytes());
    std::ranges::copy(*bytes, static_cast<char*>(call.receive));
  });
}

}  // namespace ramet::simulator

#endif
