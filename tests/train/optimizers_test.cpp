#include <gmock/gmock.h>
#include <ramet/nn/lora.h>
#include <ramet/nn/nn.h>
#include <ramet/optim/optim.h>
#include <ramet/train/types/optimizers.h>
#include <support/assertions.h>

namespace ramet::train {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::unique_ptr<optim::Optimizer> make(std::string_view section, const Models& models) {
  return make_optimizer(value::one_of(optimizer_types())->resolve(Json::parse(section)), models);
}

std::vector<std::string> hidden_matrices(const Models& models) {
  const auto optimizer = make(R"({"type": "muon"})", models);
  for (const Tensor& parameter : optimizer->parameters()) {
    if (parameter.requires_grad()) parameter.set_grad(ones_like(parameter));
  }
  optimizer->step();
  std::vector<std::string> names;
  for (const auto& [name, tensor] : optimizer->state_dict()) {
    if (name.ends_with(".momentum_buffer")) names.push_back(name.substr(0, name.rfind('.')));
  }
  return names;
}

TEST(MuonType, EachModelHasItsOwnHead) {
  nn::Sequential model(nn::Embedding(5, 4), nn::Linear(4, 4), nn::LayerNorm({2, 2}), nn::Linear(4, 3));
  nn::Sequential critic(nn::Linear(3, 4), nn::Linear(4, 2));
  EXPECT_THAT(hidden_matrices({{"", &model}, {"task.critic", &critic}}),
              ElementsAre("1.weight", "task.critic.0.weight"));
}

TEST(MuonType, AdaptersAreHiddenUnlessTheyAdaptTheHead) {
  nn::Sequential model(nn::Linear(4, 4), nn::Linear(4, 3));
  model.freeze();
  nn::add_lora(model, "*", {.rank = 2});
  EXPECT_THAT(hidden_matrices({{"", &model}}), ElementsAre("0.adapter.lora_A", "0.adapter.lora_B"));
}

TEST(MuonType, AnOnlyMatrixIsTheHeadAndSoIsALastConvolution) {
  nn::Linear regression(4, 3);
  EXPECT_THAT(hidden_matrices({{"", &regression}}), IsEmpty());
  nn::Sequential convolutions(nn::Conv2d(2, 4, 3), nn::Conv2d(4, 3, 1));
  EXPECT_THAT(hidden_matrices({{"", &convolutions}}), ElementsAre("0.weight"));
}

TEST(MuonType, ATransposedLayerMovesAsAPlainOneDoes) {
  const Tensor gradient = randn({12, 3});
  const auto movement = [&](bool transposed) {
    const nn::Linear layer(3, 12, {.transposed = transposed});
    nn::Sequential model(layer, nn::Linear(12, 2));
    layer.weight.detach().zero_();
    layer.weight.set_grad(transposed ? gradient.t().contiguous() : gradient);
    make(R"({"type": "muon", "lr": 1})", {{"", &model}})->step();
    return transposed ? layer.weight.t() : Tensor(layer.weight);
  };
  EXPECT_CLOSE(movement(true), movement(false), 1e-4);
}

enum class Mode : uint8_t { Slow, Fast };

struct Idle {
  double lr = 0.5;
  int period = 3;
  bool is_on = false;
  std::string label = "none";
  std::array<double, 2> pair = {1, 2};
  std::vector<int64_t> marks = {};
  Mode mode = Mode::Fast;

  void update(const Tensor&, const Tensor&, const optim::RuleState&, double) const {}
};

TEST(AddOptimizer, ReadsEachKindOfMemberForTheSectionAndForAGroup) {
  using namespace value;
  add_optimizer<Idle>("idle", "Does nothing.",
                      {{"period", &Idle::period, integer(), "Help."},
                       {"is_on", &Idle::is_on, boolean(), "Help."},
                       {"label", &Idle::label, string(), "Help."},
                       {"pair", &Idle::pair, list(number()), "Help."},
                       {"marks", &Idle::marks, one_or_list(integer()), "Help."},
                       {"mode", &Idle::mode, {"slow", "fast"}, "Help.", OnResume::Refuse}});
  EXPECT_EQ(one_of(optimizer_types())->resolve(Json::parse(R"({"type": "idle"})")),
            Json::parse(R"({"type": "idle", "lr": 0.5, "period": 3, "is_on": false, "label": "none",
                            "pair": [1, 2], "marks": [], "mode": "fast", "groups": []})"));

  nn::Linear layer(2, 2);
  const auto made = make(R"({"type": "idle", "period": 7, "marks": 4, "groups": [
      {"match": "bias", "lr": 2, "is_on": true, "label": "b", "pair": [3, 4], "mode": "slow"}]})",
                         {{"", &layer}});
  const auto& optimizer = dynamic_cast<const optim::RuleOptimizer<Idle>&>(*made);
  const auto scalars = [](const Idle& o) { return std::tuple(o.lr, o.period, o.is_on, o.label, o.mode); };
  EXPECT_EQ(scalars(optimizer.options(0)), std::tuple(0.5, 7, false, "none", Mode::Fast));
  EXPECT_EQ(scalars(optimizer.options(1)), std::tuple(2.0, 7, true, "b", Mode::Slow));
  EXPECT_THAT(optimizer.options(1).pair, ElementsAre(3, 4));
  EXPECT_THAT(optimizer.options(1).marks, ElementsAre(4));
  EXPECT_INPUT_ERROR(make(R"({"type": "idle", "pair": [1]})", {{"", &layer}}), "pair", "a list of 2");
}

TEST(AddOptimizer, RefusesAKeyThatEveryTypeHas) {
  EXPECT_ERROR(add_optimizer<Idle>("twice", "Help.", {{"lr", &Idle::lr, value::number(), "Help."}}),
               R"(the option "lr" twice)");
}

TEST(MakeOptimizer, NamesATypeThatHasNoLearningRate) {
  optimizer_types().add({"rateless", "Help."}, [](const Json&, const NamedTensors& parameters) {
    return std::make_unique<optim::SGD>(parameters);
  });
  nn::Linear layer(2, 2);
  EXPECT_INPUT_ERROR(make(R"({"type": "rateless"})", {{"", &layer}}), R"("rateless" has no number "lr")");
}

}  // namespace
}  // namespace ramet::train
