#pragma once

// The loop behind elementwise ops, copies and fills. Dtypes and strides are run-time values, the same for all
// threads, so their branches are cheap and one kernel for each compute type serves every combination.

#include <ramet/core/cuda/strided_index.cuh>

#include <span>

namespace ramet::cuda {

template <class V>
inline constexpr int kMapLanes = std::is_same_v<V, float> ? 8 : 1;

template <class V>
using MapLanes = Lanes<V, kMapLanes<V>>;

/// How a map gets at one operand along the innermost dimension.
template <class V>
struct MapOperand {
  void* data = nullptr;  // Null for a number.
  V number = 0;
  int64_t stride = 0;
  DType dtype = kFloat32;
  bool packed = false;  // Every whole group of lanes is aligned and has no gaps.

  __device__ MapLanes<V> read(int64_t offset, int count) const {
    if (data == nullptr) return number;
    MapLanes<V> lanes;
    with_elements([&](const auto* elements) {
      using T = std::remove_cvref_t<decltype(*elements)>;
      if (packed && count == kMapLanes<V>) {
        lanes = load<kMapLanes<V>, T, V>(elements + offset);
      } else {
        lanes = MapLanes<V>::from(
            [&](int k) { return k < count ? kernels::convert<V>(elements[offset + k * stride]) : V(1); });
      }
    });
    return lanes;
  }

  __device__ void write(int64_t offset, int count, const MapLanes<V>& lanes) const {
    with_elements([&](auto* elements) {
      using T = std::remove_cvref_t<decltype(*elements)>;
      if (packed && count == kMapLanes<V>) return store(elements + offset, lanes);
      RAMET_UNROLL for (int k = 0; k < kMapLanes<V>; ++k) {
        if (k < count) elements[offset + k * stride] = kernels::convert<T>(lanes[k]);
      }
    });
  }

 private:
  template <class Body>
  __device__ void with_elements(const Body& body) const {
    switch (dtype) {
      case kBool: return body(static_cast<bool*>(data));
      case kUInt8: return body(static_cast<uint8_t*>(data));
      case kInt32: return body(static_cast<int32_t*>(data));
      case kInt64: return body(static_cast<int64_t*>(data));
      case kFloat16: return body(static_cast<Float16*>(data));
      case kBFloat16: return body(static_cast<BFloat16*>(data));
      case kFloat32: return body(static_cast<float*>(data));
      case kFloat64: return body(static_cast<double*>(data));
    }
  }
};

/// Operand 0 is the output.
template <class V, size_t Inputs>
struct MapLayout {
  StridedIndex<Inputs + 1> groups;  // Of lanes.
  int64_t run;                      // The size of the innermost dimension.
  std::array<MapOperand<V>, Inputs + 1> operands;
};

template <class V, size_t Inputs, class Function>
__global__ void __launch_bounds__(kBlockSize)
    map_kernel(const __grid_constant__ MapLayout<V, Inputs> layout, Function function) {
  constexpr int kLanes = kMapLanes<V>;
  const int64_t groups_in_run = ceil_div(layout.run, kLanes);
  for_each_item(layout.groups.items(), [&](int64_t group) {
    const auto offsets = layout.groups.offsets(group);
    const bool cut_short = layout.run % kLanes != 0 && group % groups_in_run == groups_in_run - 1;
    const int count = cut_short ? static_cast<int>(layout.run % kLanes) : kLanes;
    std::array<MapLanes<V>, Inputs> inputs;
    RAMET_UNROLL for (size_t k = 0; k < Inputs; ++k) inputs[k] =
        layout.operands[k + 1].read(offsets[k + 1], count);
    layout.operands[0].write(offsets[0], count, function(inputs));
  });
}

/// out = function(inputs), computed in `V`. Inputs broadcast, and those left out read as 0.
template <class V, size_t Inputs, class Function>
void map(const Tensor& out, std::span<const Operand> inputs, const Function& function) {
  if (out.numel() == 0) return;
  std::array<const Tensor*, Inputs + 1> tensors = {&out};
  std::array<MapOperand<V>, Inputs + 1> operands{};
  for (size_t k = 0; k < inputs.size(); ++k) {
    tensors[k + 1] = inputs[k].tensor();
    operands[k + 1].number = inputs[k].number().template to<V>();
  }
  std::array<Dims, Inputs + 1> strides;
  for (size_t k = 0; k <= Inputs; ++k)
    strides[k] = broadcast_strides(tensors[k] != nullptr ? *tensors[k] : out, out.sizes());
  kernels::StridedShape<Inputs + 1> shape(out.sizes(), strides);

  Queue& queue = Queue::of(out.device());
  for (size_t k = 0; k <= Inputs; ++k) {
    if (tensors[k] == nullptr) continue;
    MapOperand<V>& operand = operands[k];
    operand.data = queue.use(*tensors[k]);
    operand.dtype = tensors[k]->dtype();
    operand.stride = shape.strides[k].back();
    shape.strides[k].back() *= kMapLanes<V>;
    operand.packed =
        operand.stride == 1 && is_aligned(operand.data) &&
        std::ranges::all_of(shape.strides[k], [](int64_t stride) { return stride % kMapLanes<V> == 0; });
  }
  const int64_t run = shape.sizes.back();
  shape.sizes.back() = ceil_div(run, kMapLanes<V>);
  const MapLayout<V, Inputs> layout{StridedIndex<Inputs + 1>(shape), run, operands};
  launch(queue, map_kernel<V, Inputs, Function>, {blocks_for(queue, layout.groups.items())}, layout,
         function);
}

}  // namespace ramet::cuda
