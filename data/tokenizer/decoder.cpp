#include <fmt/format.h>
#include <ramet/data/tokenizer/decoder.h>
#include <ramet/io/text/unicode.h>

#include <charconv>

namespace ramet::data {

namespace {

/// The first character of a state. The bytes of the open run follow it.
enum Progress : char { AtStart, AfterEmptyToken, InText };

std::string with_replacements(std::string text, const Decoder& decoder, bool is_first, bool is_from_bytes) {
  if (const auto& prefix = decoder.continuing_prefix; prefix && !is_first)
    text = text.starts_with(*prefix) ? text.substr(prefix->size()) : ' ' + text;
  for (const Decoder::Replacement& step : decoder.replacements) {
    if (is_from_bytes && !step.sees_bytes) continue;
    std::string result;
    size_t done = 0;
    for (size_t at = text.find(step.from); at != std::string::npos; at = text.find(step.from, done)) {
      result.append(text, done, at - done).append(is_first && step.drops_in_first ? "" : step.to);
      done = at + step.from.size();
    }
    text = result.append(text, done);
  }
  return text;
}

std::string emit(std::string text, const Decoder& decoder, char& progress, bool is_from_bytes) {
  text = with_replacements(std::move(text), decoder, progress == AtStart, is_from_bytes);
  if (progress == InText) return text;
  progress = text.empty() ? AfterEmptyToken : InText;
  if (text.starts_with(decoder.stripped)) text.erase(0, decoder.stripped.size());
  return text;
}

}  // namespace

std::string byte_token(int byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> byte_of_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::string Decoder::bytes_of(std::string_view token) const {
  if (const std::optional<char> byte = byte_of_token(token); byte && byte_fallback) return {*byte};
  return with_replacements(std::string(token), *this, /*is_first=*/false, /*is_from_bytes=*/false);
}

std::string Decoder::push(std::string_view token, std::string& state) const {
  if (state.empty()) state.push_back(AtStart);
  if (const auto changed = normalized.find(token); changed != normalized.end()) token = changed->second;
  if (const std::optional<char> byte = byte_of_token(token); byte && byte_fallback) {
    state += *byte;
    return {};
  }
  const std::string before = flush(state);
  return before + emit(std::string(token), *this, state[0], /*is_from_bytes=*/false);
}

std::string Decoder::flush(std::string& state) const {
  if (state.size() < 2) return {};
  std::string run = state.substr(1);
  state.resize(1);
  if (io::valid_utf8_size(run) < run.size()) run = io::to_valid_utf8(std::string(run.size(), '\xFF'));
  return emit(std::move(run), *this, state[0], /*is_from_bytes=*/true);
}

}  // namespace ramet::data
