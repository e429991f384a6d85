#pragma once

// Columns of free text as counts of words. ONNX cannot hash a text, so only the words of training count, and
// an exported graph looks them up. Any other word could only add noise to what the model has learnt.

#include <ramet/data/table.h>

#include <cmath>
#include <unordered_map>

namespace ramet::data {

/// The characters between words.
std::span<const std::string> word_separators();

/// The words that are in at least two training rows, the commonest first, in their commonest spelling. It has
/// no `words` if there are none.
ColumnEncoding fit_words(const io::Table& table, size_t column, std::span<const int64_t> train_rows,
                         int64_t most_buckets);

/// The bucket of each spelling that counts: a word as training had it, in lower case, in capitals, and with a
/// first capital.
std::unordered_map<std::string, int64_t> word_buckets(const ColumnEncoding& encoding);

/// The buckets of the words of each cell of a column.
class WordCounts {
 public:
  WordCounts(const io::Table& table, size_t column, const ColumnEncoding& encoding);

  int64_t buckets() const { return buckets_; }
  bool has_no_words() const { return found_.empty(); }
  /// Sorted, with one entry for each word.
  std::span<const int32_t> of_row(int64_t row) const {
    return std::span(found_).subspan(starts_[row], starts_[row + 1] - starts_[row]);
  }

  /// Gives each bucket that has words the root of its share of them, so that a row's inputs have length 1.
  template <class Real>
  void write(int64_t row, Real* inputs) const {
    const std::span<const int32_t> words = of_row(row);
    for (size_t start = 0, end = 0; start < words.size(); start = end) {
      while (end < words.size() && words[end] == words[start]) ++end;
      inputs[words[start]] = std::sqrt(static_cast<double>(end - start) / static_cast<double>(words.size()));
    }
  }

 private:
  int64_t buckets_;
  std::vector<int32_t> found_;
  std::vector<size_t> starts_{0};
};

}  // namespace ramet::data
