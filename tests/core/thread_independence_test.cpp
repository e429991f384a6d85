// With `set_thread_independent`, one thread is the reference for any other number of them.

#include <ramet/core/guards.h>
#include <ramet/core/ops/feed_forward.h>
#include <ramet/core/threads.h>

#include <cstring>

#include "core/op_table.h"
#include "support/assertions.h"

namespace ramet::testing {
namespace {

class ThreadIndependence : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    ASSERT_FALSE(is_thread_independent());
    set_thread_independent(true);
    ASSERT_TRUE(is_thread_independent());
  }
  void TearDown() override { set_thread_independent(false); }
};
INSTANTIATE_TEST_SUITE_P(Autocast, ThreadIndependence, ::testing::Bool());

bool same_bits(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  const Tensor left = a.detach().to_dense().contiguous();
  const Tensor right = b.detach().to_dense().contiguous();
  return left.nbytes() == right.nbytes() &&
         (left.numel() == 0 || std::memcmp(left.data_ptr(), right.data_ptr(), left.nbytes()) == 0);
}

OpResult run_on_threads(const OpCase& op, Tensors inputs, int threads) {
  const Device device(kCPU, 20 + threads);
  set_num_threads(device, threads);
  for (Tensor& input : inputs) input = input.to(device, input.is_floating_point() ? kFloat32 : input.dtype());
  return run_with_gradients(op, inputs);
}

void expect_same_bits_on_any_threads(const OpCase& op, bool autocast) {
  SCOPED_TRACE(op.name());
  const Tensors inputs = op.make_inputs();
  const AutocastGuard guard(autocast);
  const OpResult expected = run_on_threads(op, inputs, 1);
  for (const int threads : {2, 3, 5}) {
    const OpResult actual = run_on_threads(op, inputs, threads);
    EXPECT_TRUE(same_bits(actual.output, expected.output)) << "the output on " << threads << " threads";
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(same_bits(actual.input_grads[i], expected.input_grads[i]))
          << "gradient " << i << " on " << threads << " threads";
    }
  }
}

Tensor with_activation(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  return feed_forward(x, {{weight, bias, activation}});
}

/// Each is large enough for five threads. They need no twins in PyTorch.
std::vector<OpRow> large_rows() {
  const std::vector<std::vector<OpInput>> layers = {{real({131, 517}), real({259, 517}), real({259})},
                                                    {real({1, 4099}), real({517, 4099}), real({517})},
                                                    {real({1, 33}), real({50021, 33}), real({50021})},
                                                    {real({9001, 70}), real({3, 70}), real({3})}};
  return {
      {OP(linear(a, b, c)), "", layers},
      {OP(with_activation(a, b, c, Activation::Gelu)), "", layers},
      {OP(with_activation(a, b, c, Activation::GeluTanh)), "", layers},
      {OP(matmul(a, b)),
       "",
       {{real({7, 65, 130}), real({7, 130, 67})}, {real({1, 20011}), real({20011, 40})}}},
      {OP(conv2d(a, b, c, {.padding = 1})),
       "",
       {{real({9, 40, 17, 19}), real({72, 40, 3, 3}), real({72})},
        {real({9, 3, 33, 31}), real({40, 3, 3, 3}), real({40})},
        {real({9, 12, 33, 31}), real({10, 12, 3, 3}), real({10})}}},
      {OP(conv2d(a, b)),
       "",
       {{real({9, 140, 9, 11}), real({150, 140, 1, 1})},
        {real({9, 40, 19, 21}), real({50, 40, 1, 1})},
        {real({9, 20, 29, 31}), real({24, 20, 1, 1})}}},
      {OP(conv2d(a, b, {}, {.stride = 2, .padding = 1})),
       "",
       {{real({9, 64, 17, 19}), real({72, 64, 3, 3})}, {real({9, 16, 33, 31}), real({24, 16, 3, 3})}}},
      {OP(conv2d(a, b, {}, {.padding = 1, .groups = 4})),
       "",
       {{real({9, 64, 17, 19}), real({64, 16, 3, 3})}}},
      {OP(conv2d(a, b, {}, {.padding = 1, .groups = 48})),
       "",
       {{real({9, 48, 27, 29}), real({48, 1, 3, 3})}}},
      {OP(conv2d(a, b, {}, {.padding = 2, .dilation = 2})),
       "",
       {{real({9, 16, 17, 19}), real({24, 16, 3, 3})}}},
      {OP(conv_transpose2d(a, b, c, {.stride = 2, .padding = 1})),
       "",
       {{real({9, 24, 15, 13}), real({24, 16, 4, 4}), real({16})}}},
      {OP(scaled_dot_product_attention(a, b, c)),
       "",
       {{real({3, 3, 131, 24}), real({3, 3, 131, 24}), real({3, 3, 131, 24})}}},
      {OP(layer_norm(a, {131}, b, c)), "", {{real({1031, 131}), real({131}), real({131})}}},
      {OP(batch_norm(a, {}, {}, b, c, {.training = true})),
       "",
       {{real({9, 21, 27, 29}), real({21}), real({21})}}},
      {OP(max_pool2d(a, {3, 3})), "", {{real({9, 21, 47, 49})}}},
      {OP(log_softmax(a, -1).sum(0) + gelu(a).mean()), "", {{real({1031, 131})}}},
      {OP(cross_entropy(a, b)), "", {{real({1031, 131}), integers({1031}, 0, 130)}}},
      {OP(embedding(a, b)), "", {{integers({1031}, 0, 30), real({31, 131})}}},
  };
}

TEST_P(ThreadIndependence, HoldsForTheOpTable) {
  for (const OpCase& op : op_cases()) expect_same_bits_on_any_threads(op, GetParam());
}

TEST_P(ThreadIndependence, HoldsForLargeOperands) {
  for (const OpRow& row : large_rows()) {
    for (const std::vector<OpInput>& inputs : row.input_sets)
      expect_same_bits_on_any_threads({row.code, row.torch, row.function, inputs}, GetParam());
  }
}

}  // namespace
}  // namespace ramet::testing
