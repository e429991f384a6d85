#include <ramet/optim/adagrad.h>
#include <ramet/optim/option_checks.h>
#include <ramet/optim/update_batch.h>

namespace ramet::optim {
namespace {

void check_adagrad(const AdagradOptions& options) {
  const OptionChecks checks{"Adagrad"};
  checks.rates(options);
  checks.non_negative("lr_decay", options.lr_decay);
  checks.non_negative("initial_accumulator_value", options.initial_accumulator_value);
  checks.non_negative("eps", options.eps);
}

}  // namespace

Adagrad::Adagrad(const NamedTensors& parameters, const AdagradOptions& options)
    : OptimizerWith(parameters, options) {
  check_adagrad(options);
}

detail::StateLayout Adagrad::state_layout(size_t group) const {
  const AdagradOptions& o = options(group);
  check_adagrad(o);
  return {.names = {"sum"}, .initial_value = o.initial_accumulator_value};
}

void Adagrad::update(size_t group, double lr, const detail::UpdateBatch& batch) const {
  const AdagradOptions& o = options(group);
  kernels::adagrad_update(batch.device, batch.tensors,
                          {.lr = lr, .lr_decay = o.lr_decay, .eps = o.eps, .weight_decay = o.weight_decay});
}

}  // namespace ramet::optim
