#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/onnx/probes.h>

#include <set>

namespace ramet::onnx {
namespace {

/// Two sizes determine a formula, and a third puts it to the test.
constexpr size_t kFewestSizes = 3;
constexpr size_t kJointProbes = 8;

/// A size for each named dimension.
using Probe = std::map<std::string, int64_t>;

std::string describe_probe(const Probe& probe) {
  std::string text;
  for (const auto& [name, size] : probe)
    text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", name, size);
  return text;
}

/// Far apart, which is free on `meta`, and near the example, for a model that takes few sizes.
std::set<int64_t> other_sizes(int64_t example) {
  std::set<int64_t> sizes{1, 2, 3, 4, 5, 7, 12, 29, 64, 211, 1024, 4099};
  sizes.insert({example / 2, example - 1, example + 1, 2 * example, 3 * example, 4 * example});
  sizes.erase(example);
  return sizes;
}

Probe example_probe(const std::vector<OnnxInput>& inputs) {
  Probe probe;
  for (const OnnxInput& input : inputs) {
    for (const auto& [dim, name] : input.dynamic) {
      const int64_t size = input.example.size(dim);
      const int64_t first = probe.emplace(name, size).first->second;
      RAMET_CHECK(first == size, "the examples give {:?} two sizes, {} and {}", name, first, size);
    }
  }
  // A size of 1 is special: it broadcasts, and squeeze() drops it.
  for (auto& [name, size] : probe) size = std::max<int64_t>(size, 2);
  return probe;
}

class Prober {
 public:
  Prober(const nn::Module& model, const detail::OnnxForward& forward, const std::vector<OnnxInput>& inputs)
      : model_(model),
        stand_in_(model),
        forward_(forward),
        inputs_(inputs),
        example_(example_probe(inputs)) {}

  Trace run() {
    try {
      leader_ = trace_at(example_, nullptr);
    } catch (const Error& error) {
      fail("in a trace on meta{}{}: {}", example_.empty() ? "" : " with ", describe_probe(example_),
           error.what());
    }
    std::map<std::string, std::vector<int64_t>> taken;
    for (const auto& [name, size] : example_) taken[name] = vary_alone(name);
    for (size_t round = 0; taken.size() > 1 && round < kJointProbes; ++round) {
      Probe probe;
      for (const auto& [name, sizes] : taken) {
        const size_t rank = probe.size();
        probe[name] = sizes[(2 * round + rank * (round + 1) + 1) % sizes.size()];
      }
      add(probe);
    }
    leader_.merge(followers_);
    return std::move(leader_);
  }

 private:
  Trace trace_at(const Probe& probe, const Trace* leader) {
    std::vector<Tensor> tensors;
    for (const OnnxInput& input : inputs_) {
      Dims sizes = input.example.sizes();
      for (const auto& [dim, name] : input.dynamic) sizes[dim] = probe.at(name);
      tensors.push_back(
          empty(sizes, {input.example.is_floating_point() ? kFloat32 : input.example.dtype(), kMeta}));
    }
    try {
      return stand_in_.trace(forward_, tensors, leader);
    } catch (const std::exception&) {
      // An earlier probe may have left something in the copy, such as a table that it keeps for later calls.
      stand_in_ = StandIn(model_);
      return stand_in_.trace(forward_, tensors, leader);
    }
  }

  /// Tells whether the forward took these sizes.
  bool add(const Probe& probe) {
    try {
      followers_.push_back(trace_at(probe, &leader_).samples());
      return true;
    } catch (const Divergence& difference) {
      RAMET_CHECK(std::ranges::any_of(probe, [](const auto& entry) { return entry.second == 1; }),
                  "one graph cannot serve both {} and {}, where {}", describe_probe(example_),
                  describe_probe(probe), difference.what());
    } catch (const std::exception& error) {
      refusal_ = fmt::format("with {}: {}", describe_probe(probe), error.what());
    }
    return false;
  }

  /// Returns the sizes that the forward took.
  std::vector<int64_t> vary_alone(const std::string& name) {
    std::vector<int64_t> taken{example_.at(name)};
    Probe probe = example_;
    for (const int64_t size : other_sizes(taken.front())) {
      probe[name] = size;
      if (add(probe)) taken.push_back(size);
    }
    RAMET_CHECK(taken.size() >= kFewestSizes,
                "{:?} cannot be dynamic, as the forward refuses other sizes; {}", name, refusal_);
    return taken;
  }

  const nn::Module& model_;
  StandIn stand_in_;
  const detail::OnnxForward& forward_;
  const std::vector<OnnxInput>& inputs_;
  Probe example_;
  Trace leader_;
  std::vector<Samples> followers_;
  std::string refusal_;  // The latest.
};

}  // namespace

Trace trace_at_many_sizes(const nn::Module& model, const detail::OnnxForward& forward,
                          const std::vector<OnnxInput>& inputs) {
  return Prober(model, forward, inputs).run();
}

}  // namespace ramet::onnx
