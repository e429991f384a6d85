// A subclass's own `forward` runs wherever the module is held as its base.

#include <ramet/nn/feed_forward.h>
#include <ramet/nn/fused_batch_norm.h>
#include <ramet/nn/lora.h>
#include <ramet/nn/residual_stream.h>

#include "nn/models.h"

namespace ramet::nn {
namespace {

template <class Layer>
struct Shifted : Cloneable<Shifted<Layer>, Layer> {
  using Cloneable<Shifted, Layer>::Cloneable;
  // It differs from its base's in the ways that a virtual method would forbid or miss.
  auto forward(Tensor x) { return 3 - Layer::forward(std::exchange(x, {})); }
};

template <class Layer>
struct Renamed : Cloneable<Renamed<Layer>, Layer> {
  using Cloneable<Renamed, Layer>::Cloneable;
};

TEST(Subclass, RunsInAChildOfItsBaseAndInAClone) {
  const Child<Linear> layer{Shifted<Linear>(4, 4)};
  const Tensor x = randn({2, 4});
  const Tensor expected = 3 - linear(x, layer->weight, layer->bias);
  EXPECT_CLOSE(layer(x), expected);
  EXPECT_CLOSE(Child<Linear>(layer->clone())(x), expected);
  EXPECT_CLOSE(Sequential(layer, ReLU()).forward(x), relu(expected));
  EXPECT_CLOSE(call_forward(std::as_const(*layer), x), expected);

  const Child<Linear> heir{Renamed<Shifted<Linear>>(4, 4)};
  EXPECT_CLOSE(heir(x), 3 - linear(x, heir->weight, heir->bias));
}

TEST(Subclass, RunsInEveryFusedHelper) {
  const Tensor rows = randn({5, 4});
  const Child<Linear> own{Shifted<Linear>(4, 4)};
  const Child<Linear> plain{4, 4};
  EXPECT_CLOSE(feed_forward(rows, own, Activation::Relu, plain), plain(relu(3 - own->forward(rows))));
  EXPECT_CLOSE(feed_forward(rows, plain, Activation::Relu, own), 3 - own->forward(relu(plain(rows))));

  const Tensor images = randn({2, 3, 4, 4});
  const Child<BatchNorm> norm{Shifted<BatchNorm>(3)};
  const Tensor normalized = 3 - BatchNorm(3).forward(images);
  EXPECT_CLOSE(batch_norm_relu(images, norm), relu(normalized));
  EXPECT_CLOSE(batch_norm_add_relu(images, norm, images), relu(normalized + images));
  EXPECT_CLOSE(batch_norm_relu_pool(images, norm, MaxPool2d(2)), max_pool2d(relu(normalized), 2));

  ResidualStream stream(rows);
  stream += rows;
  EXPECT_CLOSE(stream.normalized(Shifted<LayerNorm>(4)), 3 - LayerNorm(4).forward(2 * rows));
  stream += rows;
  EXPECT_CLOSE(stream.normalized(Shifted<RMSNorm>(4)), 3 - RMSNorm(4).forward(3 * rows));
}

TEST(Subclass, ThatInheritsItsForwardMayBeFused) {
  EXPECT_TRUE(has_forward_of<Linear>(Linear(4, 4)));
  EXPECT_TRUE(has_forward_of<Linear>(Renamed<Linear>(4, 4)));
  EXPECT_FALSE(has_forward_of<Linear>(Shifted<Linear>(4, 4)));
  EXPECT_FALSE(has_forward_of<Linear>(Renamed<Shifted<Linear>>(4, 4)));
  EXPECT_FALSE(has_forward_of<Linear>(ReLU()));
}

struct Unmasked : Cloneable<Unmasked, MultiheadAttention> {
  using Cloneable::Cloneable;
  using MultiheadAttention::forward;
  Tensor forward(const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionMasks& /*masks*/ = {}) const {
    return -MultiheadAttention::forward(query, key, value);
  }
};

TEST(Subclass, MayReplaceOneOverloadOrAPartOfAttention) {
  const Child<MultiheadAttention> attention{Unmasked(4, 2)};
  const Tensor x = randn({3, 2, 4});
  const Tensor plain = attention->forward(x);
  EXPECT_CLOSE(attention(x), plain);
  EXPECT_CLOSE(attention(x, x, x), -plain);
  EXPECT_CLOSE(attention(x, x, x, AttentionMasks{.is_causal = true}), -plain);

  Shifted<Linear> projection(4, 4);
  projection.load_state_dict(attention->out_proj->state_dict());
  attention->out_proj = projection;
  EXPECT_CLOSE(attention(x), 3 - plain);
}

struct Counts : Cloneable<Counts> {
  std::pair<double, int> forward(double scale, int& calls, std::unique_ptr<int> gift = nullptr) const {
    return {scale, ++calls + (gift ? *gift : 0)};
  }
};

struct CountsTwice : Cloneable<CountsTwice, Counts> {
  template <class... Args>
  auto forward(Args&&... args) const -> decltype(Counts::forward(std::forward<Args>(args)...)) {
    const auto [scale, calls] = Counts::forward(std::forward<Args>(args)...);
    return std::pair(scale, 2 * calls);
  }
};

TEST(Subclass, GetsArgumentsOfAnyKind) {
  const Child<Counts> child{CountsTwice()};
  int calls = 0;
  EXPECT_EQ(child(5, calls), std::pair(5.0, 2));
  EXPECT_EQ(child(0.5F, calls, std::make_unique<int>(10)), std::pair(0.5, 24));
  EXPECT_EQ(calls, 2);
}

struct NeedsMore : Cloneable<NeedsMore, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x, const Tensor& gate) const { return Linear::forward(x) * gate; }
};

struct WithoutCloneable : Linear {
  WithoutCloneable() : Linear(2, 2) {}
  Tensor forward(const Tensor& x) const { return -Linear::forward(x); }
};

struct NeverSeenWhole : Linear {
  NeverSeenWhole() : Linear(2, 2) {}
};

TEST(Subclass, ThatCannotBeReachedIsAnError) {
  const Tensor x = ones({1, 2});
  EXPECT_ERROR(Child<Linear>(NeedsMore(2, 2))(x), "NeedsMore", "through its base ramet::nn::Linear");
  const std::shared_ptr<Linear> hidden = std::make_shared<NeverSeenWhole>();
  EXPECT_ERROR(Child<Linear>{hidden}(x), "NeverSeenWhole", "derive it from nn::Cloneable");

  const Child<Linear> seen{WithoutCloneable()};
  EXPECT_CLOSE(seen(x), -seen->forward(x));
}

struct Virtual : Module {
  virtual int forward(int x) const { return x; }
};

class Overrides : public Virtual {
  int forward(int x) const override { return x + 1; }
};

TEST(Subclass, MayOverrideAVirtualForward) {
  const std::shared_ptr<Virtual> hidden = std::make_shared<Overrides>();
  EXPECT_EQ(Child<Virtual>{hidden}(1), 2);
}

struct ReadsItsWeight : Cloneable<ReadsItsWeight, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x) const { return linear(x, weight, bias); }
};

struct ScalesByItsWeight : Cloneable<ScalesByItsWeight, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x) const { return Linear::forward(x) * weight.sum(); }
};

struct ReadsItsWeightForSequences final : Cloneable<ReadsItsWeightForSequences, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x) const { return linear(x.transpose(1, 2), weight); }
};

struct ScalesInTraining final : Cloneable<ScalesInTraining, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& x) const {
    return is_training() ? Linear::forward(x) * weight.sum() : Linear::forward(x);
  }
};

TEST(Subclass, UnderLoRAIsTriedOnSequencesAndInBothModes) {
  Sequential ignoring(ReadsItsWeightForSequences(2, 2));
  EXPECT_INPUT_ERROR(add_lora(ignoring), "0 cannot take a LoRA adapter");

  const Child<Linear> layer{ScalesInTraining(4, 4)};
  Sequential model(layer);
  add_lora(model);
  for (const Tensor& parameter : model.parameters()) parameter.detach().uniform_(0, 0.3);
  merge_lora(model);
  EXPECT_TRUE(layer->adapter);
}

TEST(Subclass, UnderLoRAKeepsItsResultsThroughAMerge) {
  Sequential ignoring(ReadsItsWeight(2, 2));
  EXPECT_INPUT_ERROR(add_lora(ignoring), "0 cannot take a LoRA adapter", "ReadsItsWeight");

  const Child<Linear> mergeable{Shifted<Linear>(4, 4)};
  const Child<Linear> unmergeable{ScalesByItsWeight(4, 4)};
  Sequential model(mergeable, unmergeable);
  add_lora(model);
  for (const Tensor& parameter : model.parameters()) parameter.detach().uniform_(0, 0.3);
  const Tensor x = randn({3, 4});
  const Tensor before = model.forward(x);
  merge_lora(model);
  EXPECT_CLOSE(model.forward(x), before, 1e-5);
  EXPECT_FALSE(mergeable->adapter);
  EXPECT_TRUE(unmergeable->adapter);
}

}  // namespace
}  // namespace ramet::nn
