#include <ramet/core/check.h>
#include <ramet/core/cuda/attention/flash_attention.h>
#include <ramet/core/cuda/attention/flash_parts.h>
#include <ramet/core/cuda/dnn/nvrtc.h>
#include <ramet/core/cuda/dnn/session.h>
#include <ramet/core/runtime/warning.h>

namespace ramet::cuda {
namespace {

using kernels::AttentionInputs;

void warn_of(std::string_view topic, const std::string& reason) {
  warn_once(topic, "attention runs without flash attention, which is several times faster: " + reason);
}

/// The arguments that both passes begin with.
struct Arguments {
  Tensor query, key, value, out, log_sum_exp;
};

class FlashAttention {
 public:
  /// cuDNN's dropout masks depend on the parts, so with dropout forward goes by what backward can do.
  FlashAttention(const AttentionInputs& inputs, const Tensor& out, const Tensor& log_sum_exp, Pass pass)
      : inputs_(inputs),
        out_(out),
        log_sum_exp_(log_sum_exp.unsqueeze(3)),
        deciding_pass_(inputs.dropout_p > 0 ? Pass::Backward : pass),
        gpu_(GpuTraits::of(out.device())),
        parts_(inputs, deciding_pass_, gpu_) {}

  bool is_possible() const {
    std::string obstacle = flash_attention_obstacle(gpu_.architecture, inputs_, deciding_pass_);
    if (obstacle.empty() && parts_.all().empty()) {
      obstacle =
          "this context is too long for a backward pass that repeats bit for bit; "
          "train.deterministic: false lifts that limit";
    }
    if (!obstacle.empty()) warn_of(obstacle, obstacle);
    return obstacle.empty();
  }

  bool has_forward_plans() const {
    return std::ranges::all_of(parts_.all(), [&](const FlashPart& part) {
      return plan_for(problem_of(arguments(part, &FlashParts::place, &FlashParts::place))) != nullptr;
    });
  }

  bool forward() const {
    return std::ranges::all_of(parts_.all(), [&](const FlashPart& part) {
      const Arguments placed = arguments(part, &FlashParts::load, &FlashParts::place);
      const dnn::Plan* plan = plan_for(problem_of(placed));
      if (plan == nullptr) return false;
      run(*plan, part, placed);
      parts_.store(out_, placed.out, part, Side::Queries);
      parts_.store(log_sum_exp_, placed.log_sum_exp, part, Side::Queries);
      return true;
    });
  }

  bool backward(const AttentionGradients& grads, const Tensor& grad_out) const {
    return std::ranges::all_of(parts_.all(), [&](const FlashPart& part) {
      const Arguments placed = arguments(part, &FlashParts::load, &FlashParts::load);
      const Tensor given = parts_.load(grad_out, part, Side::Queries);
      const AttentionGradients found{parts_.place(grads.query, part, Side::Queries),
                                     parts_.place(grads.key, part, Side::Keys),
                                     parts_.place(grads.value, part, Side::Keys)};
      const dnn::Plan* plan = plan_for(dnn::AttentionGradientProblem{
          problem_of(placed), inputs_.deterministic, gpu_.architecture, shape_of(given),
          shape_of(found.query), shape_of(found.key), shape_of(found.value)});
      if (plan == nullptr) return false;
      run(*plan, part, placed, given, found);
      parts_.store(grads.query, found.query, part, Side::Queries);
      parts_.store(grads.key, found.key, part, Side::Keys);
      parts_.store(grads.value, found.value, part, Side::Keys);
      return true;
    });
  }

 private:
  using Placing = Tensor (FlashParts::*)(const Tensor&, const FlashPart&, Side) const;

  Arguments arguments(const FlashPart& part, Placing operand, Placing result) const {
    return {(parts_.*operand)(inputs_.query, part, Side::Queries),
            (parts_.*operand)(inputs_.key, part, Side::Keys),
            (parts_.*operand)(inputs_.value, part, Side::Keys), (parts_.*result)(out_, part, Side::Queries),
            (parts_.*result)(log_sum_exp_, part, Side::Queries)};
  }

  dnn::AttentionProblem problem_of(const Arguments& placed) const {
    return {parts_.settings(), shape_of(placed.query), shape_of(placed.key), shape_of(placed.value),
            shape_of(placed.out)};
  }

  /// The tiles can stand in, so a kernel that does not compile is no error.
  template <class Problem>
  const dnn::Plan* plan_for(const Problem& problem) const {
    return dnn::Session::of(out_.device()).plan_or_refusal(problem, [&](const std::string& failure) {
      const std::string& nvrtc = dnn::load_nvrtc().problem;
      warn_of("flash attention's plan",
              fmt::format("cuDNN has no kernel for queries {} and keys {}{}{}", inputs_.query.sizes(),
                          inputs_.key.sizes(), nvrtc.empty() && failure.empty() ? "" : ": ",
                          nvrtc.empty() ? failure : nvrtc));
    });
  }

  void run(const dnn::Plan& plan, const FlashPart& part, const Arguments& placed, const Tensor& grad_out = {},
           const AttentionGradients& grads = {}) const {
    const Tensor seed = parts_.seed(part);
    dnn::Session::of(out_.device())
        .run(plan, {placed.query, placed.key, placed.value, placed.out, placed.log_sum_exp,
                    parts_.lengths(part, Side::Queries), parts_.lengths(part, Side::Keys), seed,
                    seed.defined() ? seed[2] : seed, grad_out, grads.query, grads.key, grads.value});
  }

  const AttentionInputs& inputs_;
  Tensor out_;
  Tensor log_sum_exp_;
  Pass deciding_pass_;
  const GpuTraits& gpu_;
  FlashParts parts_;
};

}  // namespace

bool try_flash_attention(const Tensor& out, const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  const FlashAttention flash(inputs, out, log_sum_exp, Pass::Forward);
  return flash.is_possible() && flash.forward();
}

bool try_flash_attention_backward(const AttentionGradients& grads, const Tensor& grad_out, const Tensor& out,
                                  const Tensor& log_sum_exp, const AttentionInputs& inputs) {
  const FlashAttention flash(inputs, out, log_sum_exp, Pass::Backward);
  if (!flash.is_possible()) return false;
  if (inputs.dropout_p == 0) return flash.backward(grads, grad_out);
  // Only the path that forward took can draw its masks again.
  if (!flash.has_forward_plans()) return false;
  RAMET_CHECK(flash.backward(grads, grad_out),
              "cuDNN drew attention's dropout masks, but has no backward pass for queries {}; turn "
              "train.cudnn_dropout off",
              inputs.query.sizes());
  return true;
}

}  // namespace ramet::cuda
