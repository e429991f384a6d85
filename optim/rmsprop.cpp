#include <ramet/optim/option_checks.h>
#include <ramet/optim/rmsprop.h>
#include <ramet/optim/update_batch.h>

namespace ramet::optim {
namespace {

void check_rmsprop(const RMSpropOptions& options) {
  const OptionChecks checks{"RMSprop"};
  checks.rates(options);
  checks.non_negative("eps", options.eps);
  checks.non_negative("momentum", options.momentum);
  checks.up_to_one("alpha", options.alpha);
}

}  // namespace

RMSprop::RMSprop(const NamedTensors& parameters, const RMSpropOptions& options)
    : OptimizerWith(parameters, options) {
  check_rmsprop(options);
}

detail::StateLayout RMSprop::state_layout(size_t group) const {
  const RMSpropOptions& o = options(group);
  check_rmsprop(o);
  return {.names = {"square_avg", o.momentum != 0 ? "momentum_buffer" : "", o.centered ? "grad_avg" : ""}};
}

void RMSprop::update(size_t group, double lr, const detail::UpdateBatch& batch) const {
  const RMSpropOptions& o = options(group);
  kernels::rmsprop_update(batch.device, batch.tensors,
                          {.lr = lr,
                           .alpha = o.alpha,
                           .eps = o.eps,
                           .weight_decay = o.weight_decay,
                           .momentum = o.momentum,
                           .centered = o.centered});
}

}  // namespace ramet::optim
