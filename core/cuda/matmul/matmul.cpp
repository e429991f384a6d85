// Matrix products, through cuBLASLt.

#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/cuda/matmul/activations.h>
#include <ramet/core/cuda/matmul/matmul.h>
#include <ramet/core/cuda/matmul/product.h>
#include <ramet/core/cuda/matmul/tensor_cores.h>
#include <ramet/core/cuda/runtime/plan_cache.h>
#include <ramet/core/kernels/matmul.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

#include <algorithm>

namespace ramet::cuda {
namespace {

/// A batch goes into a grid's second or third dimension, which stop at 65,535.
constexpr int64_t kMaxBatch = 32768;
/// A product with a shorter side than this may do better without tensor cores.
constexpr int64_t kSideForTensorCores = 128;

/// Results repeat bit for bit only if no two streams share a workspace.
struct Blas {
  explicit Blas(Queue& queue) : plans(queue) {
    RAMET_CUBLAS(cublasLtCreate, &handle);
    RAMET_CUDA(cudaMalloc, &workspace, blas::kWorkspaceBytes);
  }

  cublasLtHandle_t handle = nullptr;
  void* workspace = nullptr;
  PlanCache<blas::Problem, blas::Product> plans;
};

uintptr_t bits_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

blas::Matrices describe(const Tensor& x, const kernels::MatrixLayout& layout) {
  const int64_t steps = (layout.line_stride | layout.batch_stride) * element_size(x.dtype());
  return {layout, blas::alignment_of(bits_of(x.data_ptr()) | static_cast<uintptr_t>(steps))};
}

kernels::MatrixLayout result_layout(const Tensor& out) {
  kernels::MatrixLayout layout = kernels::matrix_layout(out);
  if (!layout.row_major) layout = {true, 1, layout.batch_stride};  // A single column, without gaps.
  return layout;
}

void note_lost_tensor_cores(const Tensor& a, const Tensor& b) {
  if (expects_tensor_cores(a) && std::min({a.size(-2), a.size(-1), b.size(-1)}) >= kSideForTensorCores)
    warn_of_no_tensor_cores("cuBLASLt",
                            fmt::format("the {} product of {} and {}", a.dtype(), a.sizes(), b.sizes()));
}

/// False, with nothing done, if cuBLASLt has no algorithm. `bias` has the dtype of `out`.
bool try_product(const Tensor& out, const Tensor& a, const Tensor& b, Existing existing,
                 const Tensor& bias = {}, Activation activation = Activation::None) {
  if (supported_dtype(a) != a.dtype()) return false;
  Queue& queue = Queue::of(out.device());
  auto& library = queue.resource<Blas>();
  const blas::Addresses addresses{queue.use(out), queue.use(a), queue.use(b), queue.use(bias)};
  const bool relu = activation == Activation::Relu;
  const blas::Problem problem{.factor_dtype = a.dtype(),
                              .out_dtype = out.dtype(),
                              .batch = out.dim() == 3 ? out.size(0) : 1,
                              .rows = out.size(-2),
                              .columns = out.size(-1),
                              .depth = a.size(-1),
                              .a = describe(a, kernels::matrix_layout(a)),
                              .b = describe(b, kernels::matrix_layout(b)),
                              .out = describe(out, result_layout(out)),
                              .epilogue = bias.defined()
                                              ? (relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                                              : (relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT),
                              .bias_alignment = blas::alignment_of(bits_of(addresses.bias)),
                              .tf32 = uses_tf32(a)};
  blas::Product* product = library.plans.get(problem, [&] {
    std::optional<blas::Product> found(problem);
    if (!found->choose_algorithm(library.handle, addresses)) found.reset();
    return found;
  });
  if (product == nullptr) return false;
  if (product->lacks_tensor_cores()) note_lost_tensor_cores(a, b);
  product->run(library.handle, addresses, existing == Existing::Add, library.workspace, queue.stream());
  queue.submitted();
  return true;
}

bool is_long_batch(const Tensor& out) { return out.dim() == 3 && out.size(0) > kMaxBatch; }

/// The panels of a column-major `b` give columns of the result, and those of a row-major one terms of its
/// sums.
void multiply_in_panels(const Tensor& out, const Tensor& a, const Tensor& b, Existing existing) {
  const CompressedMatrix& matrix = *compressed_matrix(b);
  const int64_t step = panel_rows(matrix);
  const bool cuts_sums = !is_transposed_matrix(b) && step < matrix.rows;
  const Tensor sums = cuts_sums ? out.to(kFloat32) : out;
  for (int64_t first = 0; first < matrix.rows; first += step) {
    const Tensor panel = widen_panel(b, first, a.dtype());
    if (is_transposed_matrix(b)) {
      multiply(out.slice(1, first, first + step), a, panel, existing);
    } else {
      multiply(sums, a.slice(1, first, first + step), panel, first == 0 ? existing : Existing::Add);
    }
  }
  if (!sums.is_same(out)) out.copy_(sums);
}

/// `activation` is no GELU.
void affine(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, Activation activation) {
  if (is_compressed(b) && panel_rows(*compressed_matrix(b)) >= compressed_matrix(b)->rows)
    return affine(out, a, widen_panel(b, 0, a.dtype()), bias, activation);
  if (!bias.defined() && activation == Activation::None) return multiply(out, a, b);
  const Tensor row = bias.defined() ? Bf16WeightCache::convert(bias, out.dtype()) : bias;
  if (!is_long_batch(out) && !is_compressed(b) && try_product(out, a, b, Existing::Replace, row, activation))
    return;
  if (row.defined()) out.copy_(row);
  multiply(out, a, b, row.defined() ? Existing::Add : Existing::Replace);
  if (activation == Activation::Relu) out.relu_();
}

/// The aux is the GELU's input.
void matmul_with_aux(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias,
                     Activation activation, const Tensor& aux) {
  affine(aux.view(out.sizes()), a, b, bias, Activation::None);
  apply_gelu(out, aux, activation);
}

void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& bias, Activation activation) {
  if (activation == Activation::None || activation == Activation::Relu)
    return affine(out, a, b, bias, activation);
  matmul_with_aux(out, a, b, bias, activation, out);
}

void add_matmul(const Tensor& out, const Tensor& a, const Tensor& b) { multiply(out, a, b, Existing::Add); }

void matmul_activation_backward(const Tensor& out, const Tensor& a, const Tensor& b, const Tensor& grad_bias,
                                Activation activation, const Tensor& aux) {
  multiply(out, a, b);
  activation_backward(out, out, grad_bias, activation, aux);
}

RAMET_REGISTER_KERNEL(matmul, CUDA, matmul);
RAMET_REGISTER_KERNEL(add_matmul, CUDA, add_matmul);
RAMET_REGISTER_KERNEL(matmul_with_aux, CUDA, matmul_with_aux);
RAMET_REGISTER_KERNEL(activation_backward, CUDA, activation_backward);
RAMET_REGISTER_KERNEL(matmul_activation_backward, CUDA, matmul_activation_backward);

}  // namespace

void multiply(const Tensor& out, const Tensor& a, const Tensor& b, Existing existing) {
  if (is_compressed(b)) return multiply_in_panels(out, a, b, existing);
  if (is_long_batch(out)) {
    for (int64_t first = 0; first < out.size(0); first += kMaxBatch) {
      const int64_t last = first + kMaxBatch;
      multiply(out.slice(0, first, last), a.slice(0, first, last), b.slice(0, first, last), existing);
    }
    return;
  }
  if (try_product(out, a, b, existing)) return;

  RAMET_CHECK(element_size(a.dtype()) < element_size(kFloat32),
              "cuBLASLt has no algorithm for the {} product of {} and {} on {}", a.dtype(), a.sizes(),
              b.sizes(), out.device());
  note_lost_tensor_cores(a, b);
  const Tensor wide = out.to(kFloat32);
  multiply(wide, a.to(kFloat32), b.to(kFloat32), existing);
  if (!wide.is_same(out)) out.copy_(wide);
}

}  // namespace ramet::cuda
