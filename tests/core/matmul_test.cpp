// The products' kernels at sizes that cross every boundary of the CPU's blocks, against float64.

#include <ramet/core/guards.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/random.h>
#include <ramet/core/threads.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet {
namespace {

/// Small integers, whose sums are exact in any order. The matrix lies inside one of NaN. Behind an even
/// margin, lines of an even length can be read as pairs where they are.
Tensor small_integers(int64_t rows, int64_t columns, DType dtype, bool row_major = true, int64_t margin = 1) {
  if (!row_major) return small_integers(columns, rows, dtype, true, margin).t();
  const Tensor frame = full({rows + 1, margin + columns + 2}, std::nan(""), dtype);
  return frame.narrow(0, 0, rows).narrow(1, margin, columns).copy_(randint(-2, 3, {rows, columns}));
}

Tensor exact(const Tensor& x) { return x.to(kCPU, kFloat64); }

void check_products(int64_t rows, int64_t depth, int64_t columns, DType dtype, int layouts) {
  SCOPED_TRACE(Dims({rows, depth, columns, layouts}).str() + " " + std::string(dtype_name(dtype)));
  const int64_t margin = 1 + layouts / 4;
  const Tensor a = small_integers(rows, depth, dtype, (layouts & 1) != 0, margin);
  const Tensor b = small_integers(depth, columns, dtype, (layouts & 2) != 0, margin);
  const Tensor bias = small_integers(1, columns, kFloat32)[0];
  const Tensor product = matmul(exact(a), exact(b));

  const Tensor out = empty({rows, columns}, dtype);
  kernels::matmul(out, a, b, bias, Activation::Relu);
  EXPECT_TRUE(equal(exact(out), exact(relu(product + exact(bias)).to(dtype))));
  const Tensor total = ones({rows, columns});
  kernels::add_matmul(total, a, b);
  EXPECT_TRUE(equal(exact(total), product + 1));
  const Tensor before = exact(out);
  kernels::add_matmul(out, a, b);
  EXPECT_TRUE(equal(exact(out), exact((before + product).to(dtype))));
}

TEST(Matmul, IsExactOnIntegersInEveryLayoutAndAtEveryEdge) {
  manual_seed(1);
  for (const DType dtype : {kFloat32, kBFloat16}) {
    for (int layouts = 0; layouts < 8; ++layouts) {
      for (int64_t rows = 1; rows <= 9; ++rows) check_products(rows, rows + 5, 5 * rows - 4, dtype, layouts);
      check_products(53, 275, 547, dtype, layouts);
      check_products(1555, 259, 19, dtype, layouts);
      check_products(51, 530, 70, dtype, layouts);
      check_products(51, 531, 70, dtype, layouts);
      check_products(7, 20, 1100, dtype, layouts);
      for (const int64_t rows : {1, 2, 7, 16}) check_products(rows, 260, 270, dtype, layouts);
    }
  }
}

TEST(Matmul, IsExactOnIntegersWhenThreadsShareABatchUnevenly) {
  const Device many("cpu:4");
  set_num_threads(many, 6);
  manual_seed(2);
  for (const int64_t batch : {1, 4, 7}) {
    const Tensor a = randint(-2, 3, {batch, 100, 90});
    const Tensor b = randint(-2, 3, {batch, 90, 101});
    EXPECT_TRUE(equal(exact(matmul(a.to(many, kFloat32), b.to(many, kFloat32))), matmul(exact(a), exact(b))));
  }
}

TEST(Matmul, AddsToAResultOfAnyDtype) {
  manual_seed(3);
  for (const DType dtype : {kFloat16, kBFloat16, kFloat64}) {
    const Tensor a = small_integers(5, 7, dtype);
    const Tensor b = small_integers(7, 9, dtype);
    const Tensor total = small_integers(5, 9, dtype).contiguous();
    const Tensor expected = exact(total) + matmul(exact(a), exact(b));
    kernels::add_matmul(total, a, b);
    EXPECT_TRUE(equal(exact(total), expected)) << dtype;
  }
}

TEST(Linear, RoundsItsWeightUnderAutocastAsACastWould) {
  manual_seed(4);
  const Tensor weight = randn({37, 37});
  weight[0][0].fill_(1 + 0x1p-8);  // Ties go to the even neighbour.
  weight[0][1].fill_(1 + 0x3p-8);
  const Tensor x = eye(37).set_requires_grad();
  const AutocastGuard autocast;
  // The input's gradient is float32, so nothing else rounds it.
  linear(x, weight).backward(eye(37));
  EXPECT_TRUE(equal(x.grad(), weight.to(kBFloat16).to(kFloat32)));
  x.set_grad({});
  linear(x, weight.t()).backward(eye(37));
  EXPECT_TRUE(equal(x.grad(), weight.t().to(kBFloat16).to(kFloat32)));
}

TEST(FeedForward, KeepsANaNAndStaysFiniteFarOut) {
  for (const Activation activation : {Activation::Relu, Activation::Gelu, Activation::GeluTanh}) {
    const Tensor x = tensor({-1e4, -100.0, 100.0, 1e4}).view({4, 1}).set_requires_grad();
    const Tensor y = feed_forward(x, {{ones({1, 1}), {}, activation}});
    y.backward(ones_like(y));
    EXPECT_CLOSE(y.flatten(), tensor({0.0, 0.0, 100.0, 1e4}));
    EXPECT_CLOSE(x.grad().flatten(), tensor({0.0, 0.0, 1.0, 1.0}));
    EXPECT_TRUE(isnan(feed_forward(ones(1), {{full({1, 1}, std::nan("")), {}, activation}})).item<bool>());
  }
}

}  // namespace
}  // namespace ramet
