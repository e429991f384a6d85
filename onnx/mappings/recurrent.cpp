// LSTM and GRU as ONNX's own nodes. core/ops/recurrent.h lists the op's inputs.

#include <ramet/onnx/mappings.h>

namespace ramet::onnx {
namespace {

/// `order` gives our number of each of ONNX's gates.
Wire recurrent_node(Call& c, std::string_view type, const Integers& order, Attributes attributes) {
  enum : uint8_t {
    kLengths = 1,
    kHidden,
    kMemory,
    kWeightIh,
    kWeightHh,
    kBiasIh,
    kBiasHh,
    kPerDirection = 4
  };
  const size_t directions = (c.step().inputs.size() - kWeightIh) / kPerDirection;
  const int64_t width = fixed(c.sizes(kWeightHh)[1], "the hidden size");
  // A runtime rearranges the weights once, as it loads, and the file holds them under their own names.
  const auto stacked = [&](size_t first_input) {
    Wires each;
    for (size_t direction = 0; direction < directions; ++direction) {
      const Wires ours = c.graph().add(
          "Split",
          {c.input(first_input + direction * kPerDirection), c.graph().list(Integers(order.size(), width))},
          {}, c.dtype(), order.size());
      Wires theirs;
      for (const int64_t gate : order) theirs.push_back(ours[gate]);
      each.push_back(node("Concat", theirs, {{"axis", 0}}).unsqueeze({0}));
    }
    return directions == 1 ? each[0] : node("Concat", each, {{"axis", 0}});
  };

  const Wire bias =
      c.has(kBiasIh) ? node("Concat", {stacked(kBiasIh), stacked(kBiasHh)}, {{"axis", 1}}) : Wire();
  attributes.push_back({"hidden_size", width});
  attributes.push_back({"direction", std::string(directions == 2 ? "bidirectional" : "forward")});
  const Wires results = c.graph().add(type,
                                      {c.input(0), stacked(kWeightIh), stacked(kWeightHh), bias,
                                       c.input(kLengths, kInt32), c.input(kHidden), c.input(kMemory)},
                                      attributes, c.dtype(), c.step().outputs.size());
  for (size_t i = 1; i < results.size(); ++i) {
    const size_t initial = kHidden + i - 1;
    if (!c.has(kLengths) || !c.has(initial)) {
      c.add_result(results[i]);
      continue;
    }
    // ONNX Runtime gives zeros for a sample without steps.
    const Wire is_empty = predicate("Equal", {c.input(kLengths, kInt64), c.scalar(0, kInt64)});
    c.add_result(where(is_empty.unsqueeze({1}), c.input(initial), results[i]));
  }
  // From [time, directions, batch, width].
  if (directions == 1) return results[0].squeeze({1});
  return node("Reshape", {results[0].transpose(4, 1, 2), c.graph().list({0, 0, 2 * width})});
}

}  // namespace

Mappings recurrent_mappings() {
  return {
      {"lstm", [](Call& c) { return recurrent_node(c, "LSTM", {0, 3, 1, 2}, {}); }},
      {"gru", [](Call& c) { return recurrent_node(c, "GRU", {1, 0, 2}, {{"linear_before_reset", 1}}); }},
  };
}

}  // namespace ramet::onnx
