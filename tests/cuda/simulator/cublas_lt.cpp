// cuBLASLt's matrix product, as its manual describes it: D = epilogue(alpha op(A) op(B) + beta C).

#include "cuda/simulator/cublas_lt.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <optional>

#include "cuda/simulator/elements.h"
#include "cuda/simulator/machine.h"
#include "cuda/simulator/simulator.h"
#include "cuda/simulator/versions.h"

using namespace ramet;
using namespace ramet::simulator;
using namespace ramet::simulator::blas;

struct cublasLtContext {  // NOLINT(readability-identifier-naming)
  int device;
};

namespace {

/// It relies on all the alignment and workspace that it was promised.
struct Algorithm {
  Preference promised;
  uint32_t bias_alignment;
  bool tensor_cores;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

std::optional<DType> known_dtype(cudaDataType type) {
  switch (type) {
    case CUDA_R_16F: return kFloat16;
    case CUDA_R_16BF: return kBFloat16;
    case CUDA_R_32F: return kFloat32;
    case CUDA_R_64F: return kFloat64;
    default: return std::nullopt;
  }
}

/// op(X) as [batch, columns, rows].
struct View {
  DType dtype;
  std::array<int64_t, 3> sizes, strides;

  explicit View(const Layout& layout, int32_t operation = CUBLAS_OP_N)
      : dtype(known_dtype(layout.type).value()),
        sizes{layout.batch, layout.columns, layout.rows},
        strides{layout.batch_stride, layout.leading, 1} {
    if (operation == CUBLAS_OP_N) return;
    std::swap(sizes[1], sizes[2]);
    std::swap(strides[1], strides[2]);
  }

  int64_t rows() const { return sizes[2]; }
  int64_t columns() const { return sizes[1]; }
  Elements elements() const { return Elements::strided(dtype, sizes, strides); }
  bool lies_at(const void* address, uint32_t alignment, cudaStream_t stream) const {
    return is_multiple(address, alignment) &&
           is_device_memory(stream, address, bytes_spanned(dtype, sizes, strides));
  }
};

bool has_bias(const Operation& operation) { return (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }

bool uses_tf32(const Operation& operation) { return operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32; }

bool has_supported_types(const Operation& operation, const Layout& a, const Layout& b, const Layout& d) {
  if (!known_dtype(a.type) || a.type != b.type) return false;
  if (a.type == CUDA_R_64F)
    return d.type == a.type && operation.compute == CUBLAS_COMPUTE_64F && operation.scale == CUDA_R_64F;
  if (a.type == CUDA_R_16BF && capability_of(current_device()) < 80) return false;
  return (d.type == a.type || d.type == CUDA_R_32F) &&
         (operation.compute == CUBLAS_COMPUTE_32F || (uses_tf32(operation) && a.type == CUDA_R_32F)) &&
         operation.scale == CUDA_R_32F;
}

cublasStatus_t validate(cublasLtHandle_t handle, const Operation& operation, const Layout& a, const Layout& b,
                        const Layout& c, const Layout& d) {
  constexpr std::array<uint32_t, 4> kEpilogues = {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU,
                                                  CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS};
  constexpr int32_t kMaxBatch = 65535;
  if (handle == nullptr || handle->device != current_device()) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!has_supported_types(operation, a, b, d) || c.type != d.type || d.batch > kMaxBatch ||
      std::ranges::count(kEpilogues, operation.epilogue) == 0) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  for (const Layout& layout : {a, b, c, d}) {
    if (std::min(layout.rows, layout.columns) < 1 || layout.leading < layout.rows || layout.batch != d.batch)
      return CUBLAS_STATUS_INVALID_VALUE;
  }
  const View left(a, operation.transpose_a);
  const View right(b, operation.transpose_b);
  const bool fits = left.rows() == d.rows && right.columns() == d.columns && left.columns() == right.rows() &&
                    c.rows == d.rows && c.columns == d.columns;
  const bool results_overlap = d.batch > 1 && d.batch_stride < d.rows;
  return fits && !results_overlap ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

struct Product {
  Operation operation;
  View a, b, c, d;
  double alpha, beta;
  const void *a_data, *b_data, *c_data;
  void* d_data;
  bool is_wrong;

  void compute() const {
    const int64_t rows = d.rows();
    const int64_t columns = d.columns();
    const int64_t depth = a.columns();
    std::vector<double> left = a.elements().read(a_data);
    std::vector<double> right = b.elements().read(b_data);
    if (uses_tf32(operation)) {
      round_to_tf32(left);
      round_to_tf32(right);
    }
    std::vector<double> values(d.sizes[0] * rows * columns);
    for (int64_t i = 0; i < d.sizes[0]; ++i) {
      add_product(&values[i * rows * columns], &right[i * depth * columns], &left[i * rows * depth], columns,
                  rows, depth);
    }
    // With a beta of zero, C is not read.
    const std::vector<double> addend =
        beta != 0 ? c.elements().read(c_data) : std::vector<double>(values.size());
    const std::vector<double> bias = has_bias(operation)
                                         ? Elements::strided(d.dtype, {{rows}}, {{1}}).read(operation.bias)
                                         : std::vector<double>(rows);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = alpha * values[i] + beta * addend[i] + bias[i % rows];
      if ((operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && values[i] < 0) values[i] = 0;
    }
    if (is_wrong) values[values.size() / 2] += 1;
    d.elements().write(d_data, values);
  }
};

/// Once a test has made "cublasLt.result" fail, one element of every product is wrong.
bool gives_wrong_results() {
  static std::atomic<bool> broken = false;
  if (should_fail("cublasLt.result")) broken = true;
  return broken;
}

double scalar(const Operation& operation, const void* value) {
  return operation.scale == CUDA_R_64F ? *static_cast<const double*>(value)
                                       : *static_cast<const float*>(value);
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  if (should_fail(__func__)) return CUBLAS_STATUS_INTERNAL_ERROR;
  *handle = new cublasLtContext{current_device()};
  return CUBLAS_STATUS_SUCCESS;
}

// The manual lets the heuristic succeed and suggest nothing. It does that for an epilogue in float64, and
// when a test makes "cublasLt.suggestion" fail.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  if (should_fail(__func__)) return CUBLAS_STATUS_INTERNAL_ERROR;
  if (wanted < 1) return CUBLAS_STATUS_INVALID_VALUE;
  const Operation& operation = state_of(description);
  const cublasStatus_t status =
      validate(handle, operation, state_of(a), state_of(b), state_of(c), state_of(d));
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  // PyTorch's source notes this answer for one output with a bias.
  if (has_bias(operation) && state_of(d).rows == 1) return CUBLAS_STATUS_INVALID_VALUE;
  *count = 0;
  if (should_fail("cublasLt.suggestion") ||
      (operation.compute == CUBLAS_COMPUTE_64F && operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT)) {
    return CUBLAS_STATUS_SUCCESS;
  }
  // As on an H100, one for TF32 does not say that it has tensor cores.
  const Algorithm algorithm{
      state_of(preference), 1U << std::countr_zero(reinterpret_cast<uintptr_t>(operation.bias) | 256U),
      element_size(View(state_of(a)).dtype) == 2 && !should_fail("cublasLt.tensor_cores")};
  results[0] = {};
  results[0].workspaceSize = algorithm.promised.workspace_bytes;
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t* chosen,
                                                 cublasLtMatmulAlgoCapAttributes_t name, void* value,
                                                 size_t size, size_t* written) {
  if (name != CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS || size != sizeof(uint64_t))
    return CUBLAS_STATUS_INVALID_VALUE;
  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof(algorithm));
  *static_cast<uint64_t*>(value) =
      algorithm.tensor_cores ? CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA : CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
  *written = size;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a, const void* b_data,
                              cublasLtMatrixLayout_t b, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c, void* d_data, cublasLtMatrixLayout_t d,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  if (should_fail(__func__)) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Operation& operation = state_of(description);
  const cublasStatus_t status =
      validate(handle, operation, state_of(a), state_of(b), state_of(c), state_of(d));
  if (status != CUBLAS_STATUS_SUCCESS) return status;
  const Product product{operation,
                        View(state_of(a), operation.transpose_a),
                        View(state_of(b), operation.transpose_b),
                        View(state_of(c)),
                        View(state_of(d)),
                        scalar(operation, alpha),
                        scalar(operation, beta),
                        a_data,
                        b_data,
                        c_data,
                        d_data,
                        gives_wrong_results()};

  Algorithm algorithm{};
  std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof(algorithm));
  const Preference& promised = algorithm.promised;
  const bool in_place = product.a.lies_at(a_data, promised.alignment_a, stream) &&
                        product.b.lies_at(b_data, promised.alignment_b, stream) &&
                        product.c.lies_at(c_data, promised.alignment_c, stream) &&
                        product.d.lies_at(d_data, promised.alignment_d, stream);
  const bool bias_in_place =
      !has_bias(operation) || View(Layout{state_of(d).type, product.d.rows(), 1, product.d.rows()})
                                  .lies_at(operation.bias, algorithm.bias_alignment, stream);
  const bool has_workspace = workspace_bytes >= promised.workspace_bytes &&
                             (workspace_bytes == 0 || (is_multiple(workspace, 256) &&
                                                       is_device_memory(stream, workspace, workspace_bytes)));
  if (!in_place || !bias_in_place || !has_workspace) return CUBLAS_STATUS_INVALID_VALUE;
  return enqueue(stream, [product] { product.compute(); }) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                                          : CUBLAS_STATUS_EXECUTION_FAILED;
}
