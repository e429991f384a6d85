#pragma once

// Cross-entropy with class indices. A row's loss is the sum over classes of share(class) * -log p(class). The
// target's share comes on top of the even one that label smoothing gives every class.
//
// `logits` are contiguous [rows, width]. Other floating tensors are contiguous too, in their compute dtype.

#include <ramet/core/kernels/dispatch.h>

namespace ramet::kernels {

struct ClassTargets {
  Tensor labels;         // int64 [rows], already checked.
  Tensor class_weights;  // May be undefined.
  /// The logits' columns beyond these are padding, which holds zeros and keeps them.
  int64_t classes;
  int64_t ignore_index;
  double label_smoothing;
};

/// What is kept of each row besides its loss. An ignored row has only zeros.
template <class Real>
struct RowDetails {
  static constexpr Real kWrong = 1;
  static constexpr Real kRight = 2;

  Real shift;      // The largest logit.
  Real log_total;  // Of the exponentials after subtracting that.
  Real weight;
  Real outcome;
};
inline constexpr int64_t kRowDetails = sizeof(RowDetails<float>) / sizeof(float);

enum class Logits : uint8_t { Keep, ReplaceWithGradient };

/// Fills `losses` [rows] and `details` [rows, kRowDetails]. The gradient is that of the losses' sum.
inline constinit Kernel<void(const Tensor& losses, const Tensor& details, const Tensor& logits,
                             const ClassTargets& targets, Logits fate)>
    cross_entropy{"cross_entropy"};

/// `grad_losses` [rows] may have any stride. The logits have no padding.
inline constinit Kernel<void(const Tensor& grad_logits, const Tensor& grad_losses, const Tensor& details,
                             const Tensor& logits, const ClassTargets& targets)>
    cross_entropy_backward{"cross_entropy_backward"};

/// Adds up all rows into single values, of which the last two are int64.
inline constinit Kernel<void(const Tensor& loss_sum, const Tensor& loss_weight, const Tensor& correct,
                             const Tensor& counted, const Tensor& losses, const Tensor& details)>
    cross_entropy_totals{"cross_entropy_totals"};

}  // namespace ramet::kernels
