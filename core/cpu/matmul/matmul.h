#pragma once

// The two ways to multiply matrices of 32 bits or fewer. matmul.cpp chooses between them.

#include <ramet/core/cpu/matmul/epilogue.h>

namespace ramet::cpu {

/// out = a @ b + bias, or out += a @ b, with the tensors of kernels/matmul.h.
struct Product {
  const Tensor& out;
  const Tensor& a;
  const Tensor& b;
  const Tensor& bias;
  bool accumulates = false;
};

/// Our own, for float32 and bfloat16 factors; only a float32 `out` accumulates. It runs `epilogue` on each
/// few rows while they are in the first cache. The order of its sums depends on the depth alone.
void packed_matmul(const Product& product, const Epilogue& epilogue);

/// False, with nothing done, if oneDNN has no fast code for these bfloat16 factors.
bool onednn_matmul(const Product& product);

}  // namespace ramet::cpu
