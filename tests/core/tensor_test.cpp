#include <ramet/core/guards.h>
#include <ramet/core/random.h>

#include <numeric>

#include "support/assertions.h"

namespace ramet {
namespace {

using Integers = std::vector<int64_t>;

TEST(Device, ParsesAndPrints) {
  EXPECT_EQ(Device("cpu:0"), Device("cpu"));
  EXPECT_NE(Device("cpu:1"), Device("cpu"));
  for (const char* name : {"cpu", "cpu:3", "cuda:0", "cuda:7", "meta"}) EXPECT_EQ(Device(name).str(), name);
  for (const char* name : {"gpu", "", "cpu:", "cpu:x", "cpu:1 ", "cpu:-1", "cpu:256", "meta:1"}) {
    EXPECT_INPUT_ERROR(static_cast<void>(Device(name)), "is not a device");
  }
}

TEST(Device, CpusRefuseToMix) {
  EXPECT_ERROR(ones(2) + ones(2, Device("cpu:1")), "add", "cpu and cpu:1");
  EXPECT_ERROR(linear(ones({1, 2}), ones({1, 2}), ones(1, Device("cpu:2"))), "linear", "cpu and cpu:2");
  EXPECT_ERROR(cat({ones(2), ones(2, kMeta)}), "cat", "cpu and meta");
}

TEST(Device, GuardSetsWhereFactoriesAllocate) {
  {
    const DeviceGuard on_meta(kMeta);
    EXPECT_TRUE(randn({1 << 20, 1 << 20}).is_meta());
    EXPECT_TRUE(zeros(2, kCPU).is_cpu());
    EXPECT_TRUE(tensor({1, 2}).is_meta());
  }
  EXPECT_TRUE(zeros(2).is_cpu());
}

TEST(Device, MetaHasNoValues) {
  EXPECT_ERROR(ones(1, kMeta).item<float>(), "meta has no values");
  EXPECT_ERROR(ones(1, kMeta).to(kCPU), "meta has no values");
}

TEST(Tensor, UndefinedIsAnErrorToUse) {
  const Tensor absent;
  EXPECT_FALSE(absent.defined());
  EXPECT_ERROR(absent.sizes(), "undefined");
  EXPECT_ERROR(relu(absent), "relu", "undefined");
}

TEST(Tensor, FactoriesPickPyTorchsDtypes) {
  EXPECT_EQ(tensor({1, 2}).dtype(), kInt64);
  EXPECT_EQ(tensor({1.0, 2.0}).dtype(), kFloat32);
  EXPECT_EQ(tensor({true}).dtype(), kBool);
  EXPECT_EQ(full({}, 3).dtype(), kInt64);
  EXPECT_EQ(arange(0, 1, 0.5).dtype(), kFloat32);
  EXPECT_EQ(tensor({0.1}, kFloat64).item<double>(), 0.1);
  EXPECT_TRUE(zeros(2, TensorOptions().requires_grad(true)).requires_grad());
  EXPECT_ERROR(zeros({2, -1}), "[2, -1]", "negative");
  EXPECT_ERROR(arange(0, 5, 0), "arange", "steps of 0");
  EXPECT_ERROR(empty({int64_t{1} << 40, int64_t{1} << 40}), "2^63");
}

TEST(Tensor, FromBlobSharesMemoryAndKeepsItsOwner) {
  auto owner = std::make_shared<std::vector<float>>(6, 1.0F);
  const std::weak_ptr<const void> watch = owner;
  Tensor row = from_blob(owner->data(), {2, 3}, kFloat32, owner)[1];
  row.fill_(7);
  EXPECT_EQ(*owner, (std::vector<float>{1, 1, 1, 7, 7, 7}));
  owner.reset();
  EXPECT_FALSE(watch.expired());
  row = Tensor();
  EXPECT_TRUE(watch.expired());
}

TEST(Tensor, ViewsShareElements) {
  const Tensor base = arange(6).view({2, 3});
  base.t()[2].fill_(-1);
  base.slice(1, 0, 2).select(0, 1).mul_(10);
  EXPECT_EQ(base.to_vector<int64_t>(), (Integers{0, 1, -1, 30, 40, -1}));
  EXPECT_ERROR(base.t().view(6), "view", "use reshape()");
  EXPECT_ERROR(base.view({4, -1}), "[4, -1]", "[2, 3]");
  EXPECT_ERROR(base[2], "index 2", "[2, 3]");
  EXPECT_ERROR(base.permute({0, 0}), "twice");
  EXPECT_ERROR(base.sum(2), "sum", "dimension 2", "[-2, 1]");
}

TEST(Tensor, OffsetsAreSixtyFourBits) {
  const Tensor huge = empty({1 << 20, 1 << 20}, kMeta);
  EXPECT_EQ(huge[-1][-1].storage_offset(), (int64_t{1} << 40) - 1);
}

/// Whatever the strides, a reshape must list the same elements as a copy does.
TEST(Tensor, ReshapeOfRandomViewsKeepsLogicalOrder) {
  Generator generator(5);
  const auto pick = [&](int64_t bound) { return static_cast<int64_t>(generator.below(bound)); };
  int views = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Tensor x = arange(2 * 3 * 4 * 6).view({2, 3, 4, 6}).transpose(pick(4), pick(4));
    x = x.slice(pick(4), pick(2), 6, 1 + pick(2)).unsqueeze(pick(5));
    Dims sizes;
    for (int64_t rest = x.numel(); rest > 1 && sizes.size() < 8; rest /= sizes.back())
      sizes.push_back(std::gcd(rest, 1 + pick(12)));
    sizes.push_back(-1);
    const Tensor reshaped = x.reshape(sizes);
    views += static_cast<int>(reshaped.is_alias_of(x));
    ASSERT_EQ(reshaped.to_vector<int64_t>(), x.to_vector<int64_t>()) << x.sizes() << x.strides() << sizes;
  }
  EXPECT_GT(views, 50);
}

TEST(Tensor, ChannelsLastSurvivesElementwiseOpsAndCopies) {
  const Tensor image = randn({2, 3, 4, 5}).contiguous(MemoryFormat::ChannelsLast);
  EXPECT_EQ(image.strides(), (Dims{60, 1, 15, 3}));
  for (const Tensor& result :
       {relu(image), image * ones({3, 1, 1}), image.to(kBFloat16), image.clone(), cat({image, image}, 1)}) {
    EXPECT_TRUE(result.is_contiguous(MemoryFormat::ChannelsLast));
  }
}

TEST(Tensor, PromotesTypesAsPyTorch) {
  const auto of = [](DType dtype, const Dims& sizes = 2) { return ones(sizes, dtype); };
  EXPECT_EQ((of(kInt32) + of(kInt64)).dtype(), kInt64);
  EXPECT_EQ((of(kUInt8) + 1).dtype(), kUInt8);
  EXPECT_EQ((of(kBool) + 1).dtype(), kInt64);
  EXPECT_EQ((of(kInt64) * 0.5).dtype(), kFloat32);
  EXPECT_EQ((of(kInt64) / of(kInt64)).dtype(), kFloat32);
  EXPECT_EQ((of(kBFloat16) * 0.5).dtype(), kBFloat16);
  EXPECT_EQ((of(kBFloat16) + of(kFloat16)).dtype(), kFloat32);
  EXPECT_EQ((of(kFloat32) + of(kFloat64, {})).dtype(), kFloat32);
  EXPECT_EQ((of(kInt64) + of(kFloat64, {})).dtype(), kFloat64);
  EXPECT_EQ(exp(of(kInt32)).dtype(), kFloat32);
  EXPECT_EQ(sum(of(kUInt8)).dtype(), kInt64);
  EXPECT_ERROR(of(kInt64).mul_(0.5), "mul_", "float32", "int64");
  EXPECT_ERROR(matmul(of(kFloat32), of(kFloat64)), "matmul", "float32 and float64");
}

TEST(Tensor, IntegersKeepAllTheirBits) {
  constexpr int64_t kLarge = (int64_t{1} << 60) + 1;
  EXPECT_EQ((tensor({kLarge}) + 2).item<int64_t>(), kLarge + 2);
  EXPECT_EQ(clamp(tensor({kLarge}), 0).item<int64_t>(), kLarge);
  EXPECT_EQ((tensor({250}, kUInt8) + 10).item<int>(), 4);
}

TEST(Tensor, OverlappingWritesReadTheOldValues) {
  const Tensor square = arange(4).view({2, 2});
  EXPECT_EQ(square.add_(square.t()).to_vector<int64_t>(), (Integers{0, 3, 3, 6}));
  const Tensor line = arange(2000);
  line.slice(0, 1).copy_(line.slice(0, 0, -1));
  EXPECT_TRUE(equal(line.slice(0, 1), arange(1999)));
  const Tensor rows = arange(1, 5).view({2, 2});
  EXPECT_EQ(rows.sub_(rows[0]).to_vector<int64_t>(), (Integers{0, 0, 2, 2}));
  EXPECT_ERROR(ones(1).expand(3).add_(1), "add_", "share one place");
}

TEST(Tensor, ShapeErrorsNameTheOpAndTheShapes) {
  EXPECT_ERROR(ones({2, 3}) * ones(4), "mul", "[2, 3]", "[4]");
  EXPECT_ERROR(matmul(ones({2, 3}), ones({4, 5})), "matmul", "[2, 3]", "[4, 5]");
  EXPECT_ERROR(linear(ones({2, 3}), ones({5, 4})), "linear", "[2, 3]", "[5, 4]");
  EXPECT_ERROR(conv2d(ones({1, 2, 5, 5}), ones({4, 3, 3, 3})), "conv2d", "2 channels", "[4, 3, 3, 3]");
  EXPECT_ERROR(conv2d(ones({1, 3, 2, 2}), ones({4, 3, 3, 3})), "conv2d", "[3, 3]", "[1, 3, 2, 2]");
  EXPECT_ERROR(max_pool2d(ones({1, 3, 1, 1}), 2), "max_pool2d", "[1, 3, 1, 1]");
  EXPECT_ERROR(max_pool2d(ones({4, 3}), 2), "max_pool2d", "[N, C, H, W]", "[4, 3]");
  EXPECT_ERROR(cat({ones({2, 3}), ones({2, 4})}), "cat", "[2, 4]", "[2, 3]");
  EXPECT_ERROR(mse_loss(ones({4, 1}), ones(4)), "mse_loss", "[4, 1]", "[4]");
  EXPECT_ERROR(batch_norm(ones({1, 3}), {}, {}, {}, {}, {.training = true}), "batch_norm", "[1, 3]");
  EXPECT_ERROR(argmax(ones({2, 0}), 1), "argmax", "[2, 0]");
}

TEST(Tensor, BadIndicesGiveTheValueAndTheRange) {
  EXPECT_ERROR(cross_entropy(ones({2, 10}), tensor({3, 10})), "cross_entropy", "target 10", "position 1",
               "0 and 9");
  EXPECT_ERROR(cross_entropy(ones({2, 10}), tensor({-1, 0})), "cross_entropy", "target -1", "0 and 9");
  EXPECT_ERROR(embedding(tensor({5}), ones({5, 2})), "embedding", "id 5", "0 and 4");
  EXPECT_ERROR(gather(ones(3), 0, tensor({-1})), "gather", "index -1", "0 and 2");
  EXPECT_ERROR(ones(3).index_add_(0, tensor({3}), ones(1)), "index_add_", "index 3");
  EXPECT_ERROR(index_select(ones(3), 0, ones(1)), "index_select", "integer", "float32");
}

}  // namespace
}  // namespace ramet
