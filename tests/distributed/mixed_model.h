#pragma once

#include <ramet/nn/nn.h>

namespace ramet::nn {

/// Has a parameter of every kind: sparse, tied, frozen, never used, and used for some samples only.
struct Mixed final : Cloneable<Mixed> {
  Mixed() {
    again->weight = first->weight;
    frozen->freeze();
  }
  void fields(Visitor& v) override {
    v("table", table);
    v("first", first);
    v("norm", norm);
    v("frozen", frozen);
    v("again", again);
    v("unused", unused);
    v("rare", rare);
  }
  /// The summed loss. Id 0 takes the rare branch.
  Tensor forward(const Tensor& ids) {
    const Tensor hidden = again(frozen(tanh(norm(first(table(ids))))));
    const Tensor is_rare = ids == 0;
    Tensor loss = hidden.square().sum();
    if (is_rare.any().item<bool>()) loss = loss + (rare(hidden).square().sum(1) * is_rare).sum();
    return loss;
  }

  Child<Embedding> table{Embedding(50, 4, {.sparse = true})};
  Child<Linear> first{Linear(4, 4, {.bias = false})};
  Child<BatchNorm> norm{4};
  Child<Linear> frozen{4, 4};
  Child<Linear> again{4, 4};
  Child<Linear> unused{4, 4};
  Child<Linear> rare{4, 2};
};

}  // namespace ramet::nn
