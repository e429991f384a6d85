#pragma once

// One matrix product in cuBLASLt's terms.

#include <cublasLt.h>
#include <ramet/core/kernels/matrix_layout.h>

#include <memory>
#include <string_view>

namespace ramet::cuda::blas {

/// Throws an `Error` unless `status` is a success.
void check_status(cublasStatus_t status, std::string_view call);

/// What NVIDIA recommends for Hopper and later.
inline constexpr size_t kWorkspaceBytes = size_t{32} << 20;

struct Matrices {
  kernels::MatrixLayout layout;
  uint32_t alignment;  // In bytes, of every line.

  auto operator<=>(const Matrices&) const = default;
};

/// out [rows, columns] = epilogue(a [rows, depth] @ b [depth, columns]), `batch` times. `out` is row-major.
/// This is everything that the choice of an algorithm depends on.
struct Problem {
  DType factor_dtype, out_dtype;
  int64_t batch, rows, columns, depth;
  Matrices a, b, out;
  cublasLtEpilogue_t epilogue;
  uint32_t bias_alignment;
  bool tf32 = false;

  auto operator<=>(const Problem&) const = default;
};

/// Device memory. The bias has the dtype of `out`.
struct Addresses {
  void* out;
  const void* a;
  const void* b;
  const void* bias;
};

/// The largest power of two, up to 256, that divides `bytes`.
uint32_t alignment_of(uintptr_t bytes);

/// Making one needs no GPU.
class Product {
 public:
  explicit Product(const Problem& problem);

  /// Takes the heuristic's first suggestion; false if it has none.
  bool choose_algorithm(cublasLtHandle_t handle, const Addresses& addresses);
  /// Whether that algorithm multiplies on the ordinary cores.
  bool lacks_tensor_cores() const { return lacks_tensor_cores_; }
  /// `workspace` has `kWorkspaceBytes`. With `accumulate`, what `out` holds is added before the epilogue.
  void run(cublasLtHandle_t handle, const Addresses& addresses, bool accumulate, void* workspace,
           cudaStream_t stream);

 private:
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

  static Owned<cublasLtMatrixLayout_t> describe(DType dtype, int64_t batch, int64_t rows, int64_t columns,
                                                const kernels::MatrixLayout& layout);
  static Owned<cublasLtMatmulDesc_t> describe_operation(const Problem& problem);
  static Owned<cublasLtMatmulPreference_t> describe_limits(const Problem& problem);
  void set_bias(const void* bias);

  bool wide_;
  bool tf32_;
  bool has_epilogue_;
  bool lacks_tensor_cores_ = false;
  Owned<cublasLtMatrixLayout_t> a_, b_, out_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatmulPreference_t> limits_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace ramet::cuda::blas

/// RAMET_CUBLAS(cublasLtFunction, arguments...): makes the call, and throws an `Error` that names it if it
/// fails.
#define RAMET_CUBLAS(function, ...) ::ramet::cuda::blas::check_status(function(__VA_ARGS__), #function)
