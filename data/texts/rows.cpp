#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/texts/rows.h>
#include <ramet/io/text/csv_parts.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {
namespace {

using jinja::Value;

constexpr size_t kMostKeys = 1000;

bool is_json_lines(std::string_view bytes, std::string_view name) {
  return name.ends_with(".jsonl") || name.ends_with(".ndjson") || name.ends_with(".json") ||
         bytes.starts_with("{\"");
}

class JsonTable {
 public:
  JsonTable(const std::string& name, const std::vector<std::string>& texts) : name_(name) {
    std::ranges::transform(texts, std::back_inserter(texts_), io::loose_key);
  }

  io::Table part(const JsonLines& lines) {
    std::vector<Value> objects(lines.size());
    lines.for_each([&](size_t index, const Value& object) { objects[index] = object; });
    if (columns_.empty()) find_columns(objects);
    io::Table table({.name = name_}, columns_);
    std::vector<std::string> cells(columns_.size());
    for (size_t index = 0; index < objects.size(); ++index) {
      const auto line = static_cast<int64_t>(lines.number(index));
      for (size_t column = 0; column < cells.size(); ++column)
        cells[column] = cell_of(objects[index].find_name(columns_[column]), column, line);
      table.add_row(line, cells);
    }
    return table;
  }

 private:
  void find_columns(const std::vector<Value>& objects) {
    for (const Value& object : objects) {
      for (const auto& [key, value] : object.members()) {
        if (std::ranges::count(columns_, key.string()) > 0) continue;
        if (columns_.size() == kMostKeys)
          fail<InputError>("{}: the lines have more than {} different keys, which is the limit", name_,
                           kMostKeys);
        const std::string& column = columns_.emplace_back(key.string());
        is_text_.push_back(std::ranges::count(texts_, io::loose_key(column)) > 0);
      }
    }
    if (columns_.empty()) fail<InputError>("{}: the lines have no keys", name_);
  }

  std::string cell_of(const Value* value, size_t column, int64_t line) const {
    if (value == nullptr || value->is_none()) return {};
    if (value->is_string())
      return std::string(is_text_[column] ? value->string() : io::trim(value->string()));
    if (is_text_[column] && !value->is_number()) {
      fail<InputError>("{}: line {}, column {}: expected a text, found {}", name_, line,
                       in_quotes(columns_[column]), value->description());
    }
    return std::string(to_json(*value).view());
  }

  const std::string& name_;
  std::vector<std::string> texts_;  ///< As `loose_key` spells them.
  std::vector<std::string> columns_;
  std::vector<bool> is_text_;
};

}  // namespace

void read_rows(std::string_view bytes, const std::string& name, const io::CsvOptions& form,
               const std::vector<std::string>& texts, const std::function<void(const io::Table&)>& take) {
  if (!is_json_lines(bytes, name)) return io::parse_csv_in_parts(bytes, name, form, take);
  JsonTable table(name, texts);
  bool has_rows = false;
  JsonLines::in_parts(bytes, name, form.encoding, [&](const JsonLines& lines) {
    has_rows |= lines.size() > 0;
    if (lines.size() > 0) take(table.part(lines));
  });
  if (!has_rows) fail<InputError>("{}: the file is empty", name);
}

}  // namespace ramet::data
