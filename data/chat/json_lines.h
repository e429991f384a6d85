#pragma once

#include <ramet/data/jinja/value.h>

#include <filesystem>

namespace ramet::data {

/// Reads JSON as Python does: objects keep their order, and integers all their digits.
jinja::Value parse_json(std::string_view text);
/// The object on a line of a JSON Lines file.
jinja::Value parse_json_line(std::string_view line);

/// The lines of a file that are not blank.
class JsonLines {
 public:
  /// `encoding` is a name for iconv, or empty. The file may be compressed, or be Parquet with a row for a
  /// line.
  JsonLines(const std::filesystem::path& file, const std::string& encoding);
  /// Hands the lines of a file with these `bytes` to `take`, a megabyte or so at a time.
  static void in_parts(std::string_view bytes, const std::string& name, const std::string& encoding,
                       const std::function<void(const JsonLines&)>& take);
  JsonLines(const JsonLines&) = delete;
  JsonLines& operator=(const JsonLines&) = delete;

  size_t size() const { return lines_.size(); }
  /// In the file, from 1.
  size_t number(size_t index) const { return lines_[index].first; }
  /// Calls `read` with each line's index and object, on several threads. Of the lines that give an
  /// `InputError`, the first is named.
  void for_each(const std::function<void(size_t, const jinja::Value&)>& read) const;

 private:
  JsonLines(std::string name, std::string text, const std::string& encoding, size_t first_number);

  std::string name_;
  std::string text_;
  std::vector<std::pair<size_t, std::string_view>> lines_;
};

}  // namespace ramet::data
