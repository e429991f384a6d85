#pragma once

#include <gmock/gmock.h>
#include <ramet/nn/nn.h>

#include "support/assertions.h"

namespace ramet::nn {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Has a member of each kind, a tie, a shared child and absent parts.
struct Mixed : Cloneable<Mixed> {
  Buffer scale{full({1}, 2.0)};
  Parameter gain{ones({4})};
  Tensor table = arange(4.0);
  Child<Embedding> embed{6, 4};
  Child<Linear> hidden{Linear(4, 4, {.bias = false})};
  Child<Linear> again = hidden;
  Child<BatchNorm> norm{4};
  Child<Linear> head{4, 6};
  Child<Linear> absent{nullptr};
  std::string note = "as built";

  Mixed() { head->weight = embed->weight; }

  void fields(Visitor& v) override {
    v("scale", scale);
    v("gain", gain);
    v("table", table);
    v("embed", embed);
    v("hidden", hidden);
    v("again", again);
    v("norm", norm);
    v("head", head);
    v("absent", absent);
  }

  Tensor forward(const Tensor& ids) const {
    return head(norm(again(hidden(embed(ids) * scale + table))) * gain);
  }
};

/// A tree of any shape, cycles included.
struct Node : Cloneable<Node> {
  Parameter value{randn({2})};
  std::vector<Child<Node>> links;

  void fields(Visitor& v) override {
    v("value", value);
    v("links", links);
  }
};

template <class Named>
std::vector<std::string> names_of(const std::vector<Named>& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Named& entry : entries) names.push_back(entry.name);
  return names;
}

inline Tensor some_ids(Device device = kCPU) { return tensor({0, 3, 5, 3, 1}, device); }

inline ::testing::AssertionResult same_state(const Module& a, const Module& b) {
  const NamedTensors left = a.state_dict();
  const NamedTensors right = b.state_dict();
  if (names_of(left) != names_of(right)) return ::testing::AssertionFailure() << "the names differ";
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i].tensor.dtype() != right[i].tensor.dtype() ||
        !equal(left[i].tensor.to(kCPU), right[i].tensor.to(kCPU))) {
      return ::testing::AssertionFailure() << left[i].name << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ramet::nn
