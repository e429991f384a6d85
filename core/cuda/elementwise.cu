#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/cuda/map.cuh>

#include <tuple>

namespace ramet::cuda {
namespace {

using functors::Part;

constexpr int kParts = 3;

template <class V, class List>
struct AnyFunctor;

/// Finds its functor on the GPU, once for all of a thread's lanes. A kernel for each functor, part and dtype
/// would take minutes to compile, and these ops wait for memory anyway.
template <class V, class... F>
struct AnyFunctor<V, functors::List<F...>> {
  using Inputs = std::array<MapLanes<V>, 3>;

  int choice;  // functor * kParts + part
  functors::Constants<V> constants;

  __device__ MapLanes<V> operator()(const Inputs& inputs) const {
    return apply_among<0, sizeof...(F) * kParts>(inputs);
  }

  template <int Begin, int End>
  __device__ __forceinline__ MapLanes<V> apply_among(const Inputs& inputs) const {
    if constexpr (End - Begin > 1) {
      constexpr int kMiddle = (Begin + End) / 2;
      return choice < kMiddle ? apply_among<Begin, kMiddle>(inputs) : apply_among<kMiddle, End>(inputs);
    } else {
      return apply<std::tuple_element_t<Begin / kParts, std::tuple<F...>>, static_cast<Part>(Begin % kParts)>(
          inputs);
    }
  }

  template <class Functor, Part P>
  __device__ __forceinline__ MapLanes<V> apply([[maybe_unused]] const Inputs& inputs) const {
    if constexpr (functors::kComputesIn<Functor, P, V>) {
      return MapLanes<V>::from([&](int k) {
        return functors::apply<Functor, P>(inputs[0][k], inputs[1][k], inputs[2][k], constants);
      });
    } else {
      return V(0);
    }
  }
};

void elementwise(const Tensor& out, std::span<const Operand> inputs, const kernels::ElementwiseCall& call) {
  visit_compute(call.compute, [&]<class V> {
    map<V, 3>(out, inputs,
              AnyFunctor<V, functors::All>{call.functor * kParts + static_cast<int>(call.part),
                                           {call.constants.first.to<V>(), call.constants.second.to<V>()}});
  });
}

RAMET_REGISTER_KERNEL(elementwise, CUDA, elementwise);

}  // namespace
}  // namespace ramet::cuda
