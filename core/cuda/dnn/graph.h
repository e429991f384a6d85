#pragma once

#include <ramet/core/cuda/dnn/descriptor.h>
#include <ramet/core/dtype.h>

#include <optional>

namespace ramet::cuda::dnn {

/// Of every argument's first element, in bytes.
inline constexpr int64_t kAlignment = 16;

using Extents = std::array<int64_t, 4>;

struct Shape {
  Extents sizes{};
  Extents strides{};

  static Shape row_major(const Extents& sizes);
  /// With the last two dimensions swapped.
  Shape transposed() const;
  auto operator<=>(const Shape&) const = default;
};

/// A tensor in a graph.
struct Value {
  Descriptor descriptor;
  Shape shape;
};

/// For each batch entry, how much of a product counts. They are int32 [batch, 1, 1, 1].
struct ProductLengths {
  std::optional<Value> rows = {};
  std::optional<Value> columns = {};
  std::optional<Value> depth = {};
};

/// Operations on four-dimensional tensors, for cuDNN to find one engine for. They compute in float32.
/// Where `out` is optional, the default is a float32 temporary.
class Graph {
 public:
  /// Where a tensor that has an address is found when the graph runs.
  struct Binding {
    enum class Kind : uint8_t { Argument, Scratch, Constant };

    Kind kind;
    int64_t id;
    int64_t scratch_bytes = 0;
    uint32_t constant_bits = 0;
  };

  /// An input or output in device memory. They are passed to the plan in the order of these calls.
  Value argument(DType dtype, const Shape& shape);
  /// Row-major float32 memory that the plan provides.
  Value scratch(const Extents& sizes);
  Value constant(float value);
  Value constant(int32_t value);
  /// An intermediate result that need never reach memory.
  Value temporary(DType dtype, const Shape& shape);

  /// The result has the sizes of `x`, to which `others` are broadcast.
  Value pointwise(cudnnPointwiseMode_t mode, const Value& x, std::initializer_list<Value> others = {},
                  const std::optional<Value>& out = {});
  /// The same for a comparison or for integers: it computes in `dtype`, and gives it.
  Value pointwise_in(DType dtype, cudnnPointwiseMode_t mode, const Value& x, const Value& other);
  /// Each element's int32 index along an axis of `x`, computed in `precision`.
  Value index_along(int64_t axis, const Value& x, DType precision);
  /// Ones with `probability`, and else zeros.
  Value bernoulli(double probability, const Extents& sizes, const Value& seed, const Value& offset);
  /// Over the dimensions in which `out` is smaller; by default, the last.
  Value reduce(cudnnReduceTensorOp_t operation, const Value& x, const std::optional<Value>& out = {});
  Value matmul(const Value& a, const Value& b, const std::optional<Value>& out = {},
               const ProductLengths& lengths = {});
  Value transpose(const Value& x, DType dtype);
  /// Any other operation, not yet finalized.
  void add(Descriptor& operation) { operations_.push_back(operation.finalize()); }

  const std::vector<Descriptor>& operations() const { return operations_; }
  const std::vector<Binding>& bindings() const { return bindings_; }

 private:
  enum class Place : uint8_t { Device, Host, Nowhere };

  Value tensor(DType dtype, const Shape& shape, Place place);
  Value by_value(DType dtype, uint32_t bits);
  Value result(const std::optional<Value>& out, const Extents& sizes);
  Value apply(Descriptor& function, const Value& x, std::initializer_list<Value> others, const Value& out);

  int64_t last_id_ = 0;
  std::vector<Descriptor> operations_;
  std::vector<Binding> bindings_;
};

cudnnDataType_t data_type(DType dtype);

}  // namespace ramet::cuda::dnn
