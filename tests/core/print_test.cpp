#include <cmath>
#include <sstream>

#include "support/assertions.h"

namespace ramet {
namespace {

std::string text_of(const Tensor& tensor) { return (std::ostringstream() << tensor).str(); }

TEST(Print, LaysNumbersOutAsPyTorch) {
  EXPECT_EQ(text_of(full({}, 1.5)), "tensor(1.5000)");
  EXPECT_EQ(text_of(tensor({1.0, -20.0, std::nan("")})), "tensor([  1., -20.,  nan])");
  EXPECT_EQ(text_of(tensor({1e-6, 1.0})), "tensor([1.0000e-06, 1.0000e+00])");
  EXPECT_EQ(text_of(tensor({true, false})), "tensor([ true, false])");
  EXPECT_EQ(text_of(arange(8, 12).view({2, 2}).t()), "tensor([[ 8, 10],\n        [ 9, 11]])");
  EXPECT_EQ(text_of(arange(2).view({2, 1, 1})), "tensor([[[0]],\n\n        [[1]]])");
}

TEST(Print, LeavesOutTheMiddleOfALargeTensor) {
  EXPECT_EQ(text_of(arange(2000)), "tensor([   0,    1,    2, ..., 1997, 1998, 1999])");
  EXPECT_LT(text_of(zeros(1).expand({5000, 5000, 5000})).size(), 2000);
}

TEST(Print, SaysWhatIsUnusual) {
  const Tensor x = ones(1, TensorOptions(kFloat64, "cpu:1")).set_requires_grad();
  EXPECT_EQ(text_of(x), "tensor([1.], device=cpu:1, dtype=float64, requires_grad=true)");
  EXPECT_EQ(text_of(x.to(kCPU, kFloat32) * 2), "tensor([2.], grad_fn=mul)");
  EXPECT_EQ(text_of(ones({0, 3})), "tensor([], size=[0, 3])");
  EXPECT_EQ(text_of(ones(2, kMeta)), "tensor(..., size=[2], device=meta)");
  EXPECT_EQ(text_of(Tensor()), "tensor(undefined)");
  EXPECT_EQ(text_of(tensor({0, 5}).to_sparse()),
            "tensor(indices=[[1]],\n       values=[5],\n       size=[2], nnz=1, layout=sparse_coo)");
}

}  // namespace
}  // namespace ramet
