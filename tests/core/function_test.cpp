#include <ramet/core/autograd/function.h>

#include "support/assertions.h"

namespace ramet {
namespace {

using autograd::Context;

/// factor * a * b
struct ScaledProduct : autograd::Function<ScaledProduct> {
  static Tensor forward(Context& context, const Tensor& a, double factor, const Tensor& b) {
    EXPECT_FALSE(is_grad_enabled());
    context.save_for_backward({a, b});
    context.saved_data["factor"] = factor;
    return factor * a * b;
  }
  static std::vector<Tensor> backward(Context& context, const Tensor& grad) {
    const Tensor scaled = grad * std::any_cast<double>(context.saved_data["factor"]);
    const std::vector<Tensor> saved = context.saved_tensors();
    return {scaled * saved[1], context.needs_input_grad(1) ? scaled * saved[0] : Tensor()};
  }
};

struct ReverseGradient : autograd::Function<ReverseGradient> {
  static Tensor forward(Context& /*context*/, const Tensor& x) { return x; }
  static std::vector<Tensor> backward(Context& /*context*/, const Tensor& grad) { return {-grad}; }
};

struct TwiceAndThrice : autograd::Function<TwiceAndThrice> {
  static std::vector<Tensor> forward(Context& /*context*/, const Tensor& x) { return {x * 2, x * 3, x > 0}; }
  static std::vector<Tensor> backward(Context& /*context*/, const std::vector<Tensor>& grads) {
    return {grads[0] * 2 + grads[1] * 3};
  }
};

struct Faulty : autograd::Function<Faulty> {
  static Tensor forward(Context& context, const Tensor& x, int gradients, bool writes) {
    context.saved_data["gradients"] = gradients;
    return writes ? x.add_(1) : x + 1;
  }
  static std::vector<Tensor> backward(Context& context, const Tensor& /*grad*/) {
    std::vector<Tensor> grads(std::any_cast<int>(context.saved_data["gradients"]), ones(7));
    return grads;
  }
};

TEST(Function, UsesItsOwnBackward) {
  const Tensor a = tensor({1.0, 2.0}).set_requires_grad();
  const Tensor b = tensor({5.0}).set_requires_grad();
  const Tensor y = ScaledProduct::apply(a, 3.0, b);
  sum(y).backward();
  EXPECT_CLOSE(y, tensor({15.0, 30.0}));
  EXPECT_CLOSE(a.grad(), tensor({15.0, 15.0}));
  EXPECT_CLOSE(b.grad(), tensor({9.0}));
  EXPECT_ERROR(sum(y).backward(), "ScaledProduct", "retain_graph");
  EXPECT_FALSE(ScaledProduct::apply(a.detach(), 3.0, b.detach()).requires_grad());
}

TEST(Function, MayReturnItsInput) {
  const Tensor x = ones(1).set_requires_grad();
  const Tensor y = ReverseGradient::apply(x);
  (y * 4 + x).backward();
  EXPECT_EQ(x.grad().item<float>(), -3);
  EXPECT_ERROR(y.add_(1), "add_", "view");
}

TEST(Function, GivesZerosForUnusedOutputs) {
  const Tensor x = ones(1).set_requires_grad();
  const std::vector<Tensor> outputs = TwiceAndThrice::apply(x);
  EXPECT_FALSE(outputs[2].requires_grad());
  outputs[1].backward();
  EXPECT_EQ(x.grad().item<float>(), 3);
}

TEST(Function, ChecksVersionsAndNamesItsClassInErrors) {
  const Tensor x = ones(2).set_requires_grad();
  const Tensor other = ones(2);
  const Tensor loss = sum(ScaledProduct::apply(x, 1.0, other));
  other.add_(1);
  EXPECT_ERROR(loss.backward(), "ScaledProduct", "changed in place");
  EXPECT_ERROR(sum(Faulty::apply(x, 2, false)).backward(), "Faulty", "2 gradients for 1");
  EXPECT_ERROR(sum(Faulty::apply(x, 1, false)).backward(), "Faulty", "[7]", "[2]");
  EXPECT_ERROR(Faulty::apply(x * 1, 1, true), "Faulty", "in place");
}

}  // namespace
}  // namespace ramet
