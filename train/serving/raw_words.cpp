#include <ramet/data/table/words.h>
#include <ramet/io/text/number_text.h>
#include <ramet/train/serving/raw_cells.h>

namespace ramet::train::raw {
namespace {

using onnx::node;

/// The pieces of all cells in one list, since cells differ too much in length for a matrix.
struct Pieces {
  Texts texts;
  Wire rows;
};

Pieces split_further(const Pieces& pieces, const std::string& separator) {
  onnx::Graph& graph = *pieces.rows.graph;
  const Wire matrix = pieces.texts.split(separator).wire;
  const Wire is_filled = !onnx::predicate("Equal", {matrix, onnx::texts(graph, {""}).wire});
  const Wire places = graph.add("NonZero", {is_filled}, {}, kInt64)[0];
  return {{node("GatherND", {matrix, places.transpose(2, 0, 1)})},
          node("Gather", {pieces.rows, node("Gather", {places, places.scalar(0)})})};
}

}  // namespace

Wire read_words(const Texts& cells, const data::ColumnEncoding& feature) {
  onnx::Graph& graph = *cells.wire.graph;
  // One more row keeps the list from ever being empty, and one more bucket takes the words that do not count.
  const Texts all =
      onnx::concatenate({cells.unless(is_among(cells, io::missing_cells()), ""), onnx::texts(graph, {"x"})});
  const int64_t width = feature.buckets + 1;
  const Wire rows = graph.add("Size", {all.wire}, {}, kInt64)[0];
  Pieces words{all, node("Range", {rows.scalar(0), rows, rows.scalar(1)})};
  for (const std::string& separator : data::word_separators()) words = split_further(words, separator);

  std::vector<std::string> spellings;
  onnx::Integers buckets;
  const std::unordered_map<std::string, int64_t> known = data::word_buckets(feature);
  for (const auto& [spelling, bucket] : std::map(known.begin(), known.end())) {
    spellings.push_back(spelling);
    buckets.push_back(bucket);
  }
  const Wire places = words.rows * width + words.texts.look_up(spellings, buckets, feature.buckets);
  const Wire zeros = node("Expand", {graph.scalar(0, kFloat32), (rows * width).unsqueeze({0})});
  const Wire ones = node("Expand", {zeros.scalar(1), node("Shape", {places})});
  const Wire sums = node("ScatterElements", {zeros, places, ones}, {{"reduction", std::string("add")}});
  const Wire counts = node(
      "Slice", {node("Reshape", {sums, graph.list({-1, width})}), graph.list({0, 0}), graph.list({-1, -1})});
  return node("Sqrt", {counts / node("Max", {counts.reduce("ReduceSum", {1}, true), counts.scalar(1)})});
}

}  // namespace ramet::train::raw
