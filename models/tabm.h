#pragma once

// TabM (Gorishniy et al., 2025) in its "mini" form. The members share one MLP. Each has its own scale of the
// inputs and its own head.

#include <ramet/models/ensemble.h>
#include <ramet/models/table_embeddings.h>

namespace ramet::models {

struct TabMOptions {
  std::vector<TableColumn> columns = {};
  int64_t d_out = 1;
  /// Whether the outputs are the logits of classes, or one logit for two. The members' probabilities are
  /// then averaged, and else their outputs.
  bool classifies = false;
  int64_t k = 16;  ///< The members.
  int64_t n_blocks = 2;
  int64_t d_block = 128;
  int64_t d_embedding = 8;
  double dropout = 0.2;
};

/// From [N, features] to [N, k, features]: a copy for each member, times its own weights.
class MemberScale : public nn::Cloneable<MemberScale> {
 public:
  /// The features of one section start with the same weight.
  MemberScale(int64_t members, const std::vector<int64_t>& sections);

  Tensor forward(const Tensor& input) const;
  void fields(nn::Visitor& v) override { v("weight", weight); }

  nn::Parameter weight;  ///< [k, features]
};

/// A linear layer for each member of [N, k, in_features].
class MemberLinear : public nn::Cloneable<MemberLinear> {
 public:
  MemberLinear(int64_t members, int64_t in_features, int64_t out_features);

  Tensor forward(const Tensor& input) const;
  void fields(nn::Visitor& v) override;

  nn::Parameter weight;  ///< [k, in_features, out_features]
  nn::Parameter bias;    ///< [k, out_features]
};

/// From rows [N, inputs] to [N, d_out].
class TabM : public nn::Cloneable<TabM>, public Ensemble {
 public:
  explicit TabM(const TabMOptions& options);

  Tensor forward(const Tensor& rows) const { return combine(member_outputs(rows)); }
  Tensor member_outputs(const Tensor& rows) const override;
  Tensor combine(const Tensor& members) const override;
  void fields(nn::Visitor& v) override;

  nn::Child<TableEmbeddings> embeddings;
  nn::Child<MemberScale> scale;
  nn::Child<nn::Sequential> blocks;
  nn::Child<MemberLinear> head;

 private:
  bool classifies_;
};

}  // namespace ramet::models
