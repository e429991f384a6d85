#include <ramet/core/check.h>
#include <ramet/core/cpu/runtime/parallel.h>
#include <ramet/core/threads.h>
#include <ramet/data/text.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/cache.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/files/walk.h>
#include <ramet/io/text/text.h>

#include <utility>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestPiece = size_t{16} << 20;

/// Calls `visit<T>()` with the narrowest type that holds the ids.
template <class Visit>
auto with_id_type(int64_t vocab_size, const Visit& visit) {
  if (vocab_size <= 1 << 8) return visit.template operator()<uint8_t>();
  if (vocab_size <= 1 << 16) return visit.template operator()<uint16_t>();
  return visit.template operator()<uint32_t>();
}

/// The last place where a word seems to start, or 0. Most tokenizers start one at a space after a letter.
/// Text without spaces has to do with the end of a line.
size_t last_word_boundary(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_visible = [](unsigned char c) { return c > ' '; };
  size_t line_start = 0;
  for (size_t at = text.size(); at-- > 2;) {
    if (text[at] == ' ' && is_letter(text[at - 1])) return at;
    if (line_start == 0 && text[at - 1] == '\n' && is_visible(text[at]) && is_visible(text[at - 2])) {
      line_start = at;
    }
  }
  return line_start;
}

/// A late place where the text can be cut without changing its tokens, or 0. Each place is tried on the text
/// around it, since a tokenizer may have any pattern.
size_t last_safe_cut(std::string_view text, const TokenizerParts& tokenizer) {
  if (tokenizer.revision == 1) return last_word_boundary(text);
  constexpr size_t kAround = 256;
  constexpr int kTries = 8;
  const auto character_start = [&](size_t at) {
    while (at > 0 && at < text.size() && (text[at] & 0xC0) == 0x80) --at;
    return at;
  };
  size_t cut = text.size() - std::min(text.size(), kAround);
  for (int tries = 0; tries < kTries; ++tries) {
    cut = last_word_boundary(text.substr(0, cut));
    if (cut == 0) break;
    const size_t first = character_start(cut - std::min(cut, kAround));
    const size_t end = character_start(cut + kAround);
    TokenIds apart = tokenizer.encode(text.substr(first, cut - first));
    const TokenIds rest = tokenizer.encode(text.substr(cut, end - cut), /*continues=*/true);
    apart.insert(apart.end(), rest.begin(), rest.end());
    if (apart == tokenizer.encode(text.substr(first, end - first))) return cut;
  }
  return 0;
}

/// Tokenises a few pieces at a time on the CPU's threads, so memory does not grow with the text.
class TokenWriter {
 public:
  TokenWriter(const Tokenizer& tokenizer, const io::Append& append)
      : tokenizer_(TokenizerParts::of(tokenizer)), append_(append) {}

  void add_file(const fs::path& path, const std::string& encoding) {
    const io::InputFile file = io::unpacked(io::InputFile(path));
    io::TextDecoder decoder(file.bytes(), path.string(), encoding);
    std::string text;
    bool starts_file = true;
    for (size_t searched = 0; decoder.read(text); searched = text.size()) {
      if (!tokenizer_.is_bytes() && text.size() <= kLongestPiece) {
        const size_t from = tokenizer_.revision == 1 ? 0 : searched;
        const size_t cut = last_safe_cut(std::string_view(text).substr(from), tokenizer_);
        if (cut == 0) continue;
        add({.text = text.substr(0, from + cut), .starts_file = std::exchange(starts_file, false)});
        text.erase(0, from + cut);
      } else {
        add({.text = std::exchange(text, {}), .starts_file = std::exchange(starts_file, false)});
      }
    }
    add({.text = std::move(text), .starts_file = starts_file, .ends_file = true});
  }

  void flush() {
    cpu::parallel_for_each(kCPU, std::ssize(pieces_), cpu::kMinTaskCost, [&](int64_t i) {
      Piece& piece = pieces_[i];
      piece.ids = tokenizer_.encode(std::exchange(piece.text, {}), /*continues=*/!piece.starts_file);
    });
    for (const Piece& piece : pieces_) write(piece);
    pieces_.clear();
  }

 private:
  struct Piece {
    std::string text;
    bool starts_file;
    bool ends_file = false;
    TokenIds ids = {};
  };

  void add(Piece piece) {
    if (std::ssize(pieces_) >= get_num_threads()) flush();
    pieces_.push_back(std::move(piece));
  }

  void write(const Piece& piece) {
    if (piece.starts_file) {
      if (separator_ && !tokenizer_.starts_with(piece.ids, *separator_)) store(TokenIds(1, *separator_));
      store(tokenizer_.missing_prefix(piece.ids));
    }
    store(piece.ids);
    if (!piece.ends_file) return;
    store(tokenizer_.missing_suffix(piece.ids));
    separator_ = tokenizer_.end_of_text;
    if (separator_ && tokenizer_.ends_with(piece.ids, *separator_)) separator_.reset();
  }

  void store(std::span<const int32_t> ids) const {
    constexpr size_t kAtOnce = 1 << 20;
    with_id_type(std::ssize(tokenizer_.tokens), [&]<class Id>() {
      for (size_t done = 0; done < ids.size(); done += kAtOnce) {
        const std::vector<Id> narrow(ids.begin() + done, ids.begin() + std::min(ids.size(), done + kAtOnce));
        append_({reinterpret_cast<const char*>(narrow.data()), narrow.size() * sizeof(Id)});
      }
    });
  }

  const TokenizerParts& tokenizer_;
  const io::Append& append_;
  std::vector<Piece> pieces_;
  /// What is due between the last file and another.
  std::optional<int32_t> separator_;
};

std::vector<std::string> files_of(const fs::path& path) {
  std::error_code error;
  // A pipe would be empty on the second reading.
  if (fs::is_fifo(path, error))
    fail<InputError>("{}: this is a pipe; save the text in a file", path.string());
  if (!fs::is_directory(path, error)) return {path.string()};
  std::vector<std::string> files;
  io::walk_files(path, [&](const std::string& name) { files.push_back((path / name).string()); });
  if (files.empty()) fail<InputError>("{}: the folder holds no files", path.string());
  return files;
}

}  // namespace

Corpus::Corpus(const fs::path& path, const Tokenizer& tokenizer) : Corpus(path, tokenizer, {}) {}

Corpus::Corpus(const fs::path& path, const Tokenizer& tokenizer, const std::string& encoding)
    : vocab_size_(tokenizer.vocab_size()) {
  const std::vector<std::string> files = files_of(path);
  io::Checksum key;
  key.update(io::checksum(tokenizer.json()));
  for (const std::string& file : files) key.update(io::file_checksum(file));
  if (!encoding.empty()) key.update(" in " + encoding);

  const io::CacheEntry entry = io::cached(fmt::format("tokens-v{}-{}", tokenizer.revision(), key.str()),
                                          [&](const io::Append& append) {
                                            TokenWriter writer(tokenizer, append);
                                            for (const std::string& file : files)
                                              writer.add_file(file, encoding);
                                            writer.flush();
                                          });
  stored_ = {entry.owner, std::data(entry.bytes)};
  checksum_ = entry.checksum;
  stored_ids_ = range_.count =
      entry.bytes.size() / with_id_type(vocab_size_, []<class Id>() { return sizeof(Id); });
}

Corpus Corpus::slice(Range ids) const {
  RAMET_CHECK(ids.fits_in(size()), "Corpus: {} ids from {} on do not fit in {}", ids.count, ids.first,
              size());
  Corpus part = *this;
  part.range_ = {range_.first + ids.first, ids.count};
  return part;
}

Corpus Corpus::whole() const {
  Corpus all = *this;
  all.range_ = {0, stored_ids_};
  return all;
}

void Corpus::copy(Range ids, int64_t* destination) const {
  RAMET_CHECK(ids.fits_in(size()), "Corpus: {} ids from {} on do not fit in {}", ids.count, ids.first,
              size());
  with_id_type(vocab_size_, [&]<class Id>() {
    const Id* const first = reinterpret_cast<const Id*>(stored_.get()) + range_.first + ids.first;
    io::read_unchanged(first, [&] { std::copy_n(first, ids.count, destination); });
  });
}

std::string Corpus::fingerprint() const {
  return io::checksum(fmt::format("{} {} {}", checksum_, range_.first, range_.count));
}

}  // namespace ramet::data
