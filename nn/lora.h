#pragma once

// Low-rank adaptation (Hu et al., 2021): trains a small update beside the frozen weight of a linear layer.

#include <ramet/nn/linear.h>

namespace ramet::nn {

struct LoRAOptions {
  int64_t rank = 8;
  /// The update is scaled by alpha / rank.
  double alpha = 8;
  /// On the adapter's input.
  double dropout = 0;
};

/// The `adapter` of a `Linear`. It starts by adding nothing.
class LoRA : public Cloneable<LoRA> {
 public:
  /// With the sizes, the device, the dtype and the mode of `layer`.
  explicit LoRA(const Linear& layer, const LoRAOptions& options = {});

  Tensor forward(const Tensor& input) const;
  void fields(Visitor& v) override;
  std::string extra_repr() const override;

  /// What it adds to the weight, as [out_features, in_features].
  Tensor update() const;
  const LoRAOptions& options() const { return options_; }

  Parameter lora_A;  ///< [rank, in_features]
  Parameter lora_B;  ///< [out_features, rank]

 private:
  double scale() const { return options_.alpha / static_cast<double>(options_.rank); }

  LoRAOptions options_;
};

/// Gives an adapter to each `Linear` whose name, or the end of it after a dot, fits the glob `pattern`. It
/// passes over layers that have one, and those with a tied weight, into which no update could be merged. A
/// pattern that fits no other layer is an `InputError`, and so is a subclass whose `forward` ignores the
/// adapter. To train the adapters alone, `freeze` the model first.
void add_lora(Module& model, std::string_view pattern = "*", const LoRAOptions& options = {});

/// Adds each adapter's update to its layer's weight, and removes the adapter. Where a subclass's `forward`
/// would then give other results, the adapter stays.
void merge_lora(Module& model);

}  // namespace ramet::nn
