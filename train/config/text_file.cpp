#include <iconv.h>
#include <ramet/core/check.h>
#include <ramet/io/files.h>
#include <ramet/train/config/text_file.h>

#include <optional>

namespace ramet::train {
namespace {

/// Nothing if the bytes are not in that encoding.
std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text(3 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::optional<std::string> decode(const std::string& bytes) {
  // Without a byte-order mark, UTF-16 shows in the zero byte of the first character, which is ASCII.
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[1] == 0)) return to_utf8(bytes, "UTF-16LE");
  if (bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0)) return to_utf8(bytes, "UTF-16BE");
  if (std::optional<std::string> text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "WINDOWS-1252");
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path) {
  std::optional<std::string> text = decode(io::read_file(path));
  if (!text || text->find('\0') != std::string::npos) {
    fail<InputError>("{}: not a text file in UTF-8, UTF-16 or Windows-1252", path.string());
  }
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  for (size_t i = 0; i < text->size(); ++i) {
    if ((*text)[i] == '\r' && (*text)[i + 1] != '\n') (*text)[i] = '\n';
  }
  std::erase(*text, '\r');
  return *text;
}

}  // namespace ramet::train
