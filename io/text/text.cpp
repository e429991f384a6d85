#include <iconv.h>
#include <ramet/core/check.h>
#include <ramet/io/files/gzip.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::io {

namespace {

constexpr size_t kPieceSize = size_t{1} << 20;
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

bool has_utf16_mark(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

}  // namespace

TextDecoder::TextDecoder(std::string_view bytes, std::string name)
    : unread_(bytes), name_(std::move(name)), encoding_(find_encoding()) {
  unread_.remove_prefix(bytes.starts_with(kUtf8Mark) ? kUtf8Mark.size() : has_utf16_mark(bytes) ? 2 : 0);
  iconv_t converter = iconv_open("UTF-8", encoding_);
  RAMET_CHECK(reinterpret_cast<intptr_t>(converter) != -1, "{}: this system cannot read {}", name_,
              encoding_);
  converter_ = std::shared_ptr<void>(converter, iconv_close);
}

const char* TextDecoder::find_encoding() const {
  const std::string_view bytes = unread_;
  if (is_gzip(bytes)) reject("it is compressed with gzip; unpack it first");
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0")) {
    reject("it is a zip archive or an Office document; unpack it, or save it as CSV or text");
  }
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

/// Stops before bytes that are not in the encoding.
std::string TextDecoder::convert_piece() {
  size_t in_left = std::min(unread_.size(), kPieceSize);
  if (encoding_ == std::string_view("UTF-8")) {
    const std::string_view piece = unread_.substr(0, valid_utf8_size(unread_.substr(0, in_left)));
    unread_.remove_prefix(piece.size());
    return std::string(piece);
  }
  std::string piece(3 * in_left, '\0');
  char* in = const_cast<char*>(unread_.data());
  char* out = piece.data();
  size_t out_left = piece.size();
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  unread_.remove_prefix(in - unread_.data());
  piece.resize(piece.size() - out_left);
  return piece;
}

bool TextDecoder::read(std::string& text) {
  if (unread_.empty()) return false;
  const std::string piece = convert_piece();
  if (piece.empty()) reject(fmt::format("line {} has bytes that are not {}", line_, encoding_));
  for (const char byte : piece) {
    if (byte == '\0') reject(fmt::format("line {} has a zero byte", line_));
    const bool ends_line = byte == '\r' || (byte == '\n' && !after_return_);
    if (ends_line) ++line_;
    if (ends_line || byte != '\n') text += ends_line ? '\n' : byte;
    after_return_ = byte == '\r';
  }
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
  fail<InputError>("{}: not a text file in UTF-8, UTF-16 or Windows-1252: {}", name_, reason);
}

}  // namespace ramet::io
