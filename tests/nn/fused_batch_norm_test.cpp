// The op table judges the fused ops' arithmetic. Here, fusing must change nothing else.

#include <ramet/core/observer.h>
#include <ramet/nn/fused_batch_norm.h>

#include "nn/models.h"

namespace ramet::nn {
namespace {

struct OpNames : OpObserver {
  void after(const OpCall& call, std::span<const Tensor> /*outputs*/) override {
    names.emplace_back(call.name);
  }
  std::vector<std::string> names;
};

/// With weights of both signs, and one of zero, which makes every tap of a window a winner.
BatchNorm mixed_norm(DType dtype = kFloat64) {
  BatchNorm norm(4);
  norm.to(dtype);
  norm.weight.detach().copy_(tensor({1.5, -0.5, 0.0, 0.25}));
  norm.bias.detach().copy_(tensor({-0.5, 0.25, 1.0, 0.0}));
  return norm;
}

/// The output, the gradients and the state after one step.
template <class Forward>
std::vector<Tensor> outcome(Module& model, const Tensor& input, const Forward& forward) {
  const Tensor x = input.detach().set_requires_grad();
  const Tensor y = forward(x);
  y.backward(cos(arange(y.numel())).view(y.sizes()).to(y.dtype()));
  std::vector<Tensor> all = {y, x.grad()};
  for (const Tensor& parameter : model.parameters()) all.push_back(parameter.grad());
  for (const Tensor& buffer : model.buffers()) all.push_back(buffer.clone());
  model.zero_grad();
  return all;
}

void expect_same(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected, double tolerance) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_CLOSE(actual[i], expected[i], tolerance) << i;
}

struct NegatedReLU : Cloneable<NegatedReLU, ReLU> {
  Tensor forward(const Tensor& input) const { return -relu(input); }
};

TEST(FusedBatchNorm, ASequentialDoesWhatItsLayersDoOneByOne) {
  manual_seed(1);
  const Tensor images = randn({3, 4, 7, 6}, kFloat64);
  for (const Sequential& source :
       {Sequential(mixed_norm(), ReLU()),
        Sequential(mixed_norm(), ReLU(), MaxPool2d(2), mixed_norm(), ReLU()),
        Sequential(mixed_norm(), ReLU(), MaxPool2d(3, {.stride = 2, .padding = 1})),
        Sequential(mixed_norm(), ReLU(), MaxPool2d(2, {.dilation = 2})),
        Sequential(mixed_norm(), NegatedReLU(), MaxPool2d(2))}) {
    const auto fused = source.clone();
    const auto plain = source.clone();
    const auto one_by_one = [&](Tensor x) {
      for (const Child<Module>& layer : *plain) x = layer(x);
      return x;
    };
    for (const bool training : {true, false}) {
      fused->train(training);
      plain->train(training);
      expect_same(outcome(*fused, images, [&](const Tensor& x) { return fused->forward(x); }),
                  outcome(*plain, images, one_by_one), 1e-10);
    }
  }
}

TEST(FusedBatchNorm, AResidualMayBroadcastAndAnyModuleMayPool) {
  manual_seed(1);
  const Child<BatchNorm> norm{mixed_norm()};
  const Tensor x = randn({3, 4, 6, 6}, kFloat64);
  const Tensor residual = randn({4, 1, 1}, kFloat64);
  EXPECT_CLOSE(batch_norm_add_relu(x, norm, residual), relu(norm(x) + residual));
  EXPECT_CLOSE(batch_norm_relu_pool(x, norm, AvgPool2d(2)), avg_pool2d(relu(norm(x)), 2));
  EXPECT_CLOSE(batch_norm_relu_pool(x, norm, nullptr), batch_norm_relu(x, norm));
  EXPECT_EQ(norm->num_batches_tracked.item<int>(), 6);
}

TEST(FusedBatchNorm, AHookSeesTheWholeGradientAndChangesNoBit) {
  manual_seed(1);
  const Tensor images = randn({3, 4, 5, 5}, kBFloat16);
  Tensor seen;
  const auto run = [&](bool hooked) {
    const Child<BatchNorm> norm{mixed_norm(kFloat32)};
    return outcome(*norm, images, [&](const Tensor& x) {
      const Tensor y = batch_norm_add_relu(x, norm, x);
      if (hooked) y.register_hook([&](const Tensor& grad) { return seen = grad; });
      return y * 0.3 + y * 0.6 + y * 1.1;
    });
  };
  expect_same(run(true), run(false), 0);
  EXPECT_CLOSE(seen, 2 * cos(arange(images.numel())).view(images.sizes()), 2e-2);
}

TEST(FusedBatchNorm, KeepsTheErrorsAndShowsAnObserverEachOp) {
  Sequential model(BatchNorm(4), ReLU(), MaxPool2d(3));
  EXPECT_ERROR(model(ones({2, 5, 3, 3})), "BatchNorm: expected an input of [N, 4, ...]");
  EXPECT_ERROR(model(ones({1, 4, 1, 1})), "batch_norm: training needs more than one value");
  EXPECT_ERROR(model(ones({2, 4, 2, 2})), "max_pool2d: the kernel [3] does not fit", "[2, 4, 2, 2]");
  EXPECT_ERROR(model(ones({2, 4})), "max_pool2d: the input must be [N, C, H, W]");

  model.eval();
  const Tensor x = ones({2, 4, 3, 3});
  OpNames observer;
  const OpObserverGuard guard(observer);
  model(x);
  EXPECT_THAT(observer.names, ElementsAre("batch_norm", "relu", "max_pool2d"));
}

}  // namespace
}  // namespace ramet::nn
