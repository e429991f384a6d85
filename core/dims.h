#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace ramet {

/// A short list of integers held by value: sizes, strides, axes or a window.
class Dims {
 public:
  /// Also the most dimensions that a tensor can have.
  static constexpr size_t kCapacity = 12;

  Dims() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Dims(T only) : Dims({static_cast<int64_t>(only)}) {}
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<int64_t>& values) : Dims(std::span(values)) {}
  explicit Dims(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  static Dims filled(size_t count, int64_t value);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return begin() + size_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return begin() + size_; }
  int64_t& operator[](size_t i) { return values_[i]; }
  int64_t operator[](size_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }

  void push_back(int64_t value) {
    if (size_ == kCapacity) [[unlikely]]
      throw_too_many();
    values_[size_++] = value;
  }
  void insert(size_t position, int64_t value);
  void erase(size_t position);

  /// The entries in [first, last).
  Dims slice(size_t first, size_t last = kCapacity) const;
  int64_t product() const;
  std::vector<int64_t> vec() const { return {begin(), end()}; }
  /// "[2, 3]"
  std::string str() const;

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void throw_too_many();

  std::array<int64_t, kCapacity> values_{};
  size_t size_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace ramet
