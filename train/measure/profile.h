#pragma once

// Where the time of a training step goes.

#include <ramet/core/profile/recorder.h>
#include <ramet/nn/module.h>

#include <array>

namespace ramet::train {

/// `Update` is what follows a step's last backward. `Other` is the time between ops, such as the wait for a
/// batch or for other replicas.
enum class Phase : uint8_t { Forward, Backward, Update, Other };
inline constexpr std::array<std::string_view, 4> kPhaseNames = {"forward", "backward", "update", "other"};

/// The mean over the steps of one op, layer or kernel.
struct Cost {
  std::string name;
  std::string detail;  ///< An op's phase, a layer's class, or the sizes of a kernel's first operands.
  double calls = 0;
  std::array<double, kPhaseNames.size()> phase_ms = {};
  double flops = 0;
  double bytes = 0;

  double ms() const;
};

/// No time counts twice in a list: a layer's leaves out its children's, and an op's includes the ops that it
/// is built from.
struct StepProfile {
  int64_t steps = 0;
  Cost total = {};
  std::vector<Cost> ops = {};      ///< The slowest first. A kernel that no op calls counts as one.
  std::vector<Cost> layers = {};   ///< In the model's order.
  std::vector<Cost> kernels = {};  ///< The slowest first.
  std::vector<Cost> fusions = {};  ///< The chains of ops that the trainer has fused, likewise.
};

/// `events` are those of whole steps of `model`.
StepProfile summarize_profile(const std::vector<profile::Event>& events, nn::Module& model);

/// In Chrome's trace event format, which Perfetto opens.
std::string trace_text(const std::vector<profile::Event>& events, nn::Module& model);

}  // namespace ramet::train
