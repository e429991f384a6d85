#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/nn/detail/deferred_weights.h>
#include <ramet/nn/embedding.h>

namespace ramet::nn {

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : options_(options) {
  RAMET_CHECK(num_embeddings > 0 && embedding_dim > 0,
              "Embedding: num_embeddings and embedding_dim must be positive, got {} and {}", num_embeddings,
              embedding_dim);
  const Tensor table = empty({num_embeddings, embedding_dim}, DeferredWeights::device_of_next()).normal_();
  if (options.padding_idx) {
    const int64_t row = *options.padding_idx;
    RAMET_CHECK(row >= -num_embeddings && row < num_embeddings,
                "Embedding: padding_idx {} is outside [{}, {}]", row, -num_embeddings, num_embeddings - 1);
    options_.padding_idx = row < 0 ? row + num_embeddings : row;
    table[row].zero_();
  }
  weight = table;
  DeferredWeights::note(weight);
}

std::string Embedding::extra_repr() const {
  std::string text = fmt::format("{}, {}", weight.size(0), weight.size(1));
  if (options_.padding_idx) text += fmt::format(", padding_idx={}", *options_.padding_idx);
  if (options_.sparse) text += ", sparse=True";
  return text;
}

}  // namespace ramet::nn
