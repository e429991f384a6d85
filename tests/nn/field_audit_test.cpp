// Members that `fields` leaves out: those that are lost so, and those that a program may leave out on
// purpose.

#include <ramet/core/runtime/warning.h>

#include <map>

#include "nn/models.h"

namespace ramet::nn {
namespace {

template <class Member>
struct Omits : Cloneable<Omits<Member>> {
  explicit Omits(Member value) : omitted(std::move(value)) {}
  void fields(Visitor& v) override { v("named", named); }

  Child<Linear> named{2, 2};
  Member omitted;
};

void expect_lost(const Module& model, std::string_view what) {
  EXPECT_ERROR(model.parameters(), "Omits<", "leaves out", what);
  EXPECT_ERROR(model.named_parameters(), "Omits<", what);
  EXPECT_ERROR(model.state_dict(), "Omits<", what);
}

void expect_accepted(const Module& model, size_t parameters = 2) {
  EXPECT_EQ(model.parameters().size(), parameters);
  EXPECT_EQ(model.state_dict().size(), parameters);
}

using Children = std::map<int, Child<Module>>;

TEST(FieldAudit, AMemberToTrainOrSaveMustBeNamed) {
  const Omits parameter(Parameter(ones({3})));
  expect_lost(parameter, "a Parameter of sizes [3]");
  expect_lost(Sequential(ReLU(), parameter), "a Parameter");
  expect_lost(Omits(Buffer(ones({3}))), "a Buffer");
  expect_lost(Omits(Linear(2, 2)), "a child module (Linear)");

  Omits<Children> in_container({});
  in_container.omitted.emplace(1, BatchNorm(2, {.affine = false}));
  expect_lost(in_container, "a child module (BatchNorm)");
  expect_lost(Sequential(in_container), "a child module (BatchNorm)");

  const Omits<Tensor> plain(ones({3}, TensorOptions().requires_grad(true)));
  expect_lost(plain, "make it an nn::Parameter");
}

TEST(FieldAudit, ADropoutThatEvalWouldMissGetsAWarning) {
  const WarningCollector warnings;
  Omits(Child<ReLU>(ReLU())).parameters();
  EXPECT_TRUE(warnings.messages().empty());
  Omits(Child<Dropout>(Dropout())).parameters();
  ASSERT_EQ(warnings.messages().size(), 1);
  EXPECT_NE(warnings.messages()[0].find("leaves out a Dropout"), std::string::npos);
}

TEST(FieldAudit, AMemberAddedLaterIsFoundOnSaving) {
  Omits<Children> model({});
  expect_accepted(model);
  model.omitted.emplace(1, Linear(2, 2));
  EXPECT_ERROR(model.state_dict(), "Omits<", "Linear");
}

struct NamesAPlainTensor : Cloneable<NamesAPlainTensor> {
  Tensor weight;
  void fields(Visitor& v) override { v("weight", weight); }
};

TEST(FieldAudit, APlainTensorThatWantsAGradientMustBeAParameter) {
  NamesAPlainTensor model;
  model.weight = ones({2}).set_requires_grad();
  EXPECT_ERROR(model.parameters(), "NamesAPlainTensor", "\"weight\"", "nn::Parameter");

  const Linear elsewhere(2, 2);
  model.weight = elsewhere.weight;
  expect_accepted(model, 0);
}

TEST(FieldAudit, WhatHasNothingToLoseMayBeLeftOut) {
  expect_accepted(Omits(ones({3})));
  expect_accepted(Omits(Parameter()));
  Omits<Children> model({});
  model.omitted.emplace(0, nullptr);
  model.omitted.emplace(1, ReLU());
  model.omitted.emplace(2, model.named);
  expect_accepted(model);

  Omits<Tensor> keeps_a_result({});
  keeps_a_result.omitted = keeps_a_result.named(ones({1, 2}));
  expect_accepted(keeps_a_result);
}

TEST(FieldAudit, AFrozenOrBorrowedModuleMayBeLeftOut) {
  Omits by_value(Sequential(Linear(2, 2), BatchNorm(2)));
  by_value.omitted.freeze();
  expect_accepted(by_value);

  Omits<Children> teacher({});
  teacher.omitted.emplace(0, BatchNorm(2)).first->second->freeze();
  expect_accepted(teacher);

  const Child<Linear> critic{2, 2};
  Omits<Children> borrower({});
  borrower.omitted.emplace(0, critic);
  expect_accepted(borrower);
}

TEST(FieldAudit, ATieMayBeNamedByAnotherModule) {
  const Linear first(2, 2);
  expect_accepted(Sequential(first, Omits(first.weight)), 4);
}

struct RedrawsItsCopies : Cloneable<RedrawsItsCopies> {
  RedrawsItsCopies() = default;
  RedrawsItsCopies(const RedrawsItsCopies& other) : Cloneable(other) {
    const Parameter fresh(randn({2}));
    weight = Parameter(fresh);
  }
  void fields(Visitor& v) override { v("weight", weight); }

  Parameter weight{randn({2})};
};

TEST(FieldAudit, AHandWrittenCopyRaisesNoAlarmAndLeavesTheGeneratorAlone) {
  const RedrawsItsCopies model;
  manual_seed(3);
  const Tensor expected = rand({3});
  manual_seed(3);
  expect_accepted(model, 1);
  EXPECT_TRUE(equal(rand({3}), expected));
}

struct ListsItselfEarly : Cloneable<ListsItselfEarly> {
  Child<Linear> layer{2, 2};
  std::vector<Tensor> listed = parameters();
  std::string not_yet_made = std::string(100, 'x');
  void fields(Visitor& v) override { v("layer", layer); }
};

TEST(FieldAudit, AMemberMayBeInitialisedWithTheParameters) {
  const ListsItselfEarly model;
  EXPECT_EQ(model.listed.size(), 2U);
  expect_accepted(model);
}

}  // namespace
}  // namespace ramet::nn
