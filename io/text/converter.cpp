#include <iconv.h>
#include <ramet/core/check.h>
#include <ramet/io/text/converter.h>

#include <algorithm>

namespace ramet::io {

Converter::Converter(const std::string& encoding) {
  if (encoding.find('/') != std::string::npos) {
    fail<InputError>(
        "{:?}: give the encoding's name alone; a suffix such as //IGNORE or //TRANSLIT would lose characters",
        encoding);
  }
  // iconv takes an empty name for the locale's encoding, and ends a name at a zero byte.
  if (!encoding.empty() && encoding.find('\0') == std::string::npos) {
    iconv_t descriptor = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(descriptor) != -1)
      descriptor_ = std::shared_ptr<void>(descriptor, iconv_close);
  }
  if (!descriptor_) {
    fail<InputError>("iconv knows no encoding {:?}; its names are like UTF-8, CP932, GB18030 and ISO-8859-2",
                     encoding);
  }
}

std::string Converter::convert(std::string_view& unread, size_t limit) {
  if (is_stopped_) return {};
  // Some encodings hold a letter back until they see whether an accent follows.
  constexpr size_t kHeldBack = 32;
  size_t in_left = std::min(unread.size(), limit);
  // Where the text grows by more than this, iconv stops early and the next call goes on.
  size_t out_left = 3 * in_left + kHeldBack;
  std::string text(out_left + kHeldBack, '\0');
  char* in = const_cast<char*>(unread.data());
  char* out = text.data();
  const auto inexact = static_cast<ptrdiff_t>(iconv(descriptor_.get(), &in, &in_left, &out, &out_left));
  // GNU's iconv replaces a number of UCS-4 that is no character, and only counts it.
  if (const size_t at = inexact > 0 ? text.find("\uFFFD") : std::string::npos; at != std::string::npos) {
    is_stopped_ = true;
    return text.substr(0, at);
  }
  unread.remove_prefix(in - unread.data());
  if (unread.empty()) {
    out_left += kHeldBack;
    iconv(descriptor_.get(), nullptr, nullptr, &out, &out_left);
  }
  text.resize(out - text.data());
  return text;
}

std::optional<std::string> meaning_in(const std::string& encoding, std::string_view bytes) {
  std::string text = Converter(encoding).convert(bytes, bytes.size());
  return bytes.empty() ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace ramet::io
