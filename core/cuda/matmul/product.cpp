// cuBLASLt's epilogues need a column-major result, and a row-major matrix is its own transpose in
// column-major order. So it is asked for outᵀ = bᵀ aᵀ: its A is our b, and its B is our a.

#include <ramet/core/check.h>
#include <ramet/core/cuda/matmul/product.h>

#include <algorithm>
#include <bit>

namespace ramet::cuda::blas {
namespace {

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case kFloat16: return CUDA_R_16F;
    case kBFloat16: return CUDA_R_16BF;
    case kFloat32: return CUDA_R_32F;
    case kFloat64: return CUDA_R_64F;
    default: fail("cuBLASLt was given {}", dtype);
  }
}

// Callers spell out `T`, because each attribute has a fixed size.

template <class T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, std::type_identity_t<T> value) {
  RAMET_CUBLAS(cublasLtMatrixLayoutSetAttribute, layout, name, &value, sizeof(T));
}

template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  RAMET_CUBLAS(cublasLtMatmulDescSetAttribute, operation, name, static_cast<const void*>(&value), sizeof(T));
}

template <class T>
void set(cublasLtMatmulPreference_t limits, cublasLtMatmulPreferenceAttributes_t name,
         std::type_identity_t<T> value) {
  RAMET_CUBLAS(cublasLtMatmulPreferenceSetAttribute, limits, name, &value, sizeof(T));
}

/// What turns the matrix in memory into the transpose of the factor.
cublasOperation_t transposition(const Matrices& factor) {
  return factor.layout.row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
}

template <class Real>
constexpr std::array<Real, 2> kZeroAndOne = {0, 1};

}  // namespace

void check_status(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<OutOfMemoryError>("out of memory in {}", call);
  fail("{} failed: {} ({})", call, cublasLtGetStatusString(status), cublasLtGetStatusName(status));
}

uint32_t alignment_of(uintptr_t bytes) { return 1U << std::countr_zero(bytes | 256U); }

Product::Product(const Problem& problem)
    : wide_(problem.factor_dtype == kFloat64),
      tf32_(problem.tf32),
      has_epilogue_(problem.epilogue != CUBLASLT_EPILOGUE_DEFAULT),
      a_(describe(problem.factor_dtype, problem.batch, problem.rows, problem.depth, problem.a.layout)),
      b_(describe(problem.factor_dtype, problem.batch, problem.depth, problem.columns, problem.b.layout)),
      out_(describe(problem.out_dtype, problem.batch, problem.rows, problem.columns, problem.out.layout)),
      operation_(describe_operation(problem)),
      limits_(describe_limits(problem)) {}

auto Product::describe(DType dtype, int64_t batch, int64_t rows, int64_t columns,
                       const kernels::MatrixLayout& layout) -> Owned<cublasLtMatrixLayout_t> {
  RAMET_CHECK(std::max({batch, rows, columns, layout.line_stride}) <= INT32_MAX,
              "a matrix of {} rows and {} columns with a stride of {} is too large for cuBLASLt", rows,
              columns, layout.line_stride);
  if (layout.row_major) std::swap(rows, columns);
  cublasLtMatrixLayout_t raw = nullptr;
  RAMET_CUBLAS(cublasLtMatrixLayoutCreate, &raw, data_type(dtype), rows, columns, layout.line_stride);
  Owned<cublasLtMatrixLayout_t> matrices(raw, cublasLtMatrixLayoutDestroy);
  if (batch > 1) {
    set<int32_t>(raw, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
    set<int64_t>(raw, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
  }
  return matrices;
}

auto Product::describe_operation(const Problem& problem) -> Owned<cublasLtMatmulDesc_t> {
  const bool wide = problem.factor_dtype == kFloat64;
  cublasLtMatmulDesc_t raw = nullptr;
  const cublasComputeType_t narrow = problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  RAMET_CUBLAS(cublasLtMatmulDescCreate, &raw, wide ? CUBLAS_COMPUTE_64F : narrow,
               wide ? CUDA_R_64F : CUDA_R_32F);
  Owned<cublasLtMatmulDesc_t> operation(raw, cublasLtMatmulDescDestroy);
  set<int32_t>(raw, CUBLASLT_MATMUL_DESC_TRANSA, transposition(problem.b));
  set<int32_t>(raw, CUBLASLT_MATMUL_DESC_TRANSB, transposition(problem.a));
  set<uint32_t>(raw, CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
  return operation;
}

auto Product::describe_limits(const Problem& problem) -> Owned<cublasLtMatmulPreference_t> {
  cublasLtMatmulPreference_t raw = nullptr;
  RAMET_CUBLAS(cublasLtMatmulPreferenceCreate, &raw);
  Owned<cublasLtMatmulPreference_t> limits(raw, cublasLtMatmulPreferenceDestroy);
  set<uint64_t>(raw, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  set<uint32_t>(raw, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b.alignment);
  set<uint32_t>(raw, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a.alignment);
  set<uint32_t>(raw, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out.alignment);
  set<uint32_t>(raw, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out.alignment);
  // The other ways to split a sum round its parts to the dtype of the result.
  if (element_size(problem.out_dtype) < element_size(kFloat32))
    set<uint32_t>(raw, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  return limits;
}

void Product::set_bias(const void* bias) {
  if (bias != nullptr) set<const void*>(operation_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
}

bool Product::choose_algorithm(cublasLtHandle_t handle, const Addresses& addresses) {
  set_bias(addresses.bias);  // The heuristic reads the bias's alignment from its address.
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle, operation_.get(), b_.get(), a_.get(), out_.get(), out_.get(), limits_.get(), 1, &best, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH) return false;
  // It refuses an epilogue in this way for some shapes, such as a single output with a bias.
  if (status == CUBLAS_STATUS_INVALID_VALUE && has_epilogue_) return false;
  check_status(status, "cublasLtMatmulAlgoGetHeuristic");
  if (count == 0 || best.state != CUBLAS_STATUS_SUCCESS) return false;
  algorithm_ = best.algo;
  // An H100's algorithm for TF32 describes itself as one for the ordinary cores, though it is five times as
  // fast.
  if (tf32_) return true;
  // This only decides on a warning, so an algorithm that does not say is taken to have them.
  uint64_t flags = 0;
  size_t written = 0;
  static_cast<void>(cublasLtMatmulAlgoCapGetAttribute(&algorithm_, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS,
                                                      &flags, sizeof(flags), &written));
  lacks_tensor_cores_ =
      (flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_OP_TYPE_MASK) == CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA;
  return true;
}

void Product::run(cublasLtHandle_t handle, const Addresses& addresses, bool accumulate, void* workspace,
                  cudaStream_t stream) {
  const auto factor = [&](bool one) -> const void* {
    if (wide_) return &kZeroAndOne<double>[one];
    return &kZeroAndOne<float>[one];
  };
  set_bias(addresses.bias);
  RAMET_CUBLAS(cublasLtMatmul, handle, operation_.get(), factor(true), addresses.b, b_.get(), addresses.a,
               a_.get(), factor(accumulate), addresses.out, out_.get(), addresses.out, out_.get(),
               &algorithm_, workspace, kWorkspaceBytes, stream);
}

}  // namespace ramet::cuda::blas
