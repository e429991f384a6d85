// A list of tensors that tests/python/bridge.py works on through ctypes. A function returns null, or the
// message of its error.

#include <ramet/core/dlpack.h>
#include <ramet/core/ops.h>

#include <algorithm>
#include <utility>

namespace {

std::vector<ramet::Tensor> held_tensors;

template <class Action>
const char* error_of_running(const Action& action) {
  static std::string message;
  try {
    action();
    return nullptr;
  } catch (const ramet::Error& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

const char* bridge_clear() {
  return error_of_running([] { held_tensors.clear(); });
}

/// Adds a view with an offset and gaps: arange(24).view(4, 6).T[1:, ::2].
const char* bridge_make(const char* dtype) {
  return error_of_running([&] {
    const ramet::Tensor whole = ramet::arange(24).to(ramet::parse_dtype(dtype));
    held_tensors.push_back(whole.view({4, 6}).t().slice(0, 1).slice(1, 0, 4, 2));
  });
}

const char* bridge_borrow(void* managed, bool versioned) {
  return error_of_running([&] {
    held_tensors.push_back(versioned ? ramet::from_dlpack(static_cast<DLManagedTensorVersioned*>(managed))
                                     : ramet::from_dlpack(static_cast<DLManagedTensor*>(managed)));
  });
}

const char* bridge_lend(int number, bool versioned, void** managed) {
  return error_of_running([&] {
    const ramet::Tensor& tensor = held_tensors[number];
    *managed = versioned ? static_cast<void*>(ramet::to_dlpack(tensor)) : ramet::to_legacy_dlpack(tensor);
  });
}

const char* bridge_read(int number, double* values) {
  return error_of_running([&] { std::ranges::copy(held_tensors[number].to_vector<double>(), values); });
}

const char* bridge_fill(int number, int value) {
  return error_of_running([&] { held_tensors[number].fill_(value); });
}

/// Replaces the tensors with their einsum, and after it the gradients of the sum of its squares.
const char* bridge_einsum(const char* equation) {
  return error_of_running([&] {
    const std::vector<ramet::Tensor> operands = std::exchange(held_tensors, {});
    for (const ramet::Tensor& operand : operands) operand.set_requires_grad();
    const ramet::Tensor result = ramet::einsum(equation, operands);
    result.square().sum().backward();
    held_tensors.push_back(result.detach());
    for (const ramet::Tensor& operand : operands) held_tensors.push_back(operand.grad());
  });
}

}  // extern "C"
