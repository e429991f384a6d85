#pragma once

// The texts of a file's rows as tokens. Those lie in a mapped file, so the heap holds a few bytes for each
// row.

#include <ramet/data/table/label_columns.h>
#include <ramet/data/texts/framing.h>
#include <ramet/io/files/cache.h>

namespace ramet::data {

struct TextRowOptions {
  enum class OnEmpty : uint8_t { Refuse, LeaveOut, Keep };

  Framing framing;
  std::vector<std::string> texts = {};
  /// If set, it picks the `texts` by a first part of the file.
  std::function<std::vector<std::string>(const io::Table&)> choose_texts = {};
  /// Whether each text is a sequence of its own. Otherwise two make a pair.
  bool apart = false;
  std::vector<std::string> target = {};
  io::CsvOptions form = {};
  std::optional<char> decimal = {};
  OnEmpty on_empty = OnEmpty::Refuse;
  /// If set, it sees each part of the file, with all its columns.
  std::function<void(const io::Table&)> on_part = {};
};

struct TextRows {
  using Tokens = std::span<const FramedText::Token>;

  /// For each row, the hash of its texts, and then the size and the tokens of each sequence.
  io::CacheEntry stored = {};
  /// Of each row within that.
  std::vector<size_t> offsets = {};
  /// Where each row starts in the file.
  std::vector<int64_t> lines = {};
  /// The sequences of a row.
  int64_t sequences = 1;
  int64_t longest = 0;
  bool has_types = false;
  /// The same rows with only the columns of the target, if there is one.
  std::optional<LabelColumns> labels = {};

  uint64_t hash(int64_t row) const;
  Tokens tokens(int64_t row, int64_t sequence) const;
};

/// `bytes` are those of a table's file, which messages call `name`.
TextRows read_text_rows(std::string_view bytes, const std::string& name, const TextRowOptions& options,
                        std::vector<std::string>& warnings);

/// Rows that have something in common, for one warning about them all.
class RowTally {
 public:
  void add(int64_t line);
  int64_t count() const { return count_; }
  /// "line 7", or "lines 7, 9, 12 and 40 more".
  std::string lines(const io::Table::Source& source) const;

 private:
  int64_t count_ = 0;
  std::vector<int64_t> first_;
};

}  // namespace ramet::data
