#include <ramet/optim/option_checks.h>
#include <ramet/optim/sgd.h>
#include <ramet/optim/update_batch.h>

namespace ramet::optim {
namespace {

void check_sgd(const SGDOptions& options) {
  const OptionChecks checks{"SGD"};
  checks.rates(options);
  checks.non_negative("momentum", options.momentum);
  checks.up_to_one("dampening", options.dampening);
  RAMET_CHECK(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
              "SGD: nesterov needs a momentum and no dampening, got {} and {}", options.momentum,
              options.dampening);
}

}  // namespace

SGD::SGD(const NamedTensors& parameters, const SGDOptions& options) : OptimizerWith(parameters, options) {
  check_sgd(options);
}

detail::StateLayout SGD::state_layout(size_t group) const {
  const SGDOptions& o = options(group);
  check_sgd(o);
  return {.names = {o.momentum != 0 ? "momentum_buffer" : ""}, .moves_all_rows = o.momentum != 0};
}

void SGD::update(size_t group, double lr, const detail::UpdateBatch& batch) const {
  const SGDOptions& o = options(group);
  kernels::sgd_update(batch.device, batch.tensors,
                      {.lr = lr,
                       .momentum = o.momentum,
                       .dampening = o.dampening,
                       .weight_decay = o.weight_decay,
                       .nesterov = o.nesterov});
}

}  // namespace ramet::optim
