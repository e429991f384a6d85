// What travels between devices: a cloned model, and sums.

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

/// Whole numbers add up exactly in any order, and each replica's are its own.
void check_sum(const std::vector<Device>& group, int64_t side, Finding& finding) {
  constexpr int kTimedSums = 8;
  const Tensor pattern = (arange(side * side) % 251 + 1).to(kFloat32);
  const int64_t replicas = std::ssize(group);
  const Tensor expected = pattern * (replicas * (replicas + 1) / 2);
  std::vector<double> errors(replicas);
  const auto take_part = [&](Communicator& communicator) {
    const Tensor own = (pattern * (communicator.rank() + 1)).to(communicator.device());
    communicator.all_reduce(own);
    errors[communicator.local_rank()] = relative_error(own, expected);
    communicator.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kTimedSums; ++i) communicator.all_reduce(own);
    cuda::synchronize(communicator.device());
    if (communicator.rank() != 0) return;
    finding.check += fmt::format(" through {}", communicator.transport());
    finding.speed = kTimedSums * gigabytes(side) /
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
  if (!group.empty())
    report(
        attempt(row("sum", range_text(group)), [&](Finding& finding) { check_sum(group, side, finding); }));
}

}  // namespace ramet::train::device_check
