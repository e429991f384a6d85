// The CPU's optimizers are compared with PyTorch's, and the GPU's with those.

#include <ramet/core/cuda.h>
#include <ramet/core/random.h>
#include <ramet/optim/optim.h>

#include "support/assertions.h"

namespace ramet::optim {
namespace {

const Device kGpu("cuda:0");

/// Sizes on both sides of a block's piece, every dtype, one tensor that is not aligned, and two tables.
NamedTensors make_parameters(Device device) {
  NamedTensors parameters;
  const auto add = [&](const Tensor& value) {
    parameters.push_back({std::to_string(parameters.size()), value.detach().set_requires_grad()});
  };
  for (const int64_t size : {1, 0, 4096, 9001}) add(randn(size).to(device));
  for (const DType dtype : {kFloat64, kBFloat16, kFloat16}) add(randn(67).to(device, dtype));
  add(randn(65).to(device).slice(0, 1));
  add(randn({50, 8}).to(device));
  add(randn({50, 3}).to(device));
  return parameters;
}

template <class Kind, class Options>
std::vector<Tensor> trained(Device device, const Options& options, bool sparse) {
  manual_seed(1);
  Kind optimizer(make_parameters(device), options);
  std::vector<Tensor> results = optimizer.parameters();
  for (int step = 0; step < 3; ++step) {
    for (const Tensor& parameter : optimizer.parameters()) {
      const Tensor gradient =
          sparse && parameter.dim() == 2
              ? sparse_coo_tensor(randint(0, 50, {1, 40}), randn({40, parameter.size(1)}), parameter.sizes())
              : randn(parameter.sizes()).to(parameter.dtype());
      parameter.set_grad(gradient.to(device));
    }
    results.push_back(clip_grad_norm_(optimizer.parameters(), step == 0 ? 1e6 : 50));
    optimizer.step();
  }
  return results;
}

template <class Kind, class Options>
void expect_like_the_cpu(const Options& options, bool sparse) {
  const std::vector<Tensor> expected = trained<Kind>(kCPU, options, sparse);
  const std::vector<Tensor> actual = trained<Kind>(kGpu, options, sparse);
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_EQ(actual[i].device(), kGpu);
    EXPECT_CLOSE(actual[i], expected[i], element_size(actual[i].dtype()) == 2 ? 1e-2 : 1e-5)
        << "tensor " << i;
  }
}

TEST(Update, Sgd) {
  expect_like_the_cpu<SGD>(SGDOptions{.lr = 0.1}, /*sparse=*/true);
  expect_like_the_cpu<SGD>(SGDOptions{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true},
                           false);
}

TEST(Update, Adam) {
  expect_like_the_cpu<Adam>(AdamOptions{.lr = 0.1}, /*sparse=*/true);
  expect_like_the_cpu<AdamW>(AdamWOptions{.lr = 0.1, .weight_decay = 0.1, .amsgrad = true}, false);
}

TEST(Update, Rmsprop) {
  expect_like_the_cpu<RMSprop>(RMSpropOptions{.momentum = 0.5, .centered = true}, /*sparse=*/false);
}

TEST(Update, Adagrad) {
  expect_like_the_cpu<Adagrad>(AdagradOptions{.lr = 0.1, .lr_decay = 0.1}, /*sparse=*/true);
}

TEST(Update, SkipsARowOutOfRange) {
  const Tensor table = ones({4, 8}, kGpu).set_requires_grad();
  SGD optimizer({{"table", table}}, {.lr = 1});
  sum(embedding(tensor({int64_t{1}, int64_t{1} << 40}, kGpu), table, {.sparse = true})).backward();
  EXPECT_ERROR(cuda::synchronize(kGpu), "embedding", "0 and 3");
  optimizer.step();
  EXPECT_CLOSE(sum(table, 1), tensor({8.0, 0.0, 8.0, 8.0}));
}

}  // namespace
}  // namespace ramet::optim
