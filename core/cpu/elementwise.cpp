// Functors run on contiguous blocks of their compute type. An operand with other strides or another dtype
// passes through a small buffer, so each functor is compiled three times rather than for every combination.

#include <ramet/core/cpu/convert.h>
#include <ramet/core/cpu/strided_loop.h>
#include <ramet/core/kernels/elementwise.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ramet/core/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <ramet/core/cpu/simd_math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace ramet::cpu::HWY_NAMESPACE {
namespace {

using functors::Part;

/// `count` is a whole number of packs.
template <class T>
using BlockFunction = void (*)(T* out, const T* x, const T* y, const T* z, int64_t count,
                               functors::Constants<T> constants);

template <class F, Part P, class T>
HWY_FLATTEN void apply_to_block(T* out, const T* x, const T* y, const T* z, int64_t count,
                                functors::Constants<T> constants) {
  using V = PackOf<T>;
  constexpr int kInputs = functors::kInputCount<F, P>;
  const functors::Constants<V> packed{V(constants.first), V(constants.second)};
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const V first = AllLanes::load(x + i);
    const V second = kInputs > 1 ? AllLanes::load(y + i) : first;
    const V third = kInputs > 2 ? AllLanes::load(z + i) : first;
    AllLanes::store(out + i, functors::apply<F, P>(first, second, third, packed));
  }
}

template <class F, Part P, class T>
constexpr BlockFunction<T> block_function() {
  if constexpr (functors::kComputesIn<F, P, T>) {
    return apply_to_block<F, P, T>;
  } else {
    return nullptr;
  }
}

template <class T, class... F>
BlockFunction<T> find_block_function(const kernels::ElementwiseCall& call, functors::List<F...> /*all*/) {
  static constexpr std::array<std::array<BlockFunction<T>, 3>, sizeof...(F)> kTable = {
      {{block_function<F, Part::Value, T>(), block_function<F, Part::Left, T>(),
        block_function<F, Part::Right, T>()}...}};
  return kTable[call.functor][static_cast<size_t>(call.part)];
}

BlockFunction<float> find_float_block_function(const kernels::ElementwiseCall& call, int64_t* lanes) {
  *lanes = kPackSize;
  return find_block_function<float>(call, functors::All());
}

}  // namespace
}  // namespace ramet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ramet::cpu {
namespace {

HWY_EXPORT(find_float_block_function);

constexpr size_t kOperands = 4;  // The output, then the inputs.
constexpr int64_t kBlock = 512;

/// How one operand gets to or from its block.
struct Access {
  std::byte* data = nullptr;  // Null for a number.
  int64_t element_size = 0;
  int64_t stride = 0;
  Converter converter = nullptr;
  bool direct = false;  // The tensor's own memory can be the block.
  Scalar number;
};

template <class T>
class BlockLoop {
 public:
  BlockLoop(const Tensor& out, std::span<const Operand> inputs, const kernels::ElementwiseCall& call)
      : shape_(out.sizes(), strides_of(out, inputs)),
        operands_(inputs.size() + 1),
        constants_{call.constants.first.to<T>(), call.constants.second.to<T>()} {
    if constexpr (std::is_same_v<T, float>) {
      function_ = HWY_DYNAMIC_DISPATCH(find_float_block_function)(call, &lanes_);
    } else {
      function_ = HWY_STATIC_DISPATCH(find_block_function)<T>(call, functors::All());
    }
    for (size_t k = 0; k < operands_; ++k) {
      const Tensor* tensor = k == 0 ? &out : inputs[k - 1].tensor();
      Access& access = accesses_[k];
      if (tensor == nullptr) {
        access.number = inputs[k - 1].number();
        continue;
      }
      access.data = static_cast<std::byte*>(tensor->data_ptr());
      access.element_size = element_size(tensor->dtype());
      access.stride = shape_.strides[k].back();
      access.converter =
          k == 0 ? converter_for(out.dtype(), dtype_of<T>()) : converter_for(dtype_of<T>(), tensor->dtype());
      access.direct = access.stride == 1 && tensor->dtype() == dtype_of<T>();
    }
  }

  void run(int64_t begin, int64_t end) const {
    alignas(64) Buffers buffers;
    const int64_t used = std::min(kBlock, ceil_div(shape_.sizes.back(), lanes_) * lanes_);
    for (size_t k = 1; k < operands_; ++k)
      std::fill_n(buffers[k].data(), used, accesses_[k].number.template to<T>());
    for_each_run(shape_, begin, end, [&](const auto& offsets, int64_t count) {
      for (int64_t done = 0; done < count;) {
        // Whole packs first; what is left goes through the buffers, which have room for a whole one.
        const int64_t rest = count - done;
        const int64_t size = rest < lanes_ ? rest : std::min(kBlock, rest & -lanes_);
        run_block(buffers, offsets, done, size);
        done += size;
      }
    });
  }

 private:
  using Buffers = std::array<std::array<T, kBlock>, kOperands>;

  static std::array<Dims, kOperands> strides_of(const Tensor& out, std::span<const Operand> inputs) {
    std::array<Dims, kOperands> strides;
    for (size_t k = 0; k < kOperands; ++k) {
      const Tensor* input = k > 0 && k <= inputs.size() ? inputs[k - 1].tensor() : nullptr;
      strides[k] = input != nullptr ? broadcast_strides(*input, out.sizes()) : out.strides();
    }
    return strides;
  }

  void run_block(Buffers& buffers, const std::array<int64_t, kOperands>& offsets, int64_t start,
                 int64_t size) const {
    const auto address = [&](size_t k) {
      return accesses_[k].data + (offsets[k] + start * accesses_[k].stride) * accesses_[k].element_size;
    };
    std::array<T*, kOperands> blocks{};
    for (size_t k = 0; k < operands_; ++k) {
      const Access& access = accesses_[k];
      const bool direct = access.direct && size >= lanes_;
      blocks[k] = direct ? reinterpret_cast<T*>(address(k)) : buffers[k].data();
      if (k > 0 && !direct && access.data != nullptr)
        access.converter(blocks[k], 1, address(k), access.stride, size);
    }
    function_(blocks[0], blocks[1], blocks[2], blocks[3], std::max(size, lanes_), constants_);
    if (blocks[0] == buffers[0].data())
      accesses_[0].converter(address(0), accesses_[0].stride, blocks[0], 1, size);
  }

  kernels::StridedShape<kOperands> shape_;
  size_t operands_;
  functors::Constants<T> constants_;
  std::array<Access, kOperands> accesses_;
  HWY_STATIC_DISPATCH(BlockFunction)<T> function_;
  int64_t lanes_ = 1;
};

void elementwise(const Tensor& out, std::span<const Operand> inputs, const kernels::ElementwiseCall& call) {
  visit_compute(call.compute, [&]<class T> {
    const BlockLoop<T> loop(out, inputs, call);
    parallel_for(out.device(), out.numel(), 1, [&](int64_t begin, int64_t end) { loop.run(begin, end); });
  });
}

RAMET_REGISTER_KERNEL(elementwise, CPU, elementwise);

}  // namespace
}  // namespace ramet::cpu
#endif
