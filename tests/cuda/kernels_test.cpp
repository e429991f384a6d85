// What the op table does not reach.

#include <ramet/core/cuda.h>
#include <ramet/core/kernels/dispatch.h>
#include <ramet/core/random.h>

#include <cmath>

#include "support/assertions.h"

namespace ramet {
namespace {

const Device kGpu("cuda:0");

TEST(Kernels, EveryOneOfTheCpuHasACudaEntry) {
  cuda::require(kGpu);
  ASSERT_GT(KernelTable::all().size(), 30U);
  for (const KernelTable* table : KernelTable::all()) {
    EXPECT_TRUE(!table->has(Backend::CPU) || table->has(Backend::CUDA)) << table->name();
    EXPECT_TRUE(!table->has(Backend::SparseCPU) || table->has(Backend::SparseCUDA)) << table->name();
  }
}

TEST(Kernels, ConvertBetweenAllDtypesAsTheCpuDoes) {
  const auto dtypes = {kBool, kUInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  const Tensor values = arange(57, kFloat64).view({3, 19}) * 4.37;
  for (const DType from : dtypes) {
    const Tensor source = values.to(from);
    for (const DType to : dtypes) {
      EXPECT_TRUE(equal(source.to(kGpu).to(to).cpu(), source.to(to))) << from << " to " << to;
      EXPECT_TRUE(equal(source.t().to(kGpu, to).cpu(), source.t().to(to))) << from << " to " << to;
    }
    EXPECT_TRUE(equal(full({19}, 3.14, {from, kGpu}).cpu(), full({19}, 3.14, from))) << from;
  }
  constexpr int64_t kBeyondFloat64 = (int64_t{1} << 60) + 1;
  EXPECT_EQ(full({}, kBeyondFloat64, kGpu).item<int64_t>(), kBeyondFloat64);
}

TEST(Kernels, DrawWhatTheCpuDraws) {
  const auto draws = [](Device device) {
    manual_seed(3);
    std::vector<Tensor> all = {rand(301, device), randint(-5, 1 << 20, 77, device).to(kFloat32),
                               dropout(ones(512, {kBFloat16, device}), 0.5).to(kFloat32)};
    for (const int64_t first_sample : {0, 1, 2}) {
      const KeyedRandomGuard keyed({.seed = 3, .step = 1, .first_sample = first_sample, .samples = 4});
      all.push_back(dropout(ones({4, 18}, device), 0.5).flatten());
    }
    return std::pair(cat(all).cpu(), randn(301, device));
  };
  EXPECT_TRUE(equal(draws(kGpu).first, draws(kCPU).first));
  EXPECT_CLOSE(draws(kGpu).second, draws(kCPU).second, 1e-5);
}

TEST(Kernels, LongSumsKeepTheirPrecision) {
  const Tensor tenths = full({300'000, 2}, 0.1, kGpu);
  EXPECT_CLOSE(mean(tenths, 0), full(2, 0.1));
  EXPECT_CLOSE(mean(tenths.view({2, -1}), 1), full(2, 0.1));
  EXPECT_EQ(sum(ones(4096, {kBFloat16, kGpu})).item<float>(), 4096);
}

TEST(Kernels, TheFirstExtremeWinsAcrossBlocks) {
  const Tensor x = zeros(20'000);
  for (const int64_t position : {19'999, 777, 12'000}) x[position].fill_(1);
  EXPECT_EQ(argmax(x.to(kGpu)).item<int>(), 777);
  EXPECT_EQ(argmin(x.to(kGpu)).item<int>(), 0);
  for (const int64_t position : {15'000, 9'001}) x[position].fill_(NAN);
  EXPECT_EQ(argmin(x.to(kGpu)).item<int>(), 9'001);
}

TEST(Kernels, CoalesceInTheOrderOfTheCpu) {
  manual_seed(1);
  for (const int64_t count : {0, 1, 1024, 1025, 2500}) {
    const Tensor sparse = sparse_coo_tensor(randint(0, 400, {1, count}), randn({count, 3}), {400, 3});
    const Tensor merged = sparse.to(kGpu).coalesce();
    EXPECT_TRUE(equal(merged.indices().cpu(), sparse.coalesce().indices())) << count;
    EXPECT_TRUE(equal(merged.values().cpu(), sparse.coalesce().values())) << count;
  }
}

/// The index lies far outside any allocation, so a read or a write at it would fault.
TEST(BadInput, AnIndexOutOfRangeIsReportedAtTheNextWaitAndNeverFollowed) {
  const Tensor table = ones({10, 8}, kGpu).set_requires_grad();
  for (const int64_t bad : {int64_t{10}, int64_t{-1}, int64_t{1} << 40}) {
    for (const int64_t count : {10, 100}) {
      const Tensor ids = zeros(count, kInt64);
      ids[3].fill_(bad);
      sum(embedding(ids.to(kGpu), table)).backward();
      EXPECT_ERROR(cuda::synchronize(kGpu), "embedding", "id " + std::to_string(bad), "position 3",
                   "0 and 9");
    }
    const Tensor loss = cross_entropy(table.t(), tensor({0, 1, 2, 3, 4, 5, 6, 7}).fill_(bad).to(kGpu));
    loss.backward();
    EXPECT_ERROR(loss.item(), "cross_entropy", std::to_string(bad), "0 and 9");
  }
  EXPECT_EQ(sum(table).item<float>(), 80);
}

TEST(BadInput, MixingDevicesNamesTheOpAndBoth) {
  EXPECT_ERROR(ones(2, kGpu) * ones(2), "mul", "cuda:0", "cpu");
  if (cuda::device_count() < 2) return;
  EXPECT_ERROR(matmul(ones(2, kGpu), ones(2, Device("cuda:1"))), "matmul", "cuda:0", "cuda:1");
}

}  // namespace
}  // namespace ramet
