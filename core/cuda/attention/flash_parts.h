#pragma once

// How one attention is handed to cuDNN: in which parts, and whether its tensors stay where they are.
//
// cuDNN compiles a kernel for each shape, which takes about a second. Sequences whose lengths may change from
// call to call are therefore copied into buffers of a few round sizes, and cuDNN is told their lengths. That
// also serves packed segments and odd head sizes. The choice depends on the inputs' shapes alone, so that a
// resumed run makes the same one.

#include <ramet/core/cuda/attention/attention_staging.h>
#include <ramet/core/cuda/attention/flash_limits.h>
#include <ramet/core/cuda/dnn/attention_graph.h>
#include <ramet/core/cuda/runtime/gpu_traits.h>

namespace ramet::cuda {

/// Some sequences and some of their key heads, with the query heads that use those.
struct FlashPart {
  int64_t first_sequence, sequences;
  int64_t first_key_head, key_heads;
};

class FlashParts {
 public:
  FlashParts(const kernels::AttentionInputs& inputs, Pass pass, const GpuTraits& gpu);

  /// Empty if even one key head would take too much memory.
  const std::vector<FlashPart>& all() const { return parts_; }
  dnn::AttentionSettings settings() const;

  /// Where cuDNN finds or leaves a part of `whole` [batch, heads, time, dim]: a view, or else new memory.
  Tensor place(const Tensor& whole, const FlashPart& part, Side side) const;
  /// `place`, holding the part's values.
  Tensor load(const Tensor& whole, const FlashPart& part, Side side) const;
  /// Brings what cuDNN has written to `placed` into `whole`.
  void store(const Tensor& whole, const Tensor& placed, const FlashPart& part, Side side) const;

  // These are undefined where the graph has no such argument.
  Tensor lengths(const FlashPart& part, Side side) const;
  Tensor seed(const FlashPart& part) const;

 private:
  Tensor heads_of(const Tensor& whole, const FlashPart& part, Side side) const;
  Tensor view_of(const Tensor& whole, const FlashPart& part, Side side) const;

  const kernels::AttentionInputs& inputs_;
  int64_t group_;
  bool padded_;
  int64_t queries_, keys_;  // As cuDNN sees them.
  std::vector<FlashPart> parts_;
};

/// A dimension of size 1 gets a stride that spans the others.
dnn::Shape shape_of(const Tensor& tensor);

}  // namespace ramet::cuda
