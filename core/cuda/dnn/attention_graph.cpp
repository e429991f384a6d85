#include <ramet/core/cuda/dnn/attention_graph.h>

#include <bit>
#include <limits>

namespace ramet::cuda::dnn {
namespace {

Extents one_per_query(const AttentionProblem& problem) {
  const Extents& sizes = problem.q.sizes;
  return {sizes[0], sizes[1], sizes[2], 1};
}

Value hide_future(Graph& graph, const Value& scores) {
  const Value visible = graph.lower_triangle(scores);
  const Value never = graph.constant(-std::numeric_limits<float>::infinity());
  return graph.pointwise(CUDNN_POINTWISE_BINARY_SELECT, scores, {never, visible});
}

/// out = transpose(weights) @ rows, summed over the query heads that share a head of `out`.
void sum_over_queries(Graph& graph, DType dtype, const Value& weights, const Value& rows, const Value& out) {
  const Value transposed = graph.transpose(weights, dtype);
  Extents sizes = out.shape.sizes;
  sizes[1] = rows.shape.sizes[1];
  if (sizes == out.shape.sizes) {
    graph.matmul(transposed, rows, out);
  } else {
    const Value by_head = graph.matmul(transposed, rows, graph.temporary(dtype, Shape::row_major(sizes)));
    graph.reduce(CUDNN_REDUCE_TENSOR_ADD, by_head, out);
  }
}

}  // namespace

Request request_for(const AttentionProblem& problem) {
  Graph graph;
  const Value q = graph.argument(problem.dtype, problem.q);
  const Value k_transposed = graph.argument(problem.dtype, problem.k.transposed());
  const Value v = graph.argument(problem.dtype, problem.v);
  const Value out = graph.argument(problem.dtype, problem.out);
  const Value log_totals = graph.argument(kFloat32, Shape::row_major(one_per_query(problem)));
  const Value scale = graph.constant(std::bit_cast<float>(problem.scale_bits));

  Value scores = graph.pointwise(CUDNN_POINTWISE_MUL, graph.matmul(q, k_transposed), {scale});
  if (problem.causal) scores = hide_future(graph, scores);
  const Value largest = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
  const Value powers =
      graph.pointwise(CUDNN_POINTWISE_EXP, graph.pointwise(CUDNN_POINTWISE_SUB, scores, {largest}));
  const Value totals = graph.reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
  graph.pointwise(CUDNN_POINTWISE_ADD, largest, {graph.pointwise(CUDNN_POINTWISE_LOG, totals)}, log_totals);
  const Value weights =
      graph.pointwise(CUDNN_POINTWISE_DIV, powers, {totals}, graph.temporary(problem.dtype, powers.shape));
  graph.matmul(weights, v, out);
  return {std::move(graph), problem.dtype, /*deterministic=*/true, INT64_MAX};
}

Request request_for(const AttentionGradientProblem& problem) {
  const AttentionProblem& forward = problem.forward;
  const DType dtype = forward.dtype;
  Graph graph;
  const Value q = graph.argument(dtype, forward.q);
  const Value k_transposed = graph.argument(dtype, forward.k.transposed());
  const Value v_transposed = graph.argument(dtype, forward.v.transposed());
  const Value out = graph.argument(dtype, forward.out);
  const Value log_totals = graph.argument(kFloat32, Shape::row_major(one_per_query(forward)));
  const Value grad_out = graph.argument(dtype, problem.grad_out);
  const Value grad_q = graph.argument(dtype, problem.grad_q);
  const Value grad_k = graph.argument(dtype, problem.grad_k);
  const Value grad_v = graph.argument(dtype, problem.grad_v);
  const Value scale = graph.constant(std::bit_cast<float>(forward.scale_bits));

  // The pattern has a factor for dropout here, even without any.
  const Value dots =
      graph.reduce(CUDNN_REDUCE_TENSOR_ADD, graph.pointwise(CUDNN_POINTWISE_MUL, grad_out, {out}));
  const Value kept = graph.constant(1);
  const Value mean_grads =
      graph.pointwise(CUDNN_POINTWISE_MUL, dots, {kept}, graph.scratch(dots.shape.sizes));

  const Value scores = graph.pointwise(CUDNN_POINTWISE_MUL, graph.matmul(q, k_transposed), {scale});
  Value log_weights = graph.pointwise(CUDNN_POINTWISE_SUB, scores, {log_totals});
  if (forward.causal) log_weights = hide_future(graph, log_weights);
  const Value weights = graph.pointwise(CUDNN_POINTWISE_EXP, log_weights);
  sum_over_queries(graph, dtype, weights, grad_out, grad_v);

  const Value centred =
      graph.pointwise(CUDNN_POINTWISE_SUB, graph.matmul(grad_out, v_transposed), {mean_grads});
  const Value grad_scores =
      graph.pointwise(CUDNN_POINTWISE_MUL, graph.pointwise(CUDNN_POINTWISE_MUL, centred, {weights}), {scale});
  sum_over_queries(graph, dtype, grad_scores, q, grad_k);

  // Given memory for a float32 sum, an engine adds to it atomically, and no numerical note says so. Without,
  // it stores the scores' gradient in its workspace.
  const Value k = graph.transpose(k_transposed, dtype);
  if (problem.deterministic) {
    graph.matmul(grad_scores, k, grad_q);
  } else {
    const Value sum = graph.matmul(grad_scores, k, graph.scratch(forward.q.sizes));
    graph.pointwise(CUDNN_POINTWISE_IDENTITY, sum, {}, grad_q);
  }
  return {std::move(graph), dtype, problem.deterministic, INT64_MAX};
}

}  // namespace ramet::cuda::dnn
