// Whoever cuts a tensor among devices relies on the kernels not to notice where a piece begins or ends.

#include <ramet/core/check.h>
#include <ramet/core/kernels/update.h>

#include "optim/fixtures.h"
#include "support/devices.h"

namespace ramet::optim {
namespace {

constexpr std::array kDTypes = {kFloat32, kFloat64, kBFloat16};

using kernels::UpdateOperands;

/// The tensors of `whole`, each passed through `change`.
template <class Change>
UpdateOperands with_each(UpdateOperands whole, const Change& change) {
  for (Tensor* tensor : {&whole.parameter, &whole.gradient, &whole.rounded})
    *tensor = tensor->defined() ? change(*tensor) : Tensor();
  for (Tensor& state : whole.state) state = change(state);
  return whole;
}

UpdateOperands random_operands(const Dims& sizes, DType dtype, bool clips) {
  const Device device = testing::device(0);
  const auto state = [&] { return (rand(sizes) + 0.1).to(device, promote_types(dtype, kFloat32)); };
  return {.parameter = randn(sizes).to(device, dtype),
          .gradient = randn(sizes).to(device, dtype),
          .state = {state(), state(), state()},
          .rows = {},
          .step = 3,
          .gradient_scale = clips ? full({}, 0.3, {kFloat64, device}) : Tensor(),
          .rounded = clips && dtype == kFloat32 ? zeros(sizes, {kBFloat16, device}) : Tensor()};
}

/// The rows are of odd length, so each has another alignment and other elements in its short pack.
template <class Settings>
void expect_rows_to_update_like_the_whole(kernels::UpdateKernel<Settings>& update, const Settings& settings) {
  constexpr int64_t kRows = 61;
  for (const DType dtype : kDTypes) {
    for (const int64_t columns : {1, 7, 37}) {
      for (const bool clips : {false, true}) {
        SCOPED_TRACE(fmt::format("{} columns of {}, clipped: {}", columns, dtype, clips));
        const UpdateOperands whole = random_operands({kRows, columns}, dtype, clips);
        const UpdateOperands cut = with_each(whole, [](const Tensor& tensor) { return tensor.clone(); });
        std::vector<UpdateOperands> rows(kRows);
        for (int64_t row = 0; row < kRows; ++row)
          rows[row] = with_each(cut, [&](const Tensor& tensor) { return tensor.narrow(0, row, 1); });
        update(testing::device(0), std::span(&whole, 1), settings);
        update(testing::device(0), rows, settings);
        EXPECT_TRUE(equal(cut.parameter, whole.parameter));
        EXPECT_TRUE(!whole.rounded.defined() || equal(cut.rounded, whole.rounded));
        for (size_t slot = 0; slot < whole.state.size(); ++slot)
          EXPECT_TRUE(equal(cut.state[slot], whole.state[slot])) << "slot " << slot;
      }
    }
  }
}

TEST(Slices, UpdateLikeTheWholeWithSgd) {
  for (const double momentum : {0.0, 0.9}) {
    for (const double decay : {0.0, 0.1}) {
      for (const bool nesterov : {false, true})
        expect_rows_to_update_like_the_whole(kernels::sgd_update, {0.1, momentum, 0.3, decay, nesterov});
    }
  }
}

TEST(Slices, UpdateLikeTheWholeWithAdam) {
  for (const bool decoupled : {false, true}) {
    for (const bool amsgrad : {false, true})
      expect_rows_to_update_like_the_whole(kernels::adam_update,
                                           {0.1, 0.9, 0.99, 1e-8, 0.1, decoupled, amsgrad});
  }
}

TEST(Slices, UpdateLikeTheWholeWithRmsprop) {
  expect_rows_to_update_like_the_whole(kernels::rmsprop_update, {0.1, 0.9, 1e-8, 0, 0, /*centered=*/false});
  expect_rows_to_update_like_the_whole(kernels::rmsprop_update,
                                       {0.1, 0.9, 1e-8, 0.1, 0.7, /*centered=*/true});
}

TEST(Slices, UpdateLikeTheWholeWithAdagrad) {
  for (const double decay : {0.0, 0.1})
    expect_rows_to_update_like_the_whole(kernels::adagrad_update, {0.1, 0.1, 1e-8, decay});
}

double sum_of_squares(const Tensor& block) {
  const Tensor total = empty({}, {kFloat64, block.device()});
  kernels::sum_of_squares(total, std::span(&block, 1));
  return total.item<double>();
}

TEST(Slices, HaveOneSumOfSquaresAtAnyAddress) {
  for (const DType dtype : kDTypes) {
    for (const int64_t size : {5, 1027, 9001}) {
      const Tensor block = randn({size}).to(testing::device(0), dtype);
      const double expected = sum_of_squares(block);
      for (const int64_t offset : {1, 2, 3, 4, 8, 13}) {
        const Tensor moved = zeros({size + offset}, block.options()).slice(0, offset).copy_(block);
        EXPECT_EQ(sum_of_squares(moved), expected) << size << " of " << dtype << " at " << offset;
      }
    }
  }
}

}  // namespace
}  // namespace ramet::optim
