// The methods of `Tensor` that concern its autograd state.

#include <ramet/core/autograd/views.h>
#include <ramet/core/op.h>

namespace ramet {
namespace {

constinit std::atomic<int> hooks_registered = 0;

std::vector<autograd::Hook>& hooks_of(const Tensor& tensor) {
  autograd::catch_up(tensor);
  detail::AutogradState& state = autograd::state_of(tensor);
  return state.grad_fn ? state.grad_fn->hooks : state.hooks;
}

}  // namespace

const Tensor& Tensor::set_requires_grad(bool requires_grad) const {
  if (requires_grad == is_variable()) return *this;
  fusion::before_write(*this);
  RAMET_CHECK(is_leaf(), "set_requires_grad: the tensor is the result of {}, not a leaf; use detach()",
              grad_fn_name());
  RAMET_CHECK(is_floating_point(), "set_requires_grad: a tensor of {} cannot have a gradient", dtype());
  RAMET_CHECK(!is_sparse(), "set_requires_grad: a sparse tensor cannot have a gradient; use to_dense()");
  // A leaf that requires a gradient takes no history from a base.
  autograd::leave_base(*this);
  autograd::state_of(*this);
  impl().requires_grad = requires_grad;
  return *this;
}

bool Tensor::is_leaf() const {
  autograd::catch_up(*this);
  return !impl().autograd || !impl().autograd->grad_fn;
}

Tensor Tensor::grad() const { return impl().autograd ? impl().autograd->grad : Tensor(); }

void Tensor::set_grad(const Tensor& gradient) const {
  if (!gradient.defined()) {
    if (impl().autograd) impl().autograd->grad = Tensor();
    return;
  }
  RAMET_CHECK(gradient.sizes() == sizes() && gradient.dtype() == dtype() && gradient.device() == device(),
              "set_grad: the gradient is {} {} on {}, but the tensor is {} {} on {}", gradient.dtype(),
              gradient.sizes(), gradient.device(), dtype(), sizes(), device());
  autograd::state_of(*this).grad = gradient.requires_grad() ? gradient.detach() : gradient;
}

std::string Tensor::grad_fn_name() const {
  return is_leaf() ? "" : std::string(impl().autograd->grad_fn->name());
}

int Tensor::register_hook(GradientHook hook) const {
  RAMET_CHECK(requires_grad(), "register_hook: the tensor does not require a gradient");
  const int handle = hooks_registered++;
  hooks_of(*this).push_back({handle, impl().autograd->output, std::move(hook)});
  return handle;
}

void Tensor::remove_hook(int handle) const {
  std::erase_if(hooks_of(*this), [&](const autograd::Hook& hook) { return hook.handle == handle; });
}

void Tensor::retain_grad() const {
  RAMET_CHECK(requires_grad(), "retain_grad: the tensor does not require a gradient");
  if (is_leaf()) return;
  detail::AutogradState& state = *impl().autograd;
  if (std::exchange(state.retains_grad, true)) return;
  state.grad_fn->retained.emplace_back(impl().autograd);
}

Tensor Tensor::detach() const {
  const GradModeGuard stale_views_are_fine(false);
  const Op op("detach", {*this}, {}, Op::kSparseToo);
  Tensor detached;
  copy_tensor_metadata(*this, detached, VersionFrom::Source);
  return op.done(std::move(detached));
}

void Tensor::set_data(const Tensor& data) const {
  RAMET_CHECK(!requires_grad() || (data.is_floating_point() && !data.is_sparse()),
              "set_data: a tensor that requires a gradient needs dense floating-point data");
  Tensor self = *this;
  copy_tensor_metadata(data, self, VersionFrom::Destination);
}

uint64_t Tensor::version() const { return impl().version->writes.load(std::memory_order_relaxed); }

}  // namespace ramet
