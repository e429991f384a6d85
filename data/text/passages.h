#pragma once

// Finds text by its content. Its windows cannot serve, since one more token at its start changes them all.

#include <ramet/data/key_counts.h>
#include <ramet/data/text.h>

namespace ramet::data {

/// The text of a `text_dataset`; null for any other.
const Corpus* corpus_of(const DatasetPtr& dataset);

/// The hashes of short passages from all over some text.
struct Passages {
  KeyCounts hashes = {};
  int64_t stride = 0;  ///< The tokens from the start of one to that of the next.

  static Passages of(const Corpus& text);
  Passages merged(const Passages& other) const;
  /// An estimate of the share of `text` that was also in the text of these.
  double share_of(const Corpus& text) const;
};

/// Identifies a stretch of text.
struct Stretch {
  int64_t tokens = 0;
  uint64_t hash = 0;

  static Stretch of(const Corpus& text);
  /// Its first place in `text`.
  std::optional<Corpus> find_in(const Corpus& text) const;
};

}  // namespace ramet::data
