#pragma once

#include <ramet/nn/module.h>
#include <ramet/train/types.h>

namespace ramet::train {

/// The models that one optimizer updates, each with the prefix of its parameters' names.
using Models = std::vector<nn::NamedModule>;

NamedTensors named_parameters(const Models& models);

/// The traits of `optimizer_types()`.
struct OptimizerTraits {
  /// Stands in for the factory of a type that needs to know which layer a parameter belongs to.
  std::function<std::unique_ptr<optim::Optimizer>(const Json& section, const Models& models)>
      make_for_module = {};
};

/// The optimizer of a resolved section.
std::unique_ptr<optim::Optimizer> make_optimizer(const Json& section, const Models& models);

void add_muon(OptimizerRegistry& optimizers);

}  // namespace ramet::train
