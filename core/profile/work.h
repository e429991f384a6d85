#pragma once

// What one call of a kernel asks of the machine. `operands` are the tensors among its arguments, in order.

#include <ramet/core/tensor.h>

#include <span>
#include <string_view>

namespace ramet::profile {

/// Of products, convolutions and attention, by the textbook algorithm and with masked scores included, as
/// PyTorch counts. Any other kernel has 0.
int64_t flops_of(std::string_view kernel, std::span<const Tensor> operands);

/// The least traffic: an element that is broadcast, or both read and written, counts once.
int64_t bytes_of(std::span<const Tensor> operands);

}  // namespace ramet::profile
