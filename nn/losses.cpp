#include <ramet/nn/losses.h>

namespace ramet::nn {
namespace {

// So that moving the loss does not move the caller's tensor.
Tensor own_handle(const Tensor& weight) { return weight.defined() ? weight.detach() : Tensor(); }

}  // namespace

CrossEntropyLoss::CrossEntropyLoss(const CrossEntropyOptions& options)
    : weight(own_handle(options.weight)),
      ignore_index_(options.ignore_index),
      reduction_(options.reduction),
      label_smoothing_(options.label_smoothing) {}

NLLLoss::NLLLoss(const NllLossOptions& options)
    : weight(own_handle(options.weight)),
      ignore_index_(options.ignore_index),
      reduction_(options.reduction) {}

BCEWithLogitsLoss::BCEWithLogitsLoss(const BceWithLogitsOptions& options)
    : weight(own_handle(options.weight)),
      pos_weight(own_handle(options.pos_weight)),
      reduction_(options.reduction) {}

void BCEWithLogitsLoss::fields(Visitor& v) {
  v("weight", weight);
  v("pos_weight", pos_weight);
}

}  // namespace ramet::nn
