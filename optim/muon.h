#pragma once

#include <ramet/optim/rule_optimizer.h>

#include <array>

namespace ramet::optim {

enum class MuonAlgorithm : uint8_t {
  Auto,  ///< Muon for what has several rows and columns and is not in `not_hidden`; AdamW for the rest.
  Muon,
  AdamW,
};

/// What multiplies the rate of a matrix with `rows` outputs and `columns` inputs.
enum class MuonAdjustLr : uint8_t {
  Original,      ///< sqrt(max(1, rows / columns))
  MatchRmsAdamW  ///< 0.2 * sqrt(max(rows, columns)), with which AdamW's rate and decay carry over.
};

/// The options up to `adjust_lr_fn` are those of `torch.optim.Muon`. The struct is also the rule.
struct MuonOptions {
  double lr = 1e-3;
  double weight_decay = 0.1;  ///< Shrinks the parameter directly, under either algorithm.
  double momentum = 0.95;
  bool nesterov = true;
  std::array<double, 3> ns_coefficients = {3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
  int64_t ns_steps = 5;
  MuonAdjustLr adjust_lr_fn = MuonAdjustLr::Original;

  MuonAlgorithm algorithm = MuonAlgorithm::Auto;
  double adamw_lr_ratio = 1;  ///< AdamW's rate, as a multiple of `lr`.
  std::array<double, 2> adamw_betas = {0.9, 0.999};
  double adamw_eps = 1e-8;

  /// Parameters that only look like hidden matrices: embeddings and the head.
  std::vector<Tensor> not_hidden = {};
  /// Weights whose outputs are their second dimension, as in GPT-2 and in transposed convolutions.
  std::vector<Tensor> transposed = {};

  // These make it an `UpdateRule`.
  void check() const;
  std::vector<StateTensor> declare_state(const Tensor& parameter) const;
  void update(const Tensor& parameter, const Tensor& gradient, const RuleState& state, double rate) const;
};

/// Moves each hidden matrix along its orthogonalized momentum (Jordan et al., 2024), and the other parameters
/// as `AdamW` does. A weight with more than two dimensions is flattened to [outputs, all the rest].
using Muon = RuleOptimizer<MuonOptions>;

}  // namespace ramet::optim
