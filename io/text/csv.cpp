#include <ramet/io/csv.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/csv_layout.h>
#include <ramet/io/text/csv_parts.h>
#include <ramet/io/text/csv_records.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <utility>

namespace ramet::io {

namespace {

constexpr size_t kLargestFile = size_t{2} << 30;

/// Takes off a first line such as "sep=;", which tells Excel the separator, and leaves the line break.
std::optional<char> take_separator_line(std::string_view& text) {
  constexpr std::string_view kStart = "sep=";
  if (!text.starts_with(kStart) || text.find('\n') != kStart.size() + 1) return std::nullopt;
  const char separator = text[kStart.size()];
  text.remove_prefix(kStart.size() + 1);
  return separator;
}

std::vector<std::string> column_names(const Record& first, bool is_header) {
  std::vector<std::string> names = is_header ? first.cells : std::vector<std::string>(first.cells.size());
  while (is_header && names.back().empty()) names.pop_back();
  if (names[0].starts_with("# ")) names[0].erase(0, 2);  // As `numpy.savetxt` writes a header.
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = names[i].empty() ? fmt::format("column_{}", i + 1) : normalize(names[i], NormalForm::Nfc);
  }
  return names;
}

void check_row(const Record& row, const Record& first, const Table& table) {
  const std::string& name = table.source().name;
  const size_t width = table.columns().size();
  const bool too_few = row.cells.size() < width;
  if (too_few || !std::ranges::all_of(std::span(row.cells).subspan(width), &std::string::empty)) {
    fail<InputError>("{}: line {} has {} cell{}, but {} line {} has {}; {}", name, row.line, row.cells.size(),
                     row.cells.size() == 1 ? "" : "s",
                     table.source().has_header ? "the header in" : "the row in", first.line, width,
                     too_few
                         ? "a missing value still needs its separator"
                         : fmt::format("a cell that holds {:?} must be in quotes", table.source().separator));
  }
  if (table.source().has_header && width > 1 && row.cells == first.cells &&
      !parse_number(row.cells[1], '.')) {
    fail<InputError>("{}: line {} repeats the header; remove it", name, row.line);
  }
}

/// As in R and pandas, a row's name is no column.
void take_row_name(Record& row, const Table& table) {
  if (const size_t width = table.columns().size(); row.cells.size() <= width) {
    fail<InputError>("{}: line {} has {} cell{}, but the rows above it have a name and {} more",
                     table.source().name, row.line, row.cells.size(), row.cells.size() == 1 ? "" : "s",
                     width);
  }
  row.cells.erase(row.cells.begin());
}

/// Adds the rows that `reader` has left. `first` is the header, or else the first row with a filled cell.
/// `blank_lines` are rows only if another follows, since files often end in some.
void read_rows(RecordReader& reader, const Record& first, const CsvLayout& layout, bool keep_empty,
               std::vector<int64_t>& blank_lines, Table& table) {
  const size_t width = table.columns().size();
  const std::vector<std::string> empty_cells(width);
  for (Record row; reader.next(row);) {
    const bool empty = row.filled() == 0;
    if (empty && !keep_empty) continue;
    if (row.is_blank()) {
      if (width == 1) blank_lines.push_back(row.line);
      continue;
    }
    for (const int64_t line : std::exchange(blank_lines, {})) table.add_row(line, empty_cells);
    if (empty) {
      table.add_row(row.line, empty_cells);
      continue;
    }
    if (layout.has_row_names) take_row_name(row, table);
    check_row(row, first, table);
    table.add_row(row.line, std::span(row.cells).first(width));
  }
}

/// A comma too many in each row, as in decimal commas without quotes, looks just like row names. So does a
/// column of numbers under a header that lacks a name.
std::optional<std::string> doubt_of_row_names(RecordReader rows, const Table::Source& source) {
  Record row;
  if (!rows.next_filled(row) || row.starts_quoted) return std::nullopt;
  const std::string& name = row.cells[0];
  const bool is_value = name != "1" && (parse_number(name, '.') || parse_number(name, ','));
  if (source.separator != ',' && !is_value) return std::nullopt;
  return fmt::format(
      "{}: each row has one cell more than the header; left out the first as the row's name, "
      "such as {:?} in line {}",
      source.name, name, row.line);
}

void read_parts(std::string_view bytes, const std::string& name, const CsvOptions& options, size_t part_size,
                const std::function<void(Table&)>& take) {
  TextDecoder decoder(bytes, name, options.encoding);
  std::string decoded;
  decoded.reserve(std::min(bytes.size(), part_size));
  bool more_follows = true;
  // A record that is longer than a part is read again with twice the text.
  const auto decode_lines = [&] {
    const size_t wanted = std::max(part_size, 2 * decoded.size());
    for (size_t searched = decoded.size(); (more_follows = decoder.read(decoded));
         searched = decoded.size()) {
      if (decoded.size() >= wanted && decoded.find('\n', searched) != std::string::npos) break;
    }
    return std::string_view(decoded).substr(0, more_follows ? decoded.rfind('\n') + 1 : decoded.size());
  };
  std::string_view text = decode_lines();
  CsvOptions known = options;
  if (const std::optional<char> stated = take_separator_line(text); !known.separator)
    known.separator = stated;
  const CsvLayout layout = find_layout(text, known);

  RecordReader reader(text, layout.separator, name);
  reader.continue_with(text, more_follows);
  Record first;
  RecordReader below_preamble = reader;
  for (size_t i = 0; i <= layout.preamble; ++i) {
    below_preamble = reader;
    if (!reader.next_filled(first)) fail<InputError>("{}: the file is empty", name);
  }
  Table::Source source{name, decoder.encoding(), layout.separator, layout.has_header};
  if (layout.preamble > 0) {
    source.warnings.push_back(
        fmt::format("{}: the table starts in line {}; left out the text above it", name, first.line));
  }
  if (layout.has_row_names) {
    if (std::optional<std::string> doubt = doubt_of_row_names(reader, source))
      source.warnings.push_back(std::move(*doubt));
  }
  if (!layout.has_header) reader = below_preamble;
  std::vector<int64_t> blank_lines;
  bool has_rows = false;
  while (true) {
    Table table(source, column_names(first, layout.has_header));
    read_rows(reader, first, layout, options.keep_empty_rows, blank_lines, table);
    has_rows |= table.size() > 0;
    if (table.size() > 0) take(table);
    if (!more_follows) break;
    decoded.erase(0, reader.unread().data() - decoded.data());
    text = decode_lines();
    reader.continue_with(text, more_follows);
  }
  if (!has_rows) fail<InputError>("{}: there are no rows below the header in line {}", name, first.line);
}

/// Whether it is digits and their marks, perhaps with an exponent.
bool is_plain_number(std::string_view text) {
  const size_t end = text.find_first_not_of("0123456789.,");
  if (end == std::string_view::npos) return !text.empty();
  if (end == 0 || text[end - 1] == ',' || (text[end] != 'e' && text[end] != 'E')) return false;
  const std::string_view digits = text.substr(end + (text.find_first_of("+-", end) == end + 1 ? 2 : 1));
  return !digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

std::string_view Table::cell(int64_t row, size_t column) const {
  const size_t index = rows_[row].first_cell + column;
  return std::string_view(text_).substr(bounds_[index], bounds_[index + 1] - bounds_[index]);
}

std::string Table::where(int64_t row) const { return fmt::format("{} {}", source_.line_word(), line(row)); }

void Table::add_row(int64_t line, std::span<const std::string> cells) {
  RAMET_CHECK(cells.size() == columns_.size(), "Table: a row of {} cells does not fit {} columns",
              cells.size(), columns_.size());
  rows_.push_back({bounds_.size() - 1, line});
  for (const std::string& cell : cells) {
    text_ += cell;
    if (text_.size() > UINT32_MAX) fail<InputError>("{}: the cells exceed the limit of 4 GiB", source_.name);
    bounds_.push_back(text_.size());
  }
}

void Table::leave_out(const std::function<bool(int64_t)>& unwanted, std::string_view reason) {
  std::vector<Row> kept;
  std::vector<Row> gone;
  for (int64_t row = 0; row < size(); ++row) (unwanted(row) ? gone : kept).push_back(rows_[row]);
  if (gone.empty()) return;
  rows_ = std::move(kept);
  const std::string first = fmt::format("{} {}", source_.line_word(), gone[0].line);
  source_.warnings.push_back(gone.size() == 1
                                 ? fmt::format("{}: left out a row {}, in {}", source_.name, reason, first)
                                 : fmt::format("{}: left out {} rows {}, the first in {}", source_.name,
                                               gone.size(), reason, first));
}

void leave_out_totals(Table& table) {
  const int64_t last = table.size() - 1;
  size_t column = 0;
  while (column + 1 < table.columns().size() && table.cell(last, column).empty()) ++column;
  const std::string_view label = table.cell(last, column);
  if (last < 2 || !is_label_of_totals(label)) return;
  for (int64_t row = 0; row < last; ++row) {
    if (table.cell(row, column) == label) return;
  }
  table.leave_out([&](int64_t row) { return row == last; }, fmt::format("that {:?} marks as totals", label));
}

void check_table_size(size_t size, const std::string& name) {
  if (size > kLargestFile)
    fail<InputError>("{}: a table is held in memory, and may have at most 2 GiB; save it as npy data", name);
}

Table parse_csv(std::string_view bytes, const std::string& name, const CsvOptions& options) {
  check_table_size(bytes.size(), name);
  std::optional<Table> whole;
  read_parts(bytes, name, options, /*part_size=*/SIZE_MAX, [&](Table& table) { whole = std::move(table); });
  if (!options.keep_totals) leave_out_totals(whole.value());
  return std::move(whole).value();
}

void parse_csv_in_parts(std::string_view bytes, const std::string& name, const CsvOptions& options,
                        const std::function<void(const Table&)>& take) {
  constexpr size_t kPartSize = size_t{2} << 20;
  read_parts(bytes, name, options, kPartSize, take);
}

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return parse_csv(unpacked(InputFile(path)).bytes(), path.string(), options);
}

std::string csv_cell(std::string_view text) {
  const std::string_view visible = trim_start(text);
  const bool formula = visible.find_first_of("=@") == 0 ||
                       (visible.find_first_of("+-") == 0 && !is_plain_number(visible.substr(1)));
  std::string cell = formula ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  // Spreadsheets in some languages also divide at semicolons and tabs.
  return text.find_first_of("\",;\t\r\n") == std::string_view::npos ? cell : '"' + cell + '"';
}

}  // namespace ramet::io
