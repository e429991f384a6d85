#pragma once

// Bounds the time and the memory of a rendering. All that loops or allocates spends steps.

#include <cstddef>
#include <cstdint>

namespace ramet::data::jinja {

inline constexpr int64_t kMostSteps = 10'000'000;
inline constexpr size_t kLongestText = size_t{16} << 20;

/// While one lives, its thread may spend so many steps. Without one, spending is free.
class Budget {
 public:
  explicit Budget(int64_t steps);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  friend void spend(size_t steps);

  int64_t steps_;
  size_t left_;
  Budget* outer_;
};

// These throw an `InputError` past the limit.

void spend(size_t steps = 1);
/// For copying or searching.
void spend_on_bytes(size_t bytes);
void check_text_size(size_t bytes);

}  // namespace ramet::data::jinja
