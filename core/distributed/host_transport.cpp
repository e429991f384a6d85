// No thread works in the background here, since the replicas keep every core busy. Instead each replica adds
// up its own stretch of a sum, at its first call by which all have supplied their terms.

#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/distributed/host_transfers.h>
#include <ramet/core/distributed/host_transport.h>
#include <ramet/core/ops/factories.h>

#include <cstring>
#include <map>

namespace ramet::distributed {
namespace {

/// Elements that stay in the first-level cache from their sum to their last copy.
constexpr int64_t kBlock = 2048;

struct Sum {
  explicit Sum(int local_size) : terms(local_size) {}

  std::vector<Tensor> terms;  // On the host. The total replaces each.
  std::atomic<int> supplied = 0;
  std::atomic<int> stretches_done = 0;
};

/// Brings together the terms of each replica's n-th sum.
class SumBoard {
 public:
  std::shared_ptr<Sum> supply(int64_t number, int local_rank, int local_size, const Tensor& term) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<Sum>& entry = incomplete_[number];
    if (!entry) entry = std::make_shared<Sum>(local_size);
    std::shared_ptr<Sum> sum = entry;
    for (const Tensor& other : sum->terms) {
      RAMET_CHECK(!other.defined() || (other.numel() == term.numel() && other.dtype() == term.dtype()),
                  "the replicas are out of step: one sums {} {}, and another {} {}", other.dtype(),
                  other.sizes(), term.dtype(), term.sizes());
    }
    sum->terms[local_rank] = term;
    if (++sum->supplied == local_size) incomplete_.erase(number);
    return sum;
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<Sum>> incomplete_;
};

/// Adds in the order of the local ranks, so the bits do not depend on who adds. The first `receivers` get the
/// total.
template <class T>
void add_block(const std::vector<Tensor>& terms, size_t receivers, int64_t first, int64_t count) {
  T* __restrict total = static_cast<T*>(terms[0].data_ptr()) + first;
  for (size_t local_rank = 1; local_rank < terms.size(); ++local_rank) {
    const T* __restrict term = static_cast<const T*>(terms[local_rank].data_ptr()) + first;
    for (int64_t i = 0; i < count; ++i) total[i] += term[i];
  }
  for (size_t local_rank = 1; local_rank < receivers; ++local_rank)
    std::memcpy(static_cast<T*>(terms[local_rank].data_ptr()) + first, total, count * sizeof(T));
}

std::string bytes_of(const Tensor& tensor) {
  const Tensor on_host = tensor.cpu();
  return {static_cast<const char*>(on_host.data_ptr()), static_cast<size_t>(on_host.nbytes())};
}

void copy_bytes(const Tensor& out, std::string& bytes) {
  out.copy_(from_blob(bytes.data(), out.sizes(), {out.dtype(), kCPU}));
}

class HostTransport final : public Transport {
 public:
  HostTransport(Rendezvous& rendezvous, std::shared_ptr<SumBoard> board, HostTransfers transfers,
                int local_rank, int rank)
      : rendezvous_(rendezvous),
        board_(std::move(board)),
        transfers_(std::move(transfers)),
        local_rank_(local_rank),
        rank_(rank) {}

  void all_reduce(const Tensor& tensor) override {
    started_.push_back(
        {tensor, board_->supply(sums_ever_++, local_rank_, rendezvous_.local_size(), tensor.cpu())});
    advance();
  }

  void all_gather(const Tensor& all, const Tensor& own) override {
    std::string joined;
    for (const std::string& part : rendezvous_.exchange(local_rank_, bytes_of(own))) joined += part;
    copy_bytes(all, joined);
  }

  void broadcast(const Tensor& tensor, int root) override {
    constexpr int64_t kLargestPiece = int64_t{1} << 22;
    for (const Tensor& piece : tensor.flatten().split(kLargestPiece)) {
      std::vector<std::string> sent = rendezvous_.exchange(local_rank_, rank_ == root ? bytes_of(piece) : "");
      if (rank_ != root) copy_bytes(piece, sent[root]);
    }
  }

  void transfer(const Transfers& transfers) override { transfers_.start(transfers); }

  void wait() override {
    transfers_.finish();
    if (started_.empty()) return;
    rendezvous_.meet(local_rank_);
    advance();
    rendezvous_.meet(local_rank_);
    World* world = rendezvous_.world();
    if (world != nullptr) {
      advance();
      if (local_rank_ == 0) world->finish_sums([this] { rendezvous_.throw_if_failed(); });
      rendezvous_.meet(local_rank_);
    }
    for (const auto& [tensor, sum] : started_) {
      const Tensor& total = sum->terms[world != nullptr ? 0 : local_rank_];
      if (!total.is_same(tensor)) tensor.copy_(total);
    }
    if (world != nullptr)
      rendezvous_.meet(local_rank_);  // Local rank 0 must not change its totals before that.
    started_.clear();
    added_ = sent_ = 0;
  }

 private:
  struct Started {
    Tensor tensor;
    std::shared_ptr<Sum> sum;
  };

  /// Does what can be done without waiting.
  void advance() {
    const int local_size = rendezvous_.local_size();
    for (; added_ < started_.size() && started_[added_].sum->supplied == local_size; ++added_)
      add_stretch(*started_[added_].sum);
    if (local_rank_ != 0 || rendezvous_.world() == nullptr) return;
    for (; sent_ < started_.size() && started_[sent_].sum->stretches_done == local_size; ++sent_)
      rendezvous_.world()->start_sum(started_[sent_].sum->terms[0]);
  }

  void add_stretch(Sum& sum) const {
    const Tensor& own = sum.terms[local_rank_];
    const int local_size = rendezvous_.local_size();
    const size_t receivers = rendezvous_.world() != nullptr ? 1 : local_size;
    const int64_t blocks = cpu::ceil_div(own.numel(), kBlock);
    const int64_t first_block = blocks * local_rank_ / local_size;
    const auto add = own.dtype() == kFloat32   ? add_block<float>
                     : own.dtype() == kFloat64 ? add_block<double>
                                               : add_block<int64_t>;
    cpu::parallel_for_each(own.device(), blocks * (local_rank_ + 1) / local_size - first_block, kBlock,
                           [&](int64_t i) {
                             const int64_t first = (first_block + i) * kBlock;
                             add(sum.terms, receivers, first, std::min(kBlock, own.numel() - first));
                           });
    ++sum.stretches_done;
  }

  Rendezvous& rendezvous_;
  std::shared_ptr<SumBoard> board_;
  HostTransfers transfers_;
  int local_rank_;
  int rank_;
  int64_t sums_ever_ = 0;
  std::vector<Started> started_;
  size_t added_ = 0;  // Of `started_`: those whose stretch this replica has added,
  size_t sent_ = 0;   // and those that it has passed on to the other processes.
};

}  // namespace

std::vector<std::unique_ptr<Transport>> make_host_transports(Rendezvous& rendezvous,
                                                             const GroupLayout& layout) {
  const auto board = std::make_shared<SumBoard>();
  std::vector<HostTransfers> transfers = HostTransfers::make(rendezvous, layout);
  std::vector<std::unique_ptr<Transport>> transports(rendezvous.local_size());
  for (int local_rank = 0; local_rank < rendezvous.local_size(); ++local_rank)
    transports[local_rank] = std::make_unique<HostTransport>(
        rendezvous, board, std::move(transfers[local_rank]), local_rank, layout.first_rank + local_rank);
  return transports;
}

}  // namespace ramet::distributed
