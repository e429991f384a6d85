#pragma once

#include <ramet/nn/detail/tree.h>

#include <functional>
#include <unordered_map>

namespace ramet::nn {

/// Converts the members that are overlapping views of one another, such as a weight and its transpose, so
/// that they stay so. `convert` gets all the memory of such a group as one flat tensor. The results go by the
/// ids of the members; any other member has no entry.
std::unordered_map<const void*, Tensor> convert_overlapping(
    const std::vector<MemberTensor>& members, const std::function<Tensor(const Tensor&)>& convert);

}  // namespace ramet::nn
