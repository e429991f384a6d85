#include <ramet/core/check.h>
#include <ramet/core/cpu/parallel.h>
#include <ramet/core/threads.h>
#include <ramet/data/text.h>
#include <ramet/io/cache.h>
#include <ramet/io/checksum.h>
#include <ramet/io/input_file.h>
#include <ramet/io/text.h>
#include <ramet/io/walk.h>

namespace ramet::data {

namespace {

namespace fs = std::filesystem;

/// Part of each cache entry's name. Raise it when the same text would give other ids.
constexpr int kCacheVersion = 1;
constexpr size_t kLongestPiece = size_t{16} << 20;

/// Calls `visit<T>()` with the narrowest type that holds the ids.
template <class Visit>
auto with_id_type(int64_t vocab_size, const Visit& visit) {
  if (vocab_size <= 1 << 8) return visit.template operator()<uint8_t>();
  if (vocab_size <= 1 << 16) return visit.template operator()<uint16_t>();
  return visit.template operator()<uint32_t>();
}

/// The last place where the text can be cut without changing its tokens, or 0. Tokenizers start a word at a
/// space after a letter. Text without spaces has to do with the end of a line.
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

/// Tokenises a few pieces at a time on the CPU's threads, so memory does not grow with the text.
class TokenWriter {
 public:
  TokenWriter(const Tokenizer& tokenizer, const io::Append& append)
      : tokenizer_(tokenizer), append_(append) {}

  void add_ids(const std::vector<int64_t>& ids) { pieces_.back().after += stored(ids); }

  void add_file(const fs::path& path) {
    add_ids(tokenizer_.prefix());
    const io::InputFile file(path);
    io::TextDecoder decoder(file.bytes(), path.string());
    std::string text;
    while (decoder.read(text)) {
      const bool anywhere = tokenizer_.json().empty() || text.size() > kLongestPiece;
      const size_t cut = anywhere ? text.size() : last_word_boundary(text);
      add_text(text.substr(0, cut));
      text.erase(0, cut);
    }
    add_text(std::move(text));
    add_ids(tokenizer_.suffix());
  }

  void flush() {
    cpu::parallel_for_each(kCPU, std::ssize(pieces_), cpu::kMinTaskCost, [&](int64_t i) {
      Piece& piece = pieces_[i];
      piece.after.insert(0, stored(tokenizer_.encode(piece.text, /*add_special_tokens=*/false)));
    });
    for (const Piece& piece : pieces_) append_(piece.after);
    pieces_.clear();
  }

 private:
  struct Piece {
    std::string text = {};
    std::string after = {};  ///< Stored ids that follow those of the text.
  };

  void add_text(std::string text) {
    if (std::ssize(pieces_) >= get_num_threads()) flush();
    pieces_.push_back({std::move(text)});
  }

  std::string stored(const std::vector<int64_t>& ids) const {
    return with_id_type(tokenizer_.vocab_size(), [&]<class Id>() {
      const std::vector<Id> narrow(ids.begin(), ids.end());
      const auto* bytes = reinterpret_cast<const char*>(narrow.data());
      return std::string(bytes, bytes + narrow.size() * sizeof(Id));
    });
  }

  const Tokenizer& tokenizer_;
  const io::Append& append_;
  std::vector<Piece> pieces_{1};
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

Corpus::Corpus(const fs::path& path, const Tokenizer& tokenizer) : vocab_size_(tokenizer.vocab_size()) {
  const std::vector<std::string> files = files_of(path);
  io::Checksum key;
  key.update(io::checksum(tokenizer.json()));
  for (const std::string& file : files) key.update(io::file_checksum(file));

  const io::CacheEntry entry =
      io::cached(fmt::format("tokens-v{}-{}", kCacheVersion, key.str()), [&](const io::Append& append) {
        TokenWriter writer(tokenizer, append);
        for (const std::string& file : files) {
          if (&file != files.data() && tokenizer.end_of_text()) writer.add_ids({*tokenizer.end_of_text()});
          writer.add_file(file);
        }
        writer.flush();
      });
  stored_ = {entry.owner, std::data(entry.bytes)};
  checksum_ = entry.checksum;
  range_.count = entry.bytes.size() / with_id_type(vocab_size_, []<class Id>() { return sizeof(Id); });
}

Corpus Corpus::slice(Range ids) const {
  RAMET_CHECK(ids.fits_in(size()), "Corpus: {} ids from {} on do not fit in {}", ids.count, ids.first,
              size());
  Corpus part = *this;
  part.range_ = {range_.first + ids.first, ids.count};
  return part;
}

void Corpus::copy(Range ids, int64_t* destination) const {
  RAMET_CHECK(ids.fits_in(size()), "Corpus: {} ids from {} on do not fit in {}", ids.count, ids.first,
              size());
  with_id_type(vocab_size_, [&]<class Id>() {
    std::copy_n(reinterpret_cast<const Id*>(stored_.get()) + range_.first + ids.first, ids.count,
                destination);
  });
}

std::string Corpus::fingerprint() const {
  return io::checksum(fmt::format("{} {} {}", checksum_, range_.first, range_.count));
}

}  // namespace ramet::data
