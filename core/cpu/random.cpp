#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/random.h>
#include <ramet/core/visit_dtype.h>

namespace ramet::cpu {
namespace {

using kernels::convert;
using kernels::Distribution;

constexpr int64_t kDrawCost = 8;

/// Calls `body(element, block, lane)` for each element of `out`.
template <class Body>
void for_each_word(const Tensor& out, RandomStream stream, const Body& body) {
  parallel_for(out.device(), out.numel(), kDrawCost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end;) {
      const uint64_t index = stream.offset + static_cast<uint64_t>(i);
      const PhiloxBlock block = philox(stream.key, index / 4);
      for (auto lane = static_cast<int>(index % 4); lane < 4 && i < end; ++lane, ++i) body(i, block, lane);
    }
  });
}

void random_integers(const Tensor& out, RandomStream stream, uint64_t low, uint64_t high) {
  visit_dtype(out.dtype(), [&]<class T> {
    T* values = out.data_ptr<T>();
    parallel_for_each(out.device(), out.numel(), kDrawCost, [&](int64_t i) {
      values[i] = convert<T>(
          static_cast<int64_t>(low + kernels::integer_below(stream.key, stream.offset + i, high - low)));
    });
  });
}

void random(const Tensor& out, RandomStream stream, const Distribution& distribution) {
  if (distribution.kind == Distribution::Kind::Integer) {
    return random_integers(out, stream, distribution.first.to<uint64_t>(),
                           distribution.second.to<uint64_t>());
  }
  visit_floating(out.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    T* values = out.data_ptr<T>();
    const auto first = distribution.first.to<Real>();
    const auto second = distribution.second.to<Real>();
    if (distribution.kind == Distribution::Kind::Normal) {
      for_each_word(out, stream, [&](int64_t i, const PhiloxBlock& block, int lane) {
        values[i] = convert<T>(first + second * kernels::standard_normal<Real>(block, lane));
      });
    } else {
      for_each_word(out, stream, [&](int64_t i, const PhiloxBlock& block, int lane) {
        values[i] = kernels::uniform_between<T>(first, second, block.words[lane]);
      });
    }
  });
}

RAMET_REGISTER_KERNEL(random, CPU, random);

}  // namespace
}  // namespace ramet::cpu
