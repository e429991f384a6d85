#pragma once

#include <ramet/core/packed_samples.h>

namespace ramet::models {

/// How the tokens of a text become one vector. The modes are those of sentence-transformers.
enum class Pooling : uint8_t { Cls, Max, Mean, MeanSqrtLength, WeightedMean, LastToken };

/// The tokens of N texts, either in padded rows or packed into one. An encoder's features are [N, T, F] for
/// the first and [1, tokens, F] for the second, and this class does all that differs between the two.
class TextBatch {
 public:
  /// All are int64 [N, T], and `types` may be undefined. It reads no value, so it can be traced.
  static TextBatch padded(const Tensor& ids, const Tensor& mask, const Tensor& types);
  /// Reads them, and puts the real tokens on `device`. Each row of `mask` is ones and then zeros, and there
  /// is a row at least. Dropout draws as for rows of `width`, so that it does not depend on T.
  static TextBatch packed(const Tensor& ids, const Tensor& mask, const Tensor& types, int64_t width,
                          Device device);

  const Tensor& ids() const { return ids_; }
  /// Undefined where all are 0.
  const Tensor& types() const { return types_; }
  /// [T] or [tokens], from 0.
  const Tensor& positions() const { return positions_; }
  /// Shaped like `ids`. They start at 1 and pass over each `id`, which gets 0.
  Tensor positions_without(int64_t id) const;

  /// For a `PackedSamples::Guard` around the layers; null for padded rows.
  const PackedSamples* samples() const { return samples_ ? &*samples_ : nullptr; }
  /// `options`, with each text seeing only its own tokens.
  AttentionOptions kept_apart(AttentionOptions options) const;

  /// Only each text's first token of `features`.
  Tensor first_of(const Tensor& features) const;
  /// The `samples` for the layers that get only those.
  const PackedSamples* first_samples() const { return first_samples_ ? &*first_samples_ : nullptr; }

  /// [N, F]
  Tensor pool(const Tensor& features, Pooling mode) const;

 private:
  struct OnHost {
    std::vector<int64_t> ids;
    std::vector<int64_t> lengths;
  };

  TextBatch() = default;
  Tensor sum_of(const Tensor& features) const;
  Tensor largest_of(const Tensor& features) const;
  Tensor last_of(const Tensor& features) const;

  Tensor ids_;
  Tensor types_;
  Tensor positions_;
  /// int64 [N, 1]
  Tensor lengths_;
  /// bool [N, T], for padded rows.
  Tensor is_real_;
  std::optional<PackedSamples> samples_;
  std::optional<PackedSamples> first_samples_;
  std::shared_ptr<const OnHost> host_;
};

}  // namespace ramet::models
