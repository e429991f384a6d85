#pragma once

#include <ramet/nn/module.h>

namespace ramet::nn {

/// Merges the dimensions from `start_dim` to `end_dim`; by default, all but the batch.
class Flatten : public Cloneable<Flatten> {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_dim_(start_dim), end_dim_(end_dim) {}

  Tensor forward(const Tensor& input) const { return input.flatten(start_dim_, end_dim_); }
  std::string extra_repr() const override {
    return "start_dim=" + std::to_string(start_dim_) + ", end_dim=" + std::to_string(end_dim_);
  }

 private:
  int64_t start_dim_;
  int64_t end_dim_;
};

/// Splits one dimension into `sizes`, of which one may be -1.
class Unflatten : public Cloneable<Unflatten> {
 public:
  Unflatten(int64_t dim, const Dims& sizes) : dim_(dim), sizes_(sizes) {}

  Tensor forward(const Tensor& input) const { return input.unflatten(dim_, sizes_); }
  std::string extra_repr() const override {
    return "dim=" + std::to_string(dim_) + ", unflattened_size=" + sizes_.str();
  }

 private:
  int64_t dim_;
  Dims sizes_;
};

}  // namespace ramet::nn
