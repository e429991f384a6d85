// Attention: cuDNN's where it applies, and otherwise tiles of our own. Both keep the same `log_sum_exp`, so
// either can follow the other's forward pass.

#include <ramet/core/cuda.h>
#include <ramet/core/cuda/dnn/attention_graph.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/cuda/tiled_attention.h>

#include <algorithm>
#include <bit>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

/// cuDNN compiles a kernel for each shape, which takes about a second, so it does not get lengths that may
/// change with every call.
constexpr int64_t kLengthStep = 64;
constexpr int64_t kMaxHeadSize = 128;
constexpr int64_t kMaxGridSize = 65535;
/// Earlier ones give wrong gradients for some lengths, unless they are also given a padding mask.
constexpr size_t kOldestVersion = 91501;
/// The deterministic backward pass stores the gradient of every score. It gets as many batch entries at a
/// time as keep that below this size.
constexpr int64_t kMaxScoreBytes = int64_t{512} << 20;

/// A dimension of size 1 gets a stride that spans the others.
dnn::Shape shape_of(const Tensor& tensor) {
  dnn::Shape shape{dnn::as_extents(tensor.sizes()), dnn::as_extents(tensor.strides())};
  int64_t span = 1;
  for (size_t dim = 0; dim < 4; ++dim) {
    if (shape.sizes[dim] > 1) span = std::max(span, shape.sizes[dim] * shape.strides[dim]);
  }
  for (size_t dim = 0; dim < 4; ++dim) {
    if (shape.sizes[dim] == 1) shape.strides[dim] = span;
  }
  return shape;
}

bool suits_cudnn(const Tensor& tensor) {
  const auto is_whole = [&](int64_t elements) {
    return elements > 0 && elements * element_size(tensor.dtype()) % dnn::kAlignment == 0;
  };
  const auto [sizes, strides] = shape_of(tensor);
  return dnn::is_aligned(tensor) && std::max(sizes[0], sizes[1]) <= kMaxGridSize &&
         sizes[2] % kLengthStep == 0 && sizes[3] <= kMaxHeadSize && is_whole(sizes[3]) &&
         is_whole(strides[0]) && is_whole(strides[1]) && is_whole(strides[2]);
}

/// Its dropout would draw other masks than the CPU does, and a bias may hide a whole row, which it does not
/// promise to survive.
bool suits_cudnn(const AttentionInputs& inputs, const Tensor& out, const Tensor& log_sum_exp) {
  const DType dtype = out.dtype();
  return (dtype == kBFloat16 || dtype == kFloat16) && inputs.dropout_p == 0 && !inputs.bias.defined() &&
         (!inputs.causal || inputs.causal_offset == 0) && suits_cudnn(inputs.query) &&
         suits_cudnn(inputs.key) && suits_cudnn(inputs.value) && suits_cudnn(out) &&
         dnn::is_aligned(log_sum_exp) && cudnnGetVersion() >= kOldestVersion;
}

dnn::AttentionProblem problem_of(const AttentionInputs& inputs, const Tensor& out) {
  return {.dtype = out.dtype(),
          .causal = inputs.causal,
          .scale_bits = std::bit_cast<uint32_t>(static_cast<float>(inputs.scale)),
          .q = shape_of(inputs.query),
          .k = shape_of(inputs.key),
          .v = shape_of(inputs.value),
          .out = shape_of(out)};
}

void attention(const Tensor& out, const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  if (suits_cudnn(inputs, out, log_sum_exp)) {
    dnn::Session& session = dnn::Session::of(out.device());
    if (const dnn::Plan* plan = session.plan_for(problem_of(inputs, out)))
      return session.run(*plan, {inputs.query, inputs.key, inputs.value, out, log_sum_exp});
  }
  tiled_attention(out, log_sum_exp, inputs);
}

/// False if cuDNN has no engine. The gradients may then have been written in part.
bool try_cudnn_backward(const AttentionGradients& grads, const Tensor& grad_out, const Tensor& out,
                        const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  const bool deterministic = is_deterministic();
  const int64_t batch = out.size(0);
  const int64_t entry_bytes = out.size(1) * out.size(2) * inputs.key.size(2) * element_size(out.dtype());
  const int64_t step = deterministic ? kMaxScoreBytes / entry_bytes : batch;
  if (step == 0) return false;

  dnn::Session& session = dnn::Session::of(out.device());
  for (int64_t first = 0; first < batch; first += step) {
    const auto part = [&](const Tensor& whole) {
      return step >= batch ? whole : whole.detach().slice(0, first, first + step);
    };
    AttentionInputs some = inputs;
    for (Tensor* input : {&some.query, &some.key, &some.value}) *input = part(*input);
    const dnn::Plan* plan = session.plan_for(dnn::AttentionGradientProblem{
        problem_of(some, part(out)), deterministic, shape_of(part(grad_out)), shape_of(part(grads.query)),
        shape_of(part(grads.key)), shape_of(part(grads.value))});
    if (plan == nullptr) return false;
    session.run(*plan, {some.query, some.key, some.value, part(out), part(log_sum_exp), part(grad_out),
                        part(grads.query), part(grads.key), part(grads.value)});
  }
  return true;
}

void attention_backward(const Tensor& grad_query, const Tensor& grad_key, const Tensor& grad_value,
                        const Tensor& grad_out, const Tensor& out, const Tensor& log_sum_exp,
                        const AttentionInputs& inputs) {
  const AttentionGradients grads{grad_query, grad_key, grad_value};
  const bool suits = suits_cudnn(inputs, out, log_sum_exp) && suits_cudnn(grad_out) &&
                     suits_cudnn(grad_query) && suits_cudnn(grad_key) && suits_cudnn(grad_value);
  if (!suits || !try_cudnn_backward(grads, grad_out, out, log_sum_exp, inputs))
    tiled_attention_backward(grads, grad_out, log_sum_exp, inputs);
}

RAMET_REGISTER_KERNEL(attention, CUDA, attention);
RAMET_REGISTER_KERNEL(attention_backward, CUDA, attention_backward);

}  // namespace
}  // namespace ramet::cuda
