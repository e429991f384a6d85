// What the random chains and the op table do not reach: errors, lifetimes, threads and cost.

#include <ramet/core/autograd/function.h>
#include <ramet/core/guards.h>
#include <ramet/core/memory.h>

#include <algorithm>
#include <thread>

#include "support/assertions.h"

namespace ramet {
namespace {

Tensor trained(std::initializer_list<double> values) { return tensor(values).set_requires_grad(); }

Tensor first_without_grad(const Tensor& x) {
  const NoGradGuard no_grad;
  return x[0];
}

struct Halves : autograd::Function<Halves> {
  static std::vector<Tensor> forward(autograd::Context& /*context*/, const Tensor& x) {
    return (x * 2).chunk(2);
  }
  static std::vector<Tensor> backward(autograd::Context& /*context*/, const std::vector<Tensor>& grads) {
    return {cat(grads) * 2};
  }
};

struct Tripled : autograd::Function<Tripled> {
  static Tensor forward(autograd::Context& /*context*/, const Tensor& x, bool copies) {
    return copies ? (x * 3).view(x.sizes()) : x;
  }
  static std::vector<Tensor> backward(autograd::Context& /*context*/, const Tensor& grad) {
    return {grad * 3};
  }
};

TEST(ViewWrite, GivesTheBaseAndEarlierViewsAHistory) {
  const Tensor h = trained({1, 2});
  const Tensor base = zeros({3, 2});
  const Tensor column = base.select(1, 1);
  const Tensor detached = base.detach();
  EXPECT_FALSE(column.requires_grad());
  base[1].copy_(h);
  EXPECT_TRUE(base.requires_grad() && column.requires_grad());
  EXPECT_FALSE(column.is_leaf() || detached.requires_grad());
  EXPECT_EQ(base.grad_fn_name(), "copy_");
  EXPECT_ERROR(column.set_requires_grad(false), "not a leaf");
  column.backward(tensor({10.0, 20.0, 30.0}));
  EXPECT_CLOSE(h.grad(), tensor({0.0, 20.0}));
}

TEST(ViewWrite, ViewsShareAHistoryWhenTheBaseIsGone) {
  const Tensor x = trained({1, 2, 3});
  const auto [front, back] = [&] {
    const Tensor base = x * 2;
    return std::pair(base.slice(0, 0, 2), base.slice(0, 1));
  }();
  front.mul_(5);
  sum(back).backward();
  EXPECT_CLOSE(x.grad(), tensor({0.0, 10.0, 2.0}));
}

TEST(ViewWrite, ABaseMayHaveGapsAndAnOffset) {
  const Tensor h = trained({1, 2});
  const Tensor base = zeros({4, 6}).slice(1, 1, 6, 2).t().detach();
  base[2].slice(0, 1, 3).copy_(h);
  base[2].mul_(3);
  base.backward(arange(12.0).view({3, 4}));
  EXPECT_CLOSE(h.grad(), tensor({27.0, 30.0}));
}

TEST(ViewWrite, AViewOfALeafIsRefusedAndKeepsItsValues) {
  const Tensor w = trained({1, 2});
  EXPECT_ERROR(w[0].zero_(), "fill_", "view of a leaf", "NoGradGuard");
  EXPECT_ERROR(w.view({2, 1}).t().index_put_({0, 1}, 7), "view of a leaf");
  EXPECT_CLOSE(w, tensor({1.0, 2.0}));
  const Tensor view = w[0];
  const NoGradGuard no_grad;
  view.zero_();
  EXPECT_CLOSE(w, tensor({0.0, 2.0}));
}

TEST(ViewWrite, ElementsThatOverlapAreRefused) {
  const Tensor y = trained({1, 2, 3, 4, 5, 6, 7}) * 1;
  EXPECT_ERROR(y.expand({2, 7}).add_(1), "add_", "share one place");
  EXPECT_ERROR(y.unfold(0, 3, 2).add_(1), "add_", "share one place");
  EXPECT_ERROR(zeros(3).expand({2, 3}).detach()[0].copy_(y[0]), "copy_", "view's base");
  // Steps of 2 and 3 interleave without meeting.
  const Tensor places = zeros(8);
  places.unfold(0, 5, 3).slice(1, 0, 5, 2).add_(1);
  EXPECT_CLOSE(places, tensor({1.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0, 1.0}));
}

TEST(ViewWrite, AViewTakenUnderNoGradIsNotFollowed) {
  const Tensor w = trained({1, 2});
  const Tensor y = w * 1;
  EXPECT_ERROR(first_without_grad(y).zero_(), "fill_", "NoGradGuard");
  EXPECT_ERROR(first_without_grad(y).unsqueeze(0).zero_(), "fill_", "NoGradGuard");
  const Tensor base = zeros(2);
  const Tensor view = first_without_grad(base);
  const Tensor inner = view.unsqueeze(0);
  EXPECT_ERROR(view.copy_(w[0]), "copy_", "NoGradGuard");
  EXPECT_ERROR(inner.copy_(w[0]), "copy_", "NoGradGuard");
  base.add_(w);
  EXPECT_ERROR(view * 2, "mul", "add_", "take the view again");
  EXPECT_ERROR(inner * 2, "mul", "add_", "take the view again");
}

TEST(ViewWrite, ADetachedTensorHasAHistoryOfItsOwn) {
  const Tensor x = trained({1, 2});
  const Tensor h = trained({5});
  const Tensor y = x * 2;
  const Tensor view = y.view({2, 1});
  const Tensor detached = y.detach();
  detached.slice(0, 1).copy_(h);
  (sum(view) + 10 * sum(detached)).backward();
  EXPECT_CLOSE(y, tensor({2.0, 5.0}));
  EXPECT_CLOSE(x.grad(), tensor({2.0, 2.0}));
  EXPECT_CLOSE(h.grad(), tensor({10.0}));
}

TEST(ViewWrite, SetDataPartsATensorFromItsViews) {
  const Tensor h = trained({1, 2});
  const Tensor base = zeros({2, 2});
  const Tensor row = base[0];
  base.set_data(ones({3, 2}, kFloat64));
  row.copy_(h);
  EXPECT_FALSE(base.requires_grad());
  base[2].mul_(h);
  EXPECT_CLOSE(base.detach().sum(), tensor(std::vector{7.0}).squeeze());
  sum(base).backward();
  EXPECT_CLOSE(h.grad(), ones(2));

  const Tensor whole = zeros(4);
  const Tensor moved = whole.slice(0, 2);
  moved.set_data(zeros(2));
  moved.add_(h);
  EXPECT_FALSE(whole.requires_grad());
}

TEST(ViewWrite, FollowsTheResultOfAFunctionUnlessItSharesMemory) {
  const Tensor x = trained({1, 2});
  const Tensor y = Tripled::apply(x, true);
  y[0].mul_(5);
  sum(y).backward();
  EXPECT_CLOSE(x.grad(), tensor({15.0, 3.0}));
  const Tensor input = x * 1;
  EXPECT_ERROR(Tripled::apply(input, false)[0].zero_(), "fill_", "Function");
  EXPECT_ERROR(Halves::apply(x)[0].zero_(), "fill_", "Function");
}

TEST(ViewWrite, ChangesTheVersionOfWhatWasSaved) {
  const Tensor y = trained({1, 2}) * 1;
  const Tensor loss = square(y[0]);
  y[1].zero_();
  EXPECT_ERROR(loss.backward(), "square", "changed in place");
}

TEST(ViewWrite, RetainedGradientsAndHooksSeeTheBaseAsItWas) {
  const Tensor y = trained({1, 2}) * 1;
  const Tensor view = y.slice(0, 1);
  Tensor before;
  y.register_hook([&](const Tensor& grad) {
    before = grad;
    return Tensor();
  });
  y.retain_grad();
  view.retain_grad();
  view.mul_(3);
  const Tensor seed = tensor({1.0, 10.0});
  (y + view).backward(seed);
  EXPECT_CLOSE(view.grad(), tensor({11.0}));
  EXPECT_CLOSE(y.grad(), tensor({1.0, 21.0}));
  EXPECT_CLOSE(before, tensor({1.0, 63.0}));
  EXPECT_CLOSE(seed, tensor({1.0, 10.0}));
}

TEST(ViewWrite, HoldsNothingAfterTheLastHandle) {
  const int64_t before = memory_stats(default_device()).allocated_bytes;
  {
    const Tensor flat = zeros(64);
    const Tensor parameter = flat.slice(0, 0, 8).set_requires_grad();
    const Tensor rest = flat.slice(0, 8, 16);
    rest.copy_(exp(parameter));
    const Tensor y = zeros({2, 8});
    y[0].copy_(rest);
    y[1].add_(y[0]).exp_();
  }
  EXPECT_EQ(memory_stats(default_device()).allocated_bytes, before);

  // A view that was taken under a NoGradGuard keeps the memory of its base, but not what its graph saved.
  const Tensor view = first_without_grad(exp(ones(4096).set_requires_grad()) + 1);
  EXPECT_EQ(memory_stats(default_device()).allocated_bytes - before, 4096 * 4);
}

TEST(ViewWrite, ThreadsMayTakeAndReadViewsOfOneTensor) {
  const Tensor w = ones({2, 2}).set_requires_grad();
  const Tensor base = zeros({2, 2});
  const Tensor outdated = base[0];
  base.add_(w);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int k = 0; k < 200; ++k) sum(w.t()[1] + outdated).backward({}, /*retain_graph=*/true);
    });
  }
  threads.clear();
  EXPECT_CLOSE(w.grad(), tensor({800.0, 1600.0, 0.0, 800.0}).view({2, 2}));
}

TEST(ViewWrite, ALoopOverSlicesKeepsOneGradientOfTheBase) {
  constexpr int64_t kSteps = 16;
  const Tensor h = ones(1024).set_requires_grad();
  const Tensor out = zeros({1024, kSteps});
  std::vector<const void*> gradients;
  for (int64_t t = 0; t < kSteps; ++t) {
    out.t()[t] += t == 0 ? h : out.select(1, t - 1) + h;
    out.register_hook([&](const Tensor& grad) {
      gradients.push_back(grad.data_ptr());
      return Tensor();
    });
  }
  const Tensor loss = sum(out);
  reset_peak_memory_stats(out.device());
  const int64_t before = memory_stats(out.device()).allocated_bytes;
  loss.backward();
  EXPECT_CLOSE(h.grad(), full(1024, kSteps * (kSteps + 1) / 2.0));
  EXPECT_EQ(std::ranges::count(gradients, gradients.back()), kSteps - 1);
  EXPECT_LT(memory_stats(out.device()).peak_allocated_bytes - before, 2 * out.nbytes());
}

}  // namespace
}  // namespace ramet
