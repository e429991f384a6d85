// What each operation of a cuDNN graph computes, from its manual.

#include <ramet/core/kernels/philox.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/simulator/cudnn_state.h"

namespace ramet::simulator::dnn {
namespace {

using Index = std::array<int64_t, 4>;

/// In logical order.
struct Array {
  Index sizes;
  std::vector<double> values;

  explicit Array(const std::vector<int64_t>& extents, double fill = 0)
      : sizes{extents.at(0), extents.at(1), extents.at(2), extents.at(3)},
        values(sizes[0] * sizes[1] * sizes[2] * sizes[3], fill) {}

  /// The element that covers `index` of an array of `larger` sizes: a broadcast, or a group of heads.
  int64_t covering(const Index& index, const Index& larger) const {
    int64_t offset = 0;
    for (size_t dim = 0; dim < 4; ++dim) {
      const int64_t size = sizes[dim];
      offset = offset * size + (size == larger[dim] ? index[dim] : index[dim] * size / larger[dim]);
    }
    return offset;
  }
  double& at(int64_t a, int64_t b, int64_t c, int64_t d) {
    return values[((a * sizes[1] + b) * sizes[2] + c) * sizes[3] + d];
  }
};

template <class Body>
void for_each_index(const Index& sizes, const Body& body) {
  for (int64_t a = 0, offset = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        for (int64_t d = 0; d < sizes[3]; ++d) body(Index{a, b, c, d}, offset++);
      }
    }
  }
}

double pointwise(cudnnPointwiseMode_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return x > b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_LT: return x < b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: throw std::logic_error("the stand-in for cuDNN lacks a pointwise mode");
  }
}

class Interpreter {
 public:
  Interpreter(const std::map<int64_t, void*>& addresses, Flaw flaw) : addresses_(addresses), flaw_(flaw) {}

  void run(const State& operation) {
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return convolve(
            operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            2);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return convolve(
            operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
            0);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return convolve(
            operation, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
            1);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return multiply(operation);
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return map(operation);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduce(operation);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape(operation);
      case CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR: return draw(operation);
      default: throw std::logic_error("the stand-in for cuDNN lacks an operation");
    }
  }

 private:
  Array& input(const State& tensor) {
    const TensorInfo info(tensor);
    const auto [entry, is_new] = arrays_.try_emplace(info.id, info.sizes);
    if (!is_new) return entry->second;
    std::vector<double>& values = entry->second.values;
    values = Elements::strided(info.dtype, info.sizes, info.strides).read(addresses_.at(info.id));
    if (flaw_ == Flaw::Tf32 && info.dtype == kFloat32) round_to_tf32(values);
    return entry->second;
  }

  void output(const State& tensor, Array array) {
    const TensorInfo info(tensor);
    if (flaw_ == Flaw::Nondeterministic) {
      static int runs = 0;  // One lock covers all work on devices.
      const double drift = 1 + 0x1p-22 * (++runs % 4);
      for (double& value : array.values) value *= drift;
    }
    if (flaw_ == Flaw::Wrong && !info.is_virtual) array.values.back() += 1;
    if (!info.is_virtual)
      Elements::strided(info.dtype, info.sizes, info.strides).write(addresses_.at(info.id), array.values);
    arrays_.insert_or_assign(info.id, std::move(array));
  }

  /// `tensors` are x, the weight and y. Each is the sum of the products of the other two.
  void convolve(const State& operation, Attribute settings_name, const std::array<Attribute, 3>& tensors,
                size_t result) {
    const State& settings = operation.part(settings_name);
    const auto stride = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    const auto padding = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    const auto dilation = settings.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    if (settings.get<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION)
      throw std::logic_error("the stand-in for cuDNN does not flip kernels");
    Array sums(TensorInfo(operation.part(tensors[result])).sizes);
    const auto array = [&](size_t i) -> Array& {
      return i == result ? sums : input(operation.part(tensors[i]));
    };
    Array& x = array(0);
    Array& weight = array(1);
    Array& y = array(2);
    const int64_t group_filters = weight.sizes[0] / (x.sizes[1] / weight.sizes[1]);

    for_each_index(weight.sizes, [&](const Index& tap, int64_t tap_offset) {
      double& w = weight.values[tap_offset];
      const int64_t channel = tap[0] / group_filters * weight.sizes[1] + tap[1];
      for_each_index({y.sizes[0], 1, y.sizes[2], y.sizes[3]}, [&](const Index& at, int64_t /*offset*/) {
        const int64_t row = at[2] * stride[0] - padding[0] + tap[2] * dilation[0];
        const int64_t column = at[3] * stride[1] - padding[1] + tap[3] * dilation[1];
        if (row < 0 || row >= x.sizes[2] || column < 0 || column >= x.sizes[3]) return;
        double& in = x.at(at[0], channel, row, column);
        double& out = y.at(at[0], tap[0], at[2], at[3]);
        result == 0 ? in += out* w : result == 1 ? w += out* in : out += in * w;
      });
    });
    output(operation.part(tensors[result]), std::move(sums));
  }

  void multiply(const State& operation) {
    Array& a = input(operation.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
    Array& b = input(operation.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
    const State& result = operation.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    Array c(TensorInfo(result).sizes);
    for_each_index({c.sizes[0], c.sizes[1], 1, 1}, [&](const Index& at, int64_t /*offset*/) {
      const auto length = [&](Attribute name, int64_t whole) {
        if (!operation.parts.contains(name)) return whole;
        const auto own = static_cast<int64_t>(input(operation.part(name)).values.at(at[0]));
        if (own < 1 || own > whole) throw std::logic_error("a length lies outside its tensor");
        return own;
      };
      const int64_t rows = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, c.sizes[2]);
      const int64_t columns = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, c.sizes[3]);
      const int64_t depth = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, a.sizes[3]);
      for (int64_t row = 0; row < c.sizes[2]; ++row) {
        double* sums = &c.at(at[0], at[1], row, 0);
        add_product(sums, &a.values[a.covering(at, c.sizes) + row * a.sizes[3]],
                    &b.values[b.covering(at, c.sizes)], 1, c.sizes[3], depth);
        // What lies beyond the lengths is not defined.
        std::fill(sums + (row < rows ? columns : 0), sums + c.sizes[3], std::nan(""));
      }
    });
    output(result, std::move(c));
  }

  /// As in cuDNN, an element's draw depends on its place within this tensor.
  void draw(const State& operation) {
    const auto word = [&](Attribute name) {
      return *static_cast<const uint64_t*>(addresses_.at(TensorInfo(operation.part(name)).id));
    };
    const uint64_t seed = word(CUDNN_ATTR_OPERATION_RNG_SEED);
    const uint64_t offset = word(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC);
    const auto probability =
        operation.part(CUDNN_ATTR_OPERATION_RNG_DESC).get<double>(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY);
    const State& result = operation.part(CUDNN_ATTR_OPERATION_RNG_YDESC);
    Array y(TensorInfo(result).sizes);
    for (size_t i = 0; i < y.values.size(); ++i)
      y.values[i] = philox(seed, offset, i).words[0] < probability * 0x1p32 ? 1 : 0;
    output(result, std::move(y));
  }

  void map(const State& operation) {
    const State& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const auto axis = function.all<int64_t>(CUDNN_ATTR_POINTWISE_AXIS);
    const Array& x = input(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
    const auto other = [&](Attribute name) -> const Array& {
      return operation.parts.contains(name) ? input(operation.part(name)) : x;
    };
    const Array& b = other(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    const Array& t = other(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    const State& result = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    Array y(TensorInfo(result).sizes);
    for_each_index(y.sizes, [&](const Index& at, int64_t offset) {
      const auto of = [&](const Array& array) { return array.values[array.covering(at, y.sizes)]; };
      y.values[offset] = mode == CUDNN_POINTWISE_GEN_INDEX ? static_cast<double>(at.at(axis.at(0)))
                                                           : pointwise(mode, of(x), of(b), of(t));
    });
    output(result, std::move(y));
  }

  void reduce(const State& operation) {
    const auto kind = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                          .get<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
    const bool sums = kind == CUDNN_REDUCE_TENSOR_ADD;
    if (!sums && kind != CUDNN_REDUCE_TENSOR_MAX)
      throw std::logic_error("the stand-in for cuDNN lacks a reduction");
    const Array& x = input(operation.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
    const State& result = operation.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    Array y(TensorInfo(result).sizes, sums ? 0 : -HUGE_VAL);
    for_each_index(x.sizes, [&](const Index& at, int64_t offset) {
      double& total = y.values[y.covering(at, x.sizes)];
      total = sums ? total + x.values[offset] : std::max(total, x.values[offset]);
    });
    output(result, std::move(y));
  }

  /// The same memory under other sizes and strides.
  void reshape(const State& operation) {
    const State& source = operation.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
    const State& result = operation.part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    const TensorInfo from(source);
    const TensorInfo to(result);
    std::vector<double> memory(bytes_spanned(kFloat64, from.sizes, from.strides) / sizeof(double));
    Elements::strided(kFloat64, from.sizes, from.strides).write(memory.data(), input(source).values);
    Array y(to.sizes);
    y.values = Elements::strided(kFloat64, to.sizes, to.strides).read(memory.data());
    output(result, std::move(y));
  }

  const std::map<int64_t, void*>& addresses_;
  Flaw flaw_;
  std::map<int64_t, Array> arrays_;
};

}  // namespace

void run_graph(const std::vector<State>& operations, const std::map<int64_t, void*>& addresses, Flaw flaw) {
  Interpreter interpreter(addresses, flaw);
  for (const State& operation : operations) interpreter.run(operation);
}

}  // namespace ramet::simulator::dnn
