#include <fmt/ranges.h>
#include <ramet/core/error.h>
#include <ramet/io/text/csv_layout.h>
#include <ramet/io/text/csv_records.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <map>
#include <unordered_set>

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
         records.size() < kSampledRecords && cells < kSampledCells && reader.next_filled(record);) {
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

/// Whether the first line is names in quotes with a space between them, as R's `write.table` writes them.
bool starts_with_spaced_names(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  const std::vector<Record> records = sample(line, ' ');
  return !records.empty() && records[0].cells.size() > 1 &&
         line == fmt::format(R"("{}")", fmt::join(records[0].cells, R"(" ")"));
}

char find_separator(std::string_view text) {
  if (starts_with_spaced_names(text)) return ' ';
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

size_t count_names(const Record& record, std::span<const std::string> names) {
  std::unordered_set<std::string> keys;
  for (const std::string& cell : record.cells) keys.insert(loose_key(cell));
  return std::ranges::count_if(names,
                               [&](const std::string& name) { return keys.contains(loose_key(name)); });
}

std::optional<size_t> find_record_with(Records records, const std::string& name, size_t likeliest) {
  if (name.empty() || is_number(name)) return std::nullopt;
  const auto has_name = [&](const Record& record) { return count_names(record, {&name, 1}) > 0; };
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

/// Whether each record below the first has one cell more than it, and starts with a name of its own.
bool has_row_names(Records records) {
  const Record& header = records.front();
  std::unordered_set<std::string_view> names;
  bool fills_last_cell = false;
  for (const Record& row : records.subspan(1)) {
    if (row.cells.size() != header.cells.size() + 1) return false;
    if (row.cells[0].empty() || !names.insert(row.cells[0]).second) return false;
    fills_last_cell |= !row.cells.back().empty();  // Else the rows only end in a separator.
  }
  // Under a single name, "6,5" is more likely one number.
  return fills_last_cell && header.filled() == header.cells.size() &&
         (header.cells.size() > 1 || records[1].starts_quoted);
}

/// A header above row names is too short for `count_preamble` to tell it from a title.
std::optional<size_t> find_header_above_row_names(Records records, size_t preamble,
                                                  const std::string& known_column) {
  for (size_t i = preamble == 0 ? 0 : preamble - 1; i <= preamble; ++i) {
    if (!has_row_names(records.subspan(i))) continue;
    const Record& header = records[i];
    const auto has_known_name = [&](size_t at) {
      return !known_column.empty() && count_names(records[at], {&known_column, 1}) > 0;
    };
    if (i < preamble && has_known_name(i + 1)) continue;
    const bool has_names = header.starts_quoted || std::ranges::none_of(header.cells, is_number);
    const bool is_title =
        header.cells.size() == 1 || (i < preamble && starts_with_header(records.subspan(i + 1)));
    if (has_known_name(i) || (has_names && !is_title)) return i;
  }
  return std::nullopt;
}

/// With no header below it, a line that has the table's width may be a row with missing cells.
CsvLayout without_header(Records records, char separator) {
  const auto first_row = std::ranges::find(records, records[count_preamble(records)].cells.size(),
                                           [](const Record& record) { return record.cells.size(); });
  return {separator, static_cast<size_t>(first_row - records.begin()), false};
}

CsvLayout guess_layout(Records records, char separator, const CsvOptions& options) {
  if (options.header == false) return without_header(records, separator);
  const size_t preamble = count_preamble(records);
  if (const std::optional<size_t> header =
          find_header_above_row_names(records, preamble, options.known_column))
    return {.separator = separator, .preamble = *header, .has_row_names = true};
  const std::optional<size_t> named = find_record_with(records, options.known_column, preamble);
  if (named || options.header || starts_with_header(records.subspan(preamble)))
    return {separator, named.value_or(preamble)};
  return without_header(records, separator);
}

/// The layout whose header has the most of the expected names. Where none has more than `guess`, that stays.
CsvLayout with_expected_header(std::string_view text, const CsvLayout& guess, size_t names_in_guess,
                               const CsvOptions& options) {
  const std::vector<std::string>& names = options.expected->columns;
  CsvLayout best = guess;
  size_t most = names_in_guess;
  for (const char separator : {options.separator.value_or(options.expected->separator), guess.separator}) {
    const std::vector<Record> records = sample(text, separator);
    // Below the first full line, a cell that equals a name is a value.
    const size_t reach = records.empty() ? 0 : count_preamble(records) + 1;
    for (size_t i = 0; i < reach; ++i) {
      const size_t found = count_names(records[i], names);
      if (found <= most) continue;
      most = found;
      best = {
          .separator = separator, .preamble = i, .has_row_names = has_row_names(Records(records).subspan(i))};
    }
  }
  return best;
}

/// Columns that go by position give no clue, so the expected separator holds wherever it yields enough.
CsvLayout expected_without_header(std::string_view text, Records guessed, char guessed_separator,
                                  const CsvOptions& options) {
  const char separator = options.separator.value_or(options.expected->separator);
  const std::vector<Record> records = sample(text, separator);
  const bool fits = !records.empty() && usual_width(records).cells >= options.expected->columns.size();
  return fits ? without_header(records, separator) : without_header(guessed, guessed_separator);
}

}  // namespace

CsvLayout find_layout(std::string_view text, const CsvOptions& options) {
  const char separator = options.separator ? *options.separator : find_separator(text);
  const std::vector<Record> records = sample(text, separator);
  if (records.empty()) return {separator};
  const CsvLayout guess = guess_layout(records, separator, options);
  if (!options.expected) return guess;

  const std::vector<std::string>& names = options.expected->columns;
  const size_t found = guess.has_header ? count_names(records[guess.preamble], names) : 0;
  if (found == names.size()) {
    // A header of one cell shows no separator, and its rows may hold decimal commas.
    if (records[guess.preamble].cells.size() > 1 || guess.has_row_names || options.separator) return guess;
    return with_expected_header(text, guess, 0, options);
  }
  if (options.header.value_or(options.expected->has_header))
    return with_expected_header(text, guess, found, options);
  return found > 0 ? guess : expected_without_header(text, records, separator, options);
}

bool is_label_of_totals(std::string_view cell) {
  std::string key = loose_key(cell);
  if (key.ends_with(':')) key.pop_back();
  return key == "total" || key == "totals" || key == "grandtotal" || key == "sum";
}

}  // namespace ramet::io
