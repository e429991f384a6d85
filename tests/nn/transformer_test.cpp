// tests/python/test_modules.py compares the values with PyTorch's.

#include <ramet/core/ops.h>

#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(TransformerLayers, CloneIndependentlyAndSoDoTheLayersOfAStack) {
  const Transformer model(4, 2, 2, 2, {.dim_feedforward = 3});
  const std::shared_ptr<Transformer> copy = model.clone();
  EXPECT_TRUE(same_state(model, *copy));
  EXPECT_EQ(model.parameters().size(), model.state_dict().size());
  for (size_t i = 0; i < model.parameters().size(); ++i)
    EXPECT_FALSE(model.parameters()[i].is_alias_of(copy->parameters()[i]));
}

TEST(TransformerLayers, ASampleGetsTheSameDropoutInAnyShareOfTheBatch) {
  for (const bool batch_first : {false, true}) {
    const Child<TransformerDecoderLayer> layer(
        TransformerDecoderLayer(4, 2, {.dim_feedforward = 6, .dropout = 0.4, .batch_first = batch_first}));
    const RandomSites sites = random_sites(*layer);
    const int64_t dim = batch_first ? 0 : 1;
    const Tensor input = randn({4, 4, 4});
    const auto run = [&](int64_t first, int64_t samples) {
      const KeyedRandomGuard keyed({.seed = 1, .first_sample = first, .samples = samples, .sites = &sites});
      const Tensor share = input.narrow(dim, first, samples);
      return layer(share, share);
    };
    const Tensor whole = run(0, 4);
    EXPECT_CLOSE(cat({run(0, 1), run(1, 3)}, dim), whole, 1e-4);
    layer->eval();
    EXPECT_FALSE(run(0, 4).allclose(whole, 0, 0.01));
  }
}

TEST(TransformerLayers, EachDropoutHasItsPlace) {
  TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 6, .dropout = 0, .norm_first = true});
  const Tensor input = randn({3, 2, 4});
  layer.dropout1 = Dropout(1);
  layer.dropout = Dropout(1);
  EXPECT_CLOSE(layer.forward(input), input + layer.linear2->bias, 1e-6);
  layer.dropout2 = Dropout(1);
  EXPECT_CLOSE(layer.forward(input), input, 0);
}

TEST(TransformerLayers, TheResidualStaysFloat32UnderAutocast) {
  const AutocastGuard autocast;
  for (const bool norm_first : {false, true}) {
    const TransformerEncoderLayer layer(8, 2, {.dim_feedforward = 8, .norm_first = norm_first});
    EXPECT_EQ(layer.forward(randn({3, 2, 8})).dtype(), kFloat32);
  }
}

TEST(TransformerLayers, BadArgumentsAreErrors) {
  const TransformerEncoderLayer layer(4, 2, {.dim_feedforward = 3});
  EXPECT_ERROR(layer.forward(ones({3, 2, 5})), "TransformerEncoderLayer", "d_model (4)", "[3, 2, 5]");
  EXPECT_ERROR(TransformerEncoder(layer, 0), "num_layers");
  EXPECT_ERROR(TransformerDecoderLayer(5, 2), "multiple of num_heads");
}

}  // namespace
}  // namespace ramet::nn
