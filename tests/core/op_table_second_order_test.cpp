// Gradients of gradients, for every row of the op table.

#include <ramet/core/autograd/grad.h>
#include <ramet/core/guards.h>
#include <ramet/core/random.h>

#include <algorithm>
#include <set>

#include "core/op_table.h"
#include "support/assertions.h"
#include "support/devices.h"

namespace ramet::testing {
namespace {

/// A way for a row to have no second derivative. docs/autograd.md lists the same.
struct Refusal {
  std::string_view row;  // A part of its code.
  std::string_view message;
};

constexpr std::array kRefusals = {
    Refusal{"linear_class_scores", "cross_entropy: it has no second derivative where linear_class_scores"},
    Refusal{"feed_forward", "linear: it has no second derivative where feed_forward fuses a frozen weight"},
};

/// A case's inputs, and then the gradient that comes into its output.
class SecondOrderCase {
 public:
  explicit SecondOrderCase(const OpCase& op) : op_(op), values_(op.make_inputs()) {
    const OpResult first = run_with_gradients(op, values_);
    values_.push_back(first.output_grad);
    manual_seed(3);
    for (const Tensor& input : values_) weights_.push_back(input.defined() ? sixteenths(input) : input);
  }

  bool has_gradients() const { return values_.back().defined(); }
  bool varies(size_t i) const { return i == op_.inputs.size() || op_.is_differentiable(i); }
  const Tensors& values() const { return values_; }

  static Tensor sixteenths(const Tensor& like) { return (randint(-16, 17, like.sizes()) / 16).to(kFloat64); }

  Tensors leaves_of(Tensors values) const {
    for (size_t i = 0; i < values.size(); ++i) values[i] = values[i].detach().set_requires_grad(varies(i));
    return values;
  }

  /// One for each of `leaves`; undefined where there is none.
  Tensors gradients(const Tensor& output, const Tensor& incoming, const Tensors& leaves,
                    bool create_graph) const {
    Tensors asked;
    std::ranges::copy_if(leaves, std::back_inserter(asked), &Tensor::requires_grad);
    Tensors found = autograd::grad(
        {output}, asked, {.grad_outputs = {incoming}, .create_graph = create_graph, .allow_unused = true});
    Tensors all;
    size_t next = 0;
    for (const Tensor& leaf : leaves) all.push_back(leaf.requires_grad() ? found[next++] : Tensor());
    for (Tensor& gradient : all) gradient = gradient.is_sparse() ? gradient.to_dense() : gradient;
    return all;
  }

  Tensors first_gradients(const Tensors& leaves, bool create_graph) const {
    return gradients(op_.run({leaves.begin(), leaves.end() - 1}), leaves.back(), leaves, create_graph);
  }

  /// A weighted sum of the first gradients, which is what gets differentiated.
  Tensor score(const Tensors& first) const {
    Tensor total = zeros({}, kFloat64);
    for (size_t i = 0; i < first.size(); ++i) {
      if (first[i].defined())
        total = total.to(first[i].device()) + sum(first[i].to(kFloat64) * weights_[i].to(first[i].device()));
    }
    return total;
  }

  Tensors second_gradients(const Tensors& leaves) const {
    const Tensor total = score(first_gradients(leaves, /*create_graph=*/true));
    return total.requires_grad() ? gradients(total, {}, leaves, /*create_graph=*/false)
                                 : Tensors(leaves.size());
  }

  double slope_along(size_t i, const Tensor& direction, double step) const {
    const auto score_at = [&](double distance) {
      Tensors moved = values_;
      moved[i] = values_[i] + direction * distance;
      return score(first_gradients(leaves_of(moved), /*create_graph=*/false)).item<double>();
    };
    return (score_at(step) - score_at(-step)) / (2 * step);
  }

 private:
  const OpCase& op_;
  Tensors values_;
  Tensors weights_;
};

/// Larger inputs are there for the paths of kernels, which the tests of first derivatives cover.
constexpr int64_t kSmallInput = 600;

/// Returns the refusals that occurred.
template <class Check>
std::set<std::string_view> for_each_differentiable_case(int64_t largest_input, const Check& check) {
  const DeviceGuard references_on(kCPU);
  std::set<std::string_view> refused;
  for (const OpCase& op : op_cases()) {
    if (std::ranges::any_of(op.inputs,
                            [&](const OpInput& input) { return input.sizes.product() > largest_input; }))
      continue;
    SCOPED_TRACE(op.name());
    const SecondOrderCase second(op);
    try {
      if (second.has_gradients()) check(second);
    } catch (const Error& error) {
      const auto listed = std::ranges::find_if(kRefusals, [&](const Refusal& refusal) {
        return op.code.find(refusal.row) != std::string::npos &&
               std::string_view(error.what()).starts_with(refusal.message);
      });
      EXPECT_NE(listed, kRefusals.end()) << error.what();
      if (listed != kRefusals.end()) refused.insert(listed->row);
    }
  }
  return refused;
}

/// Errors are measured against the largest expected value, since sums cancel. Undefined stands for zero.
void expect_same_gradients(const Tensors& actual, const Tensors& expected, double tolerance) {
  const auto on_host = [](const Tensor& gradient) {
    return gradient.defined() && gradient.numel() > 0 ? gradient.detach().to(kCPU, kFloat64)
                                                      : zeros({}, kFloat64);
  };
  double scale = 0.25;
  for (const Tensor& gradient : expected) scale = std::max(scale, max(abs(on_host(gradient))).item<double>());
  for (size_t i = 0; i < actual.size(); ++i)
    EXPECT_LE(max(abs(on_host(actual[i]) - on_host(expected[i]))).item<double>() / scale, tolerance)
        << "gradient " << i;
}

Tensors moved_to(Tensors tensors, DType dtype, Device device) {
  for (Tensor& tensor : tensors)
    tensor = tensor.to(device, tensor.is_floating_point() ? dtype : tensor.dtype());
  return tensors;
}

TEST(SecondOrder, MatchesFiniteDifferences) {
  const std::set refused = for_each_differentiable_case(INT64_MAX, [](const SecondOrderCase& op) {
    const Tensors leaves = op.leaves_of(op.values());
    expect_same_gradients(op.first_gradients(leaves, /*create_graph=*/true),
                          op.first_gradients(leaves, /*create_graph=*/false), 1e-11);
    const Tensors second = op.second_gradients(leaves);
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!op.varies(i)) continue;
      manual_seed(4);
      const Tensor direction = SecondOrderCase::sixteenths(leaves[i]);
      const double analytic = second[i].defined() ? sum(second[i] * direction).item<double>() : 0;
      const auto error_with = [&](double step) {
        return std::abs(op.slope_along(i, direction, step) - analytic) / (1 + std::abs(analytic));
      };
      // In a large input, some element may cross a kink.
      const double error = error_with(1e-6);
      EXPECT_LE(error <= 1e-6 ? error : error_with(1e-8) / 100, 1e-6)
          << "input " << i << ", analytic " << analytic;
    }
  });
  EXPECT_EQ(refused.size(), kRefusals.size());
}

TEST(SecondOrder, Float32MatchesFloat64) {
  for_each_differentiable_case(kSmallInput, [](const SecondOrderCase& op) {
    const Tensors narrow = moved_to(op.values(), kFloat32, kCPU);
    expect_same_gradients(op.second_gradients(op.leaves_of(moved_to(narrow, kFloat32, device(0)))),
                          op.second_gradients(op.leaves_of(moved_to(narrow, kFloat64, kCPU))), 1e-4);
  });
}

TEST(SecondOrder, AutocastMatchesFloat64) {
  for_each_differentiable_case(kSmallInput, [](const SecondOrderCase& op) {
    const Tensors narrow = moved_to(op.values(), kBFloat16, kCPU);
    const Tensors expected = op.second_gradients(op.leaves_of(moved_to(narrow, kFloat64, kCPU)));
    const AutocastGuard autocast;
    expect_same_gradients(op.second_gradients(op.leaves_of(moved_to(narrow, kFloat32, device(0)))), expected,
                          5e-2);
  });
}

TEST(SecondOrder, RunsOnMeta) {
  for_each_differentiable_case(kSmallInput, [](const SecondOrderCase& op) {
    const Tensors leaves = op.leaves_of(moved_to(op.values(), kFloat32, kMeta));
    Tensors second;
    const auto run = [&] { second = op.second_gradients(leaves); };
    if (fails_with(run, {"the size of its result depends on values"})) return;
    if (second.empty()) run();
    for (size_t i = 0; i < leaves.size(); ++i)
      EXPECT_TRUE(!second[i].defined() || (second[i].is_meta() && second[i].sizes() == leaves[i].sizes()));
  });
}

}  // namespace
}  // namespace ramet::testing
