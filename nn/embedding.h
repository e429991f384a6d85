#pragma once

#include <ramet/core/ops/indexing.h>
#include <ramet/nn/module.h>

namespace ramet::nn {

/// A table of vectors, looked up by integer ids. The row `padding_idx` starts as zeros.
class Embedding : public Cloneable<Embedding> {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  Tensor forward(const Tensor& ids) const { return embedding(ids, weight, options_); }
  void fields(Visitor& v) override { v("weight", weight); }
  std::string extra_repr() const override;

  const EmbeddingOptions& options() const { return options_; }

  Parameter weight;  ///< [num_embeddings, embedding_dim]

 private:
  EmbeddingOptions options_;
};

}  // namespace ramet::nn
