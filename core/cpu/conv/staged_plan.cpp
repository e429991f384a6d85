#include <ramet/core/cpu/conv/staged_plan.h>

#include <numeric>

namespace ramet::cpu {
namespace {

/// In floats: about what a shared last cache holds beside everything else.
constexpr int64_t kMaxKeptFactor = int64_t{3} << 20;
constexpr int64_t kMinMultiplicationsPerThread = int64_t{1} << 17;
/// Making a factor's block costs about as much as multiplying it with ten rows or columns.
constexpr int64_t kLongSide = 128;
constexpr int64_t kJobsForManyThreads = 32;

enum class Kept : uint8_t { None, Left, Right };

struct Blocking {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Kept kept;
};

/// The smaller factor is kept if it fits, and the other passes by in narrow blocks, each made once. A single
/// plane leaves room for blocks so large that making them again costs next to nothing.
Blocking blocking_of(const StagedProduct& product) {
  if (product.planes == 1) return {256, 128, 256, Kept::None};
  const int64_t short_side = std::min(product.rows, product.columns);
  // Over the batch, a kept factor pays only beside a result that is much larger.
  const bool pays = !product.sums_over_batch || 4 * product.depth <= short_side;
  if (!pays || product.planes * product.depth * short_side > kMaxKeptFactor)
    return {kLongSide, 64, 64, Kept::None};
  if (product.rows < product.columns) return {kLongSide, 64, 32, Kept::Left};
  return {product.columns > 64 ? 24 : 48, 128, 256, Kept::Right};
}

Partition shares_of(const StagedProduct& product, const Partition& depth) {
  if (!product.sums_over_batch) return {depth.parts(), depth.parts(), 1};
  const int64_t blocks = ceil_div(product.rows, kLongSide) * ceil_div(product.columns, kLongSide);
  // A share must be deep enough to pay for writing its result and adding it to the others.
  const int64_t min_depth = product.planes > 1 ? 256 : 1024;
  const int64_t shares =
      std::clamp<int64_t>(product.depth / min_depth, 1, ceil_div(kJobsForManyThreads, blocks));
  return {depth.parts(), ceil_div(depth.parts(), shares), 1};
}

/// Cuts the result finer until every thread has as many jobs as the others, or so many that it does not
/// matter.
void balance(StagedPlan& plan) {
  while (plan.jobs() % plan.threads != 0 && plan.jobs() < int64_t{8} * plan.threads) {
    const bool by_rows = plan.rows.can_refine() &&
                         (plan.rows.longest() > plan.columns.longest() || !plan.columns.can_refine());
    Partition& side = by_rows ? plan.rows : plan.columns;
    if (!side.can_refine()) return;
    side.refine();
  }
}

}  // namespace

StagedPlan plan_staged_product(const StagedProduct& product, int64_t block_rows, int64_t block_columns,
                               int max_threads) {
  const Blocking blocking = blocking_of(product);
  const int64_t row_granule = product.sums_over_batch ? std::lcm(block_rows, block_columns / 2) : block_rows;
  const Partition depth(product.depth, blocking.depth, kMinStageColumns);
  const int64_t multiplications = product.planes * product.rows * product.depth * product.columns;
  StagedPlan plan{.rows = {product.rows, blocking.rows, row_granule},
                  .depth = depth,
                  .columns = {product.columns, blocking.columns, std::max(block_columns, kMinStageColumns)},
                  .shares = shares_of(product, depth),
                  .keeps_left = blocking.kept == Kept::Left,
                  .keeps_right = blocking.kept == Kept::Right,
                  .threads = static_cast<int>(
                      std::clamp<int64_t>(multiplications / kMinMultiplicationsPerThread, 1, max_threads))};
  balance(plan);
  plan.threads = static_cast<int>(std::min<int64_t>(plan.threads, plan.jobs()));
  return plan;
}

}  // namespace ramet::cpu
