#include <fmt/format.h>
#include <ramet/nn/normalization.h>
#include <ramet/train/experiment/virtual_replicas.h>

#include <algorithm>

namespace ramet::train {
namespace {

constexpr int64_t kFewestForStatistics = 8;

bool takes_batch_statistics(nn::Module& model) {
  return std::ranges::any_of(model.named_modules(), [](const nn::NamedModule& each) {
    return dynamic_cast<nn::BatchNorm*>(each.module) != nullptr && each.module->is_training();
  });
}

}  // namespace

void check_repeatable(const Json& train) {
  if (!train.has("virtual_replicas")) return;
  for (const auto& [key, value] : {std::pair("deterministic", false), {"cudnn_dropout", true}}) {
    if (train.has(key) && train[key].boolean() == value)
      train[key].reject(
          "this gives up the same bits that train.virtual_replicas asks for; remove one of the two");
  }
}

void warn_of_virtual_replicas(const Experiment& experiment, std::vector<std::string>& warnings) {
  const BatchPartition partition = experiment.partition();
  if (!partition.is_virtual()) return;
  const std::vector<Device>& devices = experiment.devices();
  const auto unlike =
      std::ranges::adjacent_find(devices, [](Device a, Device b) { return describe(a) != describe(b); });
  if (unlike != devices.end()) {
    warnings.push_back(
        fmt::format("{} and {} are of different kinds, so train.virtual_replicas cannot keep the run's bits "
                    "from depending on the devices",
                    unlike[0].str(), unlike[1].str()));
  }
  const int64_t samples = experiment.batch_size() / partition.parts(experiment.batch_size());
  if (samples < kFewestForStatistics && takes_batch_statistics(*experiment.make_model(kMeta))) {
    warnings.push_back(fmt::format(
        "with train.virtual_replicas, batch norm takes its statistics from as few as {} of a batch's "
        "samples, which may train a much worse model; raise train.batch_size, or take fewer virtual replicas",
        samples));
  }
}

}  // namespace ramet::train
