#include <ramet/core/cuda/attention/attention_weights.h>
#include <ramet/core/cuda/attention/tiled_attention.h>
#include <ramet/core/cuda/matmul/matmul.h>
#include <ramet/core/kernels/elementwise.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/strides.h>

#include <algorithm>

namespace ramet::cuda {
namespace {

constexpr int64_t kQueriesPerTile = 128;

/// Tensor cores want rows that start at a multiple of 16 bytes.
int64_t padded(int64_t keys) { return (keys + 7) / 8 * 8; }

/// Each product is a batch with one matrix for each batch entry and key head. The query heads that share a
/// key head lie below each other in it, so the products also do the sums over a group.
class Tiles {
 public:
  explicit Tiles(const kernels::AttentionInputs& inputs)
      : inputs_(inputs),
        matrices_(inputs.key.size(0) * inputs.key.size(1)),
        group_(inputs.query.size(1) / inputs.key.size(1)),
        keys_(as_matrices(inputs.key)),
        values_(as_matrices(inputs.value)) {}

  /// Calls `body(tile)` for each.
  template <class Body>
  void for_each(const Body& body) const {
    const int64_t queries = inputs_.query.size(2);
    const int64_t keys = keys_.size(1);
    // The host does not know the segments, but a query's keys lie within the longest one of it.
    const int64_t lowest = std::max(inputs_.lowest_diagonal(), 1 - inputs_.longest(queries));
    const int64_t highest = std::min(inputs_.highest_diagonal(), inputs_.longest(keys) - 1);
    for (int64_t first = 0; first < queries; first += kQueriesPerTile) {
      const int64_t count = std::min(kQueriesPerTile, queries - first);
      const int64_t end = std::clamp<int64_t>(first + count + highest, 1, keys);
      const int64_t begin = std::clamp<int64_t>(first + lowest, 0, end - 1);
      body(AttentionTile{first, count, begin, end - begin});
    }
  }

  Tensor keys(const AttentionTile& tile) const { return keys_.narrow(1, tile.first_key, tile.keys); }
  Tensor values(const AttentionTile& tile) const { return values_.narrow(1, tile.first_key, tile.keys); }

  /// The tile's part of a tensor with a row for each query.
  Tensor rows_of(const Tensor& by_query, const AttentionTile& tile) const {
    return as_matrices(by_query.narrow(2, tile.first_query, tile.queries));
  }

  /// The inverse: writes `weights @ columns` there.
  void store_product(const Tensor& by_query, const AttentionTile& tile, const Tensor& weights,
                     const Tensor& columns) const {
    const Tensor product = empty({matrices_, weights.size(1), columns.size(2)}, by_query.options());
    multiply(product, weights, columns);
    const Tensor part = by_query.narrow(2, tile.first_query, tile.queries);
    part.copy_(product.view(part.sizes()));
  }

  /// The product of each of `rows` with each of `by_key`, in the compute dtype.
  Tensor dot_products(const Tensor& rows, const Tensor& by_key, const AttentionTile& tile) const {
    Tensor products = new_tile(tile, kernels::compute_dtype(rows.dtype()));
    multiply(products, rows, by_key.transpose(1, 2));
    return products;
  }

  /// A place for what is made from `products`, in the dtype of the inputs.
  Tensor factor_from(const Tensor& products, const AttentionTile& tile) const {
    return products.dtype() == keys_.dtype() ? products : new_tile(tile, keys_.dtype());
  }

  /// For the gradient of the keys or the values, which all tiles add to.
  Tensor new_totals(const Tensor& by_key) const {
    return zeros({matrices_, by_key.size(2), by_key.size(3)},
                 {kernels::compute_dtype(by_key.dtype()), by_key.device()});
  }

 private:
  Tensor as_matrices(const Tensor& by_head) const {
    const Tensor matrices = by_head.detach().reshape({matrices_, -1, by_head.size(3)});
    return repeats_elements(matrices) ? matrices.contiguous() : matrices;
  }

  Tensor new_tile(const AttentionTile& tile, DType dtype) const {
    return empty({matrices_, group_ * tile.queries, padded(tile.keys)}, {dtype, keys_.device()})
        .narrow(2, 0, tile.keys);
  }

  const kernels::AttentionInputs& inputs_;
  int64_t matrices_;
  int64_t group_;
  Tensor keys_;
  Tensor values_;
};

}  // namespace

void tiled_attention(const Tensor& out, const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs) {
  const Tiles tiles(inputs);
  tiles.for_each([&](const AttentionTile& tile) {
    const Tensor scores = tiles.dot_products(tiles.rows_of(inputs.query, tile), tiles.keys(tile), tile);
    const Tensor weights = tiles.factor_from(scores, tile);
    weigh_tile(weights, log_sum_exp, scores, inputs, tile);
    tiles.store_product(out, tile, weights, tiles.values(tile));
  });
}

void tiled_attention_backward(const AttentionGradients& grads, const Tensor& grad_out,
                              const Tensor& log_sum_exp, const kernels::AttentionInputs& inputs) {
  const Tiles tiles(inputs);
  const Tensor key_totals = tiles.new_totals(inputs.key);
  const Tensor value_totals = tiles.new_totals(inputs.value);
  tiles.for_each([&](const AttentionTile& tile) {
    const Tensor queries = tiles.rows_of(inputs.query, tile);
    const Tensor grad_rows = tiles.rows_of(grad_out, tile);
    const Tensor scores = tiles.dot_products(queries, tiles.keys(tile), tile);
    const Tensor grad_weights = tiles.dot_products(grad_rows, tiles.values(tile), tile);
    const Tensor weights = tiles.factor_from(scores, tile);
    const Tensor grad_scores = tiles.factor_from(grad_weights, tile);
    weigh_tile_backward(weights, grad_scores, scores, grad_weights, log_sum_exp, inputs, tile);
    multiply(value_totals.narrow(1, tile.first_key, tile.keys), weights.transpose(1, 2), grad_rows,
             Existing::Add);
    multiply(key_totals.narrow(1, tile.first_key, tile.keys), grad_scores.transpose(1, 2), queries,
             Existing::Add);
    tiles.store_product(grads.query, tile, grad_scores, tiles.keys(tile));
  });
  grads.key.copy_(key_totals.view(grads.key.sizes()));
  grads.value.copy_(value_totals.view(grads.value.sizes()));
}

}  // namespace ramet::cuda
