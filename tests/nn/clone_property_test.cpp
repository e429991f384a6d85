#include <map>

#include "nn/models.h"
#include "support/devices.h"

namespace ramet::nn {
namespace {

using ramet::testing::device;

struct Branch : Cloneable<Branch> {
  Parameter weight{randn({2, 3})};
  Buffer statistic{randn({2})};
  std::vector<Child<Branch>> children;

  void fields(Visitor& v) override {
    v("weight", weight);
    v("statistic", statistic);
    v("children", children);
  }
};

/// Each branch takes earlier ones as children, so some are shared, and may tie its tensors to an earlier
/// one's.
std::shared_ptr<Branch> random_tree(Generator& random) {
  std::vector<std::shared_ptr<Branch>> made;
  const auto earlier = [&] { return made[random.below(made.size())]; };
  for (uint64_t left = 1 + random.below(8); left > 0; --left) {
    const DeviceGuard placement(device(static_cast<int>(random.below(3))));
    const auto branch = std::make_shared<Branch>();
    if (random.below(4) == 0) branch->to(kFloat64);
    if (random.below(3) == 0) branch->freeze();
    if (!made.empty()) {
      if (random.below(3) == 0) branch->weight = earlier()->weight;
      if (random.below(4) == 0) branch->statistic = earlier()->statistic;
      branch->children.emplace_back(made.back());
      for (uint64_t more = random.below(3); more > 0; --more) branch->children.emplace_back(earlier());
    }
    made.push_back(branch);
  }
  // Parents first, since setting a mode also sets the children's.
  for (size_t i = made.size(); i-- > 0;) made[i]->train(random.below(2) == 0);
  return made.back();
}

/// Walks both trees by their members, without the library's own traversal.
class Comparison {
 public:
  explicit Comparison(std::optional<Device> target) : target_(target) {}

  void compare(const Branch& source, const Branch& copy) {
    if (!pair_up(&source, &copy)) return;
    EXPECT_EQ(copy.is_training(), source.is_training());
    compare(source.weight, copy.weight);
    compare(source.statistic, copy.statistic);
    ASSERT_EQ(copy.children.size(), source.children.size());
    for (size_t i = 0; i < source.children.size(); ++i)
      compare(*source.children[i].get(), *copy.children[i].get());
  }

 private:
  /// Whatever is one in either tree is one in the other, and nothing is in both. Returns whether it is new.
  bool pair_up(const void* source, const void* copy) {
    EXPECT_NE(source, copy);
    const bool is_new = partners_.emplace(source, copy).second;
    partners_.emplace(copy, source);
    EXPECT_EQ(partners_[source], copy);
    EXPECT_EQ(partners_[copy], source);
    return is_new;
  }

  void compare(const Tensor& source, const Tensor& copy) {
    pair_up(source.id(), copy.id());
    EXPECT_FALSE(copy.is_alias_of(source));
    EXPECT_EQ(copy.device(), target_.value_or(source.device()));
    EXPECT_EQ(copy.dtype(), source.dtype());
    EXPECT_EQ(copy.requires_grad(), source.requires_grad());
    EXPECT_TRUE(copy.is_leaf() && !copy.grad().defined());
    EXPECT_CLOSE(copy, source, 0);
  }

  std::optional<Device> target_;
  std::map<const void*, const void*> partners_;
};

TEST(Clone, KeepsTheShapeAndStateOfRandomTrees) {
  for (uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    manual_seed(seed);
    Generator random(seed);
    const std::shared_ptr<Branch> source = random_tree(random);
    if (source->weight.requires_grad()) source->weight.sum().backward();
    for (const std::optional<Device> target : {std::optional<Device>(), std::optional(device(seed % 4))})
      Comparison(target).compare(*source, *source->clone(target));
  }
}

}  // namespace
}  // namespace ramet::nn
