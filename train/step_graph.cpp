#include <ramet/core/error.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/train/step_graph.h>

#include <algorithm>
#include <limits>

namespace ramet::train {
namespace {

/// These make the libraries' plans and fill lazy caches, none of which belongs in a graph.
constexpr int64_t kWarmUpSteps = 2;
/// A capture takes as long as several steps. If a graph had fewer replays than this, the next one waits
/// longer.
constexpr int64_t kReplaysThatPay = 16;
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

}  // namespace

StepGraph::StepGraph(Device device, std::vector<Tensor> parameters, uint64_t seed)
    : device_(device), parameters_(std::move(parameters)), seed_(seed), streak_needed_(kWarmUpSteps) {}

void StepGraph::run(const data::Batch& batch, int64_t step, const Work& work) {
  note_form(batch);
  if (profile::is_on()) release();
  if (!captured_ && streak_ >= streak_needed_) try_to_capture(batch, work);
  ++streak_;
  captured_ ? replay(batch, step) : work(batch.to(device_));
}

void StepGraph::release() {
  if (captured_) streak_needed_ = captured_->replays < kReplaysThatPay ? 2 * streak_needed_ : kWarmUpSteps;
  captured_.reset();
  streak_ = 0;
}

void StepGraph::note_form(const data::Batch& batch) {
  const auto form_of = [](const NamedTensor& entry) {
    return Form{entry.tensor.sizes(), entry.tensor.strides(), entry.tensor.dtype()};
  };
  const bool sparse = std::ranges::any_of(batch.tensors(), &Tensor::is_sparse, &NamedTensor::tensor);
  if (!sparse && std::ranges::equal(batch.tensors(), form_, {}, form_of)) return;
  release();
  form_.clear();
  if (!sparse) std::ranges::transform(batch.tensors(), std::back_inserter(form_), form_of);
}

void StepGraph::try_to_capture(const data::Batch& batch, const Work& work) {
  try {
    NamedTensors inputs = batch.tensors();
    for (auto& [name, tensor] : inputs) tensor = tensor.to(device_, /*copy=*/true);
    Captured& captured = captured_.emplace(KeyTable(device_), data::Batch(std::move(inputs)));
    const KeyTable::Guard keys(captured.keys);
    captured.graph = kernels::capture_graph(device_, [&] { work(captured.batch); });
    for (const Tensor& parameter : parameters_) captured.gradients.push_back(parameter.grad());
  } catch (const Error&) {
    // Nothing has run. If the step itself is at fault, it fails again outside the graph.
    for (const Tensor& parameter : parameters_) parameter.set_grad({});
    captured_.reset();
    streak_needed_ = kNever;
  }
}

void StepGraph::replay(const data::Batch& batch, int64_t step) {
  for (size_t i = 0; i < form_.size(); ++i)
    captured_->batch.tensors()[i].tensor.copy_(batch.tensors()[i].tensor);
  captured_->keys.fill(seed_, static_cast<uint64_t>(step));
  captured_->graph->replay();
  ++captured_->replays;
  for (size_t i = 0; i < parameters_.size(); ++i) parameters_[i].set_grad(captured_->gradients[i]);
}

}  // namespace ramet::train
