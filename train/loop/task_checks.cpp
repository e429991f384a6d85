#include <ramet/core/check.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/data/images/mixing.h>
#include <ramet/nn/normalization.h>
#include <ramet/train/loop/task_checks.h>
#include <ramet/train/tasks/supervised.h>

#include <algorithm>

namespace ramet::train {

void check_result(const TaskResult& result, const Experiment& experiment) {
  if (data::mixing_of(experiment.data().train) != nullptr &&
      dynamic_cast<const Supervised*>(&experiment.task()) == nullptr) {
    warn_once(
        "mixing",
        fmt::format("with mixup or cutmix, the task {} must weigh in each batch's {} by its {}",
                    experiment.config()["task"]["type"].string(), data::kMixedTargets, data::kMixedShare));
  }
  for (const Mean& mean : result.means) {
    RAMET_CHECK(mean.sum.defined() && mean.count.defined(), "the task's mean \"{}\" needs a sum and a count",
                mean.name);
    RAMET_CHECK(std::ranges::count(result.means, mean.name, &Mean::name) == 1,
                "the task gives two means named \"{}\"", mean.name);
  }
  for (size_t i = result.head ? 1 : 0; i < std::min(result.outputs.size(), experiment.outputs().size());
       ++i) {
    const Output& output = experiment.outputs()[i];
    RAMET_CHECK(
        !result.outputs[i].defined() || result.outputs[i].sizes().slice(1) == output.shape,
        "for one sample, the task's forward gives {} as the output \"{}\", but its `predict` gives {}",
        result.outputs[i].sizes().slice(1), output.name, output.shape);
  }
}

WriteWatch::WriteWatch(NamedTensors tensors) : tensors_(std::move(tensors)), versions_(tensors_.size()) {
  std::ranges::transform(tensors_, versions_.begin(), &Tensor::version, &NamedTensor::tensor);
}

std::optional<std::string> WriteWatch::first_written() const {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].tensor.version() != versions_[i]) return tensors_[i].name;
  }
  return std::nullopt;
}

NamedTensors constant_tensors(const RunModules& modules) {
  return modules.part(/*with_model=*/false, &RunModules::Member::is_constant).state_dict();
}

NamedTensors plain_buffers(RunModules& modules) {
  NamedTensors buffers = modules.named_buffers();
  for (const auto& [name, module] : modules.named_modules()) {
    if (dynamic_cast<const nn::BatchNorm*>(module) == nullptr) continue;
    for (const Tensor& statistic : module->buffers())
      std::erase_if(buffers, [&](const NamedTensor& entry) { return entry.tensor.is_same(statistic); });
  }
  return buffers;
}

}  // namespace ramet::train
