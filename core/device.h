#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace ramet {

enum class DeviceType : uint8_t { CPU, CUDA, Meta };

inline constexpr DeviceType kCPU = DeviceType::CPU;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;
inline constexpr DeviceType kMeta = DeviceType::Meta;

/// Where a tensor lives. `cpu:0` (the same as `cpu`) and `cpu:1` are different devices that refuse to mix.
/// Tensors on `meta` have shapes and no memory.
class Device {
 public:
  static constexpr int kMaxIndex = 255;

  constexpr Device(DeviceType type = kCPU) : type_(type) {}
  Device(DeviceType type, int index);
  /// Parses "cpu", "cpu:N", "cuda", "cuda:N" or "meta"; anything else is an `InputError`.
  explicit Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_cuda() const { return type_ == kCUDA; }
  constexpr bool is_meta() const { return type_ == kMeta; }
  std::string str() const;

  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_;
  uint8_t index_ = 0;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// Where this thread's factories allocate when given no device: `cpu`, unless a `DeviceGuard` says otherwise.
Device default_device();

/// Whether the device multiplies bfloat16 matrices in hardware. Elsewhere bfloat16 works, but saves no time.
bool has_fast_bfloat16(Device device);

/// A line for people, such as "AMD EPYC (AVX2)".
std::string describe(Device device);

}  // namespace ramet
