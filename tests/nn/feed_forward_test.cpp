#include <ramet/core/random.h>
#include <ramet/nn/activations.h>
#include <ramet/nn/detail/linear_run.h>
#include <ramet/nn/feed_forward.h>
#include <ramet/nn/lora.h>

#include "support/assertions.h"

namespace ramet::nn {
namespace {

struct Doubled : Cloneable<Doubled, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return Linear::forward(input) * 2; }
};

void adapt(Linear& layer) {
  LoRA adapter(layer);
  adapter.lora_B.detach().fill_(0.5);
  layer.adapter = adapter;
}

TEST(FeedForward, IsItsLayersInTurnWithOrWithoutAnAdapter) {
  manual_seed(1);
  const Child<Linear> first{Linear(5, 9, {.transposed = true})};
  const Child<Linear> second{9, 3};
  const Tensor x = randn({4, 5});
  EXPECT_CLOSE(feed_forward(x, first, Activation::Gelu, second), second(gelu(first(x))));
  adapt(*second);
  EXPECT_CLOSE(feed_forward(x, first, Activation::Gelu, second), second(gelu(first(x))));
}

TEST(FeedForward, ARunOfLayersEndsAtASubclassOrAnAdapter) {
  manual_seed(2);
  Linear adapted(4, 4);
  adapt(adapted);
  for (const Child<Module>& other : std::vector<Child<Module>>{Doubled(4, 4), adapted, Tanh(), nullptr}) {
    const std::vector<Child<Module>> modules = {
        Linear(4, 4), GELU(GeluApproximation::Tanh), Linear(4, 4), Linear(4, 4), ReLU(), other};
    Tensor x = randn({3, 4});
    Tensor expected = x;
    for (size_t i = 0; i < 5; ++i) expected = modules[i](expected);
    EXPECT_EQ(run_linear_layers(modules, x), 5);
    EXPECT_CLOSE(x, expected);
    EXPECT_EQ(run_linear_layers(std::span(modules).subspan(5), x), 0);
  }
}

}  // namespace
}  // namespace ramet::nn
