#include <ramet/core/ops.h>
#include <ramet/optim/muon.h>
#include <ramet/optim/newton_schulz.h>
#include <ramet/optim/option_checks.h>
#include <ramet/optim/parameter_state.h>

#include <algorithm>

namespace ramet::optim {
namespace {

bool is_among(const std::vector<Tensor>& tensors, const Tensor& parameter) {
  return std::ranges::find(tensors, parameter.id(), &Tensor::id) != tensors.end();
}

struct MatrixSizes {
  int64_t outputs;
  int64_t inputs;
};

MatrixSizes matrix_sizes(const MuonOptions& options, const Tensor& parameter) {
  const int64_t outputs = parameter.size(is_among(options.transposed, parameter) ? 1 : 0);
  return {outputs, parameter.numel() / outputs};
}

bool takes_muon(const MuonOptions& options, const Tensor& parameter) {
  if (options.algorithm == MuonAlgorithm::AdamW || parameter.numel() == 0) return false;
  if (options.algorithm == MuonAlgorithm::Muon) {
    RAMET_CHECK(parameter.dim() >= 2, "the algorithm muon needs a matrix, but the shape is {}",
                parameter.sizes());
    return true;
  }
  if (parameter.dim() < 2 || is_among(options.not_hidden, parameter)) return false;
  const auto [outputs, inputs] = matrix_sizes(options, parameter);
  return outputs > 1 && inputs > 1;
}

double rate_factor(MuonAdjustLr adjust_lr_fn, MatrixSizes sizes) {
  const auto rows = static_cast<double>(sizes.outputs);
  const auto columns = static_cast<double>(sizes.inputs);
  return adjust_lr_fn == MuonAdjustLr::Original ? std::sqrt(std::max(1.0, rows / columns))
                                                : 0.2 * std::sqrt(std::max(rows, columns));
}

void muon_update(const MuonOptions& options, const Tensor& parameter, const Tensor& gradient,
                 const RuleState& state, double lr) {
  const Tensor& buffer = state["momentum_buffer"].lerp_(gradient, 1 - options.momentum);
  const Tensor direction = options.nesterov ? lerp(gradient, buffer, options.momentum) : buffer;

  const int64_t output_dim = is_among(options.transposed, parameter) ? 1 : 0;
  const Tensor outputs_first = direction.transpose(0, output_dim);
  const Tensor matrix =
      orthogonalize(outputs_first.flatten(1), options.ns_coefficients, options.ns_steps, options.eps);

  if (options.weight_decay != 0) parameter.mul_(1 - lr * options.weight_decay);
  parameter.sub_(matrix.reshape(outputs_first.sizes()).transpose(0, output_dim),
                 lr * rate_factor(options.adjust_lr_fn, matrix_sizes(options, parameter)));
}

/// This is `AdamW`'s own kernel, since plain ops would make eight passes over a large embedding.
void adamw_update(const MuonOptions& options, const Tensor& parameter, const Tensor& gradient,
                  const RuleState& state, double lr) {
  const Tensor& mean = state["exp_avg"];
  const kernels::UpdateOperands operands{.parameter = laid_out_like(parameter, mean, mean.dtype()),
                                         .gradient = laid_out_like(gradient, mean, mean.dtype()),
                                         .state = {mean, state["exp_avg_sq"], Tensor()},
                                         .rows = {},
                                         .step = state.step()};
  kernels::adam_update(parameter.device(), std::span(&operands, 1),
                       {.lr = lr * options.adamw_lr_ratio,
                        .beta1 = options.adamw_betas[0],
                        .beta2 = options.adamw_betas[1],
                        .eps = options.adamw_eps,
                        .weight_decay = options.weight_decay,
                        .decoupled = true,
                        .amsgrad = false});
  if (!operands.parameter.is_same(parameter)) parameter.copy_(operands.parameter);
}

}  // namespace

void MuonOptions::check() const {
  const OptionChecks checks{"Muon"};
  checks.rates(*this);
  checks.below_one("momentum", momentum);
  for (const double coefficient : ns_coefficients)
    RAMET_CHECK(std::isfinite(coefficient), "Muon: ns_coefficients must be finite, got {}", coefficient);
  checks.non_negative("eps", eps);
  RAMET_CHECK(ns_steps >= 0 && ns_steps < 100, "Muon: ns_steps must be in [0, 100), got {}", ns_steps);
  checks.non_negative("adamw_lr_ratio", adamw_lr_ratio);
  checks.below_one("adamw_betas[0]", adamw_betas[0]);
  checks.below_one("adamw_betas[1]", adamw_betas[1]);
  checks.non_negative("adamw_eps", adamw_eps);
}

std::vector<StateTensor> MuonOptions::declare_state(const Tensor& parameter) const {
  if (takes_muon(*this, parameter)) return {{"momentum_buffer"}};
  return {{"exp_avg"}, {"exp_avg_sq"}};
}

void MuonOptions::update(const Tensor& parameter, const Tensor& gradient, const RuleState& state,
                         double rate) const {
  (takes_muon(*this, parameter) ? muon_update : adamw_update)(*this, parameter, gradient, state, rate);
}

}  // namespace ramet::optim
