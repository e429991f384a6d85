#include <ramet/core/cpu/conv/staged_plan.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/tensor_making.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/conv/staged_product.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/block_walk-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kLineOfFloats = kCacheLine / sizeof(float);

/// Stages of one size. Their strides keep neighbouring rows and planes in different sets of the cache.
class Stages {
 public:
  Stages(Device device, int64_t count, int64_t planes, int64_t rows, int64_t columns)
      : row_stride_(ceil_div(columns, kLineOfFloats) * kLineOfFloats) {
    if (rows * row_stride_ > kStripeSize) row_stride_ |= kLineOfFloats;
    plane_stride_ = (rows * row_stride_ / kLineOfFloats | 1) * kLineOfFloats;
    size_ = planes * plane_stride_;
    memory_ = empty({count * size_}, {kFloat32, device});
    data_ = memory_.data_ptr<float>();
  }

  Stage operator[](int64_t index) const { return {data_ + index * size_, row_stride_, plane_stride_}; }

 private:
  int64_t row_stride_;
  int64_t plane_stride_;
  int64_t size_;
  Tensor memory_;
  float* data_;
};

/// The blocks of one factor: all of them if it is kept, else one for each thread.
class StagedFactor {
 public:
  StagedFactor(const StagedOperand& operand, int64_t planes, const Partition& rows, const Partition& columns,
               bool kept, int threads)
      : operand_(operand),
        planes_(planes),
        rows_(rows),
        columns_(columns),
        kept_(kept),
        stages_(operand.tensor.device(), kept ? blocks() : threads, planes, rows.longest(),
                columns.longest()) {
    if (!kept) return;
    // A small factor is a single block, so the threads share each block by rows.
    const int64_t max_slices = ceil_div(rows.longest(), kMinStageColumns);
    const int64_t cost = planes * kMinStageColumns * columns.longest();
    parallel_for_each(operand.tensor.device(), blocks() * max_slices, cost, [&](int64_t index) {
      const int64_t block = index / max_slices;
      const Span block_rows = rows[block % rows.parts()];
      const Partition slices(block_rows.size, kMinStageColumns, kMinStageColumns);
      if (index % max_slices >= slices.parts()) return;
      const Span slice = slices[index % max_slices];
      Stage stage = stages_[block];
      stage.data = stage[slice.first];
      fill(stage, {block_rows.first + slice.first, slice.size}, columns[block / rows.parts()]);
    });
  }

  Stage block(int64_t row, int64_t column, int thread) const {
    if (kept_) return stages_[column * rows_.parts() + row];
    fill(stages_[thread], rows_[row], columns_[column]);
    return stages_[thread];
  }

  /// The memory that `block` will read.
  Patch source(int64_t row, int64_t column) const {
    return kept_ ? Patch() : operand_.region(operand_.tensor, rows_[row], columns_[column]);
  }

 private:
  int64_t blocks() const { return rows_.parts() * columns_.parts(); }

  void fill(const Stage& stage, Span rows, Span columns) const {
    // The lanes past the last column are multiplied too, and stale ones might be denormal, which is slow.
    for (int64_t row = 0; row < rows.size && columns.size % kPackSize != 0; ++row) {
      for (int64_t plane = 0; plane < planes_; ++plane)
        AllLanes::store(stage[row] + plane * stage.plane_stride + columns.size / kPackSize * kPackSize,
                        Pack(0));
    }
    operand_.transfer(operand_.tensor, stage, rows, columns);
  }

  const StagedOperand& operand_;
  int64_t planes_;
  const Partition& rows_;
  const Partition& columns_;
  bool kept_;
  Stages stages_;
};

class Jobs {
 public:
  /// `targets` has a tensor for each share.
  Jobs(const StagedProduct& product, const StagedPlan& plan, std::span<const Tensor> targets)
      : product_(product),
        plan_(plan),
        targets_(targets),
        transposed_(product.sums_over_batch),
        left_(product.left, product.planes, transposed_ ? plan.depth : plan.rows,
              transposed_ ? plan.rows : plan.depth, plan.keeps_left, plan.threads),
        right_(product.right, product.planes, plan.depth, plan.columns, plan.keeps_right, plan.threads),
        sums_(targets[0].device(), plan.threads, product.planes, plan.rows.longest(),
              plan.columns.longest()) {}

  void run(int64_t index, int thread) const {
    const StagedJob job = plan_.job(index);
    const Span rows = plan_.rows[job.row];
    const Span columns = plan_.columns[job.column];
    const Span steps = plan_.shares[job.share];
    for (int64_t step = steps.first; step < steps.first + steps.size; ++step) {
      std::array<Patch, 3> ahead;
      if (step + 1 < steps.first + steps.size) {
        ahead = {left_source(job, step + 1), right_.source(step + 1, job.column), {}};
      } else {
        ahead[2] = product_.result.region(targets_[job.share], rows, columns);
        if (index + 1 < plan_.jobs()) {
          const StagedJob next = plan_.job(index + 1);
          const int64_t first = plan_.shares[next.share].first;
          ahead[0] = left_source(next, first);
          ahead[1] = right_.source(first, next.column);
        }
      }
      const Stage a = transposed_ ? left_.block(step, job.row, thread) : left_.block(job.row, step, thread);
      const Stage b = right_.block(step, job.column, thread);
      multiply(sums_[thread], a, b, {rows.size, plan_.depth[step].size, columns.size}, step > steps.first,
               ahead);
    }
    product_.result.transfer(targets_[job.share], sums_[thread], rows, columns);
  }

 private:
  struct Sizes {
    int64_t rows;
    int64_t depth;
    int64_t columns;
  };

  Patch left_source(const StagedJob& job, int64_t step) const {
    return transposed_ ? left_.source(step, job.row) : left_.source(job.row, step);
  }

  HWY_NOINLINE void multiply(Stage out, Stage a, Stage b, Sizes sizes, bool adds,
                             const std::array<Patch, 3>& ahead) const {
    const BlockWalk walk(sizes.rows, sizes.depth, ceil_div(sizes.columns, kPackSize) * kPackSize);
    const int64_t steps = product_.planes * walk.steps();
    std::array prefetchers = {Prefetcher(ahead[0], steps), Prefetcher(ahead[1], steps),
                              Prefetcher(ahead[2], steps)};
    for (int64_t plane = 0; plane < product_.planes; ++plane) {
      float* sums = out.data + plane * out.plane_stride;
      walk.multiply({.out = sums,
                     .out_stride = out.row_stride,
                     .a = a.data + plane * a.plane_stride,
                     .a_row_step = transposed_ ? 1 : a.row_stride,
                     .a_depth_step = transposed_ ? a.row_stride : 1,
                     .b = b.data + plane * b.plane_stride,
                     .b_stride = b.row_stride,
                     .depth = sizes.depth,
                     .addend = adds ? sums : nullptr,
                     .addend_stride = out.row_stride},
                    prefetchers);
    }
  }

  const StagedProduct& product_;
  const StagedPlan& plan_;
  std::span<const Tensor> targets_;
  bool transposed_;
  StagedFactor left_;
  StagedFactor right_;
  Stages sums_;
};

/// Each thread works through a range of jobs of its own, and then helps the others with theirs.
void run_jobs(const Jobs& jobs, const StagedPlan& plan, ThreadPool& pool) {
  std::vector<std::atomic<int64_t>> started(plan.threads);
  const auto work = [&](int thread) {
    for (int turn = 0; turn < plan.threads; ++turn) {
      const int owner = (thread + turn) % plan.threads;
      const int64_t first = plan.jobs() * owner / plan.threads;
      const int64_t count = plan.jobs() * (owner + 1) / plan.threads - first;
      for (int64_t i = started[owner]++; i < count; i = started[owner]++) jobs.run(first + i, thread);
    }
  };
  pool.run(plan.threads, TaskRef(work));
}

/// Adds the other shares to the first, in order.
void add_up(std::span<const Tensor> shares) {
  constexpr int64_t kStretch = 1024;
  const int64_t count = shares[0].numel();
  parallel_for_each(
      shares[0].device(), ceil_div(count, kStretch), kStretch * std::ssize(shares), [&](int64_t part) {
        float* total = shares[0].data_ptr<float>() + part * kStretch;
        for (const Tensor& share : shares.subspan(1)) {
          const float* from = share.data_ptr<float>() + part * kStretch;
          for_each_pack<float>(std::min(kStretch, count - part * kStretch), [=](int64_t i, auto lanes) {
            lanes.store(total + i, lanes.load(total + i) + lanes.load(from + i));
          });
        }
      });
}

void run_product(const StagedProduct& product) {
  const Tensor& out = product.result.tensor;
  ThreadPool& pool = pool_of(out.device());
  const StagedPlan plan = plan_staged_product(product, kBlockRows, kBlockColumns, pool.size());
  std::vector<Tensor> targets;
  if (out.dtype() == kFloat32 || !product.sums_over_batch) targets.push_back(out);
  while (std::ssize(targets) < plan.shares.parts())
    targets.push_back(empty_strided(out.sizes(), out.strides(), {kFloat32, out.device()}));
  run_jobs(Jobs(product, plan, targets), plan, pool);
  if (targets.size() > 1) add_up(targets);
  if (!targets[0].is_same(out)) out.copy_(targets[0]);
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {

HWY_EXPORT(run_product);

void run_staged_product(const StagedProduct& product) { HWY_DYNAMIC_DISPATCH(run_product)(product); }

}  // namespace ramet::cpu
#endif
