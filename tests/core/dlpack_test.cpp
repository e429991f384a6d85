// Memory that is not Ramet's. tests/python/test_dlpack.py shares it with NumPy and PyTorch.

#include <dlpack/dlpack.h>
#include <ramet/core/compressed.h>
#include <ramet/core/dlpack.h>
#include <ramet/core/guards.h>

#include <algorithm>

#include "core/op_table.h"
#include "support/assertions.h"
#include "support/devices.h"

namespace ramet::testing {
namespace {

TEST(Blob, TakesStrides) {
  std::array<float, 6> values = {0, 1, 2, 3, 4, 5};
  const Tensor columns = from_blob(values.data(), {3, 2}, {1, 3});
  EXPECT_CLOSE(columns, tensor({{0, 3}, {1, 4}, {2, 5}}));
  EXPECT_CLOSE(from_blob(values.data(), {3}, {2}), tensor({0, 2, 4}));
  EXPECT_CLOSE(from_blob(values.data(), {2, 2}, {0, 5}, kFloat32), tensor({{0, 5}, {0, 5}}));
  const Tensor windows = from_blob(values.data(), {2, 3}, {1, 1});
  EXPECT_CLOSE(matmul(windows, windows.t()), tensor({{5, 8}, {8, 14}}));
  columns[1].add_(10);
  EXPECT_EQ(values, (std::array<float, 6>{0, 11, 2, 3, 14, 5}));

  EXPECT_ERROR(from_blob(values.data(), {3, 2}, {1}), "from_blob: ", "2 strides");
  EXPECT_ERROR(from_blob(values.data(), {3}, {-1}), "from_blob: ", "negative");
  EXPECT_ERROR(from_blob(values.data(), {3}, {INT64_MAX / 4}), "from_blob: ", "2^63 bytes");
}

TEST(Blob, EmptyBracesStillMeanTheOptions) {
  const auto owner = std::make_shared<std::array<float, 6>>();
  EXPECT_EQ(from_blob(owner->data(), {2, 3}, {}).strides(), Dims({3, 1}));
  const Tensor dense = from_blob(owner->data(), {2, 3}, {}, owner);
  EXPECT_EQ(dense.strides(), Dims({3, 1}));
  const Tensor strided = from_blob(owner->data(), {2, 3}, {1, 2}, {}, owner);
  EXPECT_EQ(strided.strides(), Dims({1, 2}));
  EXPECT_EQ(owner.use_count(), 3);
}

/// Another library's [2, 3] floats.
struct ForeignTensor {
  std::array<float, 8> values = {0, 1, 2, 3, 4, 5, 6, 7};
  std::array<int64_t, 2> shape = {2, 3};
  std::array<int64_t, 2> strides = {3, 1};
  int deletions = 0;
  DLManagedTensorVersioned managed{
      .version = {1, 0},
      .manager_ctx = this,
      .deleter =
          [](DLManagedTensorVersioned* self) { ++static_cast<ForeignTensor*>(self->manager_ctx)->deletions; },
      .flags = 0,
      .dl_tensor = {values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), strides.data(), 0}};
};

TEST(Dlpack, CallsTheDeleterOnceWhenTheLastViewIsGone) {
  ForeignTensor foreign;
  Tensor row = from_dlpack(&foreign.managed)[1];
  EXPECT_CLOSE(row, tensor({3, 4, 5}));
  EXPECT_EQ(foreign.deletions, 0);
  row = Tensor();
  EXPECT_EQ(foreign.deletions, 1);
  foreign.managed.deleter = nullptr;
  EXPECT_EQ(from_dlpack(&foreign.managed).numel(), 6);
}

TEST(Dlpack, ReadsWhatTheSpecificationAllows) {
  ForeignTensor foreign;
  DLTensor& given = foreign.managed.dl_tensor;
  foreign.managed.version.minor = 99;
  given.device.device_type = kDLCUDAHost;
  given.byte_offset = 2 * sizeof(float);
  given.strides = nullptr;
  EXPECT_CLOSE(from_dlpack(&foreign.managed), tensor({{2, 3, 4}, {5, 6, 7}}));
  given.strides = foreign.strides.data();
  foreign.shape = {1, 3};
  foreign.strides = {-7, 2};
  EXPECT_CLOSE(from_dlpack(&foreign.managed), tensor({{2, 4, 6}}));
  given.ndim = 0;
  given.shape = given.strides = nullptr;
  EXPECT_CLOSE(from_dlpack(&foreign.managed), tensor(2));
  foreign.shape = {0, 3};
  given = {nullptr, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, foreign.shape.data(), foreign.strides.data(), 0};
  EXPECT_EQ(from_dlpack(&foreign.managed).sizes(), Dims({0, 3}));
  EXPECT_EQ(foreign.deletions, 4);
}

TEST(Dlpack, ReleasesWhatItRefuses) {
  const auto expect_refusal = [](std::string_view reason, void (*spoil)(ForeignTensor&, DLTensor&)) {
    ForeignTensor foreign;
    spoil(foreign, foreign.managed.dl_tensor);
    EXPECT_ERROR(from_dlpack(&foreign.managed), "from_dlpack: ", reason);
    EXPECT_EQ(foreign.deletions, 1) << reason;
  };
  expect_refusal("DLPack 2.0", [](auto& f, auto&) { f.managed.version.major = 2; });
  expect_refusal("read-only", [](auto& f, auto&) { f.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY; });
  expect_refusal("strides [3, -1]", [](auto& f, auto&) { f.strides[1] = -1; });
  expect_refusal("sizes [2, -3]", [](auto& f, auto&) { f.shape[1] = -3; });
  expect_refusal("not aligned for float32", [](auto&, auto& t) { t.byte_offset = 2; });
  expect_refusal("no dtype int16", [](auto&, auto& t) { t.dtype = {kDLInt, 16, 1}; });
  expect_refusal("type code 10", [](auto&, auto& t) { t.dtype = {10, 8, 1}; });
  expect_refusal("4 lanes", [](auto&, auto& t) { t.dtype.lanes = 4; });
  expect_refusal("device type 8", [](auto&, auto& t) { t.device.device_type = kDLMetal; });
  expect_refusal("13 dimensions", [](auto&, auto& t) { t.ndim = 13; });
  expect_refusal("shape is null", [](auto&, auto& t) { t.shape = nullptr; });
  expect_refusal("pointer is null", [](auto&, auto& t) { t.data = nullptr; });
  EXPECT_ERROR(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), "from_dlpack: ", "null");
}

TEST(Dlpack, LendsOnlyPlainElements) {
  const DeviceGuard on(kCPU);
  const auto lend = [](const Tensor& x) { return from_dlpack(to_dlpack(x)); };
  EXPECT_ERROR(lend({}), "to_dlpack: ", "undefined");
  EXPECT_ERROR(lend(ones({2}, kMeta)), "to_dlpack: ", "meta");
  EXPECT_ERROR(lend(ones({2}).to_sparse()), "to_dlpack: ", "sparse");
  EXPECT_ERROR(lend(ones({2}).set_requires_grad()), "to_dlpack: ", "detach()");
  const Tensor compressed = compress(ones({2, 64}), Compression::Int8);
  EXPECT_ERROR(lend(compressed), "to_dlpack: ", "int8", "clone()");
  EXPECT_CLOSE(lend(compressed.clone()), ones({2, 64}), 1e-2);
}

TEST(Dlpack, ALoanOutlivesItsTensorOnAnyDevice) {
  Tensor x = arange(6.0, device(0)).view({2, 3}).t() * 2;
  DLManagedTensor* managed = to_legacy_dlpack(x);
  EXPECT_EQ(managed->dl_tensor.data, x.data_ptr());
  EXPECT_EQ(managed->dl_tensor.device.device_type, x.is_cuda() ? kDLCUDA : kDLCPU);
  x.set_data(zeros({6}, device(0)));
  x = zeros({6}, device(0));
  // The loan ends while a GPU still has the sum to do.
  const Tensor sum = from_dlpack(managed) + 1;
  zeros({6}, device(0));
  EXPECT_EQ(sum.device(), device(0));
  EXPECT_CLOSE(sum, tensor({{1, 7}, {3, 9}, {5, 11}}));
}

TEST(Dlpack, KernelsNeedOnlyTheAlignmentOfAnElement) {
  const DeviceGuard inputs_on(kCPU);
  const auto is_large = [](const OpInput& input) { return input.sizes.product() > 1000; };
  for (const OpCase& op : op_cases()) {
    if (std::ranges::any_of(op.inputs, is_large)) continue;
    Tensors aligned;
    Tensors shifted;
    for (const Tensor& input : op.make_inputs()) {
      const Tensor& x =
          aligned.emplace_back(input.to(device(0), input.is_floating_point() ? kFloat32 : input.dtype()));
      shifted.push_back(
          from_dlpack(to_dlpack(x.new_empty({x.numel() + 1}).slice(0, 1).view(x.sizes()).copy_(x))));
    }
    const OpResult expected = run_with_gradients(op, aligned);
    const OpResult actual = run_with_gradients(op, shifted);
    EXPECT_CLOSE(actual.output, expected.output, 1e-4) << op.name();
    for (size_t i = 0; i < aligned.size(); ++i) {
      if (!expected.input_grads[i].defined()) continue;
      EXPECT_CLOSE(actual.input_grads[i], expected.input_grads[i], 1e-4) << op.name();
    }
  }
}

}  // namespace
}  // namespace ramet::testing
