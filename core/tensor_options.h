#pragma once

#include <ramet/core/device.h>
#include <ramet/core/dtype.h>

#include <optional>

namespace ramet {

enum class Layout : uint8_t { Strided, Sparse };
inline constexpr Layout kStrided = Layout::Strided;
inline constexpr Layout kSparse = Layout::Sparse;

/// The order of elements in memory. Sizes stay logical: a channels-last image is still indexed as NCHW.
enum class MemoryFormat : uint8_t { Contiguous, ChannelsLast };

/// What a factory makes. Setters return a changed copy: `TensorOptions(kFloat64).device("cpu:1")`.
/// What is left unset takes the factory's default: as a rule float32, strided, on `default_device()`.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType type) : device_(type) {}
  TensorOptions(Layout layout) : layout_(layout) {}
  TensorOptions(DType dtype, Device device, Layout layout = kStrided)
      : dtype_(dtype), device_(device), layout_(layout) {}

  [[nodiscard]] TensorOptions dtype(DType value) const { return with(&TensorOptions::dtype_, value); }
  [[nodiscard]] TensorOptions device(Device value) const { return with(&TensorOptions::device_, value); }
  [[nodiscard]] TensorOptions layout(Layout value) const { return with(&TensorOptions::layout_, value); }
  [[nodiscard]] TensorOptions requires_grad(bool value) const {
    return with(&TensorOptions::requires_grad_, value);
  }

  DType dtype() const { return dtype_.value_or(kFloat32); }
  Device device() const { return device_ ? *device_ : default_device(); }
  Layout layout() const { return layout_; }
  bool requires_grad() const { return requires_grad_; }
  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }

  friend bool operator==(const TensorOptions&, const TensorOptions&) = default;

 private:
  template <class Field, class Value>
  TensorOptions with(Field TensorOptions::* field, Value value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  std::optional<DType> dtype_;
  std::optional<Device> device_;
  Layout layout_ = kStrided;
  bool requires_grad_ = false;
};

}  // namespace ramet
