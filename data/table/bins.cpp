#include <ramet/data/table/bins.h>

#include <algorithm>
#include <cmath>

namespace ramet::data {

void fit_bins(ColumnEncoding& encoding, std::span<const double> column, std::span<const int64_t> train_rows,
              int64_t bins) {
  std::vector<double> values;
  for (const int64_t row : train_rows) {
    if (!std::isnan(column[row])) values.push_back(column[row]);
  }
  encoding.edges = {0};
  if (encoding.constant || values.empty()) return;
  std::ranges::sort(values);
  // An outlier drags the mean away, and float32 could then no longer tell the other values apart.
  encoding.mean = values[(values.size() - 1) / 2];
  for (double& value : values) value = static_cast<float>((value - encoding.mean) / encoding.std);

  encoding.edges = {values.front()};
  // The bins that are left share the values that are left, so a common value takes up only one.
  auto edge = values.begin();
  for (int64_t left = bins; left > 0 && *edge < values.back(); --left) {
    const auto above = std::upper_bound(edge, values.end(), *edge);
    edge = above + (values.end() - above - 1) / left;
    encoding.edges.push_back(*edge);
  }
}

}  // namespace ramet::data
