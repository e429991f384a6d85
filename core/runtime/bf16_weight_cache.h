#pragma once

#include <ramet/core/guards.h>
#include <ramet/core/tensor.h>

#include <unordered_map>

namespace ramet {

/// The bfloat16 copies of a model's float32 weights. Each is made when a product first asks for it, and the
/// optimizer's update then rewrites it on the way, so a step has no pass that only casts.
///
/// Any other write to a weight shows in its version, and the copy is rounded again. A write through
/// `data_ptr` would not, which is why only the trainer, whose weights nobody else holds, keeps these.
class Bf16WeightCache {
 public:
  /// Puts the copies to use on this thread.
  class [[nodiscard]] Guard : detail::ScopedValue<Bf16WeightCache*> {
   public:
    explicit Guard(Bf16WeightCache& copies);
  };

  explicit Bf16WeightCache(const std::vector<Tensor>& weights);

  /// `x.detach().to(dtype)`, for reading only. `x` may be any tensor, and any view of a weight finds its
  /// copy.
  static Tensor convert(const Tensor& x, DType dtype);

  /// The copy that an update of `weight` should rewrite, in the same memory order; undefined if there is
  /// none. A mere slice of a weight has none, and the weight's copy is rounded again at its next use.
  static Tensor for_update(const Tensor& weight);
  /// After an update that did.
  static void updated(const Tensor& weight);

 private:
  struct Entry {
    Tensor weight;
    Tensor copy = {};
    uint64_t version = 0;  // Of the weight, when the copy was written.

    void refresh();
  };

  static Entry* find(const Tensor& x);

  std::unordered_map<const detail::Storage*, Entry> entries_;
};

/// For a scope on this thread, linear layers and convolutions save their weight itself for backward, and
/// round it again there. A rounded copy then lives for one op only, and the results are the same.
class [[nodiscard]] NoWeightCopiesGuard : detail::ScopedValue<bool> {
 public:
  NoWeightCopiesGuard();
};

/// What an op saves for backward after it has made `factor` from `weight`: under that guard, `weight`.
Tensor weight_to_save(const Tensor& weight, const Tensor& factor);

}  // namespace ramet
