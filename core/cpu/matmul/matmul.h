#pragma once

// The three ways to multiply matrices of 32 bits or fewer. matmul.cpp chooses between them.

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

/// The same for a few rows and a large `b` whose columns lie along the depth, as a linear layer's weights do.
/// False, with nothing done, for any other product.
bool thin_matmul(const Product& product, const Epilogue& epilogue);

/// False, with nothing done, if oneDNN has no fast code for these bfloat16 factors.
bool onednn_matmul(const Product& product);

}  // namespace ramet::cpu
