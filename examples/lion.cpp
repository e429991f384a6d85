// The whole CLI, with an optimizer of our own:
//   lion train net.json --set optimizer.type=lion

#include <ramet/extend.h>

using namespace ramet;

namespace {

/// Chen et al., "Symbolic Discovery of Optimization Algorithms" (2023).
struct Lion {
  double lr = 1e-4;
  std::array<double, 2> betas = {0.9, 0.99};
  double weight_decay = 0;

  std::vector<optim::StateTensor> declare_state(const Tensor& /*parameter*/) const { return {{"exp_avg"}}; }

  void update(const Tensor& parameter, const Tensor& gradient, const optim::RuleState& state,
              double rate) const {
    parameter.mul_(1 - rate * weight_decay).sub_(sign(lerp(gradient, state["exp_avg"], betas[0])), rate);
    state["exp_avg"].lerp_(gradient, 1 - betas[1]);
  }
};

}  // namespace

int main(int argc, char** argv) {
  using namespace train;

  add_optimizer<Lion>(
      "lion", "Moves by the sign of the momentum.",
      {{"betas", &Lion::betas, value::list(value::number(kZeroToOne), {2, 2}), "The momentum's decays."},
       {"weight_decay", &Lion::weight_decay, value::number(kAtLeastZero), "Pulls the weights towards 0."}});
  return cli::run(argc, argv);
}
