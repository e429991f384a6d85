// The ops that take most of a step, forward and backward, against the CPU.

#include <ramet/core/check.h>
#include <ramet/core/cuda.h>
#include <ramet/core/memory.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/transformer.h>
#include <ramet/core/random.h>
#include <ramet/train/measure/device_check/checks.h>

#include <future>

namespace ramet::train::device_check {
namespace {

using Tensors = std::vector<Tensor>;

struct Precision {
  const char* name;
  DType dtype;
  /// That of `fp32` is too tight for TF32.
  double tolerance;
};
constexpr Precision kFp32{"fp32", kFloat32, 1e-4};
constexpr Precision kTf32{"tf32", kFloat32, 3e-3};
constexpr Precision kBf16{"bf16", kBFloat16, 3e-2};

/// An op at one size.
struct Workload {
  Tensors operands;
  std::function<Tensor(const Tensors&)> op;
  double multiplications = 0;  // In forward. Without any, the speed counts the bytes of the first operand.
};

struct OpCheck {
  const char* name;
  std::vector<Precision> precisions;
  Workload (*make)(const Dims& sizes);
  BySize<Dims> sizes;
};

/// Rows, inputs and outputs.
Workload product(const Dims& n) {
  return {{randn({n[0], n[1]}), randn({n[2], n[1]}) / std::sqrt(n[1]), randn({n[2]})},
          [](const Tensors& x) { return linear(x[0], x[1], x[2]); },
          static_cast<double>(n.product())};
}

/// Tokens, features and the vocabulary.
Workload language_model_head(const Dims& n) {
  return {{randn({n[0], n[1]}), randn({n[2], n[1]}) / std::sqrt(n[1])},
          [ids = randint(0, n[2], {n[0]})](const Tensors& x) {
            return linear_class_scores(x[0], x[1], {}, ids.to(x[0].device())).loss_sum;
          },
          static_cast<double>(n.product())};
}

/// Images, their channels, and their height and width. It gives 64 channels or more.
template <int64_t kKernel, int64_t kStride>
Workload convolution(const Dims& n) {
  const Dims weight{std::max<int64_t>(n[1], 64), n[1], kKernel, kKernel};
  const int64_t pixels = n[0] * (n[2] / kStride) * (n[3] / kStride);
  return {
      {randn(n).contiguous(MemoryFormat::ChannelsLast),
       (randn(weight) / std::sqrt(weight.slice(1).product())).contiguous(MemoryFormat::ChannelsLast)},
      [](const Tensors& x) { return conv2d(x[0], x[1], {}, {.stride = kStride, .padding = kKernel / 2}); },
      static_cast<double>(pixels * weight.product())};
}

/// Samples, heads, positions and the size of a head. `seen` is the share of all pairs that a query sees.
Workload attention(const Dims& n, int64_t key_heads, double seen, const AttentionOptions& options) {
  const auto by_head = [&](int64_t heads) { return randn({n[0], n[2], heads, n[3]}).transpose(1, 2); };
  return {{by_head(n[1]), by_head(key_heads), by_head(key_heads)},
          [options](const Tensors& x) {
            AttentionOptions placed = options;
            for (Tensor* list : {&placed.query_lengths, &placed.key_lengths, &placed.segment_offsets}) {
              if (list->defined()) *list = list->to(x[0].device());
            }
            return scaled_dot_product_attention(x[0], x[1], x[2], placed);
          },
          2 * seen * static_cast<double>(n.product() * n[2])};
}

Workload causal_attention(const Dims& n) { return attention(n, n[1], 0.5, {.is_causal = true}); }
Workload full_attention(const Dims& n) { return attention(n, n[1], 1, {}); }

Workload attention_with_lengths(const Dims& n) {
  const Tensor lengths = n[2] - arange(n[0]) * (n[2] / n[0]);
  const double seen = (lengths.to(kFloat64) / n[2]).square().mean().item<double>();
  return attention(n, n[1], seen, {.query_lengths = lengths, .key_lengths = lengths});
}

/// Segments of an eighth, three eighths and a half, each longer than the window, with grouped heads.
Workload packed_attention_in_a_window(const Dims& n) {
  const int64_t eighth = n[2] / 8;
  const Tensor offsets = tensor<int64_t>({0, eighth, 4 * eighth, n[2]});
  return attention(n, n[1] / 2, 0.1,
                   {.is_causal = true,
                    .window = eighth - 1,
                    .segment_offsets = offsets,
                    .max_segment_length = n[2] - 4 * eighth});
}

/// Rows and their length.
Workload scans(const Dims& n) {
  return {{randn(n), 1 + randn(n) / n[1]},
          [](const Tensors& x) { return cat({cumsum(x[0], 1), cumsum(x[0].t(), 0).t(), cumprod(x[1], 1)}); }};
}

/// The gradient shows whether each value came from the right place.
Workload sorts_and_draws(const Dims& n) {
  return {{randn(n)}, [](const Tensors& x) {
            const KeyedRandomGuard random({.seed = 1});
            const Tensor drawn = gather(x[0], 1, multinomial(abs(x[0]), 8, /*replacement=*/true));
            return cat({sort(x[0]).values.flatten(), topk(x[0], 8).values.flatten(), drawn.flatten(),
                        masked_select(x[0], x[0] > 0)});
          }};
}

std::vector<OpCheck> op_checks() {
  return {{"product", {kFp32, kTf32, kBf16}, product, {{{64, 48, 96}, {1024, 768, 768}, {8192, 768, 3072}}}},
          {"product, one output", {kFp32, kBf16}, product, {{{33, 19, 1}, {4096, 300, 1}, {65536, 300, 1}}}},
          {"language model's head",
           {kBf16},
           language_model_head,
           {{{16, 32, 131}, {64, 256, 50257}, {1024, 768, 50257}}}},
          {"convolution 3x3",
           {kFp32, kTf32, kBf16},
           convolution<3, 1>,
           {{{2, 8, 6, 6}, {8, 64, 28, 28}, {64, 128, 28, 28}}}},
          {"convolution 7x7, stride 2",
           {kBf16},
           convolution<7, 2>,
           {{{1, 3, 12, 12}, {2, 3, 224, 224}, {32, 3, 224, 224}}}},
          {"attention, causal",
           {kFp32, kBf16},
           causal_attention,
           {{{1, 2, 64, 16}, {1, 12, 1024, 64}, {8, 12, 1024, 64}}}},
          {"attention, odd length",
           {kBf16},
           full_attention,
           {{{1, 2, 37, 16}, {4, 12, 197, 64}, {64, 12, 197, 64}}}},
          {"attention, lengths",
           {kBf16},
           attention_with_lengths,
           {{{2, 2, 37, 16}, {2, 6, 937, 64}, {8, 12, 937, 64}}}},
          {"attention, packed, window",
           {kBf16},
           packed_attention_in_a_window,
           {{{1, 2, 80, 16}, {1, 4, 2048, 128}, {1, 16, 8192, 128}}}},
          {"attention, wide heads",
           {kBf16},
           causal_attention,
           {{{1, 1, 16, 256}, {1, 2, 512, 256}, {4, 4, 1024, 256}}}},
          {"cumsum, cumprod", {kFp32}, scans, {{{2, 1100}, {4, 100000}, {4, 4000000}}}},
          {"sort, multinomial, masks", {kFp32}, sorts_and_draws, {{{2, 150}, {4, 50257}, {64, 50257}}}}};
}

/// A workload with its operands on one device.
class Placed {
 public:
  Placed(const Workload& workload, Device device, DType dtype) : op_(workload.op) {
    for (const Tensor& operand : workload.operands)
      operands_.push_back(operand.to(device, dtype, /*copy=*/true).set_requires_grad());
  }

  /// The output and the gradients. The output's own gradient is the same wherever it is drawn.
  Tensors run() {
    const Tensor out = op_(operands_);
    if (!grad_out_.defined()) {
      const KeyedRandomGuard random({.seed = 1});
      grad_out_ = randint(-8, 9, out.sizes(), out.device()).to(out.dtype()) + 0.5;
    }
    out.backward(grad_out_);
    Tensors results = {out.detach()};
    for (const Tensor& operand : operands_) {
      results.push_back(operand.grad());
      operand.set_grad({});
    }
    return results;
  }

 private:
  std::function<Tensor(const Tensors&)> op_;
  Tensors operands_;
  Tensor grad_out_;
};

void compare(const Workload& workload, const Tensors& expected, Device device, DType dtype,
             Finding& finding) {
  Placed placed(workload, device, dtype);
  const Tensors first = placed.run();
  Tensors again;
  const double seconds = seconds_per_call(device, [&] { again = placed.run(); });
  const bool multiplies = workload.multiplications > 0;
  const auto bytes = static_cast<double>(workload.operands[0].nbytes());
  finding.speed = (multiplies ? 6 * workload.multiplications : bytes) / seconds / 1e9;
  finding.unit = multiplies ? "GFLOP/s" : "GB/s";
  for (size_t i = 0; i < expected.size(); ++i) {
    const double error = relative_error(first[i], expected[i]);
    if (std::isnan(error) || error > finding.error) finding.error = error;
    if (!std::isnan(error) && !first[i].cpu().equal(again[i].cpu()))
      finding.problem = "two runs gave different bits";
  }
}

}  // namespace

void check_ops(const DeviceCheck& check, const Report& report) {
  for (const OpCheck& op : op_checks()) {
    for (const Precision& precision : op.precisions) {
      const bool tf32 = std::string_view(precision.name) == kTf32.name;
      if (tf32 && !check.is_of_gpus()) continue;
      cuda::set_allow_tf32(tf32);
      manual_seed(0);
      const Dims& sizes = at_size(op.sizes, check);
      Workload workload = op.make(sizes);
      for (Tensor& operand : workload.operands) operand = operand.to(precision.dtype);
      const Tensors expected = Placed(workload, kCPU, check.is_of_gpus() ? kFloat32 : kFloat64).run();
      // The GPUs work at once, since each spends seconds on compiling kernels.
      std::vector<std::future<Finding>> findings;
      findings.reserve(check.devices.size());
      for (const Device device : check.devices) {
        findings.push_back(std::async(std::launch::async, [&, device] {
          return attempt(
              {op.name, precision.name, sizes.str(), device.str(), 0, precision.tolerance},
              [&](Finding& finding) { compare(workload, expected, device, precision.dtype, finding); });
        }));
      }
      for (std::future<Finding>& finding : findings) report(finding.get());
      empty_cache(kCPU);
    }
  }
  cuda::set_allow_tf32(false);
}

}  // namespace ramet::train::device_check
