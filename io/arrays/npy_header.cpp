#include <ramet/io/arrays/npy_header.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace ramet::io {

namespace {

class HeaderParser {
 public:
  HeaderParser(const InputFile& file, std::string_view text) : file_(file), text_(text), rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string_view> keys;
    list("{", "}", [&] {
      const std::string_view key = string();
      if (!keys.insert(key).second) malformed("a key that is not repeated");
      expect(":");
      if (key == "descr") {
        header.descr = descr();
      } else if (key == "fortran_order") {
        header.fortran_order = boolean();
      } else if (key == "shape") {
        list("(", ")", [&] { header.shape.push_back(size()); });
      } else {
        malformed("no key but descr, fortran_order and shape");
      }
    });
    if (keys.size() != 3) malformed("the keys descr, fortran_order and shape");
    return header;
  }

 private:
  [[noreturn]] void malformed(std::string_view expected) const {
    file_.reject("the NPY header is malformed: expected {} at its byte {}", expected,
                 text_.size() - rest_.size());
  }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(fmt::format("\"{}\"", token));
  }

  /// Items between brackets, with commas between them and perhaps after the last.
  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (accept(close)) return;
      expect(",");
    }
  }

  std::string_view string() {
    const char quote = accept("\"") ? '"' : '\'';
    if (quote == '\'') expect("'");
    const size_t end = rest_.find(quote);
    if (end == std::string_view::npos) malformed("a closing quote");
    const std::string_view value = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return value;
  }

  std::string_view descr() {
    if (accept("[")) {
      file_.reject(
          "the array has named fields; save a plain one, such as the result of "
          "numpy.lib.recfunctions.structured_to_unstructured");
    }
    return string();
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  uint64_t size() {
    skip_space();
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) malformed("a size");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked its long integers.
    return value;
  }

  const InputFile& file_;
  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

NpyHeader parse_npy_header(const InputFile& file, std::string_view text) {
  return HeaderParser(file, text).parse();
}

}  // namespace ramet::io
