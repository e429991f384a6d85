#include <ramet/core/guards.h>
#include <ramet/core/kernels/dispatch.h>

#include "support/assertions.h"

namespace ramet {
namespace {

TEST(IsCuda, ReadsTheDevice) {
  std::array<float, 2> memory{};
  const Tensor claims_a_gpu = from_blob(memory.data(), 2, Device("cuda:1"));
  EXPECT_TRUE(claims_a_gpu.is_cuda());
  EXPECT_TRUE(claims_a_gpu[0].detach().is_cuda());
  for (const Tensor& other : {ones(1), ones(1, Device("cpu:1")), ones(1, kMeta), Tensor()})
    EXPECT_FALSE(other.is_cuda());
}

TEST(IsSparse, ReadsTheLayout) {
  const Tensor sparse = eye(3).to_sparse();
  EXPECT_TRUE(sparse.is_sparse());
  EXPECT_TRUE(sparse.to("cpu:1").is_sparse());
  for (const Tensor& other : {sparse.to_dense(), sparse.values(), Tensor()}) EXPECT_FALSE(other.is_sparse());
}

TEST(IsVariable, IsTrueForWhatTakesPartInAutograd) {
  const Tensor x = ones(2);
  EXPECT_FALSE(x.is_variable());
  x.set_requires_grad();
  EXPECT_TRUE(x.is_variable());
  EXPECT_TRUE((x * 2).is_variable());
  for (const Tensor& other : {x.detach(), x > 0, x.to(kInt64), Tensor()}) EXPECT_FALSE(other.is_variable());
  const NoGradGuard no_grad;
  EXPECT_FALSE((x * 2).is_variable());
}

TEST(BackendSelect, CombinesDeviceAndLayout) {
  const auto select = [](Device device, Layout layout) {
    return BackendSelect({kFloat32, device, layout}).backend();
  };
  EXPECT_EQ(select("cpu:2", kStrided), Backend::CPU);
  EXPECT_EQ(select("cuda:1", kStrided), Backend::CUDA);
  EXPECT_EQ(select(kMeta, kStrided), Backend::Meta);
  EXPECT_EQ(select(kCPU, kSparse), Backend::SparseCPU);
  EXPECT_EQ(select(kCUDA, kSparse), Backend::SparseCUDA);
  EXPECT_EQ(select(kMeta, kSparse), Backend::SparseMeta);
}

TEST(BackendSelect, FollowsTheDeviceGuardUnlessGivenADevice) {
  const DeviceGuard on_meta(kMeta);
  EXPECT_EQ(BackendSelect(kFloat64).backend(), Backend::Meta);
  EXPECT_EQ(BackendSelect(kCPU).backend(), Backend::CPU);
}

TEST(BackendSelect, RoutesFactories) {
  const Tensor sparse = zeros({4, 5}, kSparse);
  EXPECT_EQ(backend_of(sparse), Backend::SparseCPU);
  EXPECT_EQ(sparse.nnz(), 0);
  EXPECT_EQ(backend_of(zeros(3, kMeta)), Backend::Meta);
  EXPECT_EQ(zeros(3, kMeta).data_ptr(), nullptr);
  EXPECT_ERROR(zeros(3, kCUDA), "CUDA");
}

TEST(Dispatch, CallsTheEntryOfItsTensorsBackEndAndNeverAnother) {
  static Kernel<int(const Tensor&, int)> kernel("example");
  kernel.set(Backend::CPU, [](const Tensor&, int value) { return value + 1; });
  kernel.set(Backend::Meta, [](const Tensor&, int value) { return value - 1; });
  EXPECT_EQ(kernel(ones(1), 10), 11);
  EXPECT_EQ(kernel(ones(1, kMeta), 10), 9);
  EXPECT_ERROR(kernel(zeros(1, kSparse), 10), "example", "SparseCPU");
}

TEST(Dispatch, AMissingKernelNamesTheOpAndTheBackEnd) {
  EXPECT_ERROR(exp(eye(2).to_sparse()), "exp", "SparseCPU", "to_dense()");
}

}  // namespace
}  // namespace ramet
