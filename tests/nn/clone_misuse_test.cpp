// Classes whose clone would share state with its source, or lose some.

#include "nn/models.h"

namespace ramet::nn {
namespace {

template <class Member>
struct Forgets : Cloneable<Forgets<Member>> {
  explicit Forgets(Member value) : forgotten(std::move(value)) {}
  void fields(Visitor& v) override { v("named", named); }

  Parameter named{ones({1})};
  Member forgotten;
};

TEST(CloneMisuse, ATensorLeftOutNamesTheClass) {
  EXPECT_ERROR(Forgets(ones({1})).clone(), "cannot clone", "Forgets<ramet::Tensor>", "leaves out a Tensor");
  EXPECT_ERROR(Forgets(Parameter()).clone(), "Forgets<ramet::nn::Parameter>", "leaves out a Tensor");
  EXPECT_ERROR(Forgets(std::vector<Buffer>(2, ones({1}))).clone(), "leaves out a Tensor");
  EXPECT_ERROR(Forgets([captured = ones({1})] { return captured; }).clone(), "leaves out a Tensor");
}

TEST(CloneMisuse, AChildLeftOutNamesTheClass) {
  EXPECT_ERROR(Forgets(Child<ReLU>()).clone(), "Forgets", "leaves out a child module");
  EXPECT_ERROR(Forgets(std::vector<Child<ReLU>>(2)).clone(), "leaves out a child module");
  EXPECT_ERROR(Forgets(Dropout()).clone(), "leaves out a child module");
}

TEST(CloneMisuse, TheErrorNamesTheInnerClassAndSparesTheSource) {
  const Child<Linear> first{2, 2};
  const void* const weight = first->weight.id();
  const Sequential source(first, Forgets(ones({1})));
  EXPECT_ERROR(source.clone(), "Forgets");
  EXPECT_EQ(source.parameters()[0].id(), weight);
  EXPECT_TRUE(same_state(*first, *first->clone()));
}

struct Sliced : Linear {
  using Linear::Linear;
  Tensor forward(const Tensor& input) const { return -Linear::forward(input); }
};

struct Extended : Cloneable<Extended, Linear> {
  using Cloneable::Cloneable;
  Tensor forward(const Tensor& input) const { return Linear::forward(input) * gain; }
  void fields(Visitor& v) override {
    Linear::fields(v);
    v("gain", gain);
  }

  Parameter gain{full({1}, 3.0)};
};

TEST(CloneMisuse, ASubclassThatWouldBeSlicedIsRefused) {
  EXPECT_ERROR(Sliced(2, 2).clone(), "cannot clone", "Sliced", "sliced to ramet::nn::Linear");
  EXPECT_ERROR(Sequential(Sliced(2, 2)).forward(ones({1, 2})), "cannot call", "Sliced");
}

TEST(CloneMisuse, ASubclassThatSaysSoIsClonedAndCalledWhole) {
  const Extended source(2, 2);
  const std::shared_ptr<Extended> copy = source.clone();
  EXPECT_THAT(names_of(copy->named_parameters()), ElementsAre("weight", "bias", "gain"));
  const Tensor x = randn({3, 2});
  EXPECT_CLOSE(Sequential(copy).forward(x), 3 * linear(x, source.weight, source.bias));
}

struct NotCloneable : Module {};

TEST(CloneMisuse, AClassWithoutCloneableIsToldToUseIt) {
  EXPECT_ERROR(NotCloneable().clone(), "NotCloneable", "derive it from nn::Cloneable");
}

struct ThroughPointer : Cloneable<ThroughPointer> {
  std::shared_ptr<Linear> inner = std::make_shared<Linear>(2, 2);
  void fields(Visitor& v) override { v("inner", *inner); }
};

struct LoopsByValue : Cloneable<LoopsByValue> {
  std::vector<Child<ReLU>> layers{Child<ReLU>()};
  void fields(Visitor& v) override {
    for (Child<ReLU> layer : layers) v("layer", layer);
  }
};

TEST(CloneMisuse, NamingWhatIsNoMemberIsRefused) {
  const ThroughPointer source;
  const void* const weight = source.inner->weight.id();
  EXPECT_ERROR(source.clone(), "ThroughPointer", "\"inner\"", "not through a pointer");
  EXPECT_EQ(source.inner->weight.id(), weight);
  EXPECT_ERROR(LoopsByValue().clone(), "LoopsByValue", "\"layer\"", "by reference");
}

}  // namespace
}  // namespace ramet::nn
