#include <ramet/core/memory.h>

#include "nn/models.h"
#include "support/devices.h"

namespace ramet::nn {
namespace {

using ramet::testing::device;

TEST(Clone, KeepsTheClassAndComputesTheSame) {
  const Mixed source;
  const std::shared_ptr<Mixed> copy = source.clone();
  EXPECT_TRUE(same_state(source, *copy));
  EXPECT_TRUE(equal(copy->forward(some_ids(device(0))), source.forward(some_ids(device(0)))));
  EXPECT_NE(dynamic_cast<Mixed*>(static_cast<const Module&>(source).clone().get()), nullptr);
}

TEST(Clone, KeepsEachDeviceUnlessGivenOne) {
  const Mixed source;
  source.gain.set_data(source.gain.detach().to(device(1)));

  const DeviceGuard elsewhere(device(3));
  const auto kept = source.clone();
  EXPECT_EQ(kept->gain.device(), device(1));
  EXPECT_EQ(kept->scale.device(), device(0));

  const auto gathered = source.clone(device(2));
  for (const auto& [name, tensor] : gathered->state_dict()) EXPECT_EQ(tensor.device(), device(2)) << name;
  EXPECT_EQ(gathered->table.device(), device(2));
  EXPECT_EQ(source.gain.device(), device(1));
  EXPECT_EQ(source.scale.device(), device(0));
  EXPECT_TRUE(same_state(source, *gathered->clone(device(1))));
}

TEST(Clone, SharesNoStorageOnTheSameDevice) {
  const Mixed source;
  const auto before = source.clone(device(1));
  const auto copy = source.clone(device(0));
  for (const NamedTensor& entry : copy->state_dict()) entry.tensor.fill_(7);
  copy->table.zero_();
  EXPECT_TRUE(same_state(source, *before));
  EXPECT_CLOSE(source.table, arange(4.0));
}

TEST(Clone, GivesLeavesWithoutGradients) {
  const Mixed source;
  source.forward(some_ids(device(0))).square().sum().backward();
  const Tensor gradient = source.gain.grad().clone();

  const auto copy = source.clone(device(1));
  for (const auto& [name, parameter] : copy->named_parameters()) {
    EXPECT_TRUE(parameter.is_leaf() && parameter.requires_grad() && !parameter.grad().defined()) << name;
  }
  copy->forward(some_ids(device(1))).square().sum().backward();
  EXPECT_CLOSE(copy->gain.grad(), gradient);
  EXPECT_TRUE(equal(source.gain.grad(), gradient));
}

TEST(Clone, CutsAStoredResultFromItsGraph) {
  Mixed source;
  source.table = source.gain * 3;
  const auto copy = source.clone();
  EXPECT_FALSE(copy->table.requires_grad());
  EXPECT_CLOSE(copy->table, full({4}, 3.0));
}

TEST(Clone, KeepsTiesAndSharedChildrenInsideTheCopy) {
  const Mixed source;
  const auto copy = source.clone(device(1));
  EXPECT_TRUE(copy->head->weight.is_same(copy->embed->weight));
  EXPECT_EQ(copy->again.get(), copy->hidden.get());
  EXPECT_NE(copy->hidden.get(), source.hidden.get());
  EXPECT_EQ(copy->parameters().size(), source.parameters().size());
}

TEST(Clone, DoesNotTieSlicesOfOneBuffer) {
  const Tensor flat = arange(4.0);
  const Sequential source(Linear(1, 2), Linear(1, 2));
  source.named_parameters()[1].tensor.set_data(flat.slice(0, 0, 2));
  source.named_parameters()[3].tensor.set_data(flat.slice(0, 2, 4));

  const std::vector<Tensor> copied = source.clone()->parameters();
  ASSERT_EQ(copied.size(), 4U);
  EXPECT_CLOSE(copied[1], tensor({0.0, 1.0}));
  EXPECT_CLOSE(copied[3], tensor({2.0, 3.0}));
}

struct TiedByViews : Cloneable<TiedByViews> {
  Parameter encode{arange(12.0).slice(0, 6).view({2, 3})};
  Parameter decode{encode.t()};
  Tensor last_row = encode.detach()[1];

  void fields(Visitor& v) override {
    v("encode", encode);
    v("decode", decode);
    v("last_row", last_row);
  }
};

TEST(Clone, KeepsOverlappingViewsTogetherAsMovingDoes) {
  TiedByViews source;
  const auto copy = source.clone(device(1));
  source.to(device(2), kFloat64);
  for (const TiedByViews* model : {copy.get(), &source}) {
    model->encode.detach().mul_(2);
    EXPECT_CLOSE(model->decode, tensor({12.0, 18.0, 14.0, 20.0, 16.0, 22.0}).view({3, 2}));
    EXPECT_CLOSE(model->last_row, tensor({18.0, 20.0, 22.0}));
    EXPECT_TRUE(model->decode.is_leaf() && model->decode.requires_grad());
    EXPECT_FALSE(model->last_row.requires_grad());
  }
  EXPECT_EQ(copy->decode.device(), device(1));
  EXPECT_EQ(source.decode.options(), TensorOptions(kFloat64, device(2)));
}

TEST(Clone, CarriesFlagsModesDtypesAndAbsences) {
  Mixed source;
  source.freeze("hidden.*");
  source.norm->eval();
  source.hidden->to(kBFloat16);
  source.note = "changed";

  const auto copy = source.clone(device(1));
  EXPECT_FALSE(copy->hidden->weight.requires_grad());
  EXPECT_TRUE(copy->gain.requires_grad());
  EXPECT_FALSE(copy->norm->is_training());
  EXPECT_TRUE(copy->head->is_training());
  EXPECT_EQ(copy->hidden->weight.dtype(), kBFloat16);
  EXPECT_EQ(copy->norm->num_batches_tracked.dtype(), kInt64);
  EXPECT_EQ(copy->note, "changed");
  EXPECT_FALSE(copy->hidden->bias.defined());
  EXPECT_FALSE(copy->absent);
}

TEST(Clone, KeepsTheMemoryOrder) {
  const Conv2d source(3, 4, 2);
  EXPECT_TRUE(source.weight.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_EQ(source.clone(device(1))->weight.strides(), source.weight.strides());
}

TEST(Clone, DrawsNoRandomNumber) {
  const Mixed source;
  manual_seed(5);
  const Tensor expected = rand({3});
  manual_seed(5);
  source.clone();
  EXPECT_TRUE(equal(rand({3}), expected));
}

TEST(Clone, CopiesEachDistinctTensorOnce) {
  const Device target = device(1);
  const Child<Linear> shared{Linear(64, 64, {.bias = false})};
  const Sequential source(shared, shared, *shared);

  reset_peak_memory_stats(target);
  const int64_t before = memory_stats(target).allocated_bytes;
  const auto copy = source.clone(target);
  EXPECT_EQ(memory_stats(target).peak_allocated_bytes - before, shared->weight.nbytes());
}

TEST(Clone, ToMetaKeepsShapes) {
  const auto copy = Mixed().clone(kMeta);
  EXPECT_TRUE(copy->head->weight.is_meta());
  EXPECT_EQ(copy->forward(some_ids(kMeta)).sizes(), Dims({5, 6}));
}

TEST(Clone, FollowsACycle) {
  const auto source = std::make_shared<Node>();
  source->links.emplace_back();
  source->links[0]->links.emplace_back(source);

  const auto copy = source->clone();
  EXPECT_EQ(copy->links[0]->links[0].get(), copy.get());
  EXPECT_THAT(names_of(copy->state_dict()), ElementsAre("value", "links.0.value"));
  source->links.clear();
  copy->links.clear();
}

struct HoldsByValue : Cloneable<HoldsByValue> {
  Linear inner{2, 2};
  ModuleList<Linear> list{Linear(2, 2)};
  std::array<Parameter, 2> pair = {ones({1}), Parameter()};

  void fields(Visitor& v) override {
    v("inner", inner);
    v("alias", inner);
    v("list", list);
    v("pair", pair);
  }
};

TEST(Clone, ReachesModulesHeldByValue) {
  HoldsByValue source;
  source.list[0]->bias = source.inner.bias;
  source.inner.eval();

  const auto copy = source.clone();
  EXPECT_TRUE(same_state(source, *copy));
  EXPECT_FALSE(copy->inner.weight.is_alias_of(source.inner.weight));
  EXPECT_FALSE(copy->pair[0].is_alias_of(source.pair[0]));
  EXPECT_TRUE(copy->list[0]->bias.is_same(copy->inner.bias));
  EXPECT_FALSE(copy->inner.is_training());
}

TEST(Clone, MirrorsRandomGraphs) {
  Generator random(1);
  for (int round = 0; round < 20; ++round) {
    std::vector<Child<Node>> nodes(8);
    for (size_t i = 1; i < nodes.size(); ++i) {
      for (int link = 0; link < 2; ++link) nodes[random.below(i)]->links.push_back(nodes[i]);
      if (random.below(3) == 0) nodes[i]->value = nodes[random.below(i)]->value;
    }
    const auto copy = nodes[0]->clone();
    ASSERT_TRUE(same_state(*nodes[0], *copy));
    // A first name is the same only if what is shared is the same.
    EXPECT_EQ(names_of(copy->named_parameters()), names_of(nodes[0]->named_parameters()));
    EXPECT_EQ(names_of(copy->named_modules()), names_of(nodes[0]->named_modules()));
    for (const Tensor& parameter : copy->parameters()) {
      for (const Child<Node>& node : nodes) EXPECT_FALSE(parameter.is_alias_of(node->value));
    }
  }
}

}  // namespace
}  // namespace ramet::nn
