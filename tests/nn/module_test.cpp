#include <ramet/core/glob.h>

#include <sstream>

#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(Module, ListsWhatIsSharedOnce) {
  Mixed model;
  EXPECT_THAT(names_of(model.named_parameters()),
              ElementsAre("gain", "embed.weight", "hidden.weight", "norm.weight", "norm.bias", "head.bias"));
  EXPECT_THAT(names_of(model.named_buffers()),
              ElementsAre("scale", "norm.running_mean", "norm.running_var", "norm.num_batches_tracked"));
  EXPECT_THAT(names_of(model.named_children()), ElementsAre("embed", "hidden", "norm", "head"));
  EXPECT_THAT(names_of(Sequential(Residual(ReLU())).named_modules()), ElementsAre("", "0", "0.layers"));
}

struct RepeatsAName : Cloneable<RepeatsAName> {
  Parameter a{ones({1})};
  Child<ReLU> b;
  void fields(Visitor& v) override {
    v("a", a);
    v("a", b);
  }
};

TEST(Module, ARepeatedNameIsAnError) {
  EXPECT_ERROR(RepeatsAName().parameters(), "RepeatsAName", "\"a\" twice");
}

struct SpellsAChildsKey : Cloneable<SpellsAChildsKey> {
  Child<Linear> layer{2, 2};
  Parameter extra{ones({2, 2})};
  std::string key = "layer.weight";
  void fields(Visitor& v) override {
    v("layer", layer);
    v(key, extra);
  }
};

TEST(Module, TwoTensorsUnderOneKeyAreAnError) {
  SpellsAChildsKey model;
  EXPECT_ERROR(model.state_dict(), "SpellsAChildsKey", "\"layer.weight\"");
  EXPECT_ERROR(Sequential(model).named_parameters(), "\"0.layer.weight\"");
  model.key = "layer.gain";
  EXPECT_THAT(names_of(model.state_dict()), ElementsAre("layer.gain", "layer.weight", "layer.bias"));
}

TEST(Module, MovesInPlaceWithItsGradients) {
  Mixed model;
  model.forward(some_ids()).square().sum().backward();
  const Tensor held = model.embed->weight;
  const Tensor gradient = held.grad().clone();

  model.to("cpu:1", kFloat64);
  EXPECT_TRUE(model.head->weight.is_same(held));
  EXPECT_TRUE(held.is_leaf() && held.requires_grad());
  for (const Tensor& moved : std::vector<Tensor>{held, held.grad(), model.scale, model.table}) {
    EXPECT_EQ(moved.options(), TensorOptions(kFloat64, "cpu:1"));
  }
  EXPECT_EQ(model.norm->num_batches_tracked.options(), TensorOptions(kInt64, "cpu:1"));
  EXPECT_FALSE(model.hidden->bias.defined());
  EXPECT_CLOSE(held.grad(), gradient);

  model.forward(some_ids("cpu:1")).square().sum().backward();
  EXPECT_CLOSE(held.grad(), 2 * gradient, 1e-3);
}

TEST(Module, ADtypeLeavesTheDevicesAlone) {
  Mixed model;
  model.hidden->to("cpu:1");
  model.to(kBFloat16);
  EXPECT_EQ(model.hidden->weight.options(), TensorOptions(kBFloat16, "cpu:1"));
  EXPECT_EQ(model.gain.options(), TensorOptions(kBFloat16, kCPU));
  EXPECT_ERROR(model.to(kInt64), "floating-point", "int64");
}

TEST(Module, MovesASparseGradient) {
  Embedding table(6, 2, {.sparse = true});
  table.forward(some_ids()).sum().backward();
  table.to("cpu:1", kFloat64);
  EXPECT_EQ(table.weight.grad().options(), TensorOptions(kFloat64, "cpu:1", kSparse));
  EXPECT_CLOSE(table.weight.grad().to_dense()[3], full({2}, 2.0));
}

TEST(Module, IsBuiltAndRunOnMeta) {
  const DeviceGuard meta(kMeta);
  const Sequential model(Conv2d(3, 8, 3), BatchNorm(8), ReLU(), MaxPool2d(2), Flatten(), Dropout(),
                         Linear(72, 1 << 20), LayerNorm(1 << 20), Linear(1 << 20, 1 << 20));
  EXPECT_EQ(model.forward(empty({2, 3, 8, 8})).sizes(), Dims({2, 1 << 20}));
  EXPECT_TRUE(Embedding(5, 2, {.padding_idx = 0}).weight.is_meta());
}

TEST(Module, AChildInEvalModeKeepsItThroughValidation) {
  Mixed source;
  source.norm->eval();
  const auto model = source.clone();
  {
    const EvalGuard validating(*model);
    EXPECT_FALSE(model->is_training() || model->head->is_training());
    model->forward(some_ids());
  }
  EXPECT_TRUE(model->is_training() && model->head->is_training());
  model->forward(some_ids());
  EXPECT_TRUE(same_state(*model, source));

  model->train();
  model->forward(some_ids());
  EXPECT_EQ(model->norm->num_batches_tracked.item<int64_t>(), 1);
}

TEST(Module, FreezesByAnyNameOfAParameter) {
  Mixed model;
  model.forward(some_ids()).sum().backward();
  model.freeze("head.*");
  EXPECT_FALSE(model.embed->weight.requires_grad());

  model.forward(some_ids()).sum().backward();
  EXPECT_FALSE(model.head->bias.grad().defined());
  EXPECT_TRUE(model.hidden->weight.grad().defined());
  model.unfreeze("*.bias");
  EXPECT_TRUE(model.head->bias.requires_grad());
  EXPECT_FALSE(model.head->weight.requires_grad());
  EXPECT_INPUT_ERROR(model.freeze("haed.*"), "\"haed.*\" matches no parameter of Mixed", "\"gain\"");
}

TEST(Module, ZeroGradDropsTheGradients) {
  Mixed model;
  model.forward(some_ids()).sum().backward();
  model.zero_grad();
  for (const Tensor& parameter : model.parameters()) EXPECT_FALSE(parameter.grad().defined());
}

TEST(Module, PrintsTemplatesAndCycles) {
  const auto node = std::make_shared<Node>();
  node->links.emplace_back(node);
  std::ostringstream out;
  out << ModuleList<Node>(node);
  EXPECT_EQ(out.str(), "ModuleList(\n  (0): Node(\n    (links.0): Node(...)\n  )\n)");
  node->links.clear();
}

TEST(Glob, MatchesWholeNames) {
  EXPECT_TRUE(glob_match("*.bias", "layers.0.bias"));
  EXPECT_TRUE(glob_match("?.w*t*", "1.weight"));
  EXPECT_TRUE(glob_match("*ab", "aaab"));
  EXPECT_TRUE(glob_match("**", ""));
  EXPECT_FALSE(glob_match("1.*", "11.weight"));
  EXPECT_FALSE(glob_match("*.bias", "0.bias_k"));
  EXPECT_FALSE(glob_match("?", ""));
  EXPECT_FALSE(glob_match("*a*a*a*a*a*a*a*a*a*a*b", std::string(200, 'a')));
}

}  // namespace
}  // namespace ramet::nn
