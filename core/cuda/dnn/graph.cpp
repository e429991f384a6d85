#include <ramet/core/check.h>
#include <ramet/core/cuda/dnn/graph.h>

namespace ramet::cuda::dnn {
namespace {

Descriptor pointwise_function(cudnnPointwiseMode_t mode, cudnnDataType_t precision = CUDNN_DATA_FLOAT) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, precision);
}

}  // namespace

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case kBool: return CUDNN_DATA_BOOLEAN;
    case kInt32: return CUDNN_DATA_INT32;
    case kFloat16: return CUDNN_DATA_HALF;
    case kBFloat16: return CUDNN_DATA_BFLOAT16;
    case kFloat32: return CUDNN_DATA_FLOAT;
    case kFloat64: return CUDNN_DATA_DOUBLE;
    default: fail("a cuDNN graph was given {}", dtype);
  }
}

Shape Shape::row_major(const Extents& sizes) {
  return {sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}};
}

Shape Shape::transposed() const {
  return {{sizes[0], sizes[1], sizes[3], sizes[2]}, {strides[0], strides[1], strides[3], strides[2]}};
}

Value Graph::tensor(DType dtype, const Shape& shape, Place place) {
  return {Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(dtype))
              .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, shape.sizes)
              .set_all(CUDNN_ATTR_TENSOR_STRIDES, shape.strides)
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, place == Place::Nowhere)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, place == Place::Host)
              .finalize(),
          shape};
}

Value Graph::argument(DType dtype, const Shape& shape) {
  Value value = tensor(dtype, shape, Place::Device);
  bindings_.push_back({.kind = Binding::Kind::Argument, .id = last_id_});
  return value;
}

Value Graph::scratch(const Extents& sizes) {
  Value value = tensor(kFloat32, Shape::row_major(sizes), Place::Device);
  const int64_t bytes = sizes[0] * value.shape.strides[0] * element_size(kFloat32);
  bindings_.push_back({.kind = Binding::Kind::Scratch, .id = last_id_, .scratch_bytes = bytes});
  return value;
}

Value Graph::constant(float value) {
  Value scalar = tensor(kFloat32, Shape::row_major({1, 1, 1, 1}), Place::Host);
  bindings_.push_back({.kind = Binding::Kind::Constant, .id = last_id_, .constant = value});
  return scalar;
}

Value Graph::temporary(DType dtype, const Shape& shape) { return tensor(dtype, shape, Place::Nowhere); }

Value Graph::result(const std::optional<Value>& out, const Extents& sizes) {
  return out ? *out : temporary(kFloat32, Shape::row_major(sizes));
}

Value Graph::apply(Descriptor& function, const Value& x, std::initializer_list<Value> others,
                   const Value& out) {
  constexpr std::array kOthers = {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  for (size_t i = 0; i < others.size(); ++i) operation.set(kOthers.at(i), std::data(others)[i].descriptor);
  add(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize())
          .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out.descriptor)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1.0F)
          .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1.0F));
  return out;
}

Value Graph::pointwise(cudnnPointwiseMode_t mode, const Value& x, std::initializer_list<Value> others,
                       const std::optional<Value>& out) {
  Descriptor function = pointwise_function(mode);
  return apply(function, x, others, result(out, x.shape.sizes));
}

Value Graph::lower_triangle(const Value& x) {
  const auto index_along = [&](int64_t axis) {
    return apply(pointwise_function(CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, axis), x, {},
                 temporary(kInt32, x.shape));
  };
  const Value row = index_along(2);
  const Value column = index_along(3);
  Descriptor at_least = pointwise_function(CUDNN_POINTWISE_CMP_GE, CUDNN_DATA_BOOLEAN);
  return apply(at_least, row, {column}, temporary(kBool, x.shape));
}

Value Graph::reduce(cudnnReduceTensorOp_t operation, const Value& x, const std::optional<Value>& out) {
  const Extents& sizes = x.shape.sizes;
  Value y = result(out, {sizes[0], sizes[1], sizes[2], 1});
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                                        .set(CUDNN_ATTR_REDUCTION_OPERATOR, operation)
                                                        .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                                                        .finalize())
          .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y.descriptor));
  return y;
}

Value Graph::matmul(const Value& a, const Value& b, const std::optional<Value>& out) {
  const Extents& sizes = a.shape.sizes;
  Value c = result(out, {sizes[0], sizes[1], sizes[2], b.shape.sizes[3]});
  add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                                     .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                                                     .finalize())
          .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
          .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
          .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, c.descriptor));
  return c;
}

Value Graph::transpose(const Value& x, DType dtype) {
  Value y = temporary(dtype, x.shape.transposed());
  add(Descriptor(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
          .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y.descriptor));
  return y;
}

}  // namespace ramet::cuda::dnn
