#include <algorithm>

#include "nn/models.h"

namespace ramet::nn {
namespace {

Tensor& entry(NamedTensors& state, std::string_view name) {
  return std::ranges::find(state, name, &NamedTensor::name)->tensor;
}

void drop(NamedTensors& state, std::string_view name) {
  std::erase_if(state, [&](const NamedTensor& named) { return named.name == name; });
}

TEST(StateDict, HasEveryNameButNoPlainOrAbsentMember) {
  const Mixed model;
  NamedTensors state = model.state_dict();
  EXPECT_THAT(names_of(state),
              ElementsAre("gain", "scale", "embed.weight", "hidden.weight", "again.weight", "norm.weight",
                          "norm.bias", "norm.running_mean", "norm.running_var", "norm.num_batches_tracked",
                          "head.weight", "head.bias"));
  EXPECT_TRUE(entry(state, "head.weight").is_same(entry(state, "embed.weight")));
  EXPECT_TRUE(entry(state, "gain").is_alias_of(model.gain));
  EXPECT_FALSE(entry(state, "gain").requires_grad());
}

TEST(StateDict, LoadsAcrossDevicesAndDtypesAndKeepsTies) {
  const Mixed source;
  source.forward(some_ids());
  Mixed target;
  target.to("cpu:1", kFloat64);
  target.load_state_dict(source.state_dict());

  EXPECT_EQ(target.gain.options(), TensorOptions(kFloat64, "cpu:1"));
  EXPECT_TRUE(target.head->weight.is_same(target.embed->weight));
  target.to(kFloat32);
  EXPECT_TRUE(same_state(source, target));
}

TEST(StateDict, ListsEveryMismatchAndWritesNothing) {
  NamedTensors state = Mixed().state_dict();
  drop(state, "gain");
  drop(state, "norm.bias");
  entry(state, "head.bias") = zeros({7});
  entry(state, "scale") = empty({1}, kMeta);
  state.push_back({"extra", ones({1})});

  Mixed model;
  const auto before = model.clone();
  EXPECT_INPUT_ERROR(model.load_state_dict(state), "does not fit Mixed", "missing: gain, norm.bias",
                     "unexpected: extra", "head.bias has the shape [7], but the model needs [6]",
                     "scale has no dense values");
  EXPECT_INPUT_ERROR(model.load_state_dict(state, {.strict = false}), "head.bias has the shape [7]");
  EXPECT_TRUE(same_state(model, *before));
}

TEST(StateDict, LoadsPartOfAModel) {
  const Sequential source(Linear(2, 3), Linear(3, 5));
  Sequential target(Linear(2, 3), Linear(3, 4), Linear(4, 1, {.bias = false}));
  NamedTensors state = source.state_dict();
  state.push_back({"extra", ones({1})});

  const auto [missing, unexpected] = target.load_state_dict(state, {.strict = false, .skip = {"1.*"}});
  EXPECT_THAT(missing, ElementsAre("2.weight"));
  EXPECT_THAT(unexpected, ElementsAre("extra"));
  EXPECT_TRUE(same_state(*target[0], *source[0]));
}

TEST(StateDict, OneNameOfATieIsEnoughButTwoMustAgree) {
  const Mixed source;
  NamedTensors state = source.state_dict();
  Mixed model;
  entry(state, "head.weight") = zeros({6, 4});
  EXPECT_INPUT_ERROR(model.load_state_dict(state), "embed.weight and head.weight differ");

  entry(state, "head.weight") = source.embed->weight.detach().clone();
  EXPECT_THAT(model.load_state_dict(state).missing_keys, IsEmpty());
  drop(state, "embed.weight");
  EXPECT_THAT(model.load_state_dict(state).missing_keys, IsEmpty());
  EXPECT_TRUE(same_state(model, source));
}

TEST(StateDict, ALoadBetweenForwardAndBackwardIsAnError) {
  Linear layer(2, 2);
  const Tensor loss = square(layer.weight).sum();
  layer.load_state_dict(Linear(2, 2).state_dict());
  EXPECT_ERROR(loss.backward(), "square");
}

TEST(StateDict, ForwardUsesTheNewWeightsAtOnce) {
  const auto make = [] { return Sequential(Conv2d(3, 16, 3), Flatten(), Linear(64, 32)); };
  const Tensor x = randn({4, 3, 4, 4});
  for (const bool bfloat16 : {false, true}) {
    const AutocastGuard precision(bfloat16);
    Sequential model = make();
    model.forward(x);

    const Sequential loaded = make();
    model.load_state_dict(loaded.state_dict());
    EXPECT_TRUE(equal(model.forward(x), loaded.forward(x)));

    const Sequential swapped = make();
    for (size_t i = 0; i < 4; ++i) model.parameters()[i].set_data(swapped.parameters()[i].detach().clone());
    EXPECT_TRUE(equal(model.forward(x), swapped.forward(x)));
  }
}

}  // namespace
}  // namespace ramet::nn
