#pragma once

// What the stand-in for cuDNN keeps behind a descriptor. It takes any attributes: that real cuDNN accepts the
// back end's graphs is for real_libraries_test.cpp to show.

#include <cudnn.h>

#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

#include "cuda/simulator/elements.h"

namespace ramet::simulator::dnn {

using Attribute = cudnnBackendAttributeName_t;

/// A value, since work on a stream may outlive the descriptors that it came from.
struct State {
  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<Attribute, std::vector<std::byte>> values = {};
  std::map<Attribute, std::vector<State>> parts = {};
  /// An execution plan owns the code of its kernels.
  std::shared_ptr<const void> code = {};

  /// Empty if it was never set.
  template <class T>
  std::vector<T> all(Attribute name) const {
    const auto found = values.find(name);
    if (found == values.end()) return {};
    std::vector<T> typed(found->second.size() / sizeof(T));
    std::memcpy(static_cast<void*>(typed.data()), found->second.data(), found->second.size());
    return typed;
  }
  template <class T>
  T get(Attribute name) const {
    return all<T>(name).at(0);
  }
  void set_bytes(Attribute name, const void* first, size_t count) {
    values[name].assign(static_cast<const std::byte*>(first), static_cast<const std::byte*>(first) + count);
  }
  template <class T>
  void set(Attribute name, const T& value) {
    set_bytes(name, &value, sizeof(T));
  }
  const State& part(Attribute name) const { return parts.at(name).at(0); }
};

struct TensorInfo {
  explicit TensorInfo(const State& tensor);

  int64_t id;
  DType dtype;
  std::vector<int64_t> sizes, strides;
  bool is_virtual, is_by_value;
};

/// How an engine falls short of the exact result.
enum class Flaw : uint8_t { None, Tf32, Nondeterministic, Wrong };

/// Runs the operations in the order given, in float64. `addresses` has the tensors that are not virtual.
void run_graph(const std::vector<State>& operations, const std::map<int64_t, void*>& addresses, Flaw flaw);

}  // namespace ramet::simulator::dnn
