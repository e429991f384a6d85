#include <ramet/core/guards.h>
#include <ramet/core/ops/copy.h>

#include "support/assertions.h"
#include "support/devices.h"

namespace ramet {
namespace {

using testing::device;

TEST(CopyTensorMetadata, CopiesTheViewAndSharesTheStorage) {
  const Tensor source = arange(24, TensorOptions(kFloat64, "cpu:1")).view({4, 6}).slice(0, 1).t();
  Tensor copy;
  copy_tensor_metadata(source, copy, VersionFrom::Source);
  EXPECT_FALSE(copy.is_same(source));
  EXPECT_EQ(copy.sizes(), (Dims{6, 3}));
  EXPECT_EQ(copy.strides(), (Dims{1, 6}));
  EXPECT_EQ(copy.storage_offset(), 6);
  EXPECT_EQ(copy.options(), source.options());
  EXPECT_EQ(copy.data_ptr(), source.data_ptr());
}

TEST(CopyTensorMetadata, TouchesNeitherElementsNorAutogradState) {
  Tensor destination = ones(2).set_requires_grad();
  const Tensor old_elements = destination.detach();
  destination.set_grad(full(2, 5.0));
  copy_tensor_metadata(zeros(2), destination, VersionFrom::Destination);
  EXPECT_TRUE(destination.requires_grad());
  EXPECT_CLOSE(destination.grad(), full(2, 5.0));
  EXPECT_CLOSE(old_elements, ones(2));

  Tensor plain;
  copy_tensor_metadata(destination * 2, plain, VersionFrom::Source);
  EXPECT_FALSE(plain.requires_grad());
  EXPECT_TRUE(plain.is_leaf());
}

TEST(CopyTensorMetadata, TheCallerPicksTheVersionCounter) {
  const Tensor source = ones(2);
  Tensor sharing;
  Tensor keeping = ones(2);
  keeping.add_(1).add_(1).add_(1);
  const uint64_t own = keeping.version();
  copy_tensor_metadata(source, sharing, VersionFrom::Source);
  copy_tensor_metadata(source, keeping, VersionFrom::Destination);
  source.add_(1);
  EXPECT_EQ(sharing.version(), source.version());
  EXPECT_EQ(keeping.version(), own);
}

TEST(CopyTensorMetadata, DetachAndViewsShareTheCounterAndSetDataKeepsIt) {
  const Tensor x = ones({2, 2}).set_requires_grad();
  const Tensor handle = x.to(kCPU);
  const uint64_t before = x.version();
  x.detach()[0].add_(1);
  EXPECT_EQ(x.version(), before + 1);
  x.set_data(zeros(3, TensorOptions(kFloat64, "cpu:1")));
  EXPECT_EQ(x.version(), before + 1);
  EXPECT_EQ(handle.device(), Device("cpu:1"));
  EXPECT_TRUE(handle.requires_grad());
  EXPECT_ERROR(x.set_data(arange(3)), "set_data", "floating-point");
}

TEST(CopyBackward, StoresTheSourcesOptionsAndDoesNotKeepItsElements) {
  auto owner = std::make_shared<double>(1);
  const std::weak_ptr<double> watch = owner;
  Tensor source = from_blob(owner.get(), 1, TensorOptions(kFloat64, "cpu:1"), owner);
  source.add_(ones(1, source.options()).set_requires_grad());
  const Tensor moved = source.to(kCPU, kBFloat16);
  source = Tensor();
  owner.reset();
  EXPECT_TRUE(watch.expired());
  EXPECT_EQ(moved.grad_fn_name(), "CopyBackward");
  const auto& node = dynamic_cast<const CopyBackward&>(*moved.impl().autograd->grad_fn);
  EXPECT_EQ(node.source_options(), TensorOptions(kFloat64, "cpu:1"));
}

TEST(CopyBackward, TwoTransfersAddUpOnTheSourcesDeviceAndInItsDtype) {
  const Tensor x = ones(3, kFloat64).set_requires_grad();
  sum(x.to(device(1), kFloat32) + x.to(device(9), kBFloat16).to(device(1))).backward();
  EXPECT_EQ(x.grad().options(), x.options());
  EXPECT_CLOSE(x.grad(), full(3, 2.0));
}

TEST(CopyBackward, PassesAGradientThatNeedsNoConversionWithoutACopy) {
  const Tensor x = ones(3).set_requires_grad();
  const Tensor gradient = randn(3);
  const void* seen = nullptr;
  x.register_hook([&](const Tensor& grad) {
    seen = grad.data_ptr();
    return Tensor();
  });
  x.clone().backward(gradient);
  EXPECT_EQ(seen, gradient.data_ptr());
  EXPECT_FALSE(x.grad().is_alias_of(gradient));
}

TEST(CopyBackward, TheOverwrittenDestinationGetsZeros) {
  const Tensor source = ones(3, device(1)).set_requires_grad();
  const Tensor origin = ones({2, 3}, kFloat64).set_requires_grad();
  const Tensor destination = origin * 5;
  sum(destination.copy_(source) * 7).backward();
  EXPECT_EQ(destination.grad_fn_name(), "CopyBackward");
  EXPECT_CLOSE(source.grad(), full(3, 14.0));
  EXPECT_CLOSE(origin.grad(), zeros({2, 3}));
}

TEST(Contiguous, TransposesMatricesOfAnySizes) {
  for (const auto& [rows, columns] : {std::pair{4, 4}, {3, 9}, {49, 64}, {70, 5}, {33, 101}}) {
    const Tensor numbers = arange(6 * rows * columns).view({2, 3, rows, columns});
    // Whole numbers that float16 holds, in three matrices that cannot be walked as one with the other three.
    const Tensor source = remainder(numbers, 2039).transpose(0, 1);
    for (const DType dtype : {kFloat16, kInt32}) {
      EXPECT_CLOSE(source.to(dtype).transpose(2, 3).contiguous(), source.transpose(2, 3), 0)
          << rows << " x " << columns;
    }
  }
}

TEST(To, ReturnsTheSameTensorUnlessSomethingChangesOrACopyIsAskedFor) {
  const Tensor x = ones(2);
  EXPECT_TRUE(x.to(device(0)).is_same(x));
  EXPECT_TRUE(x.to(kFloat32).is_same(x));
  EXPECT_FALSE(x.to(kFloat32, /*copy=*/true).is_alias_of(x));
  EXPECT_FALSE(x.to(device(1)).is_alias_of(x));
  EXPECT_EQ(x.to(device(1)).to(kInt32).device(), device(1));
}

}  // namespace
}  // namespace ramet
