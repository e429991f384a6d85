#include <ramet/core/error.h>
#include <ramet/io/csv_layout.h>
#include <ramet/io/csv_records.h>
#include <ramet/io/number_text.h>
#include <ramet/io/unicode.h>

#include <algorithm>
#include <map>

namespace ramet::io {

namespace {

using Records = std::span<const Record>;

constexpr size_t kSampledRecords = 200;
constexpr size_t kSampledCells = size_t{1} << 20;
/// Where two fit equally, the earlier wins: commas occur inside numbers and names, and tabs hardly do.
constexpr std::string_view kSeparators = "\t;,|";

/// The first records, up to one that is broken.
std::vector<Record> sample(std::string_view text, char separator) {
  std::vector<Record> records;
  RecordReader reader(text, separator, "");
  try {
    Record record;
    for (size_t cells = 0;
         records.size() < kSampledRecords && cells < kSampledCells && reader.next(record);) {
      cells += record.cells.size();
      records.push_back(record);
    }
  } catch (const InputError&) {
    return records;  // If the separator is the right one, reading the table reports it.
  }
  return records;
}

struct Width {
  size_t cells = 1;
  size_t records = 0;
};

/// The commonest among the records that the separator divides.
Width usual_width(Records records) {
  std::map<size_t, size_t> counts;
  for (const Record& record : records) {
    if (record.filled() > 1) ++counts[record.cells.size()];
  }
  Width usual;
  for (const auto& [cells, count] : counts) {
    if (count >= usual.records) usual = {cells, count};
  }
  return usual;
}

char find_separator(std::string_view text) {
  char best = ',';
  double best_share = 0;
  for (const char separator : kSeparators) {
    const std::vector<Record> records = sample(text, separator);
    if (records.empty()) continue;
    const double share =
        static_cast<double>(usual_width(records).records) / static_cast<double>(records.size());
    if (share <= best_share) continue;
    best = separator;
    best_share = share;
  }
  return best;
}

bool is_number(const std::string& cell) { return parse_number(cell, '.') || parse_number(cell, ','); }

/// Counts the leading records that have too little in them to be the header.
size_t count_preamble(Records records) {
  const size_t width = usual_width(records).cells;
  size_t full = 1;
  for (const Record& record : records) {
    if (record.cells.size() == width) full = std::max(full, record.filled());
  }
  const auto starts_table = [&](const Record& record) {
    const size_t filled = record.filled();
    if (record.cells[0].starts_with('#') && record.cells.size() != width) return false;
    // pandas and R leave the name of their index column empty.
    const bool lacks_index_name = record.cells[0].empty() && filled + 1 == full;
    return filled >= full || lacks_index_name || (filled > 2 && 2 * filled > full);
  };
  const auto first = std::ranges::find_if(records, starts_table);
  return first == records.end() ? 0 : first - records.begin();
}

/// Whether the numbers in a record run like "0,1,2" or "2021,2022,2023".
bool counts_up(const Record& record) {
  std::vector<double> numbers;
  for (const std::string& cell : record.cells) {
    if (const std::optional<NumberText> number = parse_number(cell, '.')) numbers.push_back(number->value);
  }
  const auto skips = [](double a, double b) { return b != a + 1; };
  return numbers.size() > 2 && std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

/// Whether the first of `records` is unlike those below it.
bool starts_with_header(Records records) {
  const Record& first = records.front();
  bool like_data = false;
  for (size_t column = 0; column < first.cells.size(); ++column) {
    const std::string& top = first.cells[column];
    if (is_missing(top)) continue;
    int numbers_less_texts = 0;
    for (const Record& record : records.subspan(1)) {
      if (column >= record.cells.size() || is_missing(record.cells[column])) continue;
      numbers_less_texts += is_number(record.cells[column]) ? 1 : -1;
      like_data |= record.cells[column] == top && record.cells != first.cells;
    }
    if (numbers_less_texts > 0 && !is_number(top)) return true;
    like_data |= is_number(top);
  }
  return !like_data || counts_up(first);
}

std::optional<size_t> find_record_with(Records records, const std::string& name, size_t likeliest) {
  if (name.empty() || is_number(name)) return std::nullopt;
  const std::string key = loose_key(name);
  const auto has_name = [&](const Record& record) {
    return std::ranges::any_of(record.cells, [&](const std::string& cell) { return loose_key(cell) == key; });
  };
  // Further down, the name is more likely a value that was given in place of a column.
  constexpr size_t kReach = 3;
  for (size_t i = likeliest; i < std::min(likeliest + kReach, records.size()); ++i) {
    const bool has_values = i > likeliest && std::ranges::any_of(records[i].cells, is_number);
    if (!has_values && has_name(records[i])) return i;
  }
  for (size_t i = likeliest; i-- > 0;) {
    if (has_name(records[i])) return i;
  }
  return std::nullopt;
}

}  // namespace

CsvLayout find_layout(std::string_view text, const CsvOptions& options) {
  const char separator = options.separator ? *options.separator : find_separator(text);
  const std::vector<Record> records = sample(text, separator);
  if (records.empty()) return {separator};
  const size_t preamble = count_preamble(records);
  if (options.header != false) {
    const std::optional<size_t> named = find_record_with(records, options.known_column, preamble);
    if (named || options.header || starts_with_header(Records(records).subspan(preamble))) {
      return {separator, named.value_or(preamble)};
    }
  }
  // With no header below it, a line that has the table's width may be a row with missing cells.
  const auto first_row = std::ranges::find(records, records[preamble].cells.size(),
                                           [](const Record& record) { return record.cells.size(); });
  return {separator, static_cast<size_t>(first_row - records.begin()), false};
}

}  // namespace ramet::io
