// tests/python/test_rule_optimizers.py compares whole runs with PyTorch.

#include <ramet/optim/newton_schulz.h>

#include <cmath>

#include "optim/fixtures.h"

namespace ramet::optim {
namespace {

/// Rows of the discrete cosine transform, which are orthonormal.
Tensor cosine_rows(int64_t rows, int64_t columns) {
  const Tensor angles = arange(1, rows + 1, kFloat64).unsqueeze(1) * (arange(columns, kFloat64) + 0.5);
  return cos(angles * (std::acos(-1.0) / columns)) * std::sqrt(2.0 / columns);
}

TEST(NewtonSchulz, MapsEachSingularValueByThePolynomial) {
  const auto [a, b, c] = MuonOptions().ns_coefficients;
  // These span five orders of magnitude, and the matrices have a null space besides.
  const Tensor values = pow(10.0, linspace(0, -5, 24, kFloat64));
  for (const auto& [rows, columns] : {std::pair{32, 32}, {32, 128}, {128, 32}}) {
    const auto matrix_with = [&, rows = rows, columns = columns](const Tensor& diagonal) {
      return matmul(cosine_rows(24, rows).t() * diagonal, cosine_rows(24, columns));
    };
    for (const int64_t steps : {0, 1, 5, 7}) {
      Tensor mapped = values / vector_norm(values);
      for (int64_t step = 0; step < steps; ++step)
        mapped = a * mapped + b * pow(mapped, 3) + c * pow(mapped, 5);
      const Tensor matrix = matrix_with(values);
      EXPECT_CLOSE(orthogonalize(matrix, {a, b, c}, steps, 1e-7), matrix_with(mapped), 1e-9);
      EXPECT_CLOSE(orthogonalize(matrix.t(), {a, b, c}, steps, 1e-7), matrix_with(mapped).t(), 1e-9);
      EXPECT_CLOSE(orthogonalize(matrix.to(kFloat32), {a, b, c}, steps, 1e-7), matrix_with(mapped), 3e-3);
    }
  }
}

TEST(NewtonSchulz, StaysBoundedForAMatrixOfRankOneAfterManySteps) {
  const Tensor matrix = matmul(randn({64, 1}), randn({1, 256}));
  for (const int64_t steps : {5, 10, 99}) {
    // No singular value of the iteration exceeds 1.21.
    const Tensor x = orthogonalize(matrix, MuonOptions().ns_coefficients, steps, 1e-7);
    EXPECT_LT(vector_norm(x).item<double>(), 1.21 * std::sqrt(64.0)) << steps;
  }
}

TEST(Muon, AZeroGradientOnlyDecays) {
  const Tensor w = leaf(ones({2, 8}));
  w.set_grad(zeros({2, 8}));
  Muon({{"w", w}}, {.lr = 0.5}).step();
  EXPECT_CLOSE(w, full({2, 8}, 0.95));
}

TEST(Muon, LeavesAllButHiddenMatricesToAdamW) {
  const auto with_sizes = [](const Dims& sizes) { return leaf_with_gradient(ones(sizes)); };
  const Tensor table = with_sizes({3, 2});
  Muon optimizer({{"kernel", with_sizes({2, 1, 3})}, {"token", with_sizes({1, 1, 4})}, {"table", table}},
                 {.not_hidden = {table}});
  optimizer.step();
  EXPECT_THAT(names_of(optimizer.state_dict()),
              ElementsAre("kernel.step", "kernel.momentum_buffer", "token.step", "token.exp_avg",
                          "token.exp_avg_sq", "table.step", "table.exp_avg", "table.exp_avg_sq"));
}

TEST(Muon, ItsAdamWGivesTheBitsOfAdamWInAnyLayoutAndDtype) {
  for (const DType dtype : {kFloat32, kBFloat16}) {
    const Tensor start = randn({3, 8}, dtype);
    const Tensor ours = start.clone().slice(1, 0, 8, 2).detach().set_requires_grad();
    const Tensor theirs = leaf(ours.detach());
    Muon muon({{"w", ours}}, {.lr = 0.5, .algorithm = MuonAlgorithm::AdamW, .adamw_lr_ratio = 0.25});
    AdamW adamw({{"w", theirs}}, {.lr = 0.125, .weight_decay = 0.1});
    for (int step = 0; step < 3; ++step) {
      ours.set_grad(randn({4, 3}, dtype).t());
      theirs.set_grad(ours.grad());
      muon.step();
      adamw.step();
    }
    EXPECT_TRUE(equal(ours, theirs));
  }
}

TEST(Muon, BadOptionsNameTheOptionAndTheValue) {
  const NamedTensors bias = {{"bias", leaf_with_gradient(ones({3}))}};
  EXPECT_ERROR(Muon(bias, {.momentum = 1}), "Muon: momentum", "got 1");
  EXPECT_ERROR(Muon(bias, {.ns_steps = 100}), "Muon: ns_steps", "got 100");
  EXPECT_ERROR(Muon(bias, {.algorithm = MuonAlgorithm::Muon}).step(), "bias", "needs a matrix", "[3]");
}

}  // namespace
}  // namespace ramet::optim
