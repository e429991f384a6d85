#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

/// Null for a subclass too, whose `forward` may differ.
template <class T>
const T* exactly(const Module* module) {
  return module != nullptr && typeid(*module) == typeid(T) ? static_cast<const T*>(module) : nullptr;
}

}  // namespace ramet::nn
