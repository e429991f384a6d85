#include <ramet/core/profile/work.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::profile {
namespace {

/// Each element of the output meets one filter.
int64_t conv_flops(const Tensor& y, const Tensor& weight) {
  return 2 * y.numel() * (weight.numel() / weight.size(0));
}

/// Forward has one product over each of the two widths. Backward repeats the first and adds two of each.
int64_t attention_flops(const Tensor& query, const Tensor& value, int64_t over_keys, int64_t over_values) {
  const int64_t scores = query.size(0) * query.size(1) * query.size(2) * value.size(2);
  return 2 * scores * (over_keys * query.size(3) + over_values * value.size(3));
}

/// The weight comes first, and meets each sample at each step. The first tensor of rank 3 has their numbers.
int64_t recurrence_flops(std::span<const Tensor> operands) {
  const auto steps =
      std::ranges::find_if(operands, [](const Tensor& x) { return x.defined() && x.dim() == 3; });
  return 2 * steps->size(0) * steps->size(1) * operands[0].numel();
}

}  // namespace

int64_t flops_of(std::string_view kernel, std::span<const Tensor> operands) {
  if (kernel.find("matmul") != std::string_view::npos) return 2 * operands[0].numel() * operands[1].size(-1);
  if (kernel == "conv") return conv_flops(operands[0], operands[2]);
  if (kernel == "conv_input_gradient") return conv_flops(operands[1], operands[2]);
  if (kernel == "conv_weight_gradient") return conv_flops(operands[1], operands[0]);
  if (kernel.starts_with("recurrence")) return recurrence_flops(operands);
  if (kernel == "attention") return attention_flops(operands[2], operands[4], 1, 1);
  if (kernel == "attention_backward") return attention_flops(operands[0], operands[2], 3, 2);
  return 0;
}

int64_t bytes_of(std::span<const Tensor> operands) {
  int64_t total = 0;
  std::unordered_set<const void*> counted;
  for (const Tensor& tensor : operands) {
    if (!tensor.defined() || tensor.is_sparse() || !counted.insert(tensor.id()).second) continue;
    int64_t bytes = element_size(tensor.dtype());
    for (size_t dim = 0; dim < tensor.sizes().size(); ++dim) {
      if (tensor.strides()[dim] != 0) bytes *= tensor.sizes()[dim];
    }
    total += bytes;
  }
  return total;
}

}  // namespace ramet::profile
