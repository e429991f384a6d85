#include <ramet/core/distributed/packing.h>
#include <ramet/core/kernels/update.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/allocator.h>
#include <ramet/core/strides.h>
#include <ramet/optim/gradient_exchange.h>
#include <ramet/optim/parameter_state.h>

#include <algorithm>
#include <bit>
#include <map>

namespace ramet {
namespace {

using distributed::Transfers;

constexpr int64_t kAllLeaves = std::numeric_limits<int64_t>::max();

/// The most parts that one replica has, if they are dealt out in nodes of `leaves`.
int64_t longest_share(int64_t parts, int replicas, int64_t leaves) {
  return parts / (leaves * replicas) * leaves + std::min(parts % (leaves * replicas), leaves);
}

/// Large nodes mean fewer rounds, as long as no replica gets more work by them.
int64_t leaves_of_node(int64_t parts, int replicas, const optim::ShardingOptions& options) {
  if (!options.fixed_order || options.shard_gradients) return 1;
  auto leaves = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(parts)));
  while (longest_share(parts, replicas, leaves) > longest_share(parts, replicas, 1)) leaves /= 2;
  return leaves;
}

/// The entries of a coalesced gradient that lie in some of its rows, as a gradient of only those.
Tensor rows_of_sparse(const Tensor& gradient, int64_t first, int64_t count) {
  const std::vector<int64_t> rows = gradient.indices()[0].to_vector<int64_t>();
  const int64_t begin = std::ranges::lower_bound(rows, first) - rows.begin();
  const int64_t end = std::ranges::lower_bound(rows, first + count) - rows.begin();
  const Tensor indices = gradient.indices().slice(1, begin, end).clone().contiguous();
  indices[0].sub_(first);
  Dims sizes = gradient.sizes();
  sizes[0] = count;
  return sparse_coo_tensor(indices, gradient.values().slice(0, begin, end), sizes);
}

Tensor sum_of_squares(const Tensor& dense) {
  Tensor sum = zeros({}, {kFloat64, dense.device()});
  if (dense.numel() > 0) kernels::sum_of_squares(sum, std::vector{dense});
  return sum;
}

}  // namespace

std::vector<int64_t> optim::own_parts(int64_t parts, int rank, int replicas, const ShardingOptions& options) {
  RAMET_CHECK(parts > 0 && rank >= 0 && rank < replicas,
              "own_parts: there is no share {} of {} among {} parts", rank, replicas, parts);
  const int64_t leaves = leaves_of_node(parts, replicas, options);
  std::vector<int64_t> own;
  for (int64_t part = 0; part < parts; ++part) {
    if (part / leaves % replicas == rank) own.push_back(part);
  }
  return own;
}

namespace detail {

void TreeSum::add(int64_t first, int64_t end, Tensor term) {
  settle(first);
  waiting_.emplace_back(first, std::move(term));
  settle(end);
}

void TreeSum::settle(int64_t end) {
  while (waiting_.size() > 1) {
    const auto& [left_leaf, left] = waiting_[waiting_.size() - 2];
    const auto& [right_leaf, right] = waiting_.back();
    const int height = static_cast<int>(std::bit_width(static_cast<uint64_t>(left_leaf ^ right_leaf)));
    if (((left_leaf >> height) + 1) << height > end) return;
    left.add_(right);
    waiting_.pop_back();
  }
}

void TreeSum::copy_views() {
  for (auto& [leaf, term] : waiting_) {
    if (term.impl().storage->bytes() > term.nbytes()) term = term.clone();
  }
}

Tensor TreeSum::take() {
  settle(kAllLeaves);
  return waiting_.empty() ? Tensor() : std::exchange(waiting_, {}).front().second;
}

class GradientExchange::Hooks {
 public:
  explicit Hooks(GradientExchange& owner) {
    for (size_t i = 0; const Shards::Layout& layout : owner.shards_.layouts()) {
      const auto hook = [&owner, parameter = i++](const Tensor& /*gradient*/) {
        owner.on_arrival(parameter);
        return Tensor();
      };
      if (!layout.slices.empty() && layout.parameter.requires_grad())
        handles_.emplace_back(layout.parameter, layout.parameter.register_hook(hook));
    }
  }
  ~Hooks() {
    for (const auto& [parameter, handle] : handles_) parameter.remove_hook(handle);
  }
  Hooks(const Hooks&) = delete;
  Hooks& operator=(const Hooks&) = delete;

 private:
  std::vector<std::pair<Tensor, int>> handles_;
};

GradientExchange::GradientExchange(const Shards& shards, const optim::ShardingOptions& options)
    : shards_(shards),
      options_(options),
      bucket_of_(shards.layouts().size()),
      sparse_squares_(shards.layouts().size()) {
  const size_t count = shards.layouts().size();
  for (size_t i = 0; i < 2 * count; ++i) channels_.push_back({i % count});
  Bucket of_later_ones{.missing = 1};
  int64_t bytes = 0;
  // Backward reaches the last parameters first.
  for (size_t i = count; i-- > 0;) {
    const Shards::Layout& layout = shards.layouts()[i];
    if (layout.slices.empty()) continue;
    bytes += layout.parameter.nbytes();
    if (buckets_.empty() || bytes > options.bucket_bytes) {
      buckets_.emplace_back();
      bytes = layout.parameter.nbytes();
    }
    buckets_.back().channels.push_back(i);
    bucket_of_[i] = buckets_.size() - 1;
    of_later_ones.channels.push_back(count + i);
  }
  buckets_.push_back(std::move(of_later_ones));
}

void GradientExchange::run(int64_t parts, const std::function<void(int64_t)>& backward) {
  const std::vector<Shards::Layout>& layouts = shards_.layouts();
  for (const Shards::Layout& layout : layouts) {
    RAMET_CHECK(!layout.parameter.grad().defined() && (!layout.own.defined() || !layout.own.grad().defined()),
                "sum_gradients: a parameter has a gradient already; each call must be followed by a step");
    RAMET_CHECK(!layout.slices.empty() || !layout.parameter.requires_grad() || layout.parameter.numel() == 0,
                "sum_gradients: a parameter was frozen when the optimizer was sharded, and no longer is");
  }
  // An error, such as a capture that failed, may have left something behind.
  for (Channel& channel : channels_) channel = {channel.parameter};
  sparse_terms_.clear();
  in_flight_.clear();
  is_in_flight_ = false;

  const int replicas = shards_.replicas();
  const std::vector<int64_t> own = optim::own_parts(parts, shards_.rank(), replicas, options_);
  leaves_of_node_ = leaves_of_node(parts, replicas, options_);
  const int64_t leaves_of_round =
      options_.fixed_order || options_.shard_gradients ? leaves_of_node_ * replicas : parts;
  auto next = own.begin();
  for (first_leaf_ = 0; first_leaf_ < parts; first_leaf_ += leaves_of_round) {
    sent_ = 0;
    const auto end = std::ranges::lower_bound(own, first_leaf_ + leaves_of_round);
    for (; next != end; ++next) run_part(*next, next + 1 == end, backward);
    const NoGradGuard no_grad;
    while (sent_ < buckets_.size()) send_next_bucket();
    add_arrivals();
  }

  const NoGradGuard no_grad;
  const std::vector<Tensor> sparse = gather_sparse_terms();
  for (size_t i = 0; i < layouts.size(); ++i) {
    Tensor dense = channels_[i].of_slice.take();
    if (const Tensor later = channels_[layouts.size() + i].of_slice.take(); later.defined())
      dense = dense.defined() ? dense.add_(later) : later;
    if (layouts[i].own.defined()) set_gradient(i, std::move(dense), sparse[i]);
  }
}

void GradientExchange::run_part(int64_t part, bool ends_node, const std::function<void(int64_t)>& backward) {
  const std::vector<Shards::Layout>& layouts = shards_.layouts();
  part_ = part;
  ends_node_ = ends_node;
  collectives_before_ = shards_.collectives_run();
  has_arrived_.assign(layouts.size(), false);
  latest_.reset();
  for (Bucket& bucket : std::span(buckets_).first(buckets_.size() - 1))
    bucket.missing = std::ranges::count_if(bucket.channels,
                                           [&](size_t i) { return layouts[i].parameter.requires_grad(); });
  {
    const Hooks hooks(*this);
    backward(part);
  }
  const NoGradGuard no_grad;
  if (latest_) take_gradient(*latest_);
  for (size_t i = 0; i < layouts.size(); ++i) take_gradient(layouts.size() + i);
}

/// A hook runs just before its gradient is added to `grad()`, so it is the one before that is ready now.
void GradientExchange::on_arrival(size_t parameter) {
  if (const std::optional<size_t> ready = std::exchange(latest_, std::nullopt)) {
    const NoGradGuard no_grad;
    take_gradient(*ready);
    --buckets_[bucket_of_[*ready]].missing;
    // After a forward with collectives, as in batch norm, backward has them too. A replica with an unused
    // parameter would put its buckets elsewhere among those, so then all wait for the end.
    const bool may_send = ends_node_ && shards_.collectives_run() == collectives_before_;
    while (may_send && buckets_[sent_].missing == 0) send_next_bucket();
  }
  if (!has_arrived_[parameter]) latest_ = parameter;
  has_arrived_[parameter] = true;
}

void GradientExchange::take_gradient(size_t channel) {
  const Tensor& parameter = shards_.layouts()[channels_[channel].parameter].parameter;
  const Tensor gradient = parameter.grad();
  if (!gradient.defined()) return;
  parameter.set_grad({});
  if (gradient.is_sparse() && !gradient.is_meta()) {
    sparse_terms_.push_back({channel, part_, gradient.coalesce().to(optim::state_dtype(parameter))});
  } else {
    add_term(channels_[channel].of_node, part_, 1,
             flat_view(optim::laid_out_like(gradient.to_dense(), parameter, optim::state_dtype(parameter))));
  }
}

void GradientExchange::add_term(TreeSum& sum, int64_t first, int64_t leaves, Tensor term) const {
  // Where the order is free, no term waits for its sibling.
  options_.fixed_order ? sum.add(first, first + leaves, std::move(term))
                       : sum.add(0, kAllLeaves, std::move(term));
}

void GradientExchange::send_next_bucket() {
  const Bucket& bucket = buckets_[sent_];
  std::vector<Tensor> terms;
  std::string has_terms;
  for (const size_t channel : bucket.channels)
    has_terms += terms.emplace_back(channels_[channel].of_node.take()).defined() ? '1' : '0';
  const std::vector<std::string> senders =
      shards_.exchange(has_terms, fmt::format("bucket {} of the gradients", sent_++));
  // One bucket travels while backward fills the next.
  add_arrivals();
  if (std::ranges::all_of(senders,
                          [](const std::string& each) { return each.find('1') == std::string::npos; }))
    return;

  Transfers transfers;
  for (size_t k = 0; k < terms.size(); ++k) {
    const size_t channel = bucket.channels[k];
    const size_t parameter = channels_[channel].parameter;
    const Shards::Layout& layout = shards_.layouts()[parameter];
    for (const Shards::Slice& slice : layout.slices) {
      const Tensor own_term = terms[k].defined() ? shards_.elements(parameter, terms[k], slice) : Tensor();
      if (slice.owner != shards_.rank()) {
        if (own_term.defined()) transfers.sends.push_back({slice.owner, own_term});
        continue;
      }
      for (int sender = 0; sender < shards_.replicas(); ++sender) {
        if (senders[sender].at(k) != '1') continue;
        const Tensor term = sender == shards_.rank()
                                ? own_term
                                : empty({slice.count * layout.row_size},
                                        {optim::state_dtype(layout.parameter), layout.parameter.device()});
        if (sender != shards_.rank()) transfers.receives.push_back({sender, term});
        in_flight_.push_back({channel, sender, term});
      }
    }
  }
  shards_.start(std::move(transfers));
  is_in_flight_ = true;
}

void GradientExchange::add_arrivals() {
  if (std::exchange(is_in_flight_, false)) shards_.finish();
  for (auto& [channel, sender, term] : in_flight_)
    add_term(channels_[channel].of_slice, first_leaf_ + sender * leaves_of_node_, leaves_of_node_,
             std::move(term));
  // Only now, so that the copies can take the memory of the terms that have been added.
  for (const Arrival& arrival : in_flight_) channels_[arrival.channel].of_slice.copy_views();
  in_flight_.clear();
}

std::vector<Tensor> GradientExchange::gather_sparse_terms() {
  struct Note {
    size_t channel;
    int64_t part;
    int64_t entries;
    int64_t sparse_dim;
  };
  std::string own_notes;
  for (const auto& [channel, part, gradient] : sparse_terms_)
    own_notes += distributed::pack(Note{channel, part, gradient.nnz(), gradient.sparse_dim()});
  const std::vector<std::string> notes = shards_.exchange(own_notes, "the sparse gradients");
  const std::vector<Shards::Layout>& layouts = shards_.layouts();
  std::vector<Tensor> sums(layouts.size());
  if (std::ranges::all_of(notes, &std::string::empty)) return sums;

  // By parameter, then by channel and part, which is an order that no number of replicas changes.
  std::vector<std::map<std::pair<size_t, int64_t>, std::array<Tensor, 2>>> terms(layouts.size());
  Transfers transfers;
  for (int sender = 0; sender < shards_.replicas(); ++sender) {
    for (size_t k = 0; k < notes[sender].size() / sizeof(Note); ++k) {
      const auto note = distributed::unpack<Note>(notes[sender], k);
      const size_t index = channels_[note.channel].parameter;
      const Tensor& parameter = layouts[index].parameter;
      const bool is_own = sender == shards_.rank();
      if (!is_own && !layouts[index].own.defined()) continue;
      Dims sizes = parameter.sizes().slice(note.sparse_dim);
      sizes.insert(0, note.entries);
      const std::array term =
          is_own ? std::array{sparse_terms_[k].gradient.indices().contiguous(),
                              sparse_terms_[k].gradient.values().contiguous()}
                 : std::array{empty({note.sparse_dim, note.entries}, {kInt64, parameter.device()}),
                              empty(sizes, {optim::state_dtype(parameter), parameter.device()})};
      if (layouts[index].own.defined()) terms[index][{note.channel, note.part}] = term;
      for (const Tensor& half : term) {
        if (half.numel() > 0 && !is_own) transfers.receives.push_back({sender, half});
        for (const Shards::Slice& slice : layouts[index].slices) {
          if (half.numel() > 0 && is_own && slice.owner != sender)
            transfers.sends.push_back({slice.owner, half});
        }
      }
    }
  }
  shards_.start(std::move(transfers));
  shards_.finish();
  sparse_terms_.clear();
  for (size_t i = 0; i < layouts.size(); ++i) {
    std::vector<Tensor> indices;
    std::vector<Tensor> values;
    for (const auto& [place, term] : terms[i]) {
      indices.push_back(term[0]);
      values.push_back(term[1]);
    }
    if (!values.empty())
      sums[i] = sparse_coo_tensor(cat(indices, 1), cat(values), layouts[i].parameter.sizes()).coalesce();
  }
  return sums;
}

void GradientExchange::set_gradient(size_t parameter, Tensor dense, const Tensor& sparse) {
  const Shards::Layout& layout = shards_.layouts()[parameter];
  const Tensor& own = layout.own;
  const Shards::Slice& slice = *shards_.own_slice(parameter);
  sparse_squares_[parameter] = {};
  if (dense.defined()) dense = alias(dense, own.sizes(), own.strides(), dense.storage_offset());
  if (sparse.defined() && (dense.defined() || layout.dim != 0)) {
    const Tensor rows = shards_.own_view(parameter, sparse.to_dense());
    dense = dense.defined() ? dense.add_(rows) : empty_like(own, rows.dtype()).copy_(rows);
  }
  if (dense.defined()) return own.set_grad(dense.to(own.dtype()));
  if (!sparse.defined()) return;
  const Tensor gradient = sparse.to(own.dtype());
  // Each owner has all the entries, so the first accounts for them in the norm.
  if (slice.first == 0) sparse_squares_[parameter] = sum_of_squares(gradient.values().contiguous());
  own.set_grad(layout.is_whole() ? gradient : rows_of_sparse(gradient, slice.first, slice.count));
}

Tensor GradientExchange::norm() const {
  const Tensor zero = zeros({}, {kFloat64, shards_.communicator().device()});
  std::vector<Tensor> squares;
  for (size_t i = 0; const Shards::Layout& layout : shards_.layouts()) {
    const Shards::Slice* own = shards_.own_slice(i);
    const Tensor gradient = own != nullptr ? layout.own.grad() : Tensor();
    for (size_t k = 1; k < layout.segments.size(); ++k) {
      const int64_t first = layout.segments[k - 1];
      const bool is_here = gradient.defined() && first >= own->first && first < own->first + own->count;
      if (!is_here || gradient.is_sparse()) {
        squares.push_back(is_here && first == 0 ? sparse_squares_[i] : zero);
      } else {
        squares.push_back(sum_of_squares(
            shards_.elements(i, gradient, {own->owner, first - own->first, layout.segments[k] - first})));
      }
    }
    ++i;
  }
  if (squares.empty()) return zeros_like(zero);
  // Only one replica has anything but 0 for a segment, so this sum is exact in any order.
  const Tensor all = stack(squares);
  shards_.communicator().all_reduce(all, "the norm of the gradients");
  return all.sum().sqrt();
}

}  // namespace detail
}  // namespace ramet
