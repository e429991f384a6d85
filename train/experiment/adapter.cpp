#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/glob.h>
#include <ramet/core/guards.h>
#include <ramet/core/ops.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/nn/detail/tree.h>
#include <ramet/nn/lora.h>
#include <ramet/train/experiment/adapter.h>
#include <ramet/train/experiment/lora.h>
#include <ramet/train/experiment/weights.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/adapter_config.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/module_names.h>

#include <algorithm>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;
using namespace hugging_face;

struct Update {
  /// PEFT's name for the layer, which its patterns go by.
  std::string stored_name;
  Tensor a;
  Tensor b;
};

struct AdapterFile {
  /// By the names that their layers have in our model.
  std::map<std::string, Update> updates;
  /// These take the place of the base model's tensors.
  std::map<std::string, Tensor> saved;
};

/// The adapter may be for a class that has our model without its head, or as one part among others.
AdapterFile read_adapter(const fs::path& folder, const Renaming& rename) {
  if (!is_there(folder / kAdapterWeightsFile) && is_there(folder / "adapter_model.bin"))
    fail<InputError>("its weights are a Python pickle, which Ramet never loads; save it again with PEFT");
  constexpr std::string_view kWeight = ".weight";
  AdapterFile file;
  std::string passed_over;
  for (const auto& [stored, tensor] : read_tensors(folder / kAdapterWeightsFile)) {
    std::string name = stored.starts_with(kAdapterPrefix) ? stored.substr(kAdapterPrefix.size()) : stored;
    const size_t factor = name.rfind(".lora_");
    if (factor == std::string::npos) {
      if (const size_t at = name.find(kBaseLayer); at != std::string::npos) name.erase(at, kBaseLayer.size());
      if (const std::optional<std::string> ours = rename(published_name(name))) file.saved[*ours] = tensor;
      continue;
    }
    const std::string layer = name.substr(0, factor);
    const std::optional<std::string> weight = rename(published_name(layer) + std::string(kWeight));
    if (!weight) {
      passed_over = layer;
      continue;
    }
    if (!name.ends_with(kLoraA) && !name.ends_with(kLoraB))
      fail<InputError>("Ramet adapts only linear layers, with plain LoRA, and the adapter has {}", name);
    Update& update = file.updates[weight->substr(0, weight->size() - kWeight.size())];
    if (!update.stored_name.empty() && update.stored_name != layer)
      fail<InputError>("it adapts one layer twice, as {} and as {}", update.stored_name, layer);
    update.stored_name = layer;
    (name.ends_with(kLoraA) ? update.a : update.b) = tensor;
  }
  if (file.updates.empty()) {
    fail<InputError>("{} holds no LoRA tensors{}", kAdapterWeightsFile,
                     passed_over.empty() ? "" : " for the text model");
  }
  if (!passed_over.empty()) {
    warn_once("adapter's other parts",
              fmt::format("{}: the adapter's layers outside the text model, such as {}, are left out",
                          folder.string(), passed_over));
  }
  return file;
}

bool fits_any_name(const Json& patterns, const std::vector<std::string>& names) {
  return std::ranges::any_of(patterns.strings(), [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return glob_match(pattern, name); });
  });
}

class Application {
 public:
  Application(NamedTensors weights, const Json& config, nn::Module& model, bool only_checks)
      : weights_(under_names_of(model, std::move(weights))),
        skip_(config["init"]["skip"]),
        lora_(config.find("lora")),
        trained_(lora_ != nullptr ? Json::array_of(trained_beside_adapters(config)) : Json()),
        only_checks_(only_checks) {
    for (const auto& [name, module] : nn::modules_of(model, nn::Listing::EveryName)) modules_[name] = module;
    for (const auto& [name, tensor] : model.state_dict()) {
      state_[name] = tensor;
      names_[tensor.id()].push_back(name);
    }
  }

  NamedTensors apply(const AdapterFile& file, const AdapterConfig& settings) && {
    if (std::ranges::any_of(weights_,
                            [](const NamedTensor& entry) { return entry.name.ends_with(".lora_A"); }))
      fail<InputError>(
          "init.weights has adapters of its own; name the folder of its checkpoint, to merge them");
    for (const auto& [name, tensor] : file.saved) replace(name, tensor, file, settings.keeps_ties());
    if (lora_ != nullptr) start_adapters();
    for (const auto& [name, update] : file.updates) {
      const nn::Linear& layer = layer_for(name, update);
      const double scale = settings.scale(update.stored_name, update.a.size(0));
      lora_ != nullptr ? take_over(name, layer, update, scale) : merge(name, layer, update, scale);
    }
    return std::move(weights_);
  }

 private:
  Tensor* find_weight(const std::string& name) {
    const auto found = std::ranges::find(weights_, name, &NamedTensor::name);
    return found == weights_.end() ? nullptr : &found->tensor;
  }

  void replace(const std::string& name, const Tensor& tensor, const AdapterFile& file, bool keeps_ties) {
    if (fits_any_name(skip_, {name})) return;
    const auto target = state_.find(name);
    if (target == state_.end())
      fail<InputError>("it has {}, which the model lacks; init.skip can leave that out", name);
    if (target->second.sizes() != tensor.sizes())
      fail<InputError>("it has {} as {}, but the model has {}", name, tensor.sizes(), target->second.sizes());
    const std::vector<std::string>& tied = names_.at(target->second.id());
    if (is_as_in_base(tied, tensor)) return;
    for (const std::string& other : tied) {
      const auto twin = file.saved.find(other);
      if (other == name || (twin == file.saved.end() ? keeps_ties : is_same_value(twin->second, tensor)))
        continue;
      fail<InputError>(
          "it has trained {} apart from {}, and the model ties the two; describe the model with "
          "tie_word_embeddings false, and give the folders as init.weights and init.adapter",
          name, other);
    }
    // An export takes all that does not train for the base model's.
    if (lora_ != nullptr && !fits_any_name(trained_, tied)) {
      (*lora_)["unfreeze"].reject(fmt::format(
          "the adapter has trained {} in full; add that here, or leave out `lora` to merge the adapter",
          name));
    }
    std::erase_if(weights_,
                  [&](const NamedTensor& entry) { return std::ranges::count(tied, entry.name) > 0; });
    weights_.push_back({name, tensor});
  }

  static bool is_same_value(const Tensor& a, const Tensor& b) {
    return a.sizes() == b.sizes() && (decompressed(a).to(kFloat32) == b.to(kFloat32)).all().item<bool>();
  }

  /// PEFT saves the embedding and the head whenever one of them is adapted, though they did not train.
  bool is_as_in_base(const std::vector<std::string>& names, const Tensor& tensor) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      const Tensor* base = find_weight(name);
      return base != nullptr && is_same_value(*base, tensor);
    });
  }

  const nn::Linear& layer_for(const std::string& name, const Update& update) const {
    const auto found = modules_.find(name);
    const auto* layer = found == modules_.end() ? nullptr : dynamic_cast<const nn::Linear*>(found->second);
    if (layer == nullptr) fail<InputError>("it adapts {}, and the model has no such linear layer", name);
    if (names_.at(state_.at(name + ".weight").id()).size() > 1)
      fail<InputError>("it adapts {}, whose weight is tied, and Ramet cannot adapt such a layer", name);
    if (!update.a.defined() || !update.b.defined())
      fail<InputError>("{} has only one of lora_A and lora_B", name);
    const int64_t rank = update.a.dim() == 2 ? update.a.size(0) : 0;
    if (rank == 0 || update.a.size(1) != layer->in_features() ||
        update.b.sizes() != Dims{layer->out_features(), rank}) {
      fail<InputError>(
          "it is for another model: {} has {} inputs and {} outputs, but lora_A is {} and lora_B {}", name,
          layer->in_features(), layer->out_features(), update.a.sizes(), update.b.sizes());
    }
    return *layer;
  }

  void merge(const std::string& name, const nn::Linear& layer, const Update& update, double scale) {
    Tensor* weight = find_weight(name + ".weight");
    // Loading reports a weight that is missing or misshapen.
    if (only_checks_ || weight == nullptr || weight->sizes() != state_.at(name + ".weight").sizes()) return;
    const DType dtype = weight->dtype() == kFloat64 ? kFloat64 : kFloat32;
    if (is_compressed(layer.weight)) {
      // Rounding the sum would lose the update.
      const Tensor base = copy_as_held(is_compressed(*weight) ? *weight : as_compressed(*weight), dtype);
      const Tensor up = update.b.to(dtype) * scale;
      *weight = with_update(base, layer.transposed() ? LowRank{update.a.t(), up.t()} : LowRank{up, update.a});
      return;
    }
    const Tensor change = matmul(update.b.to(dtype) * scale, update.a.to(dtype));
    *weight = weight->to(dtype) + (layer.transposed() ? change.t() : change);
  }

  /// Layers and ranks that the folder lacks start as new ones do, by adding nothing.
  void start_adapters() {
    if (only_checks_) return;
    for (const auto& [name, tensor] : state_) {
      if (glob_match("*.adapter.lora_?", name)) weights_.push_back({name, tensor.to(kCPU).clone()});
    }
  }

  void take_over(const std::string& name, const nn::Linear& layer, const Update& update, double scale) {
    const auto* own = dynamic_cast<const nn::LoRA*>(layer.adapter.get());
    const int64_t rank = update.a.size(0);
    if (own == nullptr) {
      (*lora_)["targets"].reject(fmt::format(
          "the adapter also has {}; add that here, or leave out `lora` to merge the adapter", name));
    }
    if (own->options().rank < rank)
      (*lora_)["rank"].reject(
          fmt::format("the adapter has the rank {} in {}, so this must be at least that", rank, name));
    if (only_checks_) return;
    const double own_scale = own->options().alpha / static_cast<double>(own->options().rank);
    const Tensor& b = *find_weight(name + ".adapter.lora_B");
    find_weight(name + ".adapter.lora_A")->narrow(0, 0, rank).copy_(update.a);
    b.narrow(1, 0, rank).copy_(update.b.to(b.dtype()) * (scale / own_scale));
  }

  NamedTensors weights_;
  const Json& skip_;
  const Json* lora_;
  Json trained_;
  bool only_checks_;
  std::map<std::string, nn::Module*> modules_;
  std::map<std::string, Tensor> state_;
  /// Of each tensor in `state_`, by its id.
  std::map<const void*, std::vector<std::string>> names_;
};

/// Only names on the hub can be compared: a path says little on another machine.
void warn_of_other_base(const AdapterConfig& settings, const std::string& weights) {
  const std::string name = settings.base_model();
  if (!hub::is_address(weights) || std::ranges::count(name, '/') != 1 || is_there(name)) return;
  const hub::Address used = hub::Address::parse(weights);
  const hub::Address stated{name, settings.base_revision()};
  if (stated.repository == used.repository && (!stated.is_pinned() || stated.revision == used.revision))
    return;
  warn_once("adapter", fmt::format("the adapter was trained on {}{}, but init.weights is {}", name,
                                   stated.revision.empty() ? "" : '@' + stated.revision, weights));
}

}  // namespace

NamedTensors with_adapter(NamedTensors weights, const Json& config, nn::Module& model, bool only_checks) {
  const Json& option = config["init"]["adapter"];
  const fs::path folder = hub::folder_of(option, hub::Need::Weights);
  const AdapterConfig settings(blame(option, [&] { return Json::load(folder / kAdapterConfigFile); }));
  warn_of_other_base(settings, config["init"]["weights"].string());
  const NoGradGuard no_grad;
  const AutocastGuard full_precision(false);
  const DeviceGuard placement(kCPU);
  return blame(
      option,
      [&] {
        return Application(std::move(weights), config, model, only_checks)
            .apply(read_adapter(folder, renaming_for(model)), settings);
      },
      option.string() + ": ");
}

}  // namespace ramet::train
