#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/reductions.h>
#include <ramet/core/op.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/precision.h>

namespace ramet {
namespace {

Tensor softmax_along(std::string_view name, const Tensor& x, int64_t dim, bool log) {
  Op op(name, {x}, {{"dim", Scalar(dim)}});
  op.check_floating(x);
  if (x.dim() == 0) return op.done(softmax_along(name, x.unsqueeze(op.wrap_dim(dim, 0)), 0, log).squeeze(0));
  if (op.wrap_dim(dim, x.dim()) != x.dim() - 1) {
    return op.done(softmax_along(name, x.transpose(dim, -1), -1, log).transpose(dim, -1));
  }
  Tensor y = empty(x.sizes(), x.options());
  kernels::softmax(y, x.detach().contiguous(), log);
  if (needs_grad(x)) {
    op.record_differentiable(y, {x}, [log, result = op.save(y)](const Tensor& grad, const Node& node) {
      if (is_grad_enabled()) {
        const Tensor out = widened(node.output(result.get()));
        const Tensor g = widened(grad);
        return Gradients{log ? g - exp(out) * sum(g, -1, /*keepdim=*/true)
                             : out * (g - sum(g * out, -1, /*keepdim=*/true))};
      }
      const Tensor grad_x = empty(grad.sizes(), grad.options());
      kernels::softmax_backward(grad_x, grad.contiguous(), result.get(), log);
      return Gradients{grad_x};
    });
  }
  return op.done(std::move(y));
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  if (auto later = fusion::defer("softmax", softmax, x, dim)) return *std::move(later);
  return softmax_along("softmax", x, dim, /*log=*/false);
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  if (auto later = fusion::defer("log_softmax", log_softmax, x, dim)) return *std::move(later);
  return softmax_along("log_softmax", x, dim, /*log=*/true);
}

}  // namespace ramet
