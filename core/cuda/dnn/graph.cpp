#include <ramet/core/check.h>
#include <ramet/core/cuda/dnn/graph.h>

#include <bit>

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
    case kInt64: return CUDNN_DATA_INT64;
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

Value Graph::by_value(DType dtype, uint32_t bits) {
  Value scalar = tensor(dtype, Shape::row_major({1, 1, 1, 1}), Place::Host);
  bindings_.push_back({.kind = Binding::Kind::Constant, .id = last_id_, .constant_bits = bits});
  return scalar;
}

Value Graph::constant(float value) { return by_value(kFloat32, std::bit_cast<uint32_t>(value)); }
Value Graph::constant(int32_t value) { return by_value(kInt32, std::bit_cast<uint32_t>(value)); }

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

Value Graph::pointwise_in(DType dtype, cudnnPointwiseMode_t mode, const Value& x, const Value& other) {
  Descriptor function = pointwise_function(mode, data_type(dtype));
  return apply(function, x, {other}, temporary(dtype, x.shape));
}

Value Graph::index_along(int64_t axis, const Value& x, DType precision) {
  return apply(pointwise_function(CUDNN_POINTWISE_GEN_INDEX, data_type(precision))
                   .set(CUDNN_ATTR_POINTWISE_AXIS, axis),
               x, {}, temporary(kInt32, x.shape));
}

Value Graph::bernoulli(double probability, const Extents& sizes, const Value& seed, const Value& offset) {
  Value y = result({}, sizes);
  add(Descriptor(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_RNG_DESC,
               Descriptor(CUDNN_BACKEND_RNG_DESCRIPTOR)
                   .set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                   .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, probability)
                   .finalize())
          .set(CUDNN_ATTR_OPERATION_RNG_SEED, seed.descriptor)
          .set(CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset.descriptor)
          .set(CUDNN_ATTR_OPERATION_RNG_YDESC, y.descriptor));
  return y;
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

Value Graph::matmul(const Value& a, const Value& b, const std::optional<Value>& out,
                    const ProductLengths& lengths) {
  const Extents& sizes = a.shape.sizes;
  Value c = result(out, {sizes[0], sizes[1], sizes[2], b.shape.sizes[3]});
  Descriptor operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  if (lengths.rows) operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, lengths.rows->descriptor);
  if (lengths.columns)
    operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, lengths.columns->descriptor);
  if (lengths.depth)
    operation.set(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, lengths.depth->descriptor);
  add(operation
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
