#include <ramet/core/check.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/json_table.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {
namespace {

using jinja::Value;

constexpr size_t kMostKeys = 10'000;

class JsonTable {
 public:
  /// A key that a line lacks is a cell all the same, so the file's `size` bounds those.
  JsonTable(const std::string& name, size_t size, const io::CellRules& rules)
      : source_{.name = name, .format = io::Table::Format::JsonLines},
        rules_(rules),
        most_cells_(std::max(io::kAlwaysUnpacked, io::kHighestRatio * size) / sizeof(uint32_t)) {}

  io::Table part(const JsonLines& lines) {
    std::vector<Value> objects(lines.size());
    lines.for_each([&](size_t index, const Value& object) { objects[index] = object; });
    for (size_t index = 0; index < objects.size(); ++index) survey(objects[index], lines.number(index));
    if (columns_.empty()) fail<InputError>("{}: the lines have no keys", source_.name);
    rows_ += objects.size();
    if (rows_ * columns_.size() > most_cells_) {
      fail<InputError>("{}: {} lines with {} different keys make more cells than the limit of {}",
                       source_.name, rows_, columns_.size(), most_cells_);
    }
    io::Table table(source_, columns_);
    std::vector<std::string> cells(columns_.size());
    for (size_t index = 0; index < objects.size(); ++index) {
      for (std::string& cell : cells) cell.clear();
      for (const auto& [key, value] : objects[index].members()) {
        const Key& known = keys_.find(key.string())->second;
        cells[known.column] = cell_of(value, known);
      }
      table.add_row(static_cast<int64_t>(lines.number(index)), cells);
    }
    return table;
  }

 private:
  struct Key {
    size_t column;
    bool is_text;
  };

  void survey(const Value& object, size_t line) {
    for (const auto& [key, value] : object.members()) {
      const auto& [name, known] = *find_or_add(key.string());
      if (value.kind() == Value::Kind::Real) source_.typed_numbers.insert(name);
      if (!value.is_list() && !value.is_dict()) continue;
      if (known.is_text) {
        fail<InputError>("{}: line {}, column {}: expected a text, found {}", source_.name, line,
                         in_quotes(name), value.description());
      }
      if (!rules_.keeps_lists && !source_.unread.contains(name))
        source_.unread[name] = fmt::format("lists or records (first in line {})", line);
    }
  }

  const std::pair<const std::string, Key>* find_or_add(std::string_view name) {
    if (const auto found = keys_.find(name); found != keys_.end()) return &*found;
    if (columns_.size() == kMostKeys) {
      fail<InputError>("{}: the lines have more than {} different keys, which is the limit", source_.name,
                       kMostKeys);
    }
    const Key key{columns_.size(), std::ranges::count(rules_.texts, io::loose_key(name), io::loose_key) > 0};
    return &*keys_.emplace(columns_.emplace_back(name), key).first;
  }

  std::string cell_of(const Value& value, const Key& key) const {
    if (value.is_string()) return std::string(key.is_text ? value.string() : io::trim(value.string()));
    if (value.is_none() || (!value.is_number() && !rules_.keeps_lists)) return {};
    return std::string(to_json(value).view());
  }

  io::Table::Source source_;
  const io::CellRules& rules_;
  size_t most_cells_;
  size_t rows_ = 0;
  std::vector<std::string> columns_;
  std::map<std::string, Key, std::less<>> keys_;
};

}  // namespace

void read_json_rows(std::string_view bytes, const std::string& name, const std::string& encoding,
                    const io::CellRules& rules, const std::function<void(const io::Table&)>& take) {
  JsonTable table(name, bytes.size(), rules);
  bool has_rows = false;
  JsonLines::in_parts(bytes, name, encoding, [&](const JsonLines& lines) {
    has_rows |= lines.size() > 0;
    if (lines.size() > 0) take(table.part(lines));
  });
  if (!has_rows) fail<InputError>("{}: the file is empty", name);
}

}  // namespace ramet::data
