#pragma once

#include <ramet/nn/child.h>

namespace ramet::nn {

struct LinearOptions {
  bool bias = true;
  /// Gives the weight the sizes [in_features, out_features], as GPT-2's files have them.
  bool transposed = false;
};

/// x @ weight.T + bias, over the last dimension.
class Linear : public Cloneable<Linear> {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  int64_t in_features() const { return weight.size(transposed_ ? 0 : 1); }
  int64_t out_features() const { return weight.size(transposed_ ? 1 : 0); }
  bool transposed() const { return transposed_; }

  Parameter weight;  ///< [out_features, in_features], unless transposed.
  Parameter bias;
  /// If present, it gets the same input and its output is added: the place for a low-rank update.
  Child<Module> adapter{nullptr};

 private:
  bool transposed_;
};

}  // namespace ramet::nn
