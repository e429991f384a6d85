#pragma once

// What the stand-in for cuBLASLt keeps behind its handles. The defaults are those of cublasLt.h.

#include <cublasLt.h>

#include <cstdint>

namespace ramet::simulator::blas {

/// Column-major.
struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignment_a = 256, alignment_b = 256, alignment_c = 256, alignment_d = 256;
};

inline Layout& state_of(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<Layout*>(handle); }
inline Operation& state_of(cublasLtMatmulDesc_t handle) { return *reinterpret_cast<Operation*>(handle); }
inline Preference& state_of(cublasLtMatmulPreference_t handle) {
  return *reinterpret_cast<Preference*>(handle);
}

}  // namespace ramet::simulator::blas
