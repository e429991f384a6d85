// Python's brackets. Integers, slices and None make a view. Masks and index tensors then pick from that view,
// as one `index_select`, `scatter` or `index_add` along the dimensions that they stand for, joined into one.

#include <ramet/core/autograd/view_nodes.h>
#include <ramet/core/compressed.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/index_support.h>
#include <ramet/core/ops/value_range.h>
#include <ramet/core/strides.h>

#include <algorithm>
#include <numeric>

namespace ramet {
namespace {

using indexing::TensorIndex;

/// A mask or a tensor of indices.
struct Picker {
  Tensor tensor;
  int64_t dim;        // The first one that it stands for, in the view.
  int64_t given_dim;  // The same in the tensor that is indexed, for messages.

  bool is_mask() const { return tensor.dtype() == kBool; }
};

/// A list of subscripts, with all applied that make a view.
class SubscriptList {
 public:
  SubscriptList(std::string_view op, const Tensor& x, const std::vector<TensorIndex>& indices)
      : op_(op), sizes_(x.sizes()), view_(x) {
    RAMET_CHECK(!x.is_sparse(), "{}: a sparse tensor cannot be indexed; use to_dense()", op);
    int64_t named = 0;
    int64_t ellipses = 0;
    for (const TensorIndex& index : indices) {
      named += dims_named_by(index.value());
      ellipses += static_cast<int64_t>(std::holds_alternative<indexing::EllipsisIndex>(index.value()));
    }
    RAMET_CHECK(named <= x.dim(), "{}: too many indices: they stand for {} dimensions, but the sizes are {}",
                op, named, sizes_);
    RAMET_CHECK(ellipses <= 1, "{}: there can be only one Ellipsis", op);
    unnamed_ = x.dim() - named;
    for (const TensorIndex& index : indices)
      std::visit([this](const auto& value) { apply(value); }, index.value());
  }

  std::string_view op() const { return op_; }
  const Tensor& view() const { return view_; }
  const std::vector<Picker>& pickers() const { return pickers_; }

 private:
  int64_t dims_named_by(const TensorIndex::Value& value) const {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (tensor == nullptr)
      return std::holds_alternative<int64_t>(value) || std::holds_alternative<indexing::Slice>(value) ? 1 : 0;
    RAMET_CHECK(tensor->defined(), "{}: an index is an undefined tensor", op_);
    RAMET_CHECK(tensor->dtype() != kUInt8,
                "{}: a tensor of uint8 could be a mask or hold indices; convert it to bool or int64", op_);
    RAMET_CHECK(!tensor->is_floating_point(), "{}: an index must have an integer dtype or bool, but has {}",
                op_, tensor->dtype());
    RAMET_CHECK(tensor->is_cpu() || tensor->device() == view_.device(),
                "{}: an index is on {}, but must be on the CPU or with the tensor on {}", op_,
                tensor->device(), view_.device());
    return tensor->dtype() == kBool ? tensor->dim() : 1;
  }

  void pass(int64_t dims) {
    dim_ += dims;
    given_dim_ += dims;
  }

  void apply(std::nullopt_t /*none*/) { view_ = view_.unsqueeze(dim_++); }
  void apply(indexing::EllipsisIndex /*ellipsis*/) { pass(unnamed_); }

  /// It picks once or never from a new dimension.
  void apply(bool flag) {
    pickers_.push_back({zeros(flag ? 1 : 0, {kInt64, view_.device()}), dim_, given_dim_});
    apply(indexing::None);
  }

  void apply(int64_t index) {
    const int64_t size = sizes_[given_dim_];
    RAMET_CHECK(index >= -size && index < size, "{}: index {} is out of range for dimension {} of size {}",
                op_, index, given_dim_, size);
    view_ = view_.select(dim_, index);
    ++given_dim_;
  }

  void apply(const indexing::Slice& slice) {
    if (slice.start() != 0 || slice.stop() != indexing::Slice().stop() || slice.step() != 1)
      view_ = view_.slice(dim_, slice.start(), slice.stop(), slice.step());
    pass(1);
  }

  void apply(const Tensor& tensor) {
    if (tensor.dim() == 0) return apply_single(tensor);
    const int64_t dims = tensor.dtype() == kBool ? tensor.dim() : 1;
    RAMET_CHECK(tensor.dtype() != kBool || tensor.sizes() == sizes_.slice(given_dim_, given_dim_ + dims),
                "{}: a mask of sizes {} does not match a tensor of sizes {} from dimension {} on", op_,
                tensor.sizes(), sizes_, given_dim_);
    pickers_.push_back({tensor, dim_, given_dim_});
    pass(dims);
  }

  /// As in PyTorch, a tensor without dimensions acts as its value does.
  void apply_single(const Tensor& tensor) {
    if (tensor.dtype() == kBool) {
      pickers_.push_back({tensor.unsqueeze(0), dim_, given_dim_});
      return apply(indexing::None);
    }
    if (!tensor.is_meta()) return apply(tensor.item<int64_t>());
    // Any index gives the right sizes, and a trace sees the tensor that holds it.
    const Op op("select", {view_, tensor}, {{"dim", Scalar(dim_)}});
    view_ = op.done(view_.select(dim_, 0));
    ++given_dim_;
  }

  std::string_view op_;
  Dims sizes_;
  int64_t unnamed_ = 0;
  Tensor view_;
  std::vector<Picker> pickers_;
  int64_t dim_ = 0;
  int64_t given_dim_ = 0;
};

/// What the pickers choose. The dimensions that they stand for come together where they are if they are
/// neighbours, and else in front; the broadcast sizes of the indices take their place in the result.
class Picks {
 public:
  explicit Picks(const SubscriptList& subscripts) : op_(subscripts.op()), moved_(subscripts.view()) {
    Dims picked;
    for (const Picker& picker : subscripts.pickers()) {
      const Tensor found = picker.is_mask() ? nonzero(picker.tensor) : Tensor();
      for (int64_t i = 0; i < (picker.is_mask() ? picker.tensor.dim() : 1); ++i) {
        add(picker.is_mask() ? found.select(1, i).to(moved_.device()) : from_the_start(picker));
        picked.push_back(picker.dim + i);
      }
    }
    if (picked.back() - picked[0] + 1 == count()) {
      first_ = picked[0];
      return;
    }
    order_ = picked;
    for (int64_t dim = 0; dim < moved_.dim(); ++dim) {
      if (std::ranges::count(picked, dim) == 0) order_.push_back(dim);
    }
    moved_ = moved_.permute(order_);
  }

  Dims result_sizes() const { return in_place_of_picked(moved_.sizes(), sizes_); }

  Tensor read() const {
    const Rows rows = is_seen(Tensor()) ? joined_rows() : rows_in_memory();
    return index_select(rows.tensor, first_, rows.positions).reshape(result_sizes());
  }

  /// `view` is the subscripts'. `values` broadcasts to the result, and has the dtype and device of `view`.
  void write(const Tensor& view, const Tensor& values, bool accumulate) const {
    // Sums of 16-bit values need a wider copy.
    const bool is_narrow = view.is_floating_point() && kernels::compute_dtype(view.dtype()) != view.dtype();
    const bool copies = is_seen(values) || (accumulate && is_narrow);
    const Rows rows = copies ? joined_rows() : rows_in_memory();
    const int64_t total = rows.positions.numel();
    const Tensor source = (values.is_alias_of(view) ? values.clone() : decompressed(values))
                              .expand(result_sizes())
                              .reshape(in_place_of_picked(moved_.sizes(), total));
    Dims along = Dims::filled(source.sizes().size(), 1);
    along[first_] = total;
    const Tensor index = rows.positions.view(along).expand(source.sizes());
    if (copies) {
      const Tensor written = (accumulate ? scatter_add(rows.tensor, first_, index, source)
                                         : scatter(rows.tensor, first_, index, source));
      view.copy_(moved_back(written.reshape(moved_.sizes())));
      return;
    }
    const Op op(op_, {view, source});
    op.begin_write(view, /*others_need_grad=*/false);
    (accumulate ? kernels::scatter_add : kernels::scatter)(rows.tensor, source, index, first_);
    mark_written(view);
  }

 private:
  /// The view with one dimension for the picked ones, and a vector of the picks' positions in that.
  struct Rows {
    Tensor tensor;
    Tensor positions;
  };

  int64_t count() const { return std::ssize(indices_); }

  void add(const Tensor& index) {
    const std::optional<Dims> sizes = broadcast_sizes(sizes_, index.sizes());
    RAMET_CHECK(sizes, "{}: indices of sizes {} and {} do not broadcast", op_, sizes_, index.sizes());
    sizes_ = *sizes;
    indices_.push_back(index);
  }

  /// Each dimension is checked alone: in a joined position, an index out of range could pass for another.
  Tensor from_the_start(const Picker& picker) const {
    const int64_t size = moved_.size(picker.dim);
    const Tensor given = picker.tensor.to(kInt64).contiguous();
    kernels::check_indices(given, {.op = op_, .noun = "index", .size = size, .dim = picker.given_dim});
    // In an exported graph, this lookup counts from the end and checks the range.
    if (given.is_meta())
      return arange(size, given.options()).index_select(0, given.flatten()).view(given.sizes());
    return where(given < 0, given + size, given).to(moved_.device());
  }

  Dims in_place_of_picked(const Dims& all, const Dims& others) const {
    Dims result = all.slice(0, first_);
    for (const int64_t value : others) result.push_back(value);
    for (const int64_t value : all.slice(first_ + count())) result.push_back(value);
    return result;
  }

  /// Whether autograd, an observer or a compressed tensor needs plain ops.
  bool is_seen(const Tensor& values) const {
    return needs_grad(moved_, values) || is_observed() || is_compressed(moved_);
  }

  /// It copies the view if its strides allow no other way.
  Rows joined_rows() const {
    Tensor positions = indices_[0];
    for (int64_t i = 1; i < count(); ++i) positions = positions * moved_.size(first_ + i) + indices_[i];
    return {moved_.flatten(first_, first_ + count() - 1), positions.flatten()};
  }

  /// It never copies: its dimension runs over all the memory that the picked ones span.
  Rows rows_in_memory() const {
    const Dims sizes = moved_.sizes().slice(first_, first_ + count());
    Dims steps = moved_.strides().slice(first_, first_ + count());
    int64_t unit = 0;
    for (const int64_t step : steps) unit = std::gcd(unit, step);
    unit = std::max<int64_t>(unit, 1);
    for (int64_t& step : steps) step /= unit;
    Tensor positions = steps[0] == 1 ? indices_[0] : indices_[0] * steps[0];
    for (int64_t i = 1; i < count(); ++i) positions = ramet::add(positions, indices_[i], steps[i]);
    return {alias(moved_, in_place_of_picked(moved_.sizes(), autograd::memory_span(sizes, steps)),
                  in_place_of_picked(moved_.strides(), unit), moved_.storage_offset()),
            positions.flatten()};
  }

  Tensor moved_back(const Tensor& moved) const {
    Dims inverse = order_;
    for (size_t i = 0; i < order_.size(); ++i) inverse[order_[i]] = static_cast<int64_t>(i);
    return order_.empty() ? moved : moved.permute(inverse);
  }

  std::string_view op_;
  Tensor moved_;
  Dims order_;                   // Of the view's dimensions in `moved_`; empty if none has moved.
  int64_t first_ = 0;            // The first picked dimension of `moved_`.
  std::vector<Tensor> indices_;  // One for each picked dimension: int64, in range, on the view's device.
  Dims sizes_;
};

/// `value` in the dtype and on the device of `view`, with sizes that broadcast to `sizes`.
Tensor values_to_put(const Operand& value, const Tensor& view, const Dims& sizes) {
  if (value.tensor() == nullptr) return full({}, value.number(), view.options());
  Tensor values = *value.tensor();
  while (values.dim() > std::ssize(sizes) && values.size(0) == 1) values = values.squeeze(0);
  RAMET_CHECK(broadcast_sizes(values.sizes(), sizes) == sizes,
              "index_put_: values of sizes {} do not broadcast to the indexed sizes {}",
              value.tensor()->sizes(), sizes);
  return values.to(view.options());
}

/// One value under one mask. Nothing here depends on how many elements the mask picks, so the host does not
/// wait for a GPU.
void put_under_mask(const Tensor& view, const Picker& picker, const Operand& value, bool accumulate) {
  Tensor mask = picker.tensor.to(view.device());
  while (picker.dim + mask.dim() < view.dim()) mask = mask.unsqueeze(-1);
  const Tensor single = values_to_put(value, view, {});
  view.copy_(where(mask, accumulate ? view + single : single, view));
}

}  // namespace

indexing::TensorIndex::TensorIndex(const char* ellipsis) : value_(Ellipsis) {
  RAMET_CHECK(ellipsis != nullptr && std::string_view(ellipsis) == "...",
              "the only text that can be an index is \"...\"");
}

Tensor Tensor::index(const std::vector<TensorIndex>& indices) const {
  const SubscriptList subscripts("index", *this, indices);
  if (!subscripts.pickers().empty()) return Picks(subscripts).read();
  return subscripts.view().is_same(*this) ? view(sizes()) : subscripts.view();
}

const Tensor& Tensor::index_put_(const std::vector<TensorIndex>& indices, const Operand& value,
                                 bool accumulate) const {
  constexpr std::string_view kName = "index_put_";
  if (value.tensor() == nullptr) check_fits(kName, value.number(), dtype());
  const SubscriptList subscripts(kName, *this, indices);
  const Tensor& target = subscripts.view();
  const std::vector<Picker>& pickers = subscripts.pickers();
  if (pickers.empty()) {
    const Tensor values = values_to_put(value, target, target.sizes());
    accumulate ? target.add_(values) : target.copy_(values);
  } else if (pickers.size() == 1 && pickers[0].is_mask() &&
             (value.tensor() == nullptr || value.tensor()->numel() == 1)) {
    put_under_mask(target, pickers[0], value, accumulate);
  } else {
    const Picks picks(subscripts);
    picks.write(target, values_to_put(value, target, picks.result_sizes()), accumulate);
  }
  return *this;
}

}  // namespace ramet
