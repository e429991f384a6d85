#include <cudnn.h>
#include <fmt/format.h>
#include <ramet/core/cuda/attention/flash_limits.h>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

bool is_hopper(int architecture) { return architecture / 10 == 9; }
/// The B200 and its kin. Blackwell's desktop GPUs run Ampere's kernels.
bool is_blackwell(int architecture) { return architecture / 10 == 10; }

std::string head_obstacle(int architecture, const AttentionInputs& inputs, Pass pass) {
  const int64_t size = std::max(inputs.query.size(3), inputs.value.size(3));
  const bool wide_forward = pass == Pass::Forward && cudnnGetVersion() >= 91000;
  const int64_t largest = wide_forward ? 256 : largest_flash_head(architecture);
  if (size <= largest) return "";
  return fmt::format("on this GPU cuDNN's {} pass takes heads of a size up to {}, and these have {}",
                     pass == Pass::Forward ? "forward" : "backward", largest, size);
}

std::string window_obstacle(const AttentionInputs& inputs) {
  if (inputs.window == 0) return "";
  if (cudnnGetVersion() < 91002 && (!inputs.causal || inputs.dropout_p > 0))
    return "a window with dropout, or to both sides, needs cuDNN 9.10.2";
  if (cudnnGetVersion() == 91400 && !inputs.causal) return "cuDNN 9.14.0 gets a window to both sides wrong";
  return "";
}

std::string dropout_obstacle(int architecture, const AttentionInputs& inputs) {
  if (inputs.dropout_p == 0) return "";
  if (inputs.dropout_p == 1) return "cuDNN takes no dropout of 1";
  const bool needs_any_order = is_blackwell(architecture) && inputs.deterministic;
  if (inputs.cudnn_dropout && !needs_any_order) return "";
  return fmt::format(
      "it has dropout, and cuDNN cannot draw the masks that the CPU draws; train.cudnn_dropout: true accepts "
      "cuDNN's own{}",
      needs_any_order ? ", which on this GPU also need train.deterministic: false" : "");
}

}  // namespace

std::string flash_attention_obstacle(int architecture) {
  if (architecture < 80) return "it needs an Ampere GPU or a later one";
  if (cudnnGetVersion() == 91000 || cudnnGetVersion() == 91001)
    return "cuDNN 9.10.0 and 9.10.1 get it wrong; install a later one";
  return "";
}

std::string flash_attention_obstacle(int architecture, const AttentionInputs& inputs, Pass pass) {
  for (const std::string& obstacle :
       {flash_attention_obstacle(architecture), head_obstacle(architecture, inputs, pass),
        window_obstacle(inputs), dropout_obstacle(architecture, inputs)}) {
    if (!obstacle.empty()) return obstacle;
  }
  // cuDNN does not promise to survive a row that a mask hides altogether.
  if (inputs.bias.defined()) return "it has a mask, where lengths, segments or a window would keep it";
  if ((inputs.causal || inputs.window > 0) && inputs.causal_offset != 0)
    return "several queries follow cached keys";
  if (pass == Pass::Backward && inputs.deterministic && is_blackwell(architecture) &&
      cudnnGetVersion() < 91800)
    return "on this GPU a backward pass that repeats bit for bit needs cuDNN 9.18, or train.deterministic: "
           "false";
  return "";
}

int64_t largest_flash_head(int architecture) {
  return is_hopper(architecture) || (is_blackwell(architecture) && cudnnGetVersion() >= 92300) ? 256 : 128;
}

bool backward_needs_lengths(int64_t keys) { return keys % 128 != 0 && cudnnGetVersion() <= 91500; }

}  // namespace ramet::cuda
