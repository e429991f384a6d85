#include <ramet/core/check.h>
#include <ramet/nn/module.h>
#include <ramet/optim/optim.h>
#include <ramet/train/types/optimizers.h>

#include <set>

namespace ramet::train {
namespace {

using namespace value;

/// The fused optimizers give the same meaning to members of the same name.
template <class S>
OptimizerOptions<S> fused_options() {
  const ValueTypePtr amount = number(kAtLeastZero);
  OptimizerOptions<S> options;
  options.emplace_back("weight_decay", &S::weight_decay, amount, "Pulls the weights towards 0.");
  if constexpr (requires { &S::momentum; }) {
    options.emplace_back("momentum", &S::momentum, amount, "The share of the last update that carries over.");
  }
  if constexpr (requires { &S::nesterov; }) {
    options.emplace_back("dampening", &S::dampening, number(kZeroToOne),
                         "The share of a gradient left out of the momentum.");
    options.emplace_back("nesterov", &S::nesterov, boolean(), "Nesterov's momentum.");
  }
  if constexpr (requires { &S::betas; }) {
    options.emplace_back("betas", &S::betas, list(number({.min = 0, .max = 1, .max_excluded = true}), {2, 2}),
                         "The decay of the gradient's mean and of its mean square.");
    options.emplace_back("amsgrad", &S::amsgrad, boolean(), "Divides by the largest mean square so far.",
                         OnResume::Refuse);
  }
  if constexpr (requires { &S::alpha; }) {
    options.emplace_back("alpha", &S::alpha, number(kZeroToOne), "The decay of the gradient's mean square.");
    options.emplace_back("centered", &S::centered, boolean(), "Divides by the variance instead.",
                         OnResume::Refuse);
  }
  if constexpr (requires { &S::lr_decay; }) {
    options.emplace_back("lr_decay", &S::lr_decay, amount, "Divides the rate by `1 + step * lr_decay`.");
    options.emplace_back("initial_accumulator_value", &S::initial_accumulator_value, amount,
                         "The first sum of squares.");
  }
  if constexpr (requires { &S::eps; }) options.emplace_back("eps", &S::eps, amount, "Added to the divisor.");
  return options;
}

template <class Optimizer, class Settings>
void add_fused(OptimizerRegistry& optimizers, const char* name, const char* help) {
  const detail::OptimizerType<Optimizer, Settings> type(fused_options<Settings>());
  optimizers.add({name, help, type.declarations()}, type);
}

void add_built_in_optimizers(OptimizerRegistry& optimizers) {
  using namespace optim;
  add_fused<AdamW, AdamWOptions>(optimizers, "adamw", "Adam with decoupled weight decay.");
  add_fused<Adam, AdamOptions>(optimizers, "adam", "Adam; for a sparse gradient, PyTorch's `SparseAdam`.");
  add_fused<SGD, SGDOptions>(optimizers, "sgd", "Stochastic gradient descent.");
  add_fused<RMSprop, RMSpropOptions>(optimizers, "rmsprop", "Divides by the gradient's running magnitude.");
  add_fused<Adagrad, AdagradOptions>(optimizers, "adagrad",
                                     "Divides by the magnitude of all gradients so far.");
  add_muon(optimizers);
}

}  // namespace

OptimizerRegistry& optimizer_types() {
  static OptimizerRegistry registry("optimizer", add_built_in_optimizers, "adamw");
  return registry;
}

NamedTensors named_parameters(const Models& models) {
  NamedTensors all;
  for (const auto& [prefix, model] : models) {
    for (const auto& [name, parameter] : model->named_parameters())
      all.push_back({prefix.empty() ? name : std::string(prefix).append(".").append(name), parameter});
  }
  return all;
}

std::unique_ptr<optim::Optimizer> make_optimizer(const Json& section, const Models& models) {
  const OptimizerRegistry& types = optimizer_types();
  if (const Json* lr = section.find("lr"); lr == nullptr || !lr->is_number()) {
    section.reject(fmt::format(
        R"(the optimizer type "{}" has no number "lr", which the schedule and the log start from; )"
        "declare that option with a default, or register the type with train::add_optimizer",
        types.declaration(section).name));
  }
  const auto traits = types.traits<OptimizerTraits>(section);
  return traits.make_for_module ? traits.make_for_module(section, models)
                                : types.make(section, named_parameters(models));
}

}  // namespace ramet::train

ramet::train::Options ramet::detail::with_groups(train::Options options) {
  using namespace train;
  using namespace train::value;
  std::set<std::string> taken = {"type", "groups", "match"};
  Options group{{"match", one_or_list(string(), {.min = 1}), kRequired, "Patterns of parameter names."}};
  for (const Option& option : options) {
    RAMET_CHECK(taken.insert(option.name).second,
                R"(an optimizer type has the option "{}" twice; each has type, lr, groups and match already)",
                option.name);
    group.push_back({.name = option.name,
                     .type = option.type,
                     .default_value = kUnset,
                     .help = "",
                     .on_resume = option.on_resume});
  }
  options.push_back({"groups", list(object(group)), Json::Array(),
                     "Other values of the options above, for some parameters. The first group that matches a "
                     "parameter takes it."});
  return options;
}
