#include <ramet/core/autograd/checkpoint.h>
#include <ramet/core/autograd/second_order.h>
#include <ramet/core/autograd/two_term_node.h>
#include <ramet/core/distributed/batch_span.h>
#include <ramet/core/fused_op.h>
#include <ramet/core/fusion/defer.h>
#include <ramet/core/kernels/batch_norm.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/batch_norm.h>
#include <ramet/core/ops/pooling.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/spatial.h>

#include <algorithm>

namespace ramet {
namespace {

using distributed::BatchSpan;

void check_channels(const Op& op, const Tensor& x, const Tensor& vector, std::string_view role) {
  if (!vector.defined()) return;
  op.check_floating(vector, role);
  op.check(vector.dim() == 1 && vector.size(0) == x.size(1), "{} has sizes {}, but the input {} needs [{}]",
           role, vector.sizes(), x.sizes(), x.size(1));
}

/// After a kernel has changed `changed`, which is `original` or a copy of it in another form.
void write_back(const Tensor& original, const Tensor& changed) {
  if (!changed.defined()) return;
  if (changed.is_alias_of(original)) return mark_written(original);
  original.copy_(changed);
}

/// The statistics of the batch. Also moves the running ones towards them, and counts the batch.
void measure(const Tensor& statistics, const Tensor& rows, const BatchSpan& span,
             kernels::BatchNormLayer layer, const BatchNormTensors& tensors) {
  const bool has_own_moments = rows.numel() > 0 && !span.is_shared();
  if (!has_own_moments) {
    statistics.zero_();
    if (rows.numel() > 0) kernels::batch_norm_measure(statistics, rows, {});
    if (span.count() > 0) span.widen_moments(statistics[kernels::kMean], statistics[kernels::kVariance]);
  }
  if (!is_recomputing()) {
    layer.batches = tensors.batches;
    if (const auto count = static_cast<double>(span.count()); count > 0) {
      layer.running_mean = as_kernel_vector(tensors.running_mean, rows.dtype());
      layer.running_var = as_kernel_vector(tensors.running_var, rows.dtype());
      layer.unbiasing = count / (count - 1);
    }
  }
  if (has_own_moments) {
    kernels::batch_norm_measure(statistics, rows, layer);
  } else {
    kernels::batch_norm_adopt(statistics, statistics[kernels::kMean], statistics[kernels::kVariance], layer);
  }
  write_back(tensors.running_mean, layer.running_mean);
  write_back(tensors.running_var, layer.running_var);
  write_back(tensors.batches, layer.batches);
}

Tensor statistics_of(const Tensor& rows, const BatchSpan& span, const BatchNormTensors& tensors,
                     const BatchNormOptions& options) {
  const DType dtype = rows.dtype();
  Tensor statistics =
      empty({int64_t{kernels::kStatistics}, rows.size(1)}, {kernels::compute_dtype(dtype), rows.device()});
  kernels::BatchNormLayer layer;
  layer.weight = as_kernel_vector(tensors.weight, dtype);
  layer.bias = as_kernel_vector(tensors.bias, dtype);
  layer.eps = options.eps;
  layer.momentum = options.momentum;
  if (options.training) {
    measure(statistics, rows, span, std::move(layer), tensors);
  } else {
    kernels::batch_norm_adopt(statistics, as_kernel_vector(tensors.running_mean, dtype),
                              as_kernel_vector(tensors.running_var, dtype), layer);
  }
  return statistics;
}

/// Room for a result like `spent`: that tensor itself, which is in the cache, unless somebody else can see
/// it.
Tensor recycled(Tensor& spent) {
  return autograd::is_sole_owner(spent) ? spent : empty(spent.sizes(), spent.options(), kChannelsLast);
}

struct Backward {
  enum Input : uint8_t { kX, kWeight, kBias, kResidual, kInputs };

  BatchSpan span;
  double share;
  double eps;
  bool relu;
  std::optional<kernels::PoolGeometry> pooling;
  Saved x;
  Saved statistics;
  Saved zeroed;
  Saved winners;
  Saved picked;

  Gradients operator()(Gradients& terms, const Node& node) const {
    if (is_grad_enabled()) return recorded(terms[0], node);
    const auto take = [&](size_t i) { return std::exchange(terms[i], {}).contiguous(kChannelsLast); };
    kernels::BatchNormOutputGradient output{take(0), terms.size() > 1 ? take(1) : Tensor(), relu,
                                            zeroed.get()};
    const Tensor& rows = x.get();
    const Tensor& used = statistics.get();
    Gradients grads(kInputs);
    grads[kWeight] = empty(rows.size(1), used.options());
    grads[kBias] = empty(rows.size(1), used.options());
    if (rows.numel() == 0) {
      grads[kWeight].zero_();
      grads[kBias].zero_();
    } else {
      // Where the second pass could not cheaply repeat the way through the ReLU, the first writes it down.
      const bool writes = pooling || output.zeroed.defined() || output.second_term.defined();
      const Tensor passed = writes ? recycled(output.grad) : Tensor();
      kernels::batch_norm_parameter_gradients(grads[kWeight], grads[kBias], passed, output,
                                              pooling ? picked.get() : rows, used);
      if (writes) output.grad = passed;
      output.relu = relu && !writes;
    }
    if (node.needs(kResidual)) grads[kResidual] = output.grad;
    if (!node.needs(kX)) return grads;

    const auto [weight_sums, bias_sums] = span.widen_sums(grads[kWeight], grads[kBias]);
    const kernels::BatchNormBackward backward{rows, used, weight_sums, bias_sums, share};
    if (rows.numel() == 0) {
      grads[kX] = empty_like(rows);
    } else if (pooling) {
      grads[kX] = empty(rows.sizes(), rows.options(), kChannelsLast);
      kernels::batch_norm_max_pool_backward(grads[kX], output.grad, winners.get(), *pooling, backward);
    } else {
      grads[kX] = recycled(output.second_term.defined() ? output.second_term : output.grad);
      kernels::batch_norm_input_gradient(grads[kX], output.grad, output.relu, backward);
    }
    return grads;
  }

  /// Where the ReLU let the gradient through, as the kernels know it.
  Tensor passes_relu(const Tensor& grad) const {
    const Tensor& used = statistics.get();
    const Tensor passed = empty(grad.sizes(), grad.options(), kChannelsLast).fill_(1);
    kernels::batch_norm_parameter_gradients(
        empty(used.size(1), used.options()), empty(used.size(1), used.options()), passed,
        {passed, {}, /*relu=*/true, zeroed.get()}, pooling ? picked.get() : x.get(), used);
    return passed != 0;
  }

  /// The backward in differentiable ops. It moves no running statistics.
  Gradients recorded(Tensor grad, const Node& node) const {
    const Tensor rows = widened(node.input(kX, x.get()));
    if (relu && grad.numel() > 0) grad = where(passes_relu(grad), grad, 0);
    Gradients grads(kInputs);
    grads[kResidual] = grad;
    if (pooling) grad = unpool(node.name(), grad, rows.sizes(), winners.get(), *pooling);
    grad = widened(grad);

    Dims others = {0};
    for (int64_t dim = 2; dim < rows.dim(); ++dim) others.push_back(dim);
    Dims per_channel = Dims::filled(rows.dim(), 1);
    per_channel[1] = rows.size(1);
    const autograd::LinearMap over_replicas = [replicas = span](const Tensor& own) {
      return replicas.widen_sums(own, own).first;
    };
    const auto batch_mean = [&](const Tensor& values) {
      const Tensor own = sum(values, others, /*keepdim=*/true);
      return autograd::apply_linear_map(node.name(), own, over_replicas, over_replicas) * share;
    };
    const auto statistic = [&](kernels::Statistic which) {
      return statistics.get()[which].view(per_channel);
    };

    const bool uses_batch = share != 0;
    const Tensor centered = rows - (uses_batch ? batch_mean(rows) : statistic(kernels::kMean));
    const Tensor inverse_std =
        uses_batch ? rsqrt(batch_mean(square(centered)) + eps) : statistic(kernels::kInverseStd);
    const Tensor normalized = centered * inverse_std;
    const Tensor products = grad * normalized;
    if (node.needs(kWeight)) grads[kWeight] = sum(products, others);
    if (node.needs(kBias)) grads[kBias] = sum(grad, others);
    if (!node.needs(kX)) return grads;

    if (uses_batch) {
      grad = grad - batch_mean(grad);
      grad = grad - normalized * batch_mean(products);
    }
    const Tensor weight = node.input(kWeight, statistic(kernels::kScale) / statistic(kernels::kInverseStd));
    grads[kX] = grad * (weight * inverse_std);
    return grads;
  }
};

class BackwardNode final : public autograd::TwoTermNode {
 public:
  BackwardNode(std::string_view name, std::vector<autograd::Edge> edges, Backward backward)
      : TwoTermNode(name, std::move(edges)), backward_(std::move(backward)) {
    set_differentiable();
  }

  Gradients apply(Gradients& terms) override {
    if (!backward_) autograd::throw_released(name());
    return (*backward_)(terms, *this);
  }
  void release() override { backward_.reset(); }

 private:
  std::optional<Backward> backward_;
};

/// Everything in `after`, and the count of batches, suits the kernels.
Tensor normalize_batch(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                       const AfterBatchNorm& after) {
  const auto& [running_mean, running_var, weight, bias, batches] = tensors;
  // A waiting call may have yet to read the statistics, or to meet the other replicas.
  fusion::run_deferred();
  Op op("batch_norm", {x, running_mean, running_var, weight, bias},
        {{"training", Scalar(options.training)},
         {"momentum", Scalar(options.momentum)},
         {"eps", Scalar(options.eps)}});
  op.check_floating(x);
  op.check(x.dim() >= 2, "the input must be [N, C, ...], but has sizes {}", x.sizes());
  check_channels(op, x, running_mean, "running_mean");
  check_channels(op, x, running_var, "running_var");
  check_channels(op, x, weight, "the weight");
  check_channels(op, x, bias, "the bias");
  op.check(!needs_grad(running_mean, running_var), "the running statistics cannot have a gradient");
  const BatchSpan span(x, weight.defined() ? weight : running_mean, options.training);
  const int64_t count = span.count();
  op.check(!options.training || count != 1,
           "training needs more than one value for each channel, but the input has sizes {}", x.sizes());
  op.check(options.training || (running_mean.defined() && running_var.defined()),
           "evaluation needs running_mean and running_var");
  std::optional<kernels::PoolGeometry> pooling;
  if (after.pool) pooling = max_pool2d_geometry(x, after.pool->kernel_size, after.pool->options);
  Tensor residual;
  if (after.residual.defined()) {
    autograd::check_not_stale(after.residual, "add");
    residual = after.residual.detach().contiguous(kChannelsLast);
  }

  const Tensor rows = x.detach().contiguous(kChannelsLast);
  const Tensor statistics = statistics_of(rows, span, tensors, options);
  const bool records = needs_grad(x, weight, bias, after.residual);
  Tensor y = pooling ? empty_pooled(rows, *pooling) : empty(x.sizes(), x.options(), kChannelsLast);
  const Tensor winners = records && pooling ? empty_winners(y, *pooling) : Tensor();
  const Tensor picked = records && pooling ? empty_like(y) : Tensor();
  const Tensor zeroed = records && after.relu && residual.defined()
                            ? empty(kernels::bytes_for_bits(x.numel()), {kUInt8, x.device()})
                            : Tensor();
  if (x.numel() > 0) {
    pooling ? kernels::batch_norm_max_pool(y, winners, picked, rows, statistics, *pooling)
            : kernels::batch_norm(y, zeroed, rows, statistics, residual, after.relu);
  }

  if (records) {
    using autograd::edge_of;
    const double share = options.training && count > 0 ? 1 / static_cast<double>(count) : 0;
    Backward backward{span,
                      share,
                      options.eps,
                      after.relu,
                      pooling,
                      op.save(rows),
                      op.save(statistics),
                      op.save(zeroed),
                      op.save(winners),
                      op.save(picked)};
    std::vector edges = {edge_of(x), edge_of(weight), edge_of(bias), edge_of(after.residual)};
    autograd::set_history(y,
                          std::make_shared<BackwardNode>(op.name(), std::move(edges), std::move(backward)));
  }
  return op.done(std::move(y));
}

bool is_like(const Tensor& tensor, const Dims& sizes, DType dtype, Device device) {
  return !tensor.is_sparse() && tensor.sizes() == sizes && tensor.dtype() == dtype &&
         tensor.device() == device;
}

bool kernels_can_fuse(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                      const AfterBatchNorm& after) {
  const auto& [residual, relu, pool] = after;
  if (!x.defined()) return false;
  if (tensors.batches.defined() && !(options.training && is_like(tensors.batches, {}, kInt64, x.device())))
    return false;
  if (residual.defined() && !is_like(residual, x.sizes(), x.dtype(), x.device())) return false;
  // A dilated window may have no tap to pick.
  return !pool || (relu && !residual.defined() && x.dim() == 4 &&
                   std::ranges::all_of(pool->options.dilation, [](int64_t step) { return step == 1; }));
}

Tensor decompose_batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                            const AfterBatchNorm& after) {
  Tensor y = batch_norm(x, tensors.running_mean, tensors.running_var, tensors.weight, tensors.bias, options);
  if (tensors.batches.defined() && !is_recomputing()) tensors.batches.add_(1);
  if (after.residual.defined()) y = y + after.residual;
  if (after.relu) y = relu(y);
  return after.pool ? max_pool2d(y, after.pool->kernel_size, after.pool->options) : y;
}

}  // namespace

Tensor fused_batch_norm(const Tensor& x, const BatchNormTensors& tensors, const BatchNormOptions& options,
                        const AfterBatchNorm& after) {
  if (auto later = fusion::defer("batch_norm", fused_batch_norm, x, tensors, options, after))
    return *std::move(later);
  return FusedOp{decompose_batch_norm, normalize_batch, kernels_can_fuse}(x, tensors, options, after);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const BatchNormTensors tensors{running_mean, running_var, weight, bias};
  if (auto later = fusion::defer("batch_norm", fused_batch_norm, x, tensors, options, AfterBatchNorm()))
    return *std::move(later);
  return normalize_batch(x, tensors, options, {});
}

}  // namespace ramet
