#pragma once

// What passes between `Optimizer` and its subclasses.

#include <ramet/core/kernels/update.h>
#include <ramet/optim/rule_optimizer.h>

#include <string_view>
#include <vector>

namespace ramet::detail {

/// The state that a group's options call for.
struct StateLayout {
  /// PyTorch's name for each slot of the rule; empty for one that is not used.
  std::array<std::string_view, functors::kUpdateSlots> names;
  double initial_value = 0;
  /// Whether rows outside a sparse gradient change too.
  bool moves_all_rows = false;
  /// If there is one, it declares the state and makes the update, and the members above are not used.
  std::shared_ptr<const AnyUpdateRule> rule = {};
};

/// The tensors of one group on one device.
struct UpdateBatch {
  Device device;
  std::vector<kernels::UpdateOperands> tensors;
};

}  // namespace ramet::detail
