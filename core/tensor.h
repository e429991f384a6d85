#pragma once

#include <ramet/core/error.h>
#include <ramet/core/scalar.h>
#include <ramet/core/tensor_impl.h>

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace ramet {

class Operand;
class Tensor;
struct ValuesAndIndices;
namespace indexing {
class TensorIndex;
}

/// Called with a tensor's gradient during backward. A defined result replaces the gradient.
using GradientHook = std::function<Tensor(const Tensor& gradient)>;

/// A handle to an n-dimensional array. Copying the handle shares the array, and `const` applies to the
/// handle, not to the elements. Names, broadcasting, type promotion and defaults follow PyTorch; a negative
/// `dim` counts from the end. Methods that end in `_` write in place.
class Tensor {
 public:
  /// An undefined tensor, which stands for "absent".
  Tensor() = default;
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor& other) : impl_(other.impl_) {
    detail::CopyLog::note(this, detail::CopyLog::Kind::Tensor);
  }
  Tensor(Tensor&&) noexcept = default;
  /// Rebinds the handle. To write elements, use `copy_`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  // Properties

  bool defined() const { return impl_ != nullptr; }
  const Dims& sizes() const { return described().sizes; }
  const Dims& strides() const { return described().strides; }
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t dim() const { return static_cast<int64_t>(described().sizes.size()); }
  int64_t numel() const { return described().numel; }
  int64_t nbytes() const { return numel() * element_size(dtype()); }
  int64_t storage_offset() const { return described().offset; }
  DType dtype() const { return described().dtype; }
  Device device() const { return described().device; }
  Layout layout() const { return described().layout; }
  TensorOptions options() const { return {dtype(), device(), layout()}; }
  bool is_cpu() const { return impl_ && impl_->device.is_cpu(); }
  bool is_cuda() const { return impl_ && impl_->device.is_cuda(); }
  bool is_meta() const { return impl_ && impl_->device.is_meta(); }
  bool is_sparse() const { return impl_ && impl_->layout == kSparse; }
  /// Whether the tensor takes part in autograd, as a leaf or as a result.
  bool is_variable() const {
    return impl_ && (impl_->requires_grad || (impl_->base && detail::inherits_grad(*impl_)));
  }
  bool is_floating_point() const { return ramet::is_floating_point(dtype()); }
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  /// Whether both handles are the same tensor, as tied parameters are.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  /// Whether both use the same storage.
  bool is_alias_of(const Tensor& other) const;
  /// Equal for two handles exactly when `is_same`; a key for tables.
  const void* id() const { return impl_.get(); }

  // Elements

  /// The first element, in the device's memory. Autograd does not see writes through it.
  void* data_ptr() const;
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(typed_data(dtype_of<T>()));
  }
  /// The value of a tensor with one element, converted to `T`.
  template <class T>
  T item() const {
    return item().to<T>();
  }
  Scalar item() const;
  /// All elements in logical order, converted to `T`.
  template <class T>
  std::vector<T> to_vector() const {
    const Tensor host = on_host(dtype_of<T>());
    return std::vector<T>(host.data_ptr<T>(), host.data_ptr<T>() + host.numel());
  }

  // Autograd

  bool requires_grad() const { return is_variable(); }
  const Tensor& set_requires_grad(bool requires_grad = true) const;
  const Tensor& requires_grad_(bool requires_grad = true) const { return set_requires_grad(requires_grad); }
  bool is_leaf() const;
  /// The gradient that backward accumulated; undefined before the first.
  Tensor grad() const;
  /// Replaces the gradient; an undefined tensor drops it.
  void set_grad(const Tensor& gradient) const;
  /// The op that made this tensor, as autograd recorded it; empty for a leaf.
  std::string grad_fn_name() const;
  /// Adds the gradient of this tensor to `grad()` of every leaf it came from. `gradient` may be left out for
  /// a single element. The graph's saved tensors are freed unless `retain_graph`.
  void backward(const Tensor& gradient = {}, bool retain_graph = false) const;
  /// With `create_graph`, the gradients can be differentiated in turn. Each then holds its leaf alive until
  /// it is dropped, so prefer `autograd::grad`.
  void backward(const Tensor& gradient, bool retain_graph, bool create_graph) const;
  /// Returns a handle for `remove_hook`.
  int register_hook(GradientHook hook) const;
  void remove_hook(int handle) const;
  /// Makes `grad()` work on a tensor that is not a leaf.
  void retain_grad() const;
  /// The same elements, outside the graph.
  Tensor detach() const;
  /// Makes this tensor show `data`'s storage, shape, dtype and device. Its identity and autograd state stay.
  void set_data(const Tensor& data) const;
  /// Counts the in-place writes to this tensor and its views.
  uint64_t version() const;

  // Copies, all differentiable

  /// The tensor itself when nothing changes, unless `copy`. What `options` leaves unset stays as it is.
  Tensor to(const TensorOptions& options, bool copy = false) const;
  Tensor to(Device device, bool copy = false) const { return to(TensorOptions(device), copy); }
  Tensor to(DeviceType type, bool copy = false) const { return to(TensorOptions(type), copy); }
  Tensor to(Device device, DType dtype, bool copy = false) const { return to({dtype, device}, copy); }
  Tensor cpu() const { return is_cpu() ? *this : to(kCPU); }
  Tensor clone() const { return to(TensorOptions(), /*copy=*/true); }
  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor repeat(const Dims& repeats) const;
  Tensor type_as(const Tensor& other) const { return to(other.device(), other.dtype()); }

  // New tensors with this one's dtype and device

  Tensor new_empty(const Dims& sizes) const;
  Tensor new_zeros(const Dims& sizes) const { return new_full(sizes, 0); }
  Tensor new_ones(const Dims& sizes) const { return new_full(sizes, 1); }
  Tensor new_full(const Dims& sizes, Scalar value) const;

  // Views, which share the elements

  /// One size may be -1. Fails where the strides allow no view; `reshape` copies there instead.
  Tensor view(const Dims& sizes) const;
  Tensor reshape(const Dims& sizes) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor squeeze() const;
  Tensor squeeze(int64_t dim) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  /// A size of -1 keeps that dimension.
  Tensor expand(const Dims& sizes) const;
  Tensor slice(int64_t dim, int64_t start = 0, int64_t end = std::numeric_limits<int64_t>::max(),
               int64_t step = 1) const;
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  std::vector<Tensor> split(int64_t size, int64_t dim = 0) const;
  std::vector<Tensor> split_with_sizes(const std::vector<int64_t>& sizes, int64_t dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;
  Tensor view_as(const Tensor& other) const { return view(other.sizes()); }
  Tensor reshape_as(const Tensor& other) const { return reshape(other.sizes()); }
  Tensor expand_as(const Tensor& other) const { return expand(other.sizes()); }
  /// Splits one dimension into `sizes`, of which one may be -1.
  Tensor unflatten(int64_t dim, const Dims& sizes) const;
  Tensor movedim(int64_t source, int64_t destination) const;
  /// The windows of `size` elements along `dim`, which start `step` apart. They make a new last dimension.
  Tensor unfold(int64_t dim, int64_t size, int64_t step) const;
  /// It takes the place of both dimensions, as the last one.
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;

  // Python's brackets: `x[1:, mask]` is `x.index({Slice(1), mask})`. See <ramet/core/ops/indexing.h>.

  /// A view, unless there is a mask or a tensor of indices among `indices`. A 0-d one counts as a number.
  Tensor index(const std::vector<indexing::TensorIndex>& indices) const;
  /// `value` is broadcast. Where an index repeats, the last value stays or, with `accumulate`, all add up.
  const Tensor& index_put_(const std::vector<indexing::TensorIndex>& indices, const Operand& value,
                           bool accumulate = false) const;

  // Writes in place. Autograd follows them, also through views. Writing to a leaf that requires a gradient,
  // or to a view of one, is an error, unless under a `NoGradGuard`.

  /// `source` is broadcast, and may have any dtype and device.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(Scalar value) const;
  const Tensor& zero_() const { return fill_(0); }
  const Tensor& add_(const Operand& other, Scalar alpha = 1) const;
  const Tensor& sub_(const Operand& other, Scalar alpha = 1) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  const Tensor& lerp_(const Tensor& end, double weight) const;
  const Tensor& clamp_(std::optional<Scalar> min, std::optional<Scalar> max = {}) const;
  const Tensor& relu_() const;
  const Tensor& masked_fill_(const Tensor& mask, Scalar value) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1) const;
  const Tensor& masked_scatter_(const Tensor& mask, const Tensor& source) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& source) const;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& clamp_min_(Scalar min) const { return clamp_(min); }
  const Tensor& clamp_max_(Scalar max) const { return clamp_({}, max); }
  const Tensor& pow_(const Operand& exponent) const;
  const Tensor& neg_() const;
  const Tensor& abs_() const;
  const Tensor& exp_() const;
  const Tensor& log_() const;
  const Tensor& sqrt_() const;
  const Tensor& tanh_() const;
  const Tensor& sigmoid_() const;
  const Tensor& bernoulli_(double p = 0.5) const;
  const Tensor& uniform_(double low = 0, double high = 1) const;
  const Tensor& normal_(double mean = 0, double std = 1) const;
  const Tensor& operator+=(const Operand& other) const { return add_(other); }
  const Tensor& operator-=(const Operand& other) const { return sub_(other); }
  const Tensor& operator*=(const Operand& other) const { return mul_(other); }
  const Tensor& operator/=(const Operand& other) const { return div_(other); }

  // The sparse (COO) layout; see `sparse_coo_tensor`

  /// int64, [sparse_dim, nnz]. An index may repeat until the tensor is coalesced; its values then add up.
  Tensor indices() const;
  /// [nnz, dense sizes...]
  Tensor values() const;
  int64_t nnz() const;
  int64_t sparse_dim() const;
  bool is_coalesced() const;
  /// The same tensor with sorted, distinct indices.
  Tensor coalesce() const;
  Tensor to_dense() const;
  /// Keeps the slices over the first `sparse_dim` dimensions (by default all) that are not entirely zero.
  Tensor to_sparse(std::optional<int64_t> sparse_dim = {}) const;

  // The functions of <ramet/core/ops.h> that read well in a chain

  Tensor abs() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor square() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor pow(const Operand& exponent) const;
  Tensor clamp(std::optional<Scalar> min, std::optional<Scalar> max = {}) const;
  Tensor masked_fill(const Tensor& mask, Scalar value) const;
  Tensor matmul(const Tensor& other) const;
  Tensor softmax(int64_t dim) const;
  Tensor log_softmax(int64_t dim) const;
  Tensor gather(int64_t dim, const Tensor& index) const;
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amax(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dims = {}, bool keepdim = false) const;
  Tensor all(const Dims& dims = {}, bool keepdim = false) const;
  Tensor any(const Dims& dims = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor add(const Operand& other, Scalar alpha = 1) const;
  Tensor sub(const Operand& other, Scalar alpha = 1) const;
  Tensor mul(const Operand& other) const;
  Tensor div(const Operand& other) const;
  Tensor eq(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor lt(const Operand& other) const;
  Tensor le(const Operand& other) const;
  Tensor gt(const Operand& other) const;
  Tensor ge(const Operand& other) const;
  Tensor logical_and(const Tensor& other) const;
  Tensor logical_or(const Tensor& other) const;
  Tensor logical_xor(const Tensor& other) const;
  Tensor logical_not() const;
  Tensor isnan() const;
  Tensor isinf() const;
  Tensor isfinite() const;
  Tensor nan_to_num(double nan = 0, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;
  Tensor neg() const;
  Tensor sign() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor round() const;
  Tensor reciprocal() const;
  Tensor expm1() const;
  Tensor log1p() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor erf() const;
  Tensor clamp_min(Scalar min) const { return clamp(min); }
  Tensor clamp_max(Scalar max) const { return clamp({}, max); }
  Tensor mm(const Tensor& other) const;
  Tensor bmm(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;
  Tensor prod(const Dims& dims = {}, bool keepdim = false) const;
  Tensor logsumexp(const Dims& dims = {}, bool keepdim = false) const;
  Tensor var(const Dims& dims = {}, bool unbiased = true, bool keepdim = false) const;
  Tensor std(const Dims& dims = {}, bool unbiased = true, bool keepdim = false) const;
  /// The `p`-norm of the elements along `dims`. `p` may be 0 or infinite.
  Tensor norm(double p = 2, const Dims& dims = {}, bool keepdim = false) const;
  ValuesAndIndices max(int64_t dim, bool keepdim = false) const;
  ValuesAndIndices min(int64_t dim, bool keepdim = false) const;
  Tensor cumsum(int64_t dim) const;
  Tensor cumprod(int64_t dim) const;
  Tensor diff(int64_t n = 1, int64_t dim = -1) const;
  ValuesAndIndices sort(int64_t dim = -1, bool descending = false) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;
  ValuesAndIndices topk(int64_t k, int64_t dim = -1, bool largest = true, bool sorted = true) const;
  Tensor multinomial(int64_t num_samples, bool replacement = false) const;
  Tensor flip(const Dims& dims) const;
  Tensor roll(const Dims& shifts, const Dims& dims = {}) const;
  Tensor repeat_interleave(const Operand& repeats, std::optional<int64_t> dim = {}) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;
  Tensor nonzero() const;
  Tensor masked_select(const Tensor& mask) const;
  Tensor masked_scatter(const Tensor& mask, const Tensor& source) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Operand& source) const;
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1) const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8) const;

  /// For Ramet's own use.
  detail::TensorImpl& impl() const {
    if (described().tape.load(std::memory_order_acquire) != nullptr) [[unlikely]]
      compute();
    return *impl_;
  }

 private:
  const detail::TensorImpl& described() const {
    if (!impl_) [[unlikely]]
      throw_undefined();
    return *impl_;
  }
  void compute() const;
  [[noreturn]] static void throw_undefined();
  void* typed_data(DType expected) const;
  Tensor on_host(DType dtype) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

/// An argument that may be a tensor or a plain number. It refers to the tensor, so never store one.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
};

/// Tensors by dotted name, in a fixed order: a module's parameters, a state dict, a file's contents.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

/// Whose count of in-place writes a shallow copy goes on with.
enum class VersionFrom : uint8_t { Source, Destination };

/// The only shallow copy: `destination` takes the sizes, strides, offset and options of `source` and shares
/// its storage. Neither elements nor autograd state are touched. An undefined `destination` becomes a new
/// tensor.
void copy_tensor_metadata(const Tensor& source, Tensor& destination, VersionFrom version);

/// Prints as PyTorch does, with the middle of a large tensor left out.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace ramet
