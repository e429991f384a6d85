#pragma once

// Embeds each column of a table's row. Numbers get the piecewise linear embeddings of Gorishniy et al.
// (2022).

#include <ramet/nn/containers.h>
#include <ramet/nn/linear.h>

namespace ramet::models {

/// A column's place in a row: one input for a number, and several for categories or for counts of words.
struct TableColumn {
  int64_t inputs = 1;
  /// Of a number's bins, in rising order. Any other column has none, and its inputs are already small.
  std::vector<double> edges = {};
};

/// From rows [N, inputs] to [N, out_features()]. All that it takes from a number is bounded, so
/// no outlier can make the result large.
class TableEmbeddings : public nn::Cloneable<TableEmbeddings> {
 public:
  /// `size` is that of one column's embedding.
  TableEmbeddings(const std::vector<TableColumn>& columns, int64_t size);

  Tensor forward(const Tensor& rows) const;
  void fields(nn::Visitor& v) override;

  /// How many outputs each column has, in the order of the result: the numbers, the wide columns, and the
  /// others.
  const std::vector<int64_t>& sections() const { return sections_; }
  int64_t out_features() const;

  /// [numbers, 1 + bins, size]. The first row is for the number itself, and each other for how far it has
  /// passed through a bin.
  nn::Parameter weight;
  nn::Parameter bias;  ///< [numbers, 1, size]
  /// For each column of more than `size` inputs.
  nn::Child<nn::ModuleList<nn::Linear>> wide;

 private:
  /// Some inputs of a row, each of which is mapped to (x - start) * slope.
  struct Ramps {
    Tensor places;
    Tensor starts;
    Tensor slopes;
  };

  void add_numbers(const std::vector<std::vector<double>>& edges, int64_t size);
  Tensor embed_numbers(const Tensor& rows) const;

  /// [numbers, 1, 1 + bins]: the number's distance from its middle, and then its way through each bin.
  Ramps numbers_;
  Tensor passed_at_middle_;  ///< [numbers, 1, bins]
  Tensor bin_counts_;        ///< [numbers, 1, 1]
  Ramps flags_;              ///< Narrow columns, and numbers of one bin. They are passed on from 0 to 1.
  std::vector<int64_t> wide_places_;
  std::vector<int64_t> sections_;
};

}  // namespace ramet::models
