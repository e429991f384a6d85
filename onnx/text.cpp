#include <ramet/onnx/text.h>

namespace ramet::onnx {
namespace {

/// Stands in for the dtype of a string, which no node is ever told.
constexpr DType kText = kUInt8;

Wire text(Graph& graph, const std::string& value) {
  return graph.add("Constant", {}, {{"value_string", value}}, kText)[0];
}

}  // namespace

Wire Texts::matches(const std::string& regex) const {
  return wire.graph->add("RegexFullMatch", {wire}, {{"pattern", regex.empty() ? R"([^\s\S])" : regex}},
                         kBool)[0];
}

Wire Texts::number_by_bits(int64_t largest, const std::function<std::string(int)>& regex_of_bit) const {
  Wire sum = matches(regex_of_bit(0)).to(kInt64);
  for (int bit = 1; largest >> bit > 0; ++bit) sum = sum + matches(regex_of_bit(bit)).to(kInt64) * (1 << bit);
  return sum;
}

Wire Texts::look_up(const std::vector<std::string>& keys, const Integers& values, int64_t otherwise) const {
  const Attributes table{{"keys_strings", keys}, {"values_int64s", values}, {"default_int64", otherwise}};
  return wire.graph->add("LabelEncoder", {wire}, table, kInt64)[0];
}

Texts Texts::unless(const Wire& condition, const std::string& instead) const {
  return {where(condition, text(*wire.graph, instead), wire)};
}

Texts Texts::followed_by(const std::string& suffix) const {
  return {node("StringConcat", {wire, text(*wire.graph, suffix)})};
}

Texts Texts::split(const std::string& delimiter) const {
  const Attributes attributes = delimiter.empty() ? Attributes() : Attributes{{"delimiter", delimiter}};
  return {wire.graph->add("StringSplit", {wire}, attributes, kText, 2)[0]};
}

Texts Texts::piece(const std::string& delimiter, const std::string& regex) const {
  const Texts pieces = split(delimiter);
  const Wire first = wire.graph->add("ArgMax", {pieces.matches(regex).to(kInt32)}, {{"axis", 1}}, kInt64)[0];
  return {node("GatherElements", {pieces.wire, first}, {{"axis", 1}}).squeeze({1})};
}

Texts Texts::rejoined(const std::string& delimiter, int64_t pieces, const std::string& joint) const {
  std::string padding;
  for (int64_t i = 1; i < pieces; ++i) padding += delimiter;
  const Wire all = followed_by(padding).split(delimiter).wire;
  const auto piece_at = [&](int64_t i) {
    return node("Gather", {all, wire.graph->scalar(i, kInt64)}, {{"axis", 1}});
  };
  Texts joined{piece_at(0)};
  for (int64_t i = 1; i < pieces; ++i)
    joined = {node("StringConcat", {(joint.empty() ? joined : joined.followed_by(joint)).wire, piece_at(i)})};
  return joined;
}

Texts texts(Graph& graph, const std::vector<std::string>& values) {
  return {graph.add("Constant", {}, {{"value_strings", values}}, kText)[0]};
}

Texts concatenate(const std::vector<Texts>& parts) {
  Wires wires;
  for (const Texts& part : parts) wires.push_back(part.wire);
  return {node("Concat", wires, {{"axis", 0}})};
}

Wire operator!(const Wire& a) { return predicate("Not", {a}); }
Wire operator&(const Wire& a, const Wire& b) { return predicate("And", {a, b}); }
Wire operator|(const Wire& a, const Wire& b) { return predicate("Or", {a, b}); }
Wire equals(const Wire& a, Scalar b) { return predicate("Equal", {a, a.scalar(b)}); }

}  // namespace ramet::onnx
