// What travels between devices: a cloned model, and the tensors of collectives.

#include <ramet/core/check.h>
#include <ramet/core/communicator.h>
#include <ramet/core/cuda.h>
#include <ramet/core/ops.h>
#include <ramet/nn/linear.h>
#include <ramet/train/measure/device_check/checks.h>

#include <chrono>

namespace ramet::train::device_check {
namespace {

constexpr BySize<int64_t> kSides = {64, 2048, 4096};

double gigabytes(int64_t side) { return static_cast<double>(side * side * element_size(kFloat32)) / 1e9; }

void check_clone(Device from, Device to, int64_t side, Finding& finding) {
  nn::Linear layer(side, side);
  const Tensor expected = layer.parameters().front().detach().clone();
  layer.to(from);
  const Tensor found = layer.clone(to)->parameters().front().detach();
  RAMET_CHECK(found.device() == to, "the clone is on {}", found.device());
  finding.error = relative_error(found, expected);
  finding.speed = gigabytes(side) / seconds_per_call(to, [&] { layer.clone(to); });
}

/// One replica's part in a collective. `run` may change its operand, and returns the result.
struct Trial {
  Tensor operand;
  Tensor expected;
  std::function<Tensor(const Tensor&)> run;
};
/// Replica `rank` contributes `pattern * (rank + 1)`. These are whole numbers, which add up exactly in any
/// order.
using MakeTrial = Trial (*)(Communicator& group, const Tensor& pattern);

/// 1 + 2 + ... for all replicas.
int64_t total_factor(const Communicator& group) { return int64_t{group.size()} * (group.size() + 1) / 2; }

/// As much of `pattern` as makes an equal entry for each replica.
Tensor entries_of(const Communicator& group, const Tensor& pattern) {
  const int64_t width = pattern.numel() / group.size();
  return pattern.slice(0, 0, width * group.size()).view({group.size(), width});
}

Trial sum_trial(Communicator& group, const Tensor& pattern) {
  return {pattern * (group.rank() + 1), pattern * total_factor(group), [&group](const Tensor& own) {
            group.all_reduce(own);
            return own;
          }};
}

Trial all_to_all_trial(Communicator& group, const Tensor& pattern) {
  const Tensor entries = entries_of(group, pattern);
  return {entries * (group.rank() + 1),
          (arange(group.size(), kFloat32) + 1).unsqueeze(1) * entries[group.rank()],
          [&group](const Tensor& own) { return group.all_to_all(own); }};
}

Trial reduce_scatter_trial(Communicator& group, const Tensor& pattern) {
  const Tensor entries = entries_of(group, pattern);
  return {entries * (group.rank() + 1), entries[group.rank()] * total_factor(group),
          [&group](const Tensor& own) { return group.reduce_scatter(own); }};
}

void check_collective(const std::vector<Device>& group, MakeTrial make_trial, int64_t side,
                      Finding& finding) {
  constexpr int kTimedCalls = 8;
  const Tensor pattern = (arange(side * side) % 251 + 1).to(kFloat32);
  std::vector<double> errors(group.size());
  const auto take_part = [&](Communicator& communicator) {
    const Trial trial = make_trial(communicator, pattern);
    const Tensor own = trial.operand.to(communicator.device());
    errors[communicator.local_rank()] = relative_error(trial.run(own), trial.expected);
    communicator.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kTimedCalls; ++i) trial.run(own);
    cuda::synchronize(communicator.device());
    if (communicator.rank() != 0) return;
    // All collectives have one transport, and only this name leaves room for it in the table.
    if (make_trial == sum_trial) finding.check += fmt::format(" through {}", communicator.transport());
    finding.speed = kTimedCalls * gigabytes(side) /
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  run_replicas(group, take_part, {.timeout_seconds = 60});
  for (const double error : errors) finding.error += error;
}

}  // namespace

void check_transfers(const DeviceCheck& check, const Report& report) {
  const int64_t side = at_size(kSides, check);
  const std::vector<Device> group = group_of(check);
  const auto row = [&](std::string name, std::string device) {
    return Finding{.check = std::move(name),
                   .precision = "fp32",
                   .size = Dims{side, side}.str(),
                   .device = std::move(device),
                   .unit = "GB/s"};
  };
  // The model goes from the host to the first device, and on from each to the next.
  Device from = check.is_of_gpus() ? Device(kCPU) : group.back();
  for (const Device to : group.empty() ? check.devices : group) {
    report(attempt(row(fmt::format("clone from {}", from), to.str()),
                   [&](Finding& finding) { check_clone(from, to, side, finding); }));
    from = to;
  }
  if (group.empty()) return;
  const auto collective = [&](std::string name, MakeTrial make_trial) {
    report(attempt(row(std::move(name), range_text(group)),
                   [&](Finding& finding) { check_collective(group, make_trial, side, finding); }));
  };
  collective("sum", sum_trial);
  collective("all_to_all", all_to_all_trial);
  collective("reduce_scatter", reduce_scatter_trial);
}

}  // namespace ramet::train::device_check
