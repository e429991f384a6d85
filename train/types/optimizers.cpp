#include <ramet/optim/optim.h>
#include <ramet/train/types.h>

namespace ramet::train {
namespace {

using namespace value;
using Pair = std::array<double, 2>;

/// Calls `visit(name, member, type, help)` for each member of an optimizer's options struct, which thereby
/// also supplies the defaults.
template <class Settings, class Visit>
void for_each_setting(Settings& s, const Visit& visit) {
  const ValueTypePtr amount = number(kAtLeastZero);
  visit("lr", s.lr, amount, "The learning rate, which the schedule starts from.");
  visit("weight_decay", s.weight_decay, amount, "Pulls the weights towards 0.");
  if constexpr (requires { s.momentum; }) {
    visit("momentum", s.momentum, amount, "The share of the last update that carries over.");
  }
  if constexpr (requires { s.nesterov; }) {
    visit("dampening", s.dampening, number(kZeroToOne), "The share of a gradient left out of the momentum.");
    visit("nesterov", s.nesterov, boolean(), "Nesterov's momentum.");
  }
  if constexpr (requires { s.betas; }) {
    visit("betas", s.betas, list(number({.min = 0, .max = 1, .max_excluded = true}), {2, 2}),
          "The decay of the gradient's mean and of its mean square.");
    visit("amsgrad", s.amsgrad, boolean(), "Divides by the largest mean square so far.");
  }
  if constexpr (requires { s.alpha; }) {
    visit("alpha", s.alpha, number(kZeroToOne), "The decay of the gradient's mean square.");
    visit("centered", s.centered, boolean(), "Divides by the variance instead.");
  }
  if constexpr (requires { s.lr_decay; }) {
    visit("lr_decay", s.lr_decay, amount, "Divides the rate by `1 + step * lr_decay`.");
    visit("initial_accumulator_value", s.initial_accumulator_value, amount, "The first sum of squares.");
  }
  if constexpr (requires { s.eps; }) visit("eps", s.eps, amount, "Added to the divisor.");
}

Json to_json(double setting) { return setting; }
Json to_json(bool setting) { return setting; }
Json to_json(const Pair& setting) { return Json::array_of(setting); }

void assign(double& setting, const Json& json) { setting = json.number(); }
void assign(bool& setting, const Json& json) { setting = json.boolean(); }
void assign(Pair& setting, const Json& json) { setting = {json.numbers()[0], json.numbers()[1]}; }

template <class Settings>
Options declare() {
  Options options;
  Options group{{"match", one_or_list(string(), {.min = 1}), kRequired, "Patterns of parameter names."}};
  Settings defaults;
  for_each_setting(defaults, [&](const char* name, const auto& setting, const auto& type, const char* help) {
    options.push_back({name, type, to_json(setting), help});
    group.push_back({name, type, kUnset, ""});
  });
  options.push_back({"groups", list(object(group)), Json::Array(),
                     "Other values of the options above, for some parameters. The first group that matches a "
                     "parameter takes it."});
  return options;
}

template <class Settings>
void read_settings(const Json& section, Settings& settings) {
  for_each_setting(settings, [&](const char* name, auto& setting, const auto&, const char*) {
    if (const Json* stated = section.find(name)) assign(setting, *stated);
  });
}

template <class Optimizer, class Settings>
void add_optimizer(OptimizerRegistry& optimizers, const char* name, const char* help) {
  optimizers.add({name, help, declare<Settings>()}, [](const Json& section, const NamedTensors& parameters) {
    Settings settings;
    read_settings(section, settings);
    auto optimizer = blame(section, [&] { return std::make_unique<Optimizer>(parameters, settings); });
    for (const Json& group : section["groups"].elements()) {
      // Only a constructor checks the options against each other, so a group's get one of their own.
      Settings of_group = settings;
      read_settings(group, of_group);
      blame(group, [&] { return std::make_unique<Optimizer>(parameters, of_group); });
      for (const Json& pattern : group["match"].as_list()) {
        blame(pattern, [&] { read_settings(group, optimizer->add_group(pattern.string())); });
      }
    }
    return optimizer;
  });
}

void add_built_in_optimizers(OptimizerRegistry& optimizers) {
  using namespace optim;
  add_optimizer<AdamW, AdamWOptions>(optimizers, "adamw", "Adam with decoupled weight decay.");
  add_optimizer<Adam, AdamOptions>(optimizers, "adam",
                                   "Adam; for a sparse gradient, PyTorch's `SparseAdam`.");
  add_optimizer<SGD, SGDOptions>(optimizers, "sgd", "Stochastic gradient descent.");
  add_optimizer<RMSprop, RMSpropOptions>(optimizers, "rmsprop",
                                         "Divides by the gradient's running magnitude.");
  add_optimizer<Adagrad, AdagradOptions>(optimizers, "adagrad",
                                         "Divides by the magnitude of all gradients so far.");
}

}  // namespace

OptimizerRegistry& optimizer_types() {
  static OptimizerRegistry registry("optimizer", add_built_in_optimizers, "adamw");
  return registry;
}

}  // namespace ramet::train
