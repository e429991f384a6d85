#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

/// An audit copies each module's plain members, which is too slow for a loop that lists parameters every
/// step.
enum class Audit : uint8_t { NewModules, AllModules };

/// Fails, naming the class, if a module of the tree has something to train or to save that no `fields` in the
/// tree names as such. If `result`, the list that the caller returns, is itself a member of `root`, then
/// `root` is still being constructed and cannot be copied, so the audit is left for later.
void audit_fields(const Module& root, Audit audit, const void* result = nullptr);

}  // namespace ramet::nn
