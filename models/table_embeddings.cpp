#include <ramet/core/ops.h>
#include <ramet/models/require.h>
#include <ramet/models/table_embeddings.h>
#include <ramet/nn/init.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ramet::models {
namespace {

struct RampList {
  std::vector<double> starts;
  std::vector<double> slopes;

  /// From 0 at `start` to 1 at `end`. If they are equal, it stays 0.
  void add(double start, double end) {
    constexpr double kSteepest = std::numeric_limits<float>::max();
    starts.push_back(start);
    slopes.push_back(end > start ? std::min(1 / (end - start), kSteepest) : 0);
  }
};

}  // namespace

TableEmbeddings::TableEmbeddings(const std::vector<TableColumn>& columns, int64_t size) {
  std::vector<int64_t> number_places;
  std::vector<std::vector<double>> number_edges;
  std::vector<int64_t> flag_places;
  RampList flags;
  for (int64_t place = 0; const auto& [inputs, edges] : columns) {
    require(inputs >= 1 && (edges.empty() || inputs == 1) && std::ranges::is_sorted(edges),
            "TableEmbeddings: the column at input {} needs 1 or more inputs, or one input and rising edges",
            place);
    if (edges.size() > 2) {
      number_places.push_back(place);
      number_edges.push_back(edges);
    } else if (inputs > size) {
      wide_places_.push_back(place);
      const nn::Child<nn::Linear> layer(nn::Linear(inputs, size, {.bias = false}));
      nn::init::normal_(layer->weight, 0, 0.1);
      wide->push_back(layer);
    } else {
      for (int64_t input = 0; input < inputs; ++input) {
        flag_places.push_back(place + input);
        flags.add(edges.empty() ? 0 : edges.front(), edges.empty() ? 1 : edges.back());
      }
      sections_.push_back(inputs);
    }
    place += inputs;
  }
  sections_.insert(sections_.begin(), number_places.size() + wide->size(), size);
  if (!flag_places.empty()) flags_ = {tensor(flag_places), tensor(flags.starts), tensor(flags.slopes)};
  if (number_places.empty()) return;
  numbers_.places = tensor(number_places);
  add_numbers(number_edges, size);
}

void TableEmbeddings::add_numbers(const std::vector<std::vector<double>>& edges, int64_t size) {
  const int64_t count = std::ssize(edges);
  const size_t most_bins = std::ranges::max(edges, {}, &std::vector<double>::size).size() - 1;
  RampList ramps;
  std::vector<double> bin_counts;
  for (const std::vector<double>& own : edges) {
    const size_t bins = own.size() - 1;
    const double middle = std::midpoint(own[bins / 2], own[(bins + 1) / 2]);
    ramps.add(middle, middle + (own[bins - bins / 4] - own[bins / 4]));
    for (size_t bin = 0; bin < most_bins; ++bin)
      ramps.add(own[std::min(bin, bins)], own[std::min(bin + 1, bins)]);
    bin_counts.push_back(static_cast<double>(bins));
  }
  numbers_.starts = tensor(ramps.starts).view({count, 1, -1});
  numbers_.slopes = tensor(ramps.slopes).view({count, 1, -1});
  bin_counts_ = tensor(bin_counts).view({count, 1, 1});
  const Tensor bin_numbers = arange(static_cast<int64_t>(most_bins), kFloat32);
  passed_at_middle_ = (bin_counts_ / 2 - bin_numbers).clamp(0, 1);

  // The bins start at zero, so an embedding is smooth until the data bends it.
  const double bound = 1 / std::sqrt(size);
  weight = pad(empty({count, 1, size}).uniform_(-bound, bound), {0, 0, 0, static_cast<int64_t>(most_bins)});
  bias = empty({count, 1, size}).uniform_(-bound, bound);
}

int64_t TableEmbeddings::out_features() const { return std::reduce(sections_.begin(), sections_.end()); }

Tensor TableEmbeddings::embed_numbers(const Tensor& rows) const {
  const Tensor values = rows.index_select(1, numbers_.places).transpose(0, 1).unsqueeze(2);
  const Tensor ramps = (values - numbers_.starts) * numbers_.slopes;
  const Tensor passed = ramps.slice(2, 1).clamp(0, 1) - passed_at_middle_;
  // The distance keeps a measurement's proportions, and the rank spreads out a skewed one.
  const Tensor distance = tanh(ramps.slice(2, 0, 1) / 3);
  const Tensor rank = passed.sum({2}, /*keepdim=*/true) / bin_counts_;
  const Tensor embedded = matmul(cat({1.5 * (distance + rank), passed}, 2), weight) + bias;
  return embedded.transpose(0, 1).flatten(1);
}

Tensor TableEmbeddings::forward(const Tensor& rows) const {
  std::vector<Tensor> parts;
  if (weight.defined()) parts.push_back(embed_numbers(rows).to(rows.dtype()));
  for (size_t i = 0; const nn::Child<nn::Linear>& layer : *wide)
    parts.push_back(layer(rows.narrow(1, wide_places_[i++], layer->in_features())).to(rows.dtype()));
  if (flags_.places.defined())
    parts.push_back(((rows.index_select(1, flags_.places) - flags_.starts) * flags_.slopes).clamp(0, 1));
  return cat(parts, 1);
}

void TableEmbeddings::fields(nn::Visitor& v) {
  v("weight", weight);
  v("bias", bias);
  v("wide", wide);
  v("number_places", numbers_.places);
  v("number_starts", numbers_.starts);
  v("number_slopes", numbers_.slopes);
  v("passed_at_middle", passed_at_middle_);
  v("bin_counts", bin_counts_);
  v("flag_places", flags_.places);
  v("flag_starts", flags_.starts);
  v("flag_slopes", flags_.slopes);
}

}  // namespace ramet::models
