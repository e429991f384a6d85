// The reductions other than sums.

#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/kernels/convert.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/visit_dtype.h>

namespace ramet::cpu {
namespace {

using kernels::ReducedShape;

/// Calls `body(result, line)` for each result; `line` points to its first input, and the others follow
/// `shape.inner` apart.
template <class T, class Body>
void for_each_line(const Tensor& x, ReducedShape shape, const Body& body) {
  const T* data = x.data_ptr<T>();
  parallel_for_each(x.device(), shape.outer * shape.inner, 4 * shape.extent, [&](int64_t result) {
    body(result, data + result / shape.inner * shape.extent * shape.inner + result % shape.inner);
  });
}

void product(const Tensor& out, const Tensor& x, ReducedShape shape) {
  visit_compute(x.dtype(), [&]<class T> {
    T* products = out.data_ptr<T>();
    for_each_line<T>(x, shape, [&](int64_t result, const T* line) {
      std::conditional_t<std::is_integral_v<T>, uint64_t, double> total = 1;
      for (int64_t i = 0; i < shape.extent; ++i) total *= line[i * shape.inner];
      products[result] = static_cast<T>(total);
    });
  });
}

void extreme(const Tensor& values, const Tensor& indices, const Tensor& x, ReducedShape shape,
             kernels::Extreme which) {
  visit_dtype(x.dtype(), [&]<class T> {
    using Real = ComputeType<T>;
    T* best_values = values.data_ptr<T>();
    auto* best_indices = indices.data_ptr<int64_t>();
    for_each_line<T>(x, shape, [&](int64_t result, const T* line) {
      int64_t best = 0;
      auto record = kernels::convert<Real>(line[0]);
      for (int64_t i = 1; i < shape.extent && !functors::is_nan(record); ++i) {
        const auto value = kernels::convert<Real>(line[i * shape.inner]);
        if (which == kernels::Extreme::Max ? value <= record : value >= record) continue;
        best = i;
        record = value;
      }
      best_values[result] = line[best * shape.inner];
      best_indices[result] = best;
    });
  });
}

RAMET_REGISTER_KERNEL(product, CPU, product);
RAMET_REGISTER_KERNEL(extreme, CPU, extreme);

}  // namespace
}  // namespace ramet::cpu
