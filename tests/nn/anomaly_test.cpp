#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/nn/nn.h>
#include <support/assertions.h>

#include <cmath>

namespace ramet::nn {
namespace {

struct RootScorer final : Cloneable<RootScorer> {
  static Tensor forward(const Tensor& x) { return sqrt(x); }
};

struct ScoringNet final : Cloneable<ScoringNet> {
  Child<Sequential> body{ReLU(), Tanh()};
  Child<Sequential> head{Identity(), RootScorer()};
  double shift = 0;

  void fields(Visitor& v) override {
    v("body", body);
    v("head", head);
  }
  Tensor forward(const Tensor& x) const { return head(body(x) + shift); }
};

TEST(DetectAnomaly, NamesTheOpAndTheModuleThatMadeANaNInForward) {
  ScoringNet net;
  net.shift = -2;
  {
    const autograd::DetectAnomalyGuard detect;
    EXPECT_ERROR(net(ones(2)), "sqrt: it made a NaN", "in the RootScorer 'head.1' of the ScoringNet");
    EXPECT_ERROR(net.forward(ones(2)), "in the RootScorer '1' of the Sequential");
    EXPECT_ERROR(zeros(2).div_(0), "div_: it made a NaN");
    EXPECT_ERROR(linear(full({1, 2}, HUGE_VAL), tensor({1.0, -1.0}).unsqueeze(0)), "linear: it made a NaN");
  }
  EXPECT_TRUE(isnan(net(ones(2))).all().item<bool>());
}

TEST(DetectAnomaly, NamesThemInBackward) {
  ScoringNet net;
  const Tensor x = zeros(2).set_requires_grad();
  const autograd::DetectAnomalyGuard detect;
  const auto loss = [&] { return (net(x) * 0).sum(); };
  EXPECT_ERROR(loss().backward(), "sqrt: its backward gave the first NaN", "'head.1' of the ScoringNet");
  EXPECT_ERROR(autograd::grad({loss()}, {x}, {.create_graph = true}), "sqrt: its backward", "'head.1'");
}

TEST(DetectAnomaly, BlamesNoOpForANaNThatItWasGiven) {
  const autograd::DetectAnomalyGuard detect;
  const Tensor missing = masked_fill(full({2}, NAN), tensor({1, 0}) == 1, 3);
  const Tensor x = ones(2).set_requires_grad();
  const Tensor unwritten = empty_like(missing * 2);
  where(isnan(missing), 0, x + missing + unwritten.zero_()).sum().backward();
  EXPECT_CLOSE(x.grad(), tensor({1, 0}));
  EXPECT_TRUE(isnan(where(x > 0, NAN, x) + x.masked_fill(x > 0, NAN)).all().item<bool>());
}

TEST(DetectAnomaly, LeavesASoundStepAsItIs) {
  Sequential model(Linear(4, 8), GELU(), Linear(8, 8), LayerNorm(8), Linear(8, 3));
  const Tensor x = randn({5, 4}).set_requires_grad();
  const auto gradient = [&] {
    const Tensor logits = checkpoint([&](const Tensor& input) { return model(input); }, x);
    const Tensor slope =
        autograd::grad({cross_entropy(logits, arange(5) % 3)}, {x}, {.create_graph = true})[0];
    return autograd::grad({vector_norm(slope)}, {model.parameters()[0]})[0];
  };
  const Tensor expected = gradient();
  const autograd::DetectAnomalyGuard detect;
  EXPECT_CLOSE(gradient(), expected, 1e-4);
}

}  // namespace
}  // namespace ramet::nn
