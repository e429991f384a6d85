#include <ramet/optim/adam.h>
#include <ramet/optim/option_checks.h>
#include <ramet/optim/update_batch.h>

namespace ramet::optim {
namespace {

template <class Options>
constexpr bool kDecoupled = std::is_same_v<Options, AdamWOptions>;

template <class Options>
void check_adam(const Options& options) {
  const OptionChecks checks{kDecoupled<Options> ? "AdamW" : "Adam"};
  checks.rates(options);
  checks.below_one("betas[0]", options.betas[0]);
  checks.below_one("betas[1]", options.betas[1]);
  checks.non_negative("eps", options.eps);
}

template <class Options>
detail::StateLayout checked_layout(const Options& options) {
  check_adam(options);
  return {.names = {"exp_avg", "exp_avg_sq", options.amsgrad ? "max_exp_avg_sq" : ""}};
}

template <class Options>
void launch(const Options& options, double lr, const detail::UpdateBatch& batch) {
  kernels::adam_update(batch.device, batch.tensors,
                       {.lr = lr,
                        .beta1 = options.betas[0],
                        .beta2 = options.betas[1],
                        .eps = options.eps,
                        .weight_decay = options.weight_decay,
                        .decoupled = kDecoupled<Options>,
                        .amsgrad = options.amsgrad});
}

}  // namespace

Adam::Adam(const NamedTensors& parameters, const AdamOptions& options) : OptimizerWith(parameters, options) {
  check_adam(options);
}

detail::StateLayout Adam::state_layout(size_t group) const { return checked_layout(options(group)); }

void Adam::update(size_t group, double lr, const detail::UpdateBatch& batch) const {
  launch(options(group), lr, batch);
}

AdamW::AdamW(const NamedTensors& parameters, const AdamWOptions& options)
    : OptimizerWith(parameters, options) {
  check_adam(options);
}

detail::StateLayout AdamW::state_layout(size_t group) const { return checked_layout(options(group)); }

void AdamW::update(size_t group, double lr, const detail::UpdateBatch& batch) const {
  launch(options(group), lr, batch);
}

}  // namespace ramet::optim
