#include <ramet/core/kernels/cross_entropy.h>
#include <ramet/core/cuda/reduce.cuh>

namespace ramet::cuda {
namespace {

using kernels::RowDetails;

template <class Real>
struct Totals {
  using Details = RowDetails<Real>;
  struct Total {
    double loss;
    double weight;
    int64_t correct;
    int64_t counted;
  };

  Real* loss_sum;
  Real* loss_weight;
  int64_t* correct;
  int64_t* counted;
  const Real* losses;
  const Details* details;

  __device__ static Total merge(Total a, Total b) {
    return {a.loss + b.loss, a.weight + b.weight, a.correct + b.correct, a.counted + b.counted};
  }
  __device__ std::array<Total, 1> reduce(const Strand& strand) const {
    Total total{};
    strand.for_each([&](int64_t row, int64_t /*same*/) {
      const Details& own = details[row];
      total = merge(total, {losses[row], own.weight, own.outcome == Details::kRight, own.outcome != 0});
    });
    return {total};
  }
  __device__ void finish(int64_t /*result*/, Total total) const {
    *loss_sum = static_cast<Real>(total.loss);
    *loss_weight = static_cast<Real>(total.weight);
    *correct = total.correct;
    *counted = total.counted;
  }
};

void cross_entropy_totals(const Tensor& loss_sum, const Tensor& loss_weight, const Tensor& correct,
                          const Tensor& counted, const Tensor& losses, const Tensor& details) {
  Queue& queue = Queue::of(losses.device());
  const auto add_up = [&]<class Real>(Real /*type*/) {
    reduce<1>(queue, {.extent = losses.numel()},
              Totals<Real>{queue.use<Real>(loss_sum), queue.use<Real>(loss_weight),
                           queue.use<int64_t>(correct), queue.use<int64_t>(counted), queue.use<Real>(losses),
                           queue.use<RowDetails<Real>>(details)});
  };
  losses.dtype() == kFloat64 ? add_up(double{}) : add_up(float{});
}

RAMET_REGISTER_KERNEL(cross_entropy_totals, CUDA, cross_entropy_totals);

}  // namespace
}  // namespace ramet::cuda
