#include "core/op_table.h"

#include <ramet/core/guards.h>
#include <ramet/core/random.h>
#include <ramet/core/threads.h>

#include <algorithm>
#include <numeric>

#include "support/assertions.h"
#include "support/devices.h"

namespace ramet::testing {
namespace {

template <class Check>
void for_each_case(const Check& check) {
  const DeviceGuard references_on(kCPU);
  for (const OpCase& op : op_cases()) {
    SCOPED_TRACE(op.name());
    EXPECT_NO_THROW(check(op));
  }
}

/// Real tensors in `dtype`, and all on `device`.
Tensors converted(Tensors tensors, DType dtype, Device device) {
  for (Tensor& tensor : tensors)
    tensor = tensor.to(device, tensor.is_floating_point() ? dtype : tensor.dtype());
  return tensors;
}

/// The same values, with the dimensions reversed in memory, a gap after every element and an offset.
Tensors scattered(Tensors tensors) {
  for (Tensor& tensor : tensors) {
    Dims reversed = tensor.sizes();
    std::iota(reversed.begin(), reversed.end(), 0);
    std::ranges::reverse(reversed);
    Dims sizes = tensor.permute(reversed).sizes();
    sizes.push_back(2);
    tensor = zeros(sizes, tensor.options()).select(-1, 1).permute(reversed).copy_(tensor);
  }
  return tensors;
}

/// Errors are measured against the largest expected value, since sums cancel.
void expect_near(const Tensor& actual, const Tensor& expected, double tolerance, const std::string& what) {
  ASSERT_EQ(actual.defined(), expected.defined()) << what;
  if (!actual.defined()) return;
  ASSERT_EQ(actual.sizes(), expected.sizes()) << what;
  if (actual.numel() == 0) return;
  const Tensor reference = expected.detach().to(kCPU, kFloat64);
  const auto error = max(abs(actual.detach().to(kCPU, kFloat64) - reference)).item<double>();
  const double scale = std::max(max(abs(reference)).item<double>(), 0.25);
  EXPECT_LE(error / scale, expected.is_floating_point() ? tolerance : 0) << what;
}

void expect_near(const OpResult& actual, const OpResult& expected, double tolerance) {
  expect_near(actual.output, expected.output, tolerance, "the output");
  for (size_t i = 0; i < actual.input_grads.size(); ++i) {
    expect_near(actual.input_grads[i], expected.input_grads[i], tolerance, "gradient " + std::to_string(i));
  }
}

void compare_with_float64(DType dtype, double tolerance) {
  for_each_case([&](const OpCase& op) {
    const Tensors inputs = converted(op.make_inputs(), dtype, kCPU);
    const OpResult expected = run_with_gradients(op, converted(inputs, kFloat64, kCPU));
    expect_near(run_with_gradients(op, converted(inputs, dtype, device(0))), expected, tolerance);
    SCOPED_TRACE("non-contiguous");
    const Device second = device(1).type() == device(0).type() ? device(1) : device(0);
    expect_near(run_with_gradients(op, scattered(converted(inputs, dtype, second))), expected, tolerance);
  });
}

TEST(OpTable, GradientsMatchFiniteDifferences) {
  constexpr double kStep = 1e-6;
  for_each_case([](const OpCase& op) {
    const Tensors inputs = op.make_inputs();
    const OpResult result = run_with_gradients(op, inputs);
    if (!result.output.requires_grad()) return;
    Generator generator(3);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!op.is_differentiable(i) || inputs[i].numel() == 0) continue;
      const int64_t count = inputs[i].numel();
      const std::vector<double> analytic = result.input_grads[i].defined()
                                               ? result.input_grads[i].to_vector<double>()
                                               : std::vector<double>(count);
      // Every element of a small input, and a few of a large one.
      const bool every = count <= 400;
      for (int64_t trial = 0; trial < (every ? count : 8); ++trial) {
        const int64_t element = every ? trial : static_cast<int64_t>(generator.below(count));
        double& value = inputs[i].data_ptr<double>()[element];
        const auto output_at = [&](double moved) {
          const detail::ScopedValue<double> restore(value, moved);
          return op.run(inputs).clone();
        };
        const Tensor change = output_at(value + kStep) - output_at(value - kStep);
        const double numeric = sum(change * result.output_grad).item<double>() / (2 * kStep);
        ASSERT_NEAR(analytic[element], numeric, 1e-6 * (1 + std::abs(numeric)))
            << "input " << i << ", element " << element;
      }
    }
  });
}

TEST(OpTable, Float64IgnoresStrides) { compare_with_float64(kFloat64, 1e-12); }
TEST(OpTable, Float32MatchesFloat64) { compare_with_float64(kFloat32, 1e-5); }
TEST(OpTable, Float16MatchesFloat64) { compare_with_float64(kFloat16, 4e-3); }
TEST(OpTable, BFloat16MatchesFloat64) { compare_with_float64(kBFloat16, 3e-2); }

TEST(OpTable, AutocastMatchesFloat64) {
  // cuDNN's attention also rounds the weights and the scores' gradient to bfloat16.
  const double tolerance = device(0).is_cuda() ? 1.5e-2 : 1e-2;
  for_each_case([&](const OpCase& op) {
    const Tensors inputs = converted(converted(op.make_inputs(), kBFloat16, kCPU), kFloat32, device(0));
    const OpResult expected = run_with_gradients(op, converted(inputs, kFloat64, kCPU));
    const AutocastGuard autocast;
    expect_near(run_with_gradients(op, inputs), expected, tolerance);
  });
}

TEST(OpTable, MetaGivesTheSameShapes) {
  for_each_case([](const OpCase& op) {
    const Tensors inputs = op.make_inputs();
    const OpResult expected = run_with_gradients(op, inputs);
    OpResult actual;
    const auto run = [&] { actual = run_with_gradients(op, converted(inputs, kFloat64, kMeta)); };
    if (fails_with(run, {"the size of its result depends on values"})) return;
    ASSERT_TRUE(actual.output.defined()) << fails_with(run, {"no error"}).message();
    EXPECT_TRUE(actual.output.is_meta());
    EXPECT_EQ(actual.output.sizes(), expected.output.sizes());
    EXPECT_EQ(actual.output.dtype(), expected.output.dtype());
    for (size_t i = 0; i < inputs.size(); ++i)
      EXPECT_EQ(actual.input_grads[i].defined(), expected.input_grads[i].defined());
  });
}

TEST(OpTable, OurOwnKernelsGiveTheSameBitsOnAnyNumberOfThreads) {
  set_num_threads("cpu:2", 1);
  set_num_threads("cpu:3", 3);
  for_each_case([](const OpCase& op) {
    // oneDNN cuts its sums by the number of threads.
    const bool ours = !op.code.starts_with("matmul") && op.code.find("linear") == std::string::npos &&
                      !op.code.starts_with("feed_forward") && !op.code.starts_with("conv");
    const Tensors inputs = op.make_inputs();
    expect_near(run_with_gradients(op, converted(inputs, kFloat32, "cpu:3")),
                run_with_gradients(op, converted(inputs, kFloat32, "cpu:2")), ours ? 0 : 1e-5);
  });
}

}  // namespace
}  // namespace ramet::testing
