#pragma once

// Messages between replicas. All run the same build on the same kind of processor, so bytes travel as they
// are.

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace ramet::distributed {

template <class T>
  requires std::is_trivially_copyable_v<T>
std::string pack(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// Value number `index` of a message that starts with values of `T`.
template <class T>
T unpack(std::string_view message, size_t index = 0) {
  T value{};
  message.copy(reinterpret_cast<char*>(&value), sizeof(T), index * sizeof(T));
  return value;
}

/// Removes a packed value from the start of `message`.
template <class T>
T take(std::string_view& message) {
  const T value = unpack<T>(message);
  message.remove_prefix(sizeof(T));
  return value;
}

/// Text that `take_text` can find the end of.
inline std::string pack_text(std::string_view text) { return pack(text.size()).append(text); }

/// Removes it from the start of `message`.
inline std::string_view take_text(std::string_view& message) {
  const std::string_view text = message.substr(sizeof(size_t), unpack<size_t>(message));
  message.remove_prefix(sizeof(size_t) + text.size());
  return text;
}

}  // namespace ramet::distributed
