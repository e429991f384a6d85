// The first backward shows which parameters get dense gradients, and those are given to buckets. In later
// ones a bucket starts when its gradients are complete, in a fixed order. The small ones are packed into its
// flat buffer, and each large one travels in the memory that backward wrote.
// Afterwards the replicas tell each other what is left: gradients that are sparse, new or late.

#include <ramet/core/autograd/node.h>
#include <ramet/core/check.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/ops.h>
#include <ramet/core/strides.h>
#include <ramet/core/tensor_making.h>
#include <ramet/nn/data_parallel.h>
#include <ramet/nn/gradient_packing.h>

#include <algorithm>
#include <optional>
#include <ranges>

namespace ramet::nn {
namespace {

using distributed::pack;
using distributed::unpack;

/// Elements. Each gradient starts as well aligned as a tensor of its own.
constexpr int64_t kAlignment = 64;

/// What a replica tells the others of one parameter after backward.
struct Report {
  int64_t sparse_entries = 0;  // Of a sparse gradient that is left.
  int32_t arrivals = 0;
  int8_t sparse_dim = 0;  // 0 if there is none.
  bool was_moved = false;
  bool has_dense_left = false;
  bool padding = false;
};

struct Entry {
  std::string name;
  Tensor parameter;
  std::optional<size_t> bucket = {};  // None until some replica has had a dense gradient.
  bool is_packed = false;
  /// Where the gradient is summed. Unless it is packed, this is held only during one backward.
  Tensor place = {};
  /// A nested backward may add to a gradient more than once.
  int32_t expected_arrivals = 1;
  Report report = {};
};

struct Bucket {
  Tensor flat;  // Of the entries that are packed.
  std::vector<Entry*> entries;
  size_t missing = 0;
};

int64_t aligned_size(const Tensor& tensor) {
  return (tensor.numel() + kAlignment - 1) / kAlignment * kAlignment;
}

/// Moves the parameter's gradient, or zeros if it has none, to `place`. Returns whether it had one.
bool move_gradient(const Tensor& parameter, const Tensor& place) {
  const Tensor gradient = parameter.grad();
  gradient.defined() ? place.copy_(gradient.to_dense()) : place.zero_();
  parameter.set_grad({});
  return gradient.defined();
}

/// Takes the parameter's gradient to the entry's place. Returns whether it had one.
bool take_gradient(Entry& entry) {
  const Tensor& parameter = entry.parameter;
  if (entry.is_packed) return move_gradient(parameter, entry.place);
  const Dims strides = dense_strides_like(parameter);
  Tensor gradient = parameter.grad();
  if (gradient.defined() && !gradient.is_sparse() && gradient.dtype() == parameter.dtype() &&
      same_strides(parameter.sizes(), gradient.strides(), strides)) {
    parameter.set_grad({});
    // The sum must not show through a handle that someone else has kept.
    const bool is_ours = autograd::is_sole_owner(gradient);
    entry.place =
        is_ours ? gradient : empty_strided(parameter.sizes(), strides, gradient.options()).copy_(gradient);
    return true;
  }
  entry.place = empty_strided(parameter.sizes(), strides, {parameter.dtype(), parameter.device()});
  return move_gradient(parameter, entry.place);
}

/// Every replica's first `counts[rank]` rows, joined.
Tensor gather_rows(Communicator& communicator, const Tensor& own, const std::vector<int64_t>& counts,
                   const std::string& purpose) {
  Dims sizes = own.sizes();
  sizes[0] = std::ranges::max(counts);
  const Tensor padded = zeros(sizes, own.options());
  padded.slice(0, 0, own.size(0)).copy_(own);
  std::vector<Tensor> parts = communicator.all_gather(padded, purpose).unbind();
  for (size_t rank = 0; rank < parts.size(); ++rank) parts[rank] = parts[rank].slice(0, 0, counts[rank]);
  return cat(parts);
}

}  // namespace

class GradientReducer::Buckets {
 public:
  Buckets(const Module& module, Communicator& communicator, int64_t bucket_bytes)
      : communicator_(communicator), bucket_bytes_(bucket_bytes) {
    // Backward reaches the last parameters first.
    const NamedTensors parameters = module.named_parameters();
    for (const auto& [name, tensor] : parameters | std::views::reverse) {
      RAMET_CHECK(tensor.device() == communicator.device(),
                  "GradientReducer: replica {} is on {}, but {} is on {}", communicator.rank(),
                  communicator.device(), name, tensor.device());
      entries_.push_back({name, tensor});
    }
  }

  void backward(const Tensor& loss, const Tensor& gradient) {
    started_ = 0;
    latest_ = nullptr;
    for (Entry& entry : entries_) entry.report = {};
    for (Bucket& bucket : buckets_) {
      bucket.missing = std::ranges::count_if(bucket.entries, &Tensor::requires_grad, &Entry::parameter);
    }
    // A replica that has used no parameter still takes part in the sums.
    if (loss.requires_grad()) {
      const Hooks hooks(*this);
      loss.backward(gradient);
    }
    const NoGradGuard no_grad;
    while (started_ < buckets_.size()) start_next_bucket();
    sum_what_is_left();
  }

 private:
  class Hooks {
   public:
    explicit Hooks(Buckets& owner) {
      for (Entry& entry : owner.entries_) {
        if (!entry.parameter.requires_grad()) continue;
        const auto hook = [&owner, &entry](const Tensor& /*gradient*/) {
          owner.on_arrival(entry);
          return Tensor();
        };
        handles_.emplace_back(&entry, entry.parameter.register_hook(hook));
      }
    }
    ~Hooks() {
      for (const auto& [entry, handle] : handles_) entry->parameter.remove_hook(handle);
    }
    Hooks(const Hooks&) = delete;
    Hooks& operator=(const Hooks&) = delete;

   private:
    std::vector<std::pair<Entry*, int>> handles_;
  };

  /// A hook runs just before its gradient is added to `grad()`, so it is the one before that is ready now.
  void on_arrival(Entry& entry) {
    Entry* const ready = std::exchange(latest_, &entry);
    if (ready != nullptr && ready->bucket && ready->report.arrivals == ready->expected_arrivals) {
      ready->report.was_moved = take_gradient(*ready);
      --buckets_[*ready->bucket].missing;
      while (started_ < buckets_.size() && buckets_[started_].missing == 0) start_next_bucket();
    }
    ++entry.report.arrivals;
  }

  void start_next_bucket() {
    const Bucket& bucket = buckets_[started_++];
    for (Entry* entry : bucket.entries) {
      if (!entry->report.was_moved) entry->report.was_moved = take_gradient(*entry);
    }
    for (const Entry* entry : bucket.entries) {
      if (!entry->is_packed)
        communicator_.start_all_reduce(alias(entry->place, {entry->place.numel()}, {1}, 0));
    }
    communicator_.start_all_reduce(bucket.flat);
  }

  void add_buckets(const std::vector<Entry*>& newcomers) {
    for (auto next = newcomers.begin(); next != newcomers.end();) {
      const DType dtype = gradient_sum_dtype((*next)->parameter);
      Bucket& bucket = buckets_.emplace_back();
      int64_t size = 0;
      int64_t packed_size = 0;
      do {
        Entry& entry = *bucket.entries.emplace_back(*next++);
        entry.bucket = buckets_.size() - 1;
        entry.is_packed = packs_gradient(entry.parameter);
        size += aligned_size(entry.parameter);
        if (entry.is_packed) packed_size += aligned_size(entry.parameter);
      } while (next != newcomers.end() && gradient_sum_dtype((*next)->parameter) == dtype &&
               (size + (*next)->parameter.numel()) * element_size(dtype) <= bucket_bytes_);
      bucket.flat = zeros({packed_size}, {dtype, communicator_.device()});
      int64_t offset = 0;
      for (Entry* entry : bucket.entries) {
        if (!entry->is_packed) continue;
        entry->place =
            alias(bucket.flat, entry->parameter.sizes(), dense_strides_like(entry->parameter), offset);
        offset += aligned_size(entry->parameter);
      }
    }
  }

  /// Each replica's reports, in the order of `entries_`.
  std::vector<std::string> exchange_reports() {
    std::string own;
    for (Entry& entry : entries_) {
      const Tensor left = entry.parameter.grad();
      if (left.is_sparse()) {
        entry.parameter.set_grad(left.coalesce());
        entry.report.sparse_entries = entry.parameter.grad().nnz();
        entry.report.sparse_dim = static_cast<int8_t>(left.sparse_dim());
      }
      entry.report.has_dense_left = left.defined() && !left.is_sparse();
      own += pack(entry.report);
    }
    return communicator_.exchange(own, fmt::format("the sum of {} gradients", entries_.size()));
  }

  void sum_what_is_left() {
    const std::vector<std::string> reports = exchange_reports();
    std::vector<Entry*> summed;
    std::vector<Entry*> newcomers;
    std::vector<std::pair<Entry*, Tensor>> late;
    for (size_t index = 0; index < entries_.size(); ++index) {
      Entry& entry = entries_[index];
      Report any;
      std::vector<int64_t> sparse_entries;
      for (const std::string& message : reports) {
        const auto report = unpack<Report>(message, index);
        any.was_moved |= report.was_moved;
        any.has_dense_left |= report.has_dense_left;
        any.sparse_dim = std::max(any.sparse_dim, report.sparse_dim);
        entry.expected_arrivals = std::max(entry.expected_arrivals, report.arrivals);
        sparse_entries.push_back(report.sparse_entries);
      }
      if (any.was_moved || any.has_dense_left) summed.push_back(&entry);
      if (!entry.bucket && any.has_dense_left) {
        newcomers.push_back(&entry);
      } else if (entry.bucket && (any.has_dense_left || any.sparse_dim > 0)) {
        const Tensor rest = empty(entry.place.sizes(), entry.place.options());
        move_gradient(entry.parameter, rest);
        communicator_.start_all_reduce(late.emplace_back(&entry, rest).second);
      } else if (any.sparse_dim > 0) {
        gather_sparse(entry, any.sparse_dim, sparse_entries);
      }
    }
    add_buckets(newcomers);
    while (started_ < buckets_.size()) start_next_bucket();
    communicator_.wait("the sum of the gradients");
    for (const auto& [entry, rest] : late) entry->place.add_(rest);
    for (Entry* entry : summed) entry->parameter.set_grad(entry->place.to(entry->parameter.dtype()));
    for (Entry& entry : entries_) {
      if (!entry.is_packed) entry.place = {};
    }
  }

  /// Only the rows that were touched travel.
  void gather_sparse(const Entry& entry, int64_t sparse_dim, const std::vector<int64_t>& counts) {
    const Tensor& parameter = entry.parameter;
    const Tensor own = parameter.grad();
    Dims no_rows = parameter.sizes().slice(sparse_dim);
    no_rows.insert(0, 0);
    const Tensor indices =
        own.defined() ? own.indices().t() : empty({0, sparse_dim}, {kInt64, parameter.device()});
    const Tensor values = own.defined() ? own.values() : empty(no_rows, parameter.options());
    const std::string purpose = "the sparse gradient of " + entry.name;
    const Tensor all_indices = gather_rows(communicator_, indices, counts, purpose).t().contiguous();
    const Tensor all_values =
        gather_rows(communicator_, values, counts, purpose).to(gradient_sum_dtype(parameter));
    parameter.set_grad(
        sparse_coo_tensor(all_indices, all_values, parameter.sizes()).coalesce().to(parameter.dtype()));
  }

  Communicator& communicator_;
  int64_t bucket_bytes_;
  std::vector<Entry> entries_;
  std::vector<Bucket> buckets_;
  size_t started_ = 0;       // Buckets, in this backward.
  Entry* latest_ = nullptr;  // The last whose hook has run.
};

GradientReducer::GradientReducer(const Module& module, Communicator& communicator,
                                 const ReducerOptions& options) {
  if (communicator.size() > 1)
    buckets_ = std::make_unique<Buckets>(module, communicator, options.bucket_bytes);
}

GradientReducer::~GradientReducer() = default;

void GradientReducer::backward(const Tensor& loss, const Tensor& gradient) {
  buckets_ ? buckets_->backward(loss, gradient) : loss.backward(gradient);
}

}  // namespace ramet::nn
