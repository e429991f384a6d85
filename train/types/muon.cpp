// The optimizer type "muon", and how it tells a model's hidden matrices from its other parameters.

#include <ramet/models/tabm.h>
#include <ramet/nn/nn.h>
#include <ramet/optim/muon.h>
#include <ramet/train/types/optimizers.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;
using optim::MuonOptions;

template <class... Layers>
bool is_one_of(const nn::Module* module) {
  return ((dynamic_cast<const Layers*>(module) != nullptr) || ...);
}

/// The last layer of these classes that is not a part of another, as an adapter's layers are. It may be null.
template <class... Layers>
const nn::Module* last_layer(const std::vector<nn::NamedModule>& modules) {
  const nn::NamedModule* last = nullptr;
  for (const nn::NamedModule& entry : modules) {
    const bool is_inside = last != nullptr && entry.name.starts_with(last->name + '.');
    if (is_one_of<Layers...>(entry.module) && !is_inside) last = &entry;
  }
  return last != nullptr ? last->module : nullptr;
}

void describe_model(const std::vector<nn::NamedModule>& modules, MuonOptions& options) {
  const nn::Module* head = last_layer<nn::Linear, models::MemberLinear>(modules);
  if (head == nullptr) head = last_layer<nn::ConvNd, nn::ConvTransposeNd>(modules);

  for (const auto& [name, module] : modules) {
    if (module == head ||
        is_one_of<nn::Embedding, nn::LayerNorm, nn::RMSNorm, models::TableEmbeddings, models::MemberScale>(
            module))
      std::ranges::copy(module->parameters(), std::back_inserter(options.not_hidden));
    if (const auto* linear = dynamic_cast<const nn::Linear*>(module); linear && linear->transposed())
      options.transposed.push_back(linear->weight);
    if (const auto* convolution = dynamic_cast<const nn::ConvTransposeNd*>(module))
      options.transposed.push_back(convolution->weight);
  }
}

MuonOptions describe_models(const Models& models) {
  MuonOptions options;
  for (const nn::NamedModule& model : models) describe_model(model.module->named_modules(), options);
  return options;
}

OptimizerOptions<MuonOptions> muon_options() {
  using O = MuonOptions;
  const ValueTypePtr amount = number(kAtLeastZero);
  const ValueTypePtr decay = number({.min = 0, .max = 1, .max_excluded = true});
  return {
      {"weight_decay", &O::weight_decay, amount, "Pulls the weights towards 0, under either algorithm."},
      {"momentum", &O::momentum, decay, "The decay of the gradient's mean."},
      {"nesterov", &O::nesterov, boolean(), "Nesterov's momentum."},
      {"ns_coefficients", &O::ns_coefficients, list(number(), {3, 3}),
       "The coefficients a, b and c of the Newton-Schulz iteration."},
      {"eps", &O::eps, amount, "The least norm that the momentum is divided by."},
      {"ns_steps", &O::ns_steps, integer({.min = 0, .max = 99}), "The steps of the Newton-Schulz iteration."},
      {"adjust_lr_fn",
       &O::adjust_lr_fn,
       {"original", "match_rms_adamw"},
       "How a matrix's shape scales its rate. With `match_rms_adamw`, one rate suits both algorithms."},
      {"algorithm",
       &O::algorithm,
       {"auto", "muon", "adamw"},
       "`auto` leaves biases, norms, embeddings and the head to AdamW. A group can force either.",
       OnResume::Refuse},
      {"adamw_lr_ratio", &O::adamw_lr_ratio, amount, "AdamW's rate, as a multiple of `lr`."},
      {"adamw_betas", &O::adamw_betas, list(decay, {2, 2}), "AdamW's `betas`."},
      {"adamw_eps", &O::adamw_eps, amount, "AdamW's `eps`."},
  };
}

}  // namespace

void add_muon(OptimizerRegistry& optimizers) {
  const detail::OptimizerType<optim::Muon, MuonOptions> type(muon_options());
  const OptimizerTraits traits{.make_for_module = [type](const Json& section, const Models& models) {
    return type(section, named_parameters(models), describe_models(models));
  }};
  optimizers.add({.name = "muon",
                  .help = "Orthogonalized momentum for hidden matrices, and AdamW for the other parameters.",
                  .options = type.declarations(),
                  .traits = traits},
                 type);
}

}  // namespace ramet::train
