#include <ramet/core/ops.h>
#include <ramet/optim/newton_schulz.h>

#include <algorithm>
#include <cmath>

namespace ramet::optim {
namespace {

/// Among elements whose norm is 1, a smaller one has no effect in float32.
constexpr double kNegligible = 1e-12;
/// How far the rounding errors of a float32 Gram matrix may grow, which allows five of the default steps.
constexpr double kMostGrowth = 3e5;

/// How many steps may run on the Gram matrix alone before it is computed from X again.
///
/// For an m × n matrix with m <= n, a step on X costs 4m²n + 2m³ operations, and a further one on the Gram
/// matrix 8m³. But each multiplies a small eigenvalue by a², also one that rounding has made negative.
int64_t steps_per_gram_matrix(const Tensor& x, double a) {
  const int64_t shorter = std::min(x.size(0), x.size(1));
  const int64_t longer = std::max(x.size(0), x.size(1));
  if (x.dtype() == kBFloat16 || 2 * longer <= 3 * shorter) return 1;
  const double growth = std::max(a * a, 2.0);
  return std::max<int64_t>(1, static_cast<int64_t>(std::log(kMostGrowth) / std::log(growth)));
}

Tensor normalized(const Tensor& matrix, double eps) {
  Tensor x = matrix / vector_norm(matrix).clamp(eps);
  if (x.dtype() != kFloat32) return x;
  if (x.is_cuda()) return x.to(kBFloat16);
  // The momentum of a dead unit decays into subnormal numbers, which many processors are slow to multiply.
  return x.masked_fill_(abs(x) < kNegligible, 0);
}

}  // namespace

Tensor orthogonalize(const Tensor& matrix, const std::array<double, 3>& coefficients, int64_t steps,
                     double eps) {
  // The result keeps the memory order, so that the caller adds it to a weight without a transposition.
  if (matrix.stride(0) < matrix.stride(1)) return orthogonalize(matrix.t(), coefficients, steps, eps).t();

  Tensor x = normalized(matrix, eps);
  const bool is_tall = x.size(0) > x.size(1);
  const Tensor constant = eye(x.size(is_tall ? 1 : 0), {matrix.dtype(), x.device()}).mul_(coefficients[0]);
  const auto polynomial = [&](const Tensor& gram) {
    return add(constant, gram, coefficients[1]).add_(matmul(gram, gram), coefficients[2]).to(gram.dtype());
  };

  const int64_t steps_per_gram = steps_per_gram_matrix(x, coefficients[0]);
  for (int64_t first = 0; first < steps; first += steps_per_gram) {
    Tensor gram = is_tall ? matmul(x.t(), x) : matmul(x, x.t());
    Tensor factor = polynomial(gram);
    Tensor all_factors = factor;
    for (int64_t step = first + 1; step < std::min(steps, first + steps_per_gram); ++step) {
      gram = matmul(matmul(factor, gram), factor);
      factor = polynomial(gram);
      all_factors = matmul(factor, all_factors);
    }
    x = is_tall ? matmul(x, all_factors.t()) : matmul(all_factors, x);
  }
  return x;
}

}  // namespace ramet::optim
