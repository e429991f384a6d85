#pragma once

// What batch norm and layer norm share.

#include <ramet/core/kernels/normalization.h>
#include <ramet/core/cuda/reduce.cuh>

namespace ramet::cuda {

enum class Statistics : uint8_t { OfColumns, OfRows };

/// A `Normalizer` and its input as pointers.
template <class T, int N, Statistics Kind>
struct NormalizerView {
  using Real = ComputeType<T>;
  using V = Lanes<Real, N>;

  NormalizerView(Queue& queue, const Tensor& x, const kernels::Normalizer& normalizer)
      : input(queue.use<T>(x)),
        mean(queue.use<Real>(normalizer.mean)),
        inverse_std(queue.use<Real>(normalizer.inverse_std)),
        weight(queue.use<Real>(normalizer.weight)),
        bias(queue.use<Real>(normalizer.bias)) {}

  /// `statistic` is the column or the row.
  __device__ V normalized(int64_t offset, int64_t statistic) const {
    if constexpr (Kind == Statistics::OfColumns) {
      return (load<N>(input + offset) - load<N>(mean + statistic)) * load<N>(inverse_std + statistic);
    } else {
      return (load<N>(input + offset) - mean[statistic]) * inverse_std[statistic];
    }
  }

  const T* input;
  Real* mean;
  Real* inverse_std;
  const Real* weight;
  const Real* bias;
};

/// Calls `body(view)`, with as many lanes as its tensors and the `others` allow.
template <Statistics Kind, class Body>
void visit_normalizer(Queue& queue, const Tensor& x, const kernels::Normalizer& normalizer,
                      const std::array<Tensor, 4>& others, const Body& body) {
  const auto& [mean, inverse_std, weight, bias, centered] = normalizer;
  if (weight.numel() == 0) return;
  visit_lanes(x.dtype(), weight.numel(),
              {x, mean, inverse_std, weight, bias, others[0], others[1], others[2], others[3]},
              [&]<class T, int N> { body(NormalizerView<T, N, Kind>(queue, x, normalizer)); });
}

template <class T, int N, Statistics Kind>
struct ParameterGradients : TwoSums {
  using Real = ComputeType<T>;

  NormalizerView<T, N, Kind> view;
  const T* grad_y;
  Real* grad_weight;
  Real* grad_bias;

  __device__ std::array<Total, N> reduce(const Strand& strand) const {
    Lanes<Real, N> of_weight(0);
    Lanes<Real, N> of_bias(0);
    strand.for_each([&](int64_t offset, int64_t row) {
      const auto grad = load<N>(grad_y + offset);
      of_weight += grad * view.normalized(offset, Kind == Statistics::OfColumns ? strand.column : row);
      of_bias += grad;
    });
    return totals(of_weight, of_bias);
  }
  __device__ void finish(int64_t column, Total total) const {
    grad_weight[column] = static_cast<Real>(total.first);
    grad_bias[column] = static_cast<Real>(total.second);
  }
};

template <Statistics Kind>
void parameter_gradients(const Tensor& grad_weight, const Tensor& grad_bias, const Tensor& grad_y,
                         const Tensor& x, const kernels::Normalizer& normalizer) {
  Queue& queue = Queue::of(x.device());
  visit_normalizer<Kind>(
      queue, x, normalizer, {grad_y}, [&]<class T, int N>(const NormalizerView<T, N, Kind>& view) {
        using Real = ComputeType<T>;
        const int64_t columns = grad_weight.numel();
        reduce<N>(
            queue, {.extent = x.numel() / columns, .inner = columns},
            ParameterGradients<T, N, Kind>{
                {}, view, queue.use<T>(grad_y), queue.use<Real>(grad_weight), queue.use<Real>(grad_bias)});
      });
}

}  // namespace ramet::cuda
