#pragma once

// An optimizer of one's own, written as a rule for one parameter in plain ops:
//
//   struct Signum {
//     double lr = 1e-4;
//     double momentum = 0.9;
//
//     std::vector<StateTensor> declare_state(const Tensor& weight) const { return {{"average"}}; }
//     void update(const Tensor& weight, const Tensor& gradient, const RuleState& state, double rate) const {
//       weight.sub_(sign(state["average"].lerp_(gradient, 1 - momentum)), rate);
//     }
//   };
//   RuleOptimizer<Signum> optimizer(model.named_parameters(), {.lr = 3e-4});

#include <ramet/optim/optimizer.h>

#include <concepts>
#include <string>
#include <vector>

namespace ramet::optim {

/// A tensor that a rule keeps for a parameter. It lies on the parameter's device, and is float32, or float64
/// for such a parameter.
struct StateTensor {
  std::string name;
  /// By default the parameter's. `Dims()` gives one number.
  std::optional<Dims> sizes = {};
  double initial_value = 0;
};

/// What an optimizer remembers about one parameter, for the length of one update.
class RuleState {
 public:
  RuleState(const NamedTensors& tensors, int64_t step) : tensors_(&tensors), step_(step) {}

  /// A tensor that the rule has declared, to be written in place.
  const Tensor& operator[](std::string_view name) const;
  /// Counts the parameter's updates from 1, the present one included.
  int64_t step() const { return step_; }

 private:
  const NamedTensors* tensors_;
  int64_t step_;
};

/// A copyable struct of options, `lr` among them, whose `update` writes a parameter and its state in place.
///
/// `update` runs without autograd and autocast. Its gradient is dense, clipped and in the dtype of the state,
/// and must not be written. Its last argument is `lr` after the schedule. To work on `meta`, it must not read
/// a tensor's values, as `item` does.
///
/// Two more const methods are optional. Both run before each step changes any parameter:
/// `std::vector<StateTensor> declare_state(const Tensor& parameter)` names the state, and `void check()`
/// throws an `Error` for bad options.
template <class Rule>
concept UpdateRule =
    std::copyable<Rule> && requires(const Rule& rule, const Tensor& tensor, const RuleState& state) {
      { rule.lr } -> std::convertible_to<double>;
      rule.update(tensor, tensor, state, 1.0);
    };

}  // namespace ramet::optim

namespace ramet::detail {

class AnyUpdateRule {
 public:
  virtual ~AnyUpdateRule() = default;
  virtual std::vector<optim::StateTensor> declare_state(const Tensor& parameter) const = 0;
  virtual void update(const Tensor& parameter, const Tensor& gradient, const optim::RuleState& state,
                      double lr) const = 0;
};

/// It looks for the optional methods by name alone, so that one with a wrong signature fails to compile.
template <class Rule>
class CheckedUpdateRule final : public AnyUpdateRule {
 public:
  explicit CheckedUpdateRule(const Rule& rule) : rule_(rule) {
    if constexpr (requires { &Rule::check; }) rule_.check();
  }
  std::vector<optim::StateTensor> declare_state([[maybe_unused]] const Tensor& parameter) const override {
    if constexpr (requires { &Rule::declare_state; }) {
      return rule_.declare_state(parameter);
    } else {
      return {};
    }
  }
  void update(const Tensor& parameter, const Tensor& gradient, const optim::RuleState& state,
              double lr) const override {
    rule_.update(parameter, gradient, state, lr);
  }

 private:
  const Rule& rule_;
};

}  // namespace ramet::detail

namespace ramet::optim {

/// Applies a rule to each parameter in turn. Each group has its own copy of the rule, as its `options`. A
/// sparse gradient is made dense, so all rows are updated.
template <UpdateRule Rule>
class RuleOptimizer final : public OptimizerWith<Rule> {
 public:
  explicit RuleOptimizer(const NamedTensors& parameters, const Rule& rule = {})
      : OptimizerWith<Rule>(parameters, rule) {
    const detail::CheckedUpdateRule<Rule> checked(rule);
  }

 private:
  std::shared_ptr<const detail::AnyUpdateRule> update_rule(size_t group) const override {
    return std::make_shared<detail::CheckedUpdateRule<Rule>>(this->options(group));
  }
};

}  // namespace ramet::optim
