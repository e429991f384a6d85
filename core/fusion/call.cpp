#include <ramet/core/fusion/call.h>

namespace ramet::fusion {

void list_tensors(Call& call, Tensor& tensor) {
  if (tensor.defined()) call.inputs.push_back(&tensor);
}

void list_tensors(Call& call, std::vector<Tensor>& tensors) {
  for (Tensor& tensor : tensors) list_tensors(call, tensor);
}

void list_tensors(Call& call, HeldOperand& operand) { list_tensors(call, operand.tensor); }

void list_tensors(Call& call, AttentionOptions& options) {
  for (Tensor* tensor :
       {&options.attn_mask, &options.query_lengths, &options.key_lengths, &options.segment_offsets})
    list_tensors(call, *tensor);
}

void list_tensors(Call& call, BatchNormTensors& tensors) {
  // It updates its statistics, and may meet the other replicas.
  call.keeps_place = true;
  list_tensors(call, tensors.weight);
  list_tensors(call, tensors.bias);
  for (Tensor* tensor : {&tensors.running_mean, &tensors.running_var, &tensors.batches}) {
    list_tensors(call, *tensor);
    if (tensor->defined()) call.updated.push_back(tensor);
  }
}

void list_tensors(Call& call, AfterBatchNorm& after) { list_tensors(call, after.residual); }

void list_tensors(Call& call, std::vector<FeedForwardLayer>& layers) {
  for (FeedForwardLayer& layer : layers) {
    list_tensors(call, layer.weight);
    list_tensors(call, layer.bias);
  }
}

}  // namespace ramet::fusion
