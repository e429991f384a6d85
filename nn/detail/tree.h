#pragma once

// Turns modules' `fields` into lists.

#include <ramet/nn/module.h>

namespace ramet::nn {

struct MemberTensor {
  std::string name;
  Tensor tensor;
  Visitor::Role role;
};

/// The members that one module has, without the absent ones.
struct Members {
  std::vector<MemberTensor> tensors;
  std::vector<NamedModule> children;
};
Members members_of(const Module& module);

/// How to list what several paths lead to. No path visits a module twice, so cycles end either way.
enum class Listing : uint8_t { FirstName, EveryName };

std::vector<NamedModule> modules_of(const Module& root, Listing listing = Listing::FirstName);
std::vector<MemberTensor> tensors_of(const Module& root, Listing listing = Listing::FirstName);

}  // namespace ramet::nn
