#pragma once

#include <ramet/core/guards.h>

namespace ramet {

class Allocator;

/// A scope on this thread for rounds of work, such as a forward with its backward, that allocate the same
/// tensors in other sizes each time. The cache would keep a set of blocks for every size. Here the largest
/// round so far starts from an empty cache, and smaller ones borrow its blocks.
class [[nodiscard]] VaryingSizesGuard {
 public:
  /// `largest_scale` starts at 0, and lasts for as long as such rounds follow each other.
  explicit VaryingSizesGuard(int64_t& largest_scale);

  /// Starts a round on `device`, whose tensors grow with `scale`. Outside a guard it does nothing.
  static void start_round(Device device, int64_t scale);

 private:
  friend class Allocator;

  int64_t& largest_scale_;
  const Allocator* lender_ = nullptr;
  detail::ScopedValue<VaryingSizesGuard*> current_;
};

}  // namespace ramet
