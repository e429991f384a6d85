#pragma once

// cuDNN's back-end descriptors, with the types of their attributes worked out from C++'s.

#include <cudnn.h>

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace ramet::cuda::dnn {

/// Throws an `Error` with cuDNN's own reason unless `status` is a success.
void check_status(cudnnStatus_t status, std::string_view call);

// clang-format off
constexpr auto attribute_type(bool /*value*/) { return CUDNN_TYPE_BOOLEAN; }
constexpr auto attribute_type(char /*value*/) { return CUDNN_TYPE_CHAR; }
constexpr auto attribute_type(int64_t /*value*/) { return CUDNN_TYPE_INT64; }
constexpr auto attribute_type(float /*value*/) { return CUDNN_TYPE_FLOAT; }
constexpr auto attribute_type(double /*value*/) { return CUDNN_TYPE_DOUBLE; }
constexpr auto attribute_type(const void* /*value*/) { return CUDNN_TYPE_VOID_PTR; }
constexpr auto attribute_type(cudnnHandle_t /*value*/) { return CUDNN_TYPE_HANDLE; }
constexpr auto attribute_type(cudnnDataType_t /*value*/) { return CUDNN_TYPE_DATA_TYPE; }
constexpr auto attribute_type(cudnnConvolutionMode_t /*value*/) { return CUDNN_TYPE_CONVOLUTION_MODE; }
constexpr auto attribute_type(cudnnPointwiseMode_t /*value*/) { return CUDNN_TYPE_POINTWISE_MODE; }
constexpr auto attribute_type(cudnnReduceTensorOp_t /*value*/) { return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE; }
constexpr auto attribute_type(cudnnBackendHeurMode_t /*value*/) { return CUDNN_TYPE_HEUR_MODE; }
constexpr auto attribute_type(cudnnBackendNumericalNote_t /*value*/) { return CUDNN_TYPE_NUMERICAL_NOTE; }
constexpr auto attribute_type(cudnnBackendKnobType_t /*value*/) { return CUDNN_TYPE_KNOB_TYPE; }
constexpr auto attribute_type(cudnnRngDistribution_t /*value*/) { return CUDNN_TYPE_RNG_DISTRIBUTION; }
// clang-format on

/// A shared handle. It keeps alive the descriptors that it was given or was read from.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t raw() const { return state_->raw; }

  template <class T>
  Descriptor& set(Attribute name, T value) {
    return set_raw(name, attribute_type(value), 1, static_cast<const void*>(&value));
  }
  Descriptor& set(Attribute name, const Descriptor& value) { return set_descriptors(name, {&value, 1}); }
  template <class Range>
  Descriptor& set_all(Attribute name, const Range& values) {
    return set_raw(name, attribute_type(typename Range::value_type{}), std::ssize(values),
                   static_cast<const void*>(values.data()));
  }
  Descriptor& set_descriptors(Attribute name, std::span<const Descriptor> values);

  Descriptor& finalize();
  /// False if cuDNN does not support what is described. Any other failure is an error.
  bool try_finalize();

  /// At most `limit` values.
  template <class T>
  std::vector<T> get(Attribute name, int64_t limit = 1) const {
    std::vector<T> values(limit);
    values.resize(get_raw(name, attribute_type(T{}), limit, values.data()));
    return values;
  }
  int64_t count_descriptors(Attribute name) const;
  std::vector<Descriptor> get_descriptors(Attribute name, cudnnBackendDescriptorType_t type,
                                          int64_t limit = 1) const;

 private:
  struct State {
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<const State>> sources;

    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State();
  };

  Descriptor& set_raw(Attribute name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  int64_t get_raw(Attribute name, cudnnBackendAttributeType_t type, int64_t limit, void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace ramet::cuda::dnn

/// RAMET_CUDNN(cudnnFunction, arguments...): makes the call, and throws an `Error` that names it if it fails.
#define RAMET_CUDNN(function, ...) ::ramet::cuda::dnn::check_status(function(__VA_ARGS__), #function)
