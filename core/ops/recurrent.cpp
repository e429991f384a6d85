// Only the product with the hidden state has to go step by step. The input's product and all gradients of
// weights are each one large product over all steps. Those take the dtype of autocast, while the state and
// its product stay in the compute dtype, where rounding would add up from step to step.

#include <ramet/core/autograd/second_order.h>
#include <ramet/core/ops.h>
#include <ramet/core/ops/factors.h>
#include <ramet/core/ops/index_support.h>
#include <ramet/core/ops/precision.h>
#include <ramet/core/ops/recurrent.h>
#include <ramet/core/runtime/bf16_weight_cache.h>

namespace ramet::detail {
namespace {

using kernels::Cell;
using kernels::Recurrence;

/// The op's inputs. The last four repeat for the second direction.
enum RecurrentInput : uint8_t {
  kSequence,
  kLengths,
  kHidden,
  kMemory,
  kWeightIh,
  kWeightHh,
  kBiasIh,
  kBiasHh
};
constexpr size_t kInputsPerDirection = 4;

std::vector<Tensor> recurrent_inputs(const Tensor& x, const RecurrentLayer& layer) {
  std::vector<Tensor> inputs{x, layer.lengths, layer.h, layer.c};
  for (const auto& [weight_ih, weight_hh, bias_ih, bias_hh] : layer.directions)
    inputs.insert(inputs.end(), {weight_ih, weight_hh, bias_ih, bias_hh});
  return inputs;
}

/// Returns the dtype of the products with the input.
DType check_recurrent_layer(const Op& op, const Tensor& x, const RecurrentLayer& layer) {
  op.check(x.dim() == 3, "the input must be [time, batch, features], but has sizes {}", x.sizes());
  op.check(x.size(0) > 0, "the input has no steps");
  const int64_t directions = std::ssize(layer.directions);
  op.check(directions == 1 || directions == 2, "there must be 1 or 2 directions, not {}", directions);
  const DType dtype = product_dtype(op, x, layer.directions[0].weight_ih);
  const auto check_tensor = [&](const Tensor& tensor, std::string_view role, const Dims& sizes) {
    op.check(tensor.sizes() == sizes, "{} must have sizes {}, but has {}", role, sizes, tensor.sizes());
    op.check_floating(tensor, role);
    op.check(
        tensor.dtype() == dtype || (is_autocast_enabled() && dtype != kFloat64 && tensor.dtype() != kFloat64),
        "{} must have the input's dtype, {}, but has {}", role, x.dtype(), tensor.dtype());
  };

  const int64_t width = layer.directions[0].weight_hh.size(-1);
  const int64_t gates = kernels::gate_count(layer.cell) * width;
  op.check(width > 0 && x.size(2) > 0, "there must be features and units, but there are {} and {}", x.size(2),
           width);
  const bool has_bias = layer.directions[0].bias_ih.defined();
  for (const auto& [weight_ih, weight_hh, bias_ih, bias_hh] : layer.directions) {
    check_tensor(weight_ih, "weight_ih", {gates, x.size(2)});
    check_tensor(weight_hh, "weight_hh", {gates, width});
    op.check(bias_ih.defined() == has_bias && bias_hh.defined() == has_bias,
             "only some of the biases are there");
    if (has_bias) check_tensor(bias_ih, "bias_ih", {gates});
    if (has_bias) check_tensor(bias_hh, "bias_hh", {gates});
  }
  op.check(layer.cell == Cell::Lstm || !layer.c.defined(), "it has no cell state");
  if (layer.h.defined()) check_tensor(layer.h, "the hidden state", {directions, x.size(1), width});
  if (layer.c.defined()) check_tensor(layer.c, "the cell state", {directions, x.size(1), width});
  if (layer.lengths.defined()) {
    op.check(layer.lengths.sizes() == Dims{x.size(1)}, "the lengths must have sizes [{}], but have {}",
             x.size(1), layer.lengths.sizes());
  }
  return dtype;
}

/// bool [time, batch, 1]
Tensor padding_mask(const Tensor& lengths, int64_t steps) {
  return (arange(steps, {kInt64, lengths.device()}).unsqueeze(1) >= lengths).unsqueeze(2);
}

/// The slot of `states` that holds the state before all steps, or after them.
Tensor initial_slot(const Recurrence& recurrence, const Tensor& states) {
  return states[recurrence.reverse ? recurrence.steps() : 0];
}
Tensor final_slot(const Recurrence& recurrence, const Tensor& states) {
  return states[recurrence.reverse ? 0 : recurrence.steps()];
}

/// `target` becomes one direction's part of `states`, or zeros if those are undefined.
void copy_state(const Tensor& target, const Tensor& states, int64_t direction) {
  states.defined() ? target.copy_(states.detach()[direction]) : target.zero_();
}

struct SavedDirection {
  Saved weight_ih;  // Perhaps not yet rounded.
  Saved weight_hh;
  Saved bias_ih;
  Saved bias_hh;
  Saved gates;
  Saved hidden;
  Saved memory;
};

struct RecurrentBackward {
  Cell cell;
  DType dtype;
  Saved rows;
  Saved lengths;
  std::vector<SavedDirection> directions = {};

  Gradients operator()(const Gradients& given, const Node& node) const {
    if (is_grad_enabled()) return recorded(given, node);
    const Tensor& first = directions[0].hidden.get();
    const Dims state_sizes{std::ssize(directions), first.size(1), first.size(2)};
    Gradients grads(node.edges().size());
    grads[kHidden] = empty(state_sizes, first.options());
    if (cell == Cell::Lstm) grads[kMemory] = empty(state_sizes, first.options());
    Gradients outputs = given;
    if (outputs[0].defined()) outputs[0] = outputs[0].to(first.dtype()).contiguous();
    for (size_t direction = 0; direction < directions.size(); ++direction)
      add_direction(grads, outputs, node, direction);
    for (const RecurrentInput state : {kHidden, kMemory}) {
      if (!node.needs(state)) grads[state] = Tensor();
    }
    return grads;
  }

  Recurrence recurrence_of(size_t direction) const {
    const SavedDirection& saved = directions[direction];
    return {cell, direction == 1, lengths.get(), saved.gates.get(), saved.hidden.get(), saved.memory.get()};
  }

  void add_direction(Gradients& grads, const Gradients& given, const Node& node, size_t direction) const {
    const SavedDirection& saved = directions[direction];
    const Recurrence recurrence = recurrence_of(direction);
    const Tensor& gates = recurrence.gates;
    const int64_t width = recurrence.hidden.size(2);
    const bool is_lstm = cell == Cell::Lstm;
    kernels::RecurrenceGradients its{empty_like(gates), {}, grads[kHidden][direction], {}};
    its.hidden_sums = is_lstm ? its.input_sums : empty_like(gates);
    copy_state(its.hidden, given[1], direction);
    if (is_lstm) {
      its.memory = grads[kMemory][direction];
      copy_state(its.memory, given[2], direction);
    }
    if (gates.numel() > 0) {
      kernels::recurrence_backward(
          saved.weight_hh.get(), its,
          given[0].defined() ? given[0].narrow(2, direction * width, width) : Tensor(), recurrence);
    }

    const size_t shift = direction * kInputsPerDirection;
    if (node.needs(kBiasIh + shift) || node.needs(kBiasHh + shift)) {
      const Tensor of_input = bias_gradient(its.input_sums, gates.size(2));
      grads[kBiasIh + shift] = of_input;
      grads[kBiasHh + shift] = is_lstm ? of_input.clone() : bias_gradient(its.hidden_sums, gates.size(2));
    }
    const Tensor of_input = as_matrix(its.input_sums).to(dtype);
    const auto multiply = [&](size_t input, const Tensor& a, const Tensor& b) {
      grads[input] = multiply_factors(node.edges()[input].sizes, factor_gradient_dtype(node, input, a), a, b);
    };
    if (node.needs(kWeightIh + shift)) multiply(kWeightIh + shift, of_input.t(), rows.get());
    if (node.needs(kWeightHh + shift)) {
      const Tensor of_hidden = is_lstm ? of_input : as_matrix(its.hidden_sums).to(dtype);
      const Tensor before = recurrence.hidden.narrow(0, recurrence.slot_before(0), recurrence.steps());
      multiply(kWeightHh + shift, of_hidden.t(), as_matrix(before).to(dtype));
    }
    if (!node.needs(kSequence)) return;
    const Tensor weight = as_weight_factor(saved.weight_ih.get(), dtype);
    if (direction == 0) return multiply(kSequence, of_input, weight);
    if (gates.numel() > 0) kernels::add_matmul(as_matrix(grads[kSequence]), of_input, weight);
  }

  /// The same in differentiable ops, for a second derivative.
  Gradients recorded(Gradients given, const Node& node) const {
    const AutocastGuard as_saved(false);
    RecurrentLayer layer{cell, {}, {}, {}, lengths.get()};
    std::vector<Tensor> hidden;
    std::vector<Tensor> memory;
    for (size_t direction = 0; direction < directions.size(); ++direction) {
      const SavedDirection& saved = directions[direction];
      const size_t shift = direction * kInputsPerDirection;
      layer.directions.push_back({node.input(kWeightIh + shift, as_factor(saved.weight_ih.get(), dtype)),
                                  node.input(kWeightHh + shift, saved.weight_hh.get()),
                                  node.input(kBiasIh + shift, saved.bias_ih.get()),
                                  node.input(kBiasHh + shift, saved.bias_hh.get())});
      const Recurrence recurrence = recurrence_of(direction);
      hidden.push_back(initial_slot(recurrence, recurrence.hidden));
      memory.push_back(initial_slot(recurrence, recurrence.memory));
    }
    layer.h = node.input(kHidden, stack(hidden));
    if (cell == Cell::Lstm) layer.c = node.input(kMemory, stack(memory));
    const Tensor& gates = directions[0].gates.get();
    const Tensor x =
        node.input(kSequence, rows.get().reshape({gates.size(0), gates.size(1), rows.get().size(1)}));
    const auto [output, h, c] = decompose_recurrent_layer(x, layer);
    std::vector<Tensor> results{output, h, c};
    results.resize(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].defined()) given[i] = given[i].to(results[i].dtype());
    }
    return autograd::backward_through(node, recurrent_inputs(x, layer), results, given);
  }
};

/// One direction of `decompose_recurrent_layer`, with a state of [batch, H].
RecurrentResult decompose_direction(Cell cell, const Tensor& x, const Tensor& padding,
                                    const DirectionWeights& weights, bool reverse, Tensor h, Tensor c) {
  const Tensor input_sums = linear(x, weights.weight_ih, weights.bias_ih);
  const AutocastGuard full_precision(false);
  const std::vector<Tensor> steps = widened(input_sums).unbind(0);
  const Tensor weight = widened(weights.weight_hh);
  const Tensor bias = weights.bias_hh.defined() ? widened(weights.bias_hh) : Tensor();
  std::vector<Tensor> outputs(steps.size());
  for (size_t step = 0; step < steps.size(); ++step) {
    const size_t time = reverse ? steps.size() - 1 - step : step;
    const auto advance = [&](Tensor& state, const Tensor& next) {
      state = padding.defined() ? where(padding[time], state, next) : next;
    };
    const Tensor hidden_sums = linear(h, weight, bias);
    if (cell == Cell::Lstm) {
      const std::vector<Tensor> gates = (steps[time] + hidden_sums).chunk(4, 1);
      const Tensor memory = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
      advance(c, memory);
      advance(h, sigmoid(gates[3]) * tanh(memory));
    } else {
      const std::vector<Tensor> given = steps[time].chunk(3, 1);
      const std::vector<Tensor> recalled = hidden_sums.chunk(3, 1);
      const Tensor fresh = tanh(given[2] + sigmoid(given[0] + recalled[0]) * recalled[2]);
      advance(h, fresh + sigmoid(given[1] + recalled[1]) * (h - fresh));
    }
    outputs[time] = h;
  }
  const Tensor output = padding.defined() ? stack(outputs).masked_fill(padding, 0) : stack(outputs);
  return {output.to(input_sums.dtype()), h, c};
}

}  // namespace

RecurrentResult decompose_recurrent_layer(const Tensor& x, const RecurrentLayer& layer) {
  const Tensor padding = layer.lengths.defined() ? padding_mask(layer.lengths, x.size(0)) : Tensor();
  const Tensor input = padding.defined() ? x.masked_fill(padding, 0) : x;
  const Tensor& weight = layer.directions[0].weight_hh;
  const Tensor nothing =
      zeros({x.size(1), weight.size(1)}, {kernels::compute_dtype(weight.dtype()), x.device()});
  std::vector<Tensor> outputs;
  std::vector<Tensor> hidden;
  std::vector<Tensor> memory;
  for (int64_t direction = 0; direction < std::ssize(layer.directions); ++direction) {
    const auto initial = [&](const Tensor& state) {
      return state.defined() ? widened(state[direction]) : nothing;
    };
    const auto [output, h, c] = decompose_direction(layer.cell, input, padding, layer.directions[direction],
                                                    direction == 1, initial(layer.h), initial(layer.c));
    outputs.push_back(output);
    hidden.push_back(h);
    memory.push_back(c);
  }
  return {cat(outputs, 2), stack(hidden).to(weight.dtype()),
          layer.cell == Cell::Lstm ? stack(memory).to(weight.dtype()) : Tensor()};
}

RecurrentResult recurrent_layer(const Tensor& x, const RecurrentLayer& layer) {
  const bool is_lstm = layer.cell == Cell::Lstm;
  const std::vector<Tensor> inputs = recurrent_inputs(x, layer);
  Op op(is_lstm ? "lstm" : "gru", std::vector<Operand>(inputs.begin(), inputs.end()));
  const DType dtype = check_recurrent_layer(op, x, layer);
  const TensorOptions real(kernels::compute_dtype(dtype), x.device());
  const int64_t steps = x.size(0);
  const int64_t samples = x.size(1);
  const int64_t directions = std::ssize(layer.directions);
  const int64_t width = layer.directions[0].weight_hh.size(1);
  const bool recorded = std::ranges::any_of(inputs, [](const Tensor& input) { return needs_grad(input); });

  Tensor lengths;
  Tensor rows = x.detach();
  if (layer.lengths.defined()) {
    lengths = checked_indices(op, layer.lengths, {op.name(), "length", steps + 1});
    // The weight's gradient multiplies the padding by zero, which a NaN would survive.
    if (recorded) rows = rows.masked_fill(padding_mask(lengths, steps), 0);
  }
  rows = as_factor(as_matrix(rows), dtype);

  const Tensor output = empty({steps, samples, directions * width}, real);
  std::vector<Tensor> results{output};
  while (results.size() < (is_lstm ? 3U : 2U))
    results.push_back(empty({directions, samples, width}, layer.directions[0].weight_hh.options()));
  const auto keep = [&](const Tensor& tensor) { return recorded ? op.save(tensor) : Saved(); };
  RecurrentBackward backward{layer.cell, dtype, keep(rows), keep(lengths)};
  for (int64_t direction = 0; direction < directions; ++direction) {
    const DirectionWeights& weights = layer.directions[direction];
    const Recurrence recurrence{layer.cell,
                                direction == 1,
                                lengths,
                                empty({steps, samples, weights.weight_hh.size(0)}, real),
                                empty({steps + 1, samples, width}, real),
                                empty({steps + 1, samples, width}, real)};
    copy_state(initial_slot(recurrence, recurrence.hidden), layer.h, direction);
    if (is_lstm) copy_state(initial_slot(recurrence, recurrence.memory), layer.c, direction);
    const Tensor weight_ih = as_weight_factor(weights.weight_ih, dtype);
    const Tensor weight_hh = as_factor(weights.weight_hh, output.dtype()).contiguous();
    if (samples > 0) {
      kernels::matmul(as_matrix(recurrence.gates), rows, weight_ih.t(),
                      as_kernel_vector(weights.bias_ih, dtype), Activation::None);
      kernels::recurrence(weight_hh, as_kernel_vector(weights.bias_hh, dtype),
                          output.narrow(2, direction * width, width), recurrence);
    }
    results[1][direction].copy_(final_slot(recurrence, recurrence.hidden));
    if (is_lstm) results[2][direction].copy_(final_slot(recurrence, recurrence.memory));
    backward.directions.push_back({keep(weight_to_save(weights.weight_ih, weight_ih)), keep(weight_hh),
                                   keep(weights.bias_ih), keep(weights.bias_hh), keep(recurrence.gates),
                                   keep(recurrence.hidden), keep(recurrence.memory)});
  }
  results[0] = output.to(dtype);

  if (recorded) {
    std::vector<autograd::Edge> edges;
    edges.reserve(inputs.size());
    for (const Tensor& input : inputs) edges.push_back(autograd::edge_of(input));
    const std::shared_ptr<Node> node = op.make_node(std::move(edges), results.size(), std::move(backward));
    node->set_differentiable();
    for (size_t i = 0; i < results.size(); ++i) autograd::set_history(results[i], node, i);
  }
  op.report(results);
  return {results[0], results[1], is_lstm ? results[2] : Tensor()};
}

}  // namespace ramet::detail
