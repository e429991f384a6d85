#include <ramet/core/memory.h>

#include "support/assertions.h"

namespace ramet {
namespace {

using Integers = std::vector<int64_t>;

/// [[0, 2, 0], [0, 0, 1 + 4]], with one position given twice and out of order.
Tensor example() {
  return sparse_coo_tensor(tensor({1, 0, 1, 2, 1, 2}).view({2, 3}), tensor({1.0, 2.0, 4.0}), {2, 3});
}
Tensor example_dense() { return tensor({0.0, 2.0, 0.0, 0.0, 0.0, 5.0}).view({2, 3}); }

TEST(Sparse, CoalesceSortsAndSums) {
  EXPECT_FALSE(example().is_coalesced());
  const Tensor merged = example().coalesce();
  EXPECT_TRUE(merged.is_coalesced());
  EXPECT_EQ(merged.indices().to_vector<int64_t>(), (Integers{0, 1, 1, 2}));
  EXPECT_CLOSE(merged.values(), tensor({2.0, 5.0}));
  EXPECT_TRUE(merged.coalesce().is_same(merged));
}

TEST(Sparse, ConvertsToAndFromDense) {
  EXPECT_TRUE(equal(example().to_dense(), example_dense()));
  EXPECT_EQ(example_dense().to_sparse().indices().to_vector<int64_t>(), (Integers{0, 1, 1, 2}));
  const Tensor columns = example_dense().t().to_sparse(1);
  EXPECT_EQ(columns.indices().to_vector<int64_t>(), (Integers{1, 2}));
  EXPECT_CLOSE(columns.values(), tensor({2.0, 0.0, 0.0, 5.0}).view({2, 2}));
  EXPECT_EQ(zeros({2, 2}).to_sparse().nnz(), 0);
}

TEST(Sparse, AddsToSparseAndToDense) {
  const Tensor both = add(example(), example(), 2);
  EXPECT_TRUE(both.is_sparse());
  EXPECT_CLOSE(both, example_dense() * 3);
  EXPECT_CLOSE(ones({2, 3}) - example(), 1 - example_dense());
  EXPECT_CLOSE(ones({3, 2}).t().add_(example(), 0.5), 1 + example_dense() / 2);
  EXPECT_CLOSE(zeros({2, 3}, kSparse).add_(example()).sub_(example() * 3), example_dense() * -2);
  EXPECT_CLOSE(example().mul_(full({}, 4.0)).div_(2), example_dense() * 2);
  EXPECT_EQ(example().zero_().nnz(), 0);
}

TEST(Sparse, RefusesWhatItCannotRepresent) {
  EXPECT_ERROR(example() + 1, "add", "number");
  EXPECT_ERROR(example() + ones(3), "add", "[2, 3]", "[3]");
  EXPECT_ERROR(example().add_(ones({2, 3})), "add_", "dense");
  EXPECT_ERROR(example() * ones({2, 3}), "mul", "single value");
  EXPECT_ERROR(example().data_ptr(), "values()");
  EXPECT_ERROR(ones(2).indices(), "indices", "not sparse");
  EXPECT_ERROR(sparse_coo_tensor(tensor({3}).view({1, 1}), ones(1), 3), "index 3", "0 and 2");
  EXPECT_ERROR(sparse_coo_tensor(tensor({0}).view({1, 1}), ones(2), 3), "values", "[1]", "[2]");
}

TEST(Sparse, AnEmbeddingsGradientCostsTheRowsTouched) {
  const Device device("cpu:7");
  const Tensor table = zeros({100'000, 8}, device).set_requires_grad();
  reset_peak_memory_stats(device);
  for (int pass = 0; pass < 2; ++pass) {
    sum(embedding(tensor({7, 0, 7, 99'999}, device), table, {.padding_idx = 0, .sparse = true})).backward();
  }
  const Tensor gradient = table.grad().coalesce();
  EXPECT_LT(memory_stats(device).peak_allocated_bytes, table.nbytes() * 5 / 4);
  EXPECT_EQ(gradient.indices().to_vector<int64_t>(), (Integers{7, 99'999}));
  EXPECT_CLOSE(gradient.values(), tensor({4.0, 2.0}).view({2, 1}).expand({2, 8}));
}

TEST(Sparse, ASparseAndADenseGradientGiveADenseOne) {
  for (const bool in_one_pass : {true, false}) {
    const Tensor table = ones({3, 2}).set_requires_grad();
    const Tensor looked_up = sum(embedding(tensor({1}), table, {.sparse = true}));
    if (!in_one_pass) looked_up.backward();
    (in_one_pass ? looked_up + sum(table) : sum(table)).backward();
    EXPECT_FALSE(table.grad().is_sparse());
    EXPECT_CLOSE(table.grad(), tensor({1.0, 1.0, 2.0, 2.0, 1.0, 1.0}).view({3, 2}));
  }
}

}  // namespace
}  // namespace ramet
