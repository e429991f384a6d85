#include <ramet/core/autograd/anomaly.h>
#include <ramet/core/autograd/engine.h>
#include <ramet/core/autograd/grad.h>
#include <ramet/core/check.h>
#include <ramet/core/compressed.h>
#include <ramet/core/observer.h>
#include <ramet/core/ops.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace ramet::autograd {
namespace {

bool holds_nan(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_floating_point() || tensor.is_meta() || is_compressed(tensor))
    return false;
  const NoGradGuard no_grad;
  return any(isnan(tensor.is_sparse() ? tensor.values() : tensor)).item<bool>();
}

bool was_given_nan(const OpCall& call) {
  const auto is_nan = [](Scalar number) { return std::isnan(number.to<double>()); };
  const auto in_input = [&](const Operand& input) {
    return input.tensor() != nullptr ? holds_nan(*input.tensor()) : is_nan(input.number());
  };
  const auto in_attribute = [&](const OpAttribute& attribute) {
    const Scalar* number = std::get_if<Scalar>(&attribute.value);
    return number != nullptr && is_nan(*number);
  };
  return std::ranges::any_of(call.inputs, in_input) || std::ranges::any_of(call.attributes, in_attribute);
}

/// A factory's NaN is one that was asked for, or memory that has not been written yet.
bool computes_values(const OpCall& call) {
  return !call.inputs.empty() && call.name != "detach" && call.name.find("empty") == std::string_view::npos;
}

/// A node may outlive its module and the guard.
const std::string* lasting_place(std::string words) {
  static std::mutex mutex;
  static auto* places = new std::set<std::string>();
  const std::scoped_lock lock(mutex);
  return &*places->insert(std::move(words)).first;
}

std::string place_clause(const std::string* place) { return place != nullptr ? ", in " + *place : ""; }

class AnomalyDetector final : public OpObserver {
 public:
  struct Call {
    const void* call;
    const void* module;
    const std::string* outer_place;
  };

  void before(const OpCall& call) override {
    // In backward it is the node that answers for its ops, some of which compute values that others discard.
    is_suspect_ = !is_in_backward() && computes_values(call) && !was_given_nan(call);
  }

  void after(const OpCall& call, std::span<const Tensor> outputs) override {
    RAMET_CHECK(!is_suspect_ || std::ranges::none_of(outputs, holds_nan),
                "{}: it made a NaN from inputs that had none{}", call.name, place_clause(place));
  }

  std::vector<Call> calls;
  const std::string* place = nullptr;

 private:
  bool is_suspect_ = false;
};

constinit thread_local AnomalyDetector* current_detector = nullptr;

}  // namespace

struct DetectAnomalyGuard::Scope {
  AnomalyDetector detector;
  detail::ScopedValue<AnomalyDetector*> current{current_detector, &detector};
  OpObserverGuard observing{detector};
};

DetectAnomalyGuard::DetectAnomalyGuard() : scope_(std::make_unique<Scope>()) {}
DetectAnomalyGuard::~DetectAnomalyGuard() = default;

bool is_detecting_anomalies() { return current_detector != nullptr; }

void enter_module(const void* call, const void* module, DescribeModule describe) {
  if (current_detector == nullptr) return;
  std::vector<AnomalyDetector::Call>& calls = current_detector->calls;
  const std::string* place = lasting_place(describe(calls.empty() ? module : calls.front().module, module));
  calls.push_back({call, module, std::exchange(current_detector->place, place)});
}

void leave_module(const void* call) noexcept {
  if (current_detector == nullptr) return;
  std::vector<AnomalyDetector::Call>& calls = current_detector->calls;
  if (calls.empty() || calls.back().call != call) return;
  current_detector->place = calls.back().outer_place;
  calls.pop_back();
}

const std::string* current_place() { return current_detector != nullptr ? current_detector->place : nullptr; }

Gradients apply_watched(const Node& node, const std::function<Gradients()>& apply) {
  // The nodes that a recorded backward makes belong to the same module.
  const detail::ScopedValue<const std::string*> place(current_detector->place, node.place());
  Gradients results = apply();
  for (size_t input = 0; input < results.size(); ++input) {
    RAMET_CHECK(!node.needs(input) || !holds_nan(results[input]),
                "{}: its backward gave the first NaN, as the gradient of input {}{}", node.name(), input,
                place_clause(node.place()));
  }
  return results;
}

}  // namespace ramet::autograd
