#include "nn/models.h"

namespace ramet::nn {
namespace {

TEST(ModuleDict, KeepsTheOrderOfInsertionAndClonesWithTies) {
  struct Heads : Cloneable<Heads> {
    ModuleDict<Linear> heads{{"tags", Linear(2, 3)}, {"age", Linear(2, 1, {.bias = false})}};
    void fields(Visitor& v) override { v("heads", heads); }
  } model;
  model.heads.insert("again", model.heads["age"]);
  EXPECT_THAT(names_of(model.state_dict()),
              ElementsAre("heads.tags.weight", "heads.tags.bias", "heads.age.weight", "heads.again.weight"));

  const std::shared_ptr<Heads> copy = model.clone();
  EXPECT_TRUE(same_state(model, *copy));
  EXPECT_EQ(copy->heads["again"].get(), copy->heads["age"].get());
  for (const auto& [name, head] : copy->heads)
    EXPECT_FALSE(head->weight.is_alias_of(model.heads[name]->weight));

  model.heads["age"] = Linear(2, 5);
  EXPECT_EQ(model.heads.pop("tags")->out_features(), 3);
  EXPECT_THAT(model.heads.keys(), ElementsAre("age", "again"));
  EXPECT_EQ(model.heads["age"](ones({2})).sizes(), Dims{5});
}

TEST(ModuleDict, BadNamesAreErrors) {
  ModuleDict<> dict{{"act", ReLU()}};
  EXPECT_ERROR(dict.insert("act", Tanh()), "\"act\" is taken");
  EXPECT_ERROR(dict.insert("a.b", Tanh()), "dot", "a.b");
  EXPECT_ERROR(dict.insert("", Tanh()), "empty");
  EXPECT_ERROR(dict["cat"], "\"cat\"", "act");
  EXPECT_ERROR(dict.pop("cat"), "\"cat\"");
  EXPECT_EQ(dict.size(), 1U);
}

}  // namespace
}  // namespace ramet::nn
