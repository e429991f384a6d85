#include <ramet/train/serving/raw_inputs.h>

#include <limits>
#include <numeric>

namespace ramet::train::raw {
namespace {

using data::ColumnEncoding;
using onnx::node;
using onnx::where;

Wire fits_float32(const Wire& values) {
  return onnx::predicate("LessOrEqual",
                         {node("Abs", {values}), values.scalar(std::numeric_limits<float>::max())});
}

class RowEncoder {
 public:
  RowEncoder(const onnx::Wires& columns, const data::TableEncoding& encoding,
             const data::TableOptions& options)
      : encoding_(encoding), options_(options), graph_(*columns.front().graph) {
    for (size_t i = 0; const std::string& name : column_names(encoding)) cells_[name] = {columns[i++]};
  }

  ModelInputs encode() {
    const std::map<std::string, ReadCells> numbers = read_all_numbers();
    for (const ColumnEncoding& feature : encoding_.features) {
      const Texts& cells = cells_.at(feature.name);
      if (feature.is_text()) {
        inputs_.push_back(read_words(cells, feature));
      } else if (feature.is_numeric()) {
        add_number(feature, feature.date ? read_dates(cells, feature, options_.date_formats)
                                         : numbers.at(feature.name));
      } else {
        add_category(feature, feature.date ? read_dates(cells, feature, options_.date_formats)
                                           : read_categories(cells, feature));
      }
    }
    Wire readable = cells_.begin()->second.matches(R"(\C*)");
    for (const Wire& condition : conditions_) readable = readable & condition;
    const Wire inputs = node("Concat", inputs_, {{"axis", 1}});
    return {where(readable.unsqueeze({1}), inputs, inputs.scalar(0)), readable};
  }

 private:
  NumberSpelling spelling_of(const ColumnEncoding& feature) const {
    std::optional<char> decimal = options_.decimal ? options_.decimal : feature.decimal;
    if (!decimal && encoding_.separator.value_or(',') == ',') decimal = '.';
    return {feature.unit, decimal};
  }

  /// Reading a number takes some hundred nodes, so all columns of one spelling go through the same ones.
  std::map<std::string, ReadCells> read_all_numbers() {
    std::map<NumberSpelling, std::vector<std::string>> groups;
    for (const ColumnEncoding& feature : encoding_.features) {
      if (feature.is_numeric() && !feature.date) groups[spelling_of(feature)].push_back(feature.name);
    }
    std::map<std::string, ReadCells> numbers;
    for (const auto& [spelling, names] : groups) {
      std::vector<Texts> columns;
      for (const std::string& name : names) columns.push_back(cells_.at(name));
      const ReadCells all = read_numbers(concatenate(columns), spelling);
      const Wire shape = graph_.list({std::ssize(names), -1});
      for (int64_t i = 0; i < std::ssize(names); ++i) {
        const auto own = [&](const Wire& joined) {
          return node("Gather", {node("Reshape", {joined, shape}), graph_.scalar(i, kInt64)});
        };
        numbers[names[i]] = {own(all.values), own(all.missing), own(all.readable)};
      }
    }
    return numbers;
  }

  void add_number(const ColumnEncoding& feature, const ReadCells& read) {
    const Wire& values = read.values;
    const Wire scaled =
        where(read.missing, values.scalar(0),
              feature.constant ? values.scalar(0) : (values + -feature.mean) / values.scalar(feature.std));
    conditions_.push_back(read.readable & fits_float32(values) & fits_float32(scaled));
    inputs_.push_back(scaled.to(kFloat32).unsqueeze({1}));
    if (!feature.missing_indicator) return;
    const bool is_flag = feature.constant && feature.mean != 0;
    inputs_.push_back(
        (is_flag ? read.missing | equals(values, 0) : read.missing).to(kFloat32).unsqueeze({1}));
  }

  void add_category(const ColumnEncoding& feature, const ReadCells& read) {
    onnx::Integers indices(feature.categories.size());
    std::iota(indices.begin(), indices.end(), 0);
    const Wire index = feature.constant ? read.values * 0 : read.values;
    if (!feature.constant) conditions_.push_back(read.readable);
    inputs_.push_back(onnx::predicate("Equal", {index.unsqueeze({1}), graph_.list(indices)}).to(kFloat32));
  }

  const data::TableEncoding& encoding_;
  const data::TableOptions& options_;
  onnx::Graph& graph_;
  std::map<std::string, Texts> cells_;
  onnx::Wires inputs_;
  onnx::Wires conditions_;
};

}  // namespace

std::vector<std::string> column_names(const data::TableEncoding& encoding) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const ColumnEncoding& feature : encoding.features) {
    if (seen.insert(feature.name).second) names.push_back(feature.name);
  }
  return names;
}

ModelInputs encode_rows(const onnx::Wires& columns, const data::TableEncoding& encoding,
                        const data::TableOptions& options) {
  return RowEncoder(columns, encoding, options).encode();
}

ModelInputs encode_windows(const onnx::Wires& columns, const Dims& shape, const data::TableEncoding& encoding,
                           const data::TableOptions& options) {
  onnx::Graph& graph = *columns.front().graph;
  onnx::Wires flat = columns;
  for (Wire& column : flat) column = node("Reshape", {column, graph.list({-1})});
  const ModelInputs rows = encode_rows(flat, encoding, options);
  const Wire unreadable = node("Reshape", {(!rows.readable).to(kFloat32), graph.list({-1, shape[0]})});
  return {node("Reshape", {rows.values, graph.list({-1, shape[0], shape[1]})}),
          equals(unreadable.reduce("ReduceSum", {1}, /*keepdim=*/false), 0)};
}

}  // namespace ramet::train::raw
