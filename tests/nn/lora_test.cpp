#include <ramet/nn/containers.h>
#include <ramet/nn/init.h>
#include <ramet/nn/lora.h>
#include <ramet/nn/rotary.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet::nn {
namespace {

TEST(LoRA, ALayerUsedTwiceGetsOneAdapterThatClonesAndMerges) {
  manual_seed(1);
  const Child<Linear> square{Linear(4, 4, {.transposed = true})};
  Sequential model(square, square, Linear(4, 2));
  model.to(kFloat64);
  const Tensor x = randn({3, 4}, kFloat64);
  const Tensor before = model(x);

  model.freeze();
  add_lora(model, "1", {.rank = 2});
  add_lora(model, "0", {.rank = 3});
  auto& adapter = dynamic_cast<LoRA&>(*square->adapter);
  EXPECT_EQ(adapter.lora_A.sizes(), Dims({2, 4}));
  EXPECT_EQ(model.parameters().size(), 6);
  EXPECT_CLOSE(model(x), before, 0);

  init::normal_(adapter.lora_B);
  const Tensor adapted = model(x);
  adapted.sum().backward();
  EXPECT_TRUE(adapter.lora_A.grad().defined());
  EXPECT_FALSE(square->weight.grad().defined());

  const auto merged = model.clone();
  merge_lora(*merged);
  EXPECT_EQ(merged->parameters().size(), 4);
  EXPECT_CLOSE((*merged)(x), adapted, 1e-12);
  EXPECT_CLOSE(model(x), adapted, 0);
}

TEST(Rotation, TurnsEachPairByItsPositionTimesItsFrequency) {
  const Rotation rotate(rotary_frequencies(4, 100, kFloat64), 3, 1);
  EXPECT_CLOSE(rotate(tensor({1, 0, 0, 2}, kFloat64).unsqueeze(0))[0],
               tensor({std::cos(3.0), -2 * std::sin(0.3), std::sin(3.0), 2 * std::cos(0.3)}, kFloat64),
               1e-12);
  EXPECT_ERROR(rotate(ones({2, 4})), "[..., 1, 4]", "[2, 4]");
  EXPECT_ERROR(rotary_frequencies(3), "even");
}

}  // namespace
}  // namespace ramet::nn
