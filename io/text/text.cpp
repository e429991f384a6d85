#include <ramet/core/check.h>
#include <ramet/io/text/other_formats.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>

#include <utility>

namespace ramet::io {

namespace {

constexpr size_t kPieceSize = size_t{1} << 20;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

struct Mark {
  std::string_view bytes;
  std::string_view encoding;
};
/// That of UTF-32LE starts with that of UTF-16LE, and so comes first.
constexpr Mark kMarks[] = {{kUtf8Mark, "UTF-8"},
                           {{"\xFF\xFE\0\0", 4}, "UTF-32LE"},
                           {{"\0\0\xFE\xFF", 4}, "UTF-32BE"},
                           {"\xFF\xFE", "UTF-16LE"},
                           {"\xFE\xFF", "UTF-16BE"}};

}  // namespace

TextDecoder::TextDecoder(std::string_view bytes, std::string name) : TextDecoder(bytes, std::move(name), {}) {
  has_option_ = false;
}

TextDecoder::TextDecoder(std::string_view bytes, std::string name, const std::string& stated)
    : unread_(bytes),
      name_(std::move(name)),
      is_stated_(!stated.empty()),
      encoding_(is_stated_ ? stated : find_encoding()),
      converter_(encoding_) {
  reject_other_formats(bytes, name_);
  if (is_stated_) check_mark();
}

const char* TextDecoder::find_encoding() const {
  const std::string_view bytes = unread_;
  // Without a byte-order mark, UTF-16 shows in the zero byte of the first character, which is ASCII.
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0)) return "UTF-16BE";

  // Windows-1252 seldom looks like UTF-8 by chance. So a file that mostly does is damaged UTF-8, and reading
  // it as anything else would garble every accent.
  int64_t balance = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (static_cast<uint8_t>(bytes[at]) < 0x80) continue;
    const Utf8Character next = first_character(bytes.substr(at));
    balance += next.status == Utf8Character::Status::Whole ? 1 : -1;
    at += next.size - 1;
  }
  return balance >= 0 || bytes.starts_with(kUtf8Mark) ? "UTF-8" : "Windows-1252";
}

/// Most encodings would read another's mark as letters, and garble what follows without an error.
void TextDecoder::check_mark() const {
  for (const Mark& mark : kMarks) {
    if (!unread_.starts_with(mark.bytes)) continue;
    const std::optional<std::string> meaning = meaning_in(encoding_, mark.bytes);
    if (meaning == "" || meaning == kUtf8Mark) return;
    reject(fmt::format("it starts with the byte-order mark of {0}; set the option \"encoding\" to {0}",
                       mark.encoding));
  }
  // An encoding that takes its byte order from a mark would have to assume one.
  for (const Mark& mark : kMarks) {
    if (unread_.empty() || meaning_in(encoding_, mark.bytes) != "") continue;
    reject(
        fmt::format("it has no byte-order mark, so the option \"encoding\" must give the order, as {} does",
                    mark.encoding));
  }
}

/// Stops before bytes that are not in the encoding.
std::string TextDecoder::convert_piece() {
  if (encoding_ != "UTF-8") return converter_.convert(unread_, kPieceSize);
  const std::string_view piece = unread_.substr(0, valid_utf8_size(unread_.substr(0, kPieceSize)));
  unread_.remove_prefix(piece.size());
  return std::string(piece);
}

bool TextDecoder::read(std::string& text) {
  if (unread_.empty()) return false;
  const size_t before = unread_.size();
  const std::string converted = convert_piece();
  // The C library's iconv passes on numbers beyond Unicode.
  std::string_view piece(converted.data(), is_stated_ ? valid_utf8_size(converted) : converted.size());
  const bool is_damaged = piece.size() < converted.size() || (piece.empty() && unread_.size() == before);
  if (!piece.empty() && std::exchange(at_start_, false) && piece.starts_with(kUtf8Mark))
    piece.remove_prefix(kUtf8Mark.size());
  for (const char byte : piece) {
    if (byte == '\0') reject_line("a zero byte");
    const bool ends_line = byte == '\r' || (byte == '\n' && !after_return_);
    if (ends_line) ++line_;
    if (ends_line || byte != '\n') text += ends_line ? '\n' : byte;
    after_return_ = byte == '\r';
  }
  if (is_damaged) reject_line("bytes that are not " + encoding_);
  return true;
}

std::string TextDecoder::read_all() {
  std::string text;
  text.reserve(unread_.size());
  while (read(text)) {
  }
  return text;
}

void TextDecoder::reject(std::string_view reason) const {
  fail<InputError>("{}: not a text file in {}: {}", name_,
                   is_stated_ ? encoding_ : "UTF-8, UTF-16 or Windows-1252", reason);
}

void TextDecoder::reject_line(std::string_view content) const {
  reject(fmt::format("line {} has {}{}", line_, content,
                     has_option_ ? "; the option \"encoding\" can name another encoding" : ""));
}

}  // namespace ramet::io
