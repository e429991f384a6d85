#include <ramet/core/check.h>
#include <ramet/core/distributed/member.h>
#include <ramet/core/distributed/packing.h>
#include <ramet/core/profile/hooks.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/loop/step_graph.h>

#include <algorithm>

namespace ramet::train {
namespace {

using distributed::Member;

/// These make the libraries' plans and fill lazy caches, none of which belongs in a graph.
constexpr int64_t kWarmUpSteps = 2;
/// A capture takes as long as several steps. If a graph had fewer replays than this, the next one waits
/// longer.
constexpr int64_t kReplaysThatPay = 16;
/// The user is told if fewer than half of so many steps have run as a graph.
constexpr int64_t kStepsBeforeVerdict = 100;

std::optional<std::string> known_obstacle(const StepGraph::Options& options) {
  if (options.group != nullptr && !Member::of(*options.group)->place().all_on_gpus)
    return "some replicas are on the CPU";
  if (!options.uncapturable) return std::nullopt;
  return fmt::format(
      "a replay would skip the host code of your {}; if that does the same for every batch of one "
      "shape, set train.cuda_graph=true",
      *options.uncapturable);
}

void warn_of_lost_graph(std::string_view which, std::string_view reason) {
  warn_once(
      "cuda_graph",
      fmt::format("{} without a CUDA graph, which may be slower: {} (train.cuda_graph=false hides this)",
                  which, reason));
}

}  // namespace

StepGraph::StepGraph(std::vector<Tensor> parameters, const Options& options)
    : options_(options),
      parameters_(std::move(parameters)),
      obstacle_(known_obstacle(options)),
      streak_needed_(kWarmUpSteps) {}

void StepGraph::run(const data::Batch& batch, int64_t step, const Work& work, bool is_packed) {
  if (!obstacle_) {
    if (!holds_in_all_replicas(keeps_form(batch) && !is_packed && !profile::is_on())) release();
    if (!captured_ && streak_ >= streak_needed_) try_to_capture(batch, work);
    ++streak_;
    // A profile and a packed batch do without graphs on purpose.
    if (!profile::is_on() && !is_packed) ++steps_;
    if (steps_ == kStepsBeforeVerdict && 2 * replays_ < steps_) {
      warn_of_lost_graph("most steps run", "too few pass between validations and batches of another shape");
    }
  }
  if (captured_) return replay(batch, step);
  if (is_packed) return work(batch);
  work(batch.to(options_.device));
  // Not earlier, since a step that is itself at fault has just thrown its error again.
  if (obstacle_ && !std::exchange(has_warned_, true)) warn_of_lost_graph("steps run", *obstacle_);
}

void StepGraph::release() {
  if (captured_) {
    const bool has_paid = replays_ - captured_->replays_before >= kReplaysThatPay;
    streak_needed_ = has_paid ? kWarmUpSteps : 2 * streak_needed_;
  }
  captured_.reset();
  streak_ = 0;
}

bool StepGraph::keeps_form(const data::Batch& batch) {
  const auto form_of = [](const NamedTensor& entry) {
    const Tensor& tensor = entry.tensor;
    return Form{tensor.sizes(), tensor.is_sparse() ? Dims() : tensor.strides(), tensor.dtype()};
  };
  if (std::ranges::equal(batch.tensors(), form_, {}, form_of)) return true;
  form_.clear();
  std::ranges::transform(batch.tensors(), std::back_inserter(form_), form_of);
  return false;
}

bool StepGraph::holds_in_all_replicas(bool holds_here) const {
  if (options_.group == nullptr) return holds_here;
  const std::vector<std::string> answers = options_.group->exchange(
      distributed::pack(holds_here), "the choice of a CUDA graph (train.cuda_graph)");
  return std::ranges::all_of(answers,
                             [](const std::string& each) { return distributed::unpack<bool>(each); });
}

void StepGraph::try_to_capture(const data::Batch& batch, const Work& work) {
  std::optional<std::string> problem;
  if (options_.group != nullptr) {
    problem = Member::of(*options_.group)->capture_together([&] { capture(batch, work); });
  } else {
    try {
      capture(batch, work);
    } catch (const Error& error) {
      problem = error.what();
    }
  }
  if (!problem) return;
  // Nothing has run, so the step can start again outside the graph.
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
  captured_.reset();
  obstacle_ = "its capture failed: " + *problem;
}

void StepGraph::capture(const data::Batch& batch, const Work& work) {
  NamedTensors inputs = batch.tensors();
  for (auto& [name, tensor] : inputs) {
    RAMET_CHECK(!tensor.is_sparse(), "the batch's \"{}\" is sparse, and so has no fixed size", name);
    tensor = tensor.to(options_.device, /*copy=*/true);
  }
  Captured& captured = captured_.emplace(KeyTable(options_.device), data::Batch(std::move(inputs)), replays_);
  const KeyTable::Guard keys(captured.keys);
  captured.graph = kernels::capture_graph(options_.device, [&] { work(captured.batch); });
  for (const Tensor& parameter : parameters_) captured.gradients.push_back(parameter.grad());
}

void StepGraph::replay(const data::Batch& batch, int64_t step) {
  for (size_t i = 0; i < form_.size(); ++i)
    captured_->batch.tensors()[i].tensor.copy_(batch.tensors()[i].tensor);
  captured_->keys.fill(options_.seed, static_cast<uint64_t>(step));
  captured_->graph->replay();
  ++replays_;
  for (size_t i = 0; i < parameters_.size(); ++i) parameters_[i].set_grad(captured_->gradients[i]);
}

}  // namespace ramet::train
