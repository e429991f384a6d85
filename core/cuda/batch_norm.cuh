#pragma once

// The arithmetic of batch norm on a thread's channels. `per_channel(values)` loads them from a row.

#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/cuda/lanes.cuh>

namespace ramet::cuda {

template <class Real>
struct StatisticsView {
  const Real* rows = nullptr;
  int64_t channels = 0;

  StatisticsView(Queue& queue, const Tensor& statistics)
      : rows(queue.use<Real>(statistics)), channels(statistics.defined() ? statistics.size(1) : 0) {}

  __device__ const Real* operator[](kernels::Statistic statistic) const {
    return rows + statistic * channels;
  }
};

template <class Real>
struct BackwardView {
  StatisticsView<Real> statistics;
  const Real* grad_weight;
  const Real* grad_bias;
  Real share;

  BackwardView(Queue& queue, const kernels::BatchNormBackward& backward)
      : statistics(queue, backward.statistics),
        grad_weight(queue.use<Real>(backward.grad_weight)),
        grad_bias(queue.use<Real>(backward.grad_bias)),
        share(static_cast<Real>(backward.share)) {}
};

template <class Real, int N>
struct Normalization {
  using V = Lanes<Real, N>;

  V mean;
  V scale;
  V shift;

  template <class PerChannel>
  __device__ Normalization(const StatisticsView<Real>& statistics, const PerChannel& per_channel)
      : mean(per_channel(statistics[kernels::kMean])),
        scale(per_channel(statistics[kernels::kScale])),
        shift(per_channel(statistics[kernels::kShift])) {}

  __device__ V operator()(const V& x) const { return (x - mean) * scale + shift; }
};

template <class Real, int N>
struct InputGradient {
  using V = Lanes<Real, N>;

  Normalization<Real, N> normalized;
  V offset;
  V tilt;

  template <class PerChannel>
  __device__ InputGradient(const BackwardView<Real>& view, const PerChannel& per_channel)
      : normalized(view.statistics, per_channel),
        offset(view.share * per_channel(view.grad_bias)),
        tilt(view.share * per_channel(view.grad_weight) *
             per_channel(view.statistics[kernels::kInverseStd])) {}

  __device__ V operator()(const V& grad, const V& x) const {
    return (grad - offset - (x - normalized.mean) * tilt) * normalized.scale;
  }
};

/// `values`, with zeros where a ReLU stops `input`.
template <class Real, int N>
__device__ Lanes<Real, N> through_relu(const Lanes<Real, N>& input, const Lanes<Real, N>& values) {
  return Lanes<Real, N>::from([&](int k) { return input[k] <= 0 ? Real(0) : values[k]; });
}

}  // namespace ramet::cuda
