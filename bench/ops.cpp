// Google Benchmark cases for every expression of the op table, forward and with its backward. The table's
// inputs are small, so each expression's largest set is enlarged.

#include <benchmark/benchmark.h>
#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/guards.h>
#include <ramet/core/profile/recorder.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "core/op_table.h"

namespace {

using namespace ramet;
using testing::OpCase;
using testing::OpInput;
using testing::Tensors;

/// Beyond a core's own caches, and still quick.
constexpr int64_t kElements = int64_t{1} << 20;
/// Of images and sequences, where the work can grow faster than the tensors.
constexpr int64_t kLongestSide = 1024;

struct Work {
  int64_t flops = 0;
  int64_t bytes = 0;
};

template <class Action>
Work work_of(Device device, const Action& action) {
  const profile::Recorder recorder(device);
  action();
  Work work;
  for (const profile::Event& event : recorder.events()) {
    if (event.parent != profile::Event::kNoParent &&
        recorder.events()[event.parent].kind == profile::Kind::Kernel)
      continue;
    work.flops += event.flops;
    work.bytes += event.bytes;
  }
  return work;
}

int64_t largest_input(const OpCase& op) {
  int64_t largest = 0;
  for (const OpInput& input : op.inputs) largest = std::max(largest, input.sizes.product());
  return largest;
}

/// The elements of the largest tensor, or nothing if the expression refuses these sizes.
std::optional<int64_t> elements_on_meta(const OpCase& op) {
  try {
    const DeviceGuard placement(kMeta);
    return std::max(largest_input(op), op.run(op.make_inputs()).numel());
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Doubles `size` in every dimension that has it, since equal sizes are as a rule those that must match.
OpCase with_doubled(OpCase op, int64_t size) {
  for (OpInput& input : op.inputs) std::ranges::replace(input.sizes, size, 2 * size);
  return op;
}

/// Doubles the smallest size that the expression lets grow, again and again. A convolution's window stays.
OpCase enlarged(OpCase op) {
  Dims fixed = {1};
  if (op.code.starts_with("conv")) {
    for (const int64_t size : op.inputs[1].sizes.slice(2)) fixed.push_back(size);
  }
  const int64_t longest = !op.inputs.empty() && op.inputs[0].sizes.size() > 2 ? kLongestSide : kElements;
  for (bool grew = true; grew;) {
    std::vector<int64_t> sizes;
    for (const OpInput& input : op.inputs) sizes.insert(sizes.end(), input.sizes.begin(), input.sizes.end());
    std::ranges::sort(sizes);
    grew = std::ranges::any_of(sizes, [&](int64_t size) {
      if (size == 0 || 2 * size > longest || std::ranges::find(fixed, size) != fixed.end()) return false;
      const OpCase larger = with_doubled(op, size);
      if (elements_on_meta(larger).value_or(INT64_MAX) > kElements) return false;
      op = larger;
      return true;
    });
  }
  return op;
}

void time_case(benchmark::State& state, const OpCase& small, const TensorOptions& options, bool backward) {
  const OpCase op = enlarged(small);
  state.SetLabel(op.name().substr(op.code.size() + 1));
  Tensors inputs = op.make_inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = inputs[i].is_floating_point() ? inputs[i].to(options) : inputs[i].to(options.device());
    if (backward && op.is_differentiable(i)) inputs[i].set_requires_grad();
  }
  const DeviceGuard placement(options.device());
  const Tensor example = op.run(inputs);
  if (backward && !example.requires_grad()) return state.SkipWithMessage("it has no gradient");
  const Tensor gradient = backward ? ones(example.sizes(), {example.dtype(), example.device()}) : Tensor();
  const auto call = [&] {
    const Tensor output = op.run(inputs);
    if (backward) {
      output.backward(gradient);
      for (const Tensor& input : inputs) {
        if (input.requires_grad()) input.set_grad({});
      }
    }
    cuda::synchronize(options.device());
  };
  const Work work = work_of(options.device(), call);
  for ([[maybe_unused]] const auto iteration : state) call();
  constexpr auto kPerSecond = benchmark::Counter::kIsIterationInvariantRate;
  if (work.flops > 0) state.counters["FLOP"] = {static_cast<double>(work.flops), kPerSecond};
  if (work.bytes > 0) state.counters["bytes"] = {static_cast<double>(work.bytes), kPerSecond};
}

void register_cases(Device device) {
  std::map<std::string, const OpCase*> largest;
  for (const OpCase& op : testing::op_cases()) {
    const OpCase*& kept = largest[op.code];
    if (kept == nullptr || largest_input(op) > largest_input(*kept)) kept = &op;
  }
  for (const auto& [code, op] : largest) {
    for (const DType dtype : {kFloat32, kBFloat16}) {
      for (const bool backward : {false, true}) {
        const auto body = [op, backward, options = TensorOptions(dtype, device)](benchmark::State& state) {
          try {
            time_case(state, *op, options, backward);
          } catch (const Error& error) {
            state.SkipWithError(error.what());
          }
        };
        benchmark::RegisterBenchmark(fmt::format("{}/{}/{}", code, dtype, backward ? "both" : "forward"),
                                     body)
            ->UseRealTime()
            ->Unit(benchmark::kMicrosecond);
      }
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  try {
    RAMET_CHECK(argc <= 2, "expected Google Benchmark's options, and at most one device");
    const Device device(argc == 2 ? argv[1] : "cpu");
    if (device.is_cuda()) cuda::require(device);
    register_cases(device);
  } catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
