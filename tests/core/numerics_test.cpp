#include <ramet/core/random.h>

#include <cmath>
#include <cstdlib>

#include "support/assertions.h"

namespace ramet {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool same_value(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= tolerance * std::abs(expected) + 1e-37;
}

TEST(Numerics, AnIntegerDividedByZeroIsAnError) {
  const Tensor numbers = tensor({7, -7, 3}, kInt32);
  const Tensor divisors = tensor({2, 1, 0}, kUInt8);
  // A GPU reports it at the next wait, which `cpu()` is.
  EXPECT_ERROR(floor_divide(numbers, 0), "floor_divide", "divided by zero");
  EXPECT_ERROR(numbers % false, "remainder", "divided by zero");
  EXPECT_ERROR(floor_divide(numbers, divisors).cpu(), "floor_divide", "divided by zero", "position 2");
  EXPECT_ERROR((5 % divisors).cpu(), "remainder", "divided by zero");
  EXPECT_ERROR(pow(numbers, -1), "pow", "negative");
  EXPECT_CLOSE(floor_divide(numbers, divisors + 1), tensor({2, -4, 3}));
  EXPECT_CLOSE(floor_divide(numbers, 0.0), tensor({HUGE_VAL, -HUGE_VAL, HUGE_VAL}));
}

// The expected values are Python's, and PyTorch's where Python raises an error.
TEST(Numerics, FlooredDivisionHoldsAtInfinitiesAndZeros) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const Tensor a = tensor({1.0, -1.0, 1.0, 0.0, -0.0, -1.0, HUGE_VAL, 0.0}, dtype);
    const Tensor b = tensor({-HUGE_VAL, -HUGE_VAL, HUGE_VAL, -HUGE_VAL, 2.0, -2.0, 2.0, 0.0}, dtype);
    const std::vector<double> expected = {-1, 0.0, 0.0, -0.0, -0.0, 0.0, kNan, kNan};
    const std::vector<double> actual = floor_divide(a, b).to_vector<double>();
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_value(actual[i], expected[i], 0)) << dtype_name(dtype) << " " << i;
      EXPECT_TRUE(expected[i] != 0 || std::signbit(actual[i]) == std::signbit(expected[i])) << i;
    }
  }
}

// The expected values are those of PyTorch 2.10.
TEST(Numerics, ASixteenBitRemainderRoundsItsOperandsFirst) {
  const Tensor half = tensor({1.0, 7.0}, kFloat16);
  EXPECT_CLOSE(half % 0.1, tensor({0.000244140625, 0.001708984375}), 0);
  EXPECT_CLOSE(half % full({}, 0.1), half % 0.1, 0);
  EXPECT_CLOSE(half.to(kBFloat16) % 0.1, tensor({0.09912109375, 0.09326171875}), 0);
  EXPECT_CLOSE(1000.1 % half, tensor({0, 6}), 0);
  EXPECT_CLOSE(floor_divide(half, 0.1), tensor({9, 69}), 0);
}

TEST(Numerics, ANumberThatAnIntegerDtypeCannotHoldIsAnError) {
  const Tensor bytes = tensor({7, 200}, kUInt8);
  const Tensor mask = tensor({true, false});
  EXPECT_ERROR(full({2}, 256, kUInt8), "full: 256 does not fit in uint8");
  EXPECT_ERROR(full({2}, -0.5, kUInt8), "-0.5");
  EXPECT_ERROR(full({2}, int64_t{1} << 31, kInt32), "int32");
  EXPECT_ERROR(full({2}, 0x1p63, kInt64), "int64");
  EXPECT_ERROR(full_like(bytes, kNan), "full_like", "nan");
  EXPECT_ERROR(tensor({1, 300}, kUInt8), "tensor: 300");
  EXPECT_ERROR(tensor({HUGE_VAL}, kInt64), "tensor: inf");
  EXPECT_ERROR(bytes.fill_(-256), "fill_: -256");
  EXPECT_ERROR(masked_fill(bytes.to(kInt64), mask, -HUGE_VAL), "masked_fill: -inf");
  EXPECT_ERROR(where(mask, bytes, 300), "where: 300");
  EXPECT_ERROR(pad(bytes, {1, 0}, {.value = 300}), "300");
  EXPECT_ERROR(clamp(bytes, 300, {}), "clamp: 300");
  EXPECT_ERROR(maximum(bytes, 300), "maximum: 300");
  EXPECT_ERROR(minimum(-1, bytes), "minimum: -1");
  EXPECT_ERROR(linspace(0, 300, 2, kUInt8), "linspace: 300");
  EXPECT_ERROR(randint(0, 257, {2}, kUInt8), "randint", "[0, 257)");
  EXPECT_ERROR(randint(0, 100'000, {2}, kFloat16), "float16");
  EXPECT_ERROR(randperm(258, kBFloat16), "randperm", "bfloat16");

  EXPECT_CLOSE(full({1}, -1, kUInt8), tensor({255}));
  EXPECT_CLOSE(clamp(bytes, -5, 300), tensor({7, 200}));
  EXPECT_CLOSE(minimum(bytes, 300), tensor({7, 200}));
  EXPECT_CLOSE(randint(255, 256, {1}, kUInt8), tensor({255}));
  EXPECT_CLOSE(masked_fill(zeros({2}, kFloat16), mask, -1e9), tensor({-HUGE_VAL, 0.0}));
}

TEST(Numerics, FunctionsMatchTheCLibraryOverTheWholeRange) {
  std::vector<float> inputs = {0.0F, -0.0F, -1.0F, 88.5F, 89.0F, -87.0F, -104.0F, HUGE_VALF, -HUGE_VALF, NAN};
  for (int tenths = -440; tenths <= 380; ++tenths) {
    const auto magnitude = static_cast<float>(std::pow(10, tenths / 10.0));
    inputs.insert(inputs.end(), {magnitude, -magnitude});
  }
  struct Function {
    const char* name;
    Tensor (*ours)(const Tensor&);
    double (*reference)(double);
  };
  for (const Function& function : std::initializer_list<Function>{{"exp", exp, std::exp},
                                                                  {"expm1", expm1, std::expm1},
                                                                  {"log", log, std::log},
                                                                  {"log1p", log1p, std::log1p},
                                                                  {"tanh", tanh, std::tanh},
                                                                  {"erf", erf, std::erf},
                                                                  {"sin", sin, std::sin},
                                                                  {"cos", cos, std::cos},
                                                                  {"sqrt", sqrt, std::sqrt},
                                                                  {"round", round, std::rint},
                                                                  {"floor", floor, std::floor}}) {
    const std::vector<float> results = function.ours(tensor(inputs)).to_vector<float>();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto expected = static_cast<float>(function.reference(inputs[i]));
      EXPECT_TRUE(same_value(results[i], expected, 1e-6))
          << function.name << "(" << inputs[i] << ") = " << results[i] << ", not " << expected;
    }
  }
}

TEST(Numerics, ActivationsAndTheirGradientsAreFiniteFarOut) {
  using Activation = Tensor (*)(const Tensor&);
  const Activation exact_gelu = [](const Tensor& x) { return gelu(x); };
  const Activation tanh_gelu = [](const Tensor& x) { return gelu(x, GeluApproximation::Tanh); };
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    for (const Activation activation :
         std::initializer_list<Activation>{silu, sigmoid, tanh, softplus, exact_gelu, tanh_gelu}) {
      const Tensor x = tensor({-1e4, -100.0, 100.0, 1e4}, dtype).set_requires_grad();
      const Tensor y = activation(x);
      y.backward(ones_like(y));
      EXPECT_TRUE(all(isfinite(cat({y, x.grad()}))).item<bool>()) << y << x.grad();
    }
  }
}

TEST(Numerics, NanIsNeverHidden) {
  const Tensor x = tensor({1.0, kNan, -3.0, 2.0});
  for (const Tensor& result : {relu(x), clamp(x, 0, 1), maximum(x, 0), minimum(0, x), max(x), min(x),
                               softmax(x, 0), max_pool1d(x.view({1, 4}), 4), cross_entropy(x, full({}, 0)),
                               silu(x), gelu(x), x.to(kBFloat16), x.to(kFloat16)}) {
    EXPECT_TRUE(any(isnan(result)).item<bool>()) << result;
  }
  EXPECT_EQ(argmax(x).item<int>(), 1);
  EXPECT_FALSE(allclose(x, x));
}

TEST(Numerics, LongSumsKeepTheirPrecision) {
  const Tensor many = ones({20'000'000, 2});
  EXPECT_CLOSE(mean(many, 0), ones(2), 0);
  EXPECT_CLOSE(mean(many.view({2, -1}), 1), ones(2), 0);
  EXPECT_CLOSE(mean(many.fill_(0.1), 0), full(2, 0.1), 1e-6);
  EXPECT_EQ(sum(ones(4096, kBFloat16)).item<float>(), 4096);
  EXPECT_CLOSE(sum(ones({4096, 3}, kBFloat16), 0), full(3, 4096.0), 0);
}

TEST(Numerics, NormalisationSurvivesALargeMean) {
  manual_seed(1);
  const Tensor x = randn({1000, 3}) + 10'000;
  const Tensor exact = x.to(kFloat64);
  const Tensor expected = (exact - mean(exact, 0)) / sqrt(var(exact, 0, {.correction = 0}) + 1e-5);
  EXPECT_CLOSE(batch_norm(x, {}, {}, {}, {}, {.training = true}), expected, 1e-3);
  EXPECT_CLOSE(layer_norm(x.t(), 1000), expected.t(), 1e-3);
}

TEST(Numerics, BatchNormKeepsTheUnbiasedVariance) {
  const Tensor running_mean = zeros(1);
  const Tensor running_var = ones(1);
  batch_norm(tensor({1.0, 3.0, 8.0}).view({3, 1}), running_mean, running_var, {}, {}, {.training = true});
  batch_norm(zeros({0, 1}), running_mean, running_var, {}, {}, {.training = true});
  EXPECT_CLOSE(running_mean, tensor({0.1 * 4}));
  EXPECT_CLOSE(running_var, tensor({0.9 + 0.1 * (9 + 1 + 16) / 2}));
}

TEST(Numerics, AFullyMaskedRowGivesZeroWeights) {
  const Tensor scores = randn({2, 3}).set_requires_grad();
  const Tensor weights = softmax(masked_fill(scores, tensor({true, false}).view({2, 1}), -HUGE_VAL), 1);
  sum(weights * arange(3)).backward();
  EXPECT_CLOSE(sum(weights, 1), tensor({0.0, 1.0}));
  EXPECT_TRUE(all(isfinite(scores.grad())).item<bool>());
}

TEST(Numerics, IgnoredTargetsGiveNoLossAndNoGradient) {
  const Tensor logits = randn({2, 3}).set_requires_grad();
  const Tensor loss = cross_entropy(logits, tensor({-100, -100}), {.label_smoothing = 0.1});
  loss.backward();
  EXPECT_EQ(loss.item<float>(), 0);
  EXPECT_CLOSE(logits.grad(), zeros({2, 3}), 0);
}

TEST(Numerics, LossesAreExactForLargeLogits) {
  EXPECT_CLOSE(cross_entropy(tensor({1e6, 1e6, -HUGE_VAL}), full({}, 0)), full({}, std::log(2.0)));
  EXPECT_CLOSE(binary_cross_entropy_with_logits(tensor({-1e4, 1e4}), tensor({1.0, 1.0})), full({}, 5e3));
}

TEST(Numerics, SixteenBitFloatsRoundToNearestEven) {
  EXPECT_EQ(static_cast<float>(BFloat16(3.14F)), 3.140625F);
  EXPECT_EQ(tensor({257.0, 259.0}).to(kBFloat16).to_vector<float>(), (std::vector<float>{256, 260}));
  EXPECT_EQ(tensor({2049.0, 2051.0, 65519.0, 65520.0, 0x1.8p-24}).to(kFloat16).to_vector<float>(),
            (std::vector<float>{2048, 2052, 65504, HUGE_VALF, 0x1p-23F}));
}

/// A strided copy converts one element at a time, and a contiguous one in packs.
TEST(Numerics, ScalarAndVectorConversionsAgree) {
  manual_seed(2);
  const Tensor values = randn(20'000) * exp(randn(20'000) * 8);
  for (const DType dtype : {kBFloat16, kFloat16}) {
    const Tensor strided = empty({20'000, 2}, dtype).select(1, 0).copy_(values);
    EXPECT_TRUE(equal(strided, values.to(dtype)));
    EXPECT_TRUE(equal(strided.to(kFloat32), strided.contiguous().to(kFloat32)));
  }
}

TEST(Large, SoftmaxReachesPastTwoToTheThirtyOne) {
  if (std::getenv("RAMET_LARGE_TESTS") == nullptr) GTEST_SKIP() << "needs 10 GB; set RAMET_LARGE_TESTS=1";
  const Tensor x = zeros({(1 << 21) + 1, 1024}, kBFloat16);
  const Tensor last = linspace(-2, 2, 1024, kBFloat16);
  x[-1].copy_(last);
  EXPECT_CLOSE(softmax(x, 1)[-1] * 1024, softmax(last.to(kFloat64), 0) * 1024, 1e-2);
}

}  // namespace
}  // namespace ramet
