// tests/python/test_indexing.py compares values and gradients with PyTorch. Here are the errors, and what
// PyTorch leaves open.

#include <ramet/core/guards.h>

#include "support/assertions.h"
#include "support/devices.h"

namespace ramet {
namespace {

using indexing::Ellipsis;
using indexing::None;
using indexing::Slice;

Tensor longs(const std::vector<int64_t>& values) { return tensor(values); }

TEST(Subscripts, MakeAViewUnlessThereIsATensorOfIndices) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_EQ(x.index({longs({1}).squeeze(), -1}).data_ptr(), x[1][2].data_ptr());
  EXPECT_TRUE(x.index({Ellipsis}).is_alias_of(x));
  EXPECT_FALSE(x.index({}).is_same(x));
  EXPECT_FALSE(x.index({true}).is_alias_of(x));
  EXPECT_FALSE(x.index({longs({0, 1})}).is_alias_of(x));
}

TEST(Subscripts, AnIndexOutOfRangeNamesItsValueAndDimension) {
  const Tensor x = zeros({2, 3, 4});
  EXPECT_ERROR(x.index({0, None, Slice(), 4}), "index: index 4", "dimension 2 of size 4");
  // Joined into one position, these would be elements of the tensor. A GPU reports them when it is waited
  // for.
  EXPECT_ERROR(x.index({0, longs({0, 0}), longs({1, 5})}).cpu(), "index 5 (at position 1)",
               "dimension 2 of size 4");
  EXPECT_ERROR(x.index_put_({longs({1}), longs({-4})}, 1).cpu(), "index_put_: index -4",
               "dimension 1 of size 3");
  EXPECT_ERROR(zeros({0, 2}).index({longs({0}).cpu()}), "index 0", "dimension 0 of size 0");
}

TEST(Subscripts, OtherMistakesAreNamed) {
  const Tensor x = zeros({2, 3});
  EXPECT_ERROR(x.index({0, 0, 0}), "too many indices", "[2, 3]");
  EXPECT_ERROR(x.index({"...", Ellipsis}), "only one Ellipsis");
  EXPECT_ERROR(x.index({":"}), "\"...\"");
  EXPECT_ERROR(x.index({Slice(None, None, -1)}), "step", "flip");
  EXPECT_ERROR(x.index({zeros(2)}), "integer dtype or bool", "float32");
  EXPECT_ERROR(x.index({zeros(2, kUInt8)}), "uint8", "bool or int64");
  EXPECT_ERROR(x.index({Tensor()}), "undefined");
  EXPECT_ERROR(x.index({Slice(), zeros(2, kBool)}), "mask of sizes [2]", "dimension 1");
  EXPECT_ERROR(x.index({longs({0, 1}), longs({0, 1, 2})}), "[2] and [3] do not broadcast");
  EXPECT_ERROR(x.index({zeros(1, {kInt64, kMeta})}), "on meta");
  EXPECT_ERROR(x.index_put_({longs({0, 1})}, ones(2)), "sizes [2]", "indexed sizes [2, 3]");
  EXPECT_ERROR(x.to(kUInt8).index_put_({0}, 300), "index_put_", "300");
  EXPECT_ERROR(zeros(3).expand({2, 3}).index_put_({longs({0})}, 1), "share one place");
}

TEST(Subscripts, IndicesAndValuesMayStayOnTheCpu) {
  const Tensor x = arange(4.0, testing::device(1));
  const Tensor index = tensor(std::vector<int64_t>{-1, 0}, {kInt32, kCPU});
  x.index_put_({index}, tensor({7.0, 8.0}, kCPU));
  x.index_put_({arange(4, kCPU) == 1}, 9);
  EXPECT_EQ(x.index({index}).device(), x.device());
  EXPECT_CLOSE(x, tensor({8.0, 9.0, 2.0, 7.0}));
}

TEST(Subscripts, ValuesAndIndicesMayShareTheTargetsMemory) {
  const Tensor x = longs({1, 2, 3, 0});
  EXPECT_EQ(x.index_put_({x}, x).to_vector<int64_t>(), (std::vector<int64_t>{0, 1, 2, 3}));
  EXPECT_EQ(x.index_put_({Slice(1)}, x.slice(0, 0, 3)).to_vector<int64_t>(),
            (std::vector<int64_t>{0, 0, 1, 2}));
  EXPECT_EQ(x.scatter_(0, x + 1, x).to_vector<int64_t>(), (std::vector<int64_t>{0, 0, 1, 2}));
  const Tensor flags = x > 0;
  EXPECT_FALSE(flags.index_put_({flags}, false).any().item<bool>());
}

TEST(Subscripts, OneValueUnderAMaskNeedsNoCountOfItsElements) {
  const Tensor x = zeros({2, 3}, kMeta);
  EXPECT_NO_THROW(x.index_put_({x > 0}, 1).index_put_({Slice(), x[0] > 0}, x[0][0], /*accumulate=*/true));
  EXPECT_ERROR(x.index({x > 0}), "meta");
}

TEST(Scatter, OnlyTheLastValueForAnIndexStaysAndHasAGradient) {
  // A GPU sorts a long index.
  for (const int64_t count : {5, 101}) {
    const Tensor index = remainder(arange(count), 2);
    for (const bool by_subscript : {false, true}) {
      const Tensor x = ones(3).set_requires_grad();
      const Tensor source = arange(count, kFloat32).set_requires_grad();
      const Tensor y = by_subscript ? x.clone().index_put_({index}, source) : scatter(x, 0, index, source);
      y.backward(tensor({10.0, 20.0, 30.0}));
      EXPECT_CLOSE(y, tensor({count - 1.0, count - 2.0, 1.0}));
      EXPECT_CLOSE(x.grad(), tensor({0.0, 0.0, 30.0}));
      EXPECT_CLOSE(source.grad(), cat({zeros(count - 2), tensor({20.0, 10.0})}));
    }
  }
}

TEST(Scatter, AddsUpBFloat16InFloat32) {
  const Tensor index = zeros(512, kInt64);
  const Tensor terms = ones(512, kBFloat16);
  EXPECT_EQ(zeros(1, kBFloat16).scatter_add_(0, index, terms).item<float>(), 512);
  EXPECT_EQ(zeros(1, kBFloat16).index_put_({index}, terms, /*accumulate=*/true).item<float>(), 512);
}

TEST(Scatter, ChecksItsArguments) {
  const Tensor x = zeros({2, 3});
  const Tensor index = zeros({2, 2}, kInt64);
  EXPECT_ERROR(x.scatter(1, index + 3, 1).cpu(), "scatter", "index 3", "between 0 and 2");
  EXPECT_ERROR(x.scatter_(1, index, ones({2, 1})), "scatter_", "[2, 2]", "[2, 1]");
  EXPECT_ERROR(x.scatter(1, index, ones({2, 2}, kFloat64)), "float32", "float64");
  EXPECT_ERROR(x.scatter(1, index[0], 1), "does not fit");
}

TEST(Views, TheLesserOnesCheckTheirArguments) {
  const Tensor x = zeros({2, 6});
  EXPECT_ERROR(x.unflatten(1, {4, -1}), "unflatten", "[4, -1]", "6 elements");
  EXPECT_ERROR(x.movedim(0, 2), "movedim", "dimension 2");
  EXPECT_ERROR(x.unfold(0, 3, 1), "unfold", "size 3");
  EXPECT_ERROR(x.unfold(0, 1, 0), "unfold", "step");
  EXPECT_ERROR(x.diagonal(0, 1, -1), "diagonal", "same");
  EXPECT_ERROR(arange(3).exp_(), "exp_", "cannot hold");
  EXPECT_ERROR(arange(3).pow_(-1), "pow_", "negative power");
}

TEST(Flip, CopiesATensorWithoutDimensions) {
  const Tensor x = full({}, 3.0).requires_grad_();
  const Tensor y = flip(x, -1);
  EXPECT_TRUE(y.equal(x));
  EXPECT_FALSE(y.is_alias_of(x));
  (2 * y).backward();
  EXPECT_EQ(x.grad().item<float>(), 2);
  EXPECT_ERROR(flip(x, 1), "flip");
}

TEST(ScatterAdd, AddsInTheWiderDtypeUnderAutocast) {
  const Tensor start = full(2, 256.0).requires_grad_();
  const Tensor terms = ones(3, kBFloat16).requires_grad_();
  const Tensor index = tensor({0, 1, 0});
  EXPECT_ERROR(scatter_add(start, 0, index, terms), "bfloat16");
  const AutocastGuard autocast;
  const Tensor sums = scatter_add(start, 0, index, terms);
  // 257 has no bfloat16 value.
  EXPECT_EQ(sums.to_vector<float>(), (std::vector<float>{258, 257}));
  sums.backward(tensor({2.0, 3.0}));
  EXPECT_EQ(start.grad().to_vector<float>(), (std::vector<float>{2, 3}));
  EXPECT_EQ(terms.grad().to_vector<float>(), (std::vector<float>{2, 3, 2}));
  EXPECT_EQ(scatter_add(start.to(kBFloat16), 0, index, ones(3)).to_vector<float>(), sums.to_vector<float>());
}

}  // namespace
}  // namespace ramet
