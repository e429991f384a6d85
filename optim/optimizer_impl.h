#pragma once

#include <ramet/optim/optimizer.h>
#include <ramet/optim/parameter_state.h>

#include <algorithm>

namespace ramet::optim {

struct Optimizer::Impl {
  struct Group {
    std::vector<size_t> members;
    // Those of the step under way.
    detail::StateLayout layout = {};
    double lr = 0;
  };

  size_t group_of(size_t member) const {
    const auto holds = [&](const Group& group) { return std::ranges::binary_search(group.members, member); };
    return std::ranges::find_if(groups, holds) - groups.begin();
  }

  std::vector<Tensor> parameters;
  std::vector<ParameterState> states;
  std::vector<Group> groups = {Group{}};
  std::optional<double> max_grad_norm;
  /// A `ShardedOptimizer` has put this replica's slices in `states`.
  bool is_sharded = false;

  // Kept between steps for their capacity only.
  std::vector<ParameterState*> waiting;
  detail::UpdateBatch batch;
};

}  // namespace ramet::optim
