#pragma once

#include <ramet/data/dataset.h>
#include <ramet/data/tokenizer.h>

namespace ramet::data {

/// The ids of some text, mapped from a cache file, so they may exceed memory.
class Corpus {
 public:
  /// Reads a text file, or all files under a folder in the order of their names, with the tokenizer's
  /// `end_of_text` between them, unless the text has it there. Text that the cache knows is not tokenised
  /// again.
  Corpus(const std::filesystem::path& path, const Tokenizer& tokenizer);
  /// `encoding` is a name for iconv. If it is empty, each file is in UTF-8, UTF-16 or Windows-1252.
  Corpus(const std::filesystem::path& path, const Tokenizer& tokenizer, const std::string& encoding);

  int64_t size() const { return range_.count; }
  int64_t vocab_size() const { return vocab_size_; }
  /// A view of some of the ids.
  Corpus slice(Range ids) const;
  /// All the text of which this is a view.
  Corpus whole() const;
  void copy(Range ids, int64_t* destination) const;
  std::string fingerprint() const;

 private:
  std::shared_ptr<const char> stored_;
  std::string checksum_;
  int64_t vocab_size_;
  int64_t stored_ids_ = 0;
  Range range_;
};

struct TextOptions {
  int64_t context = 256;
  /// In training, moves each window on by a random part of its length, so that no two epochs cut alike.
  bool shift_windows = true;
};

/// Consecutive windows of `context` ids. Each position's target is the id after it.
DatasetPtr text_dataset(const Corpus& corpus, const TextOptions& options = {});

}  // namespace ramet::data
