#include <ramet/core/check.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/json_table.h>
#include <ramet/data/table/table_file.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/csv_parts.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <deque>

namespace ramet::data {
namespace {

using Format = io::Table::Format;
using Names = std::vector<std::string>;
using Take = std::function<void(const io::Table&)>;

/// The content decides where it can, since a pipe has no name.
Format format_of(const io::InputFile& file) {
  if (io::is_parquet(file.bytes())) return Format::Parquet;
  const std::string extension = io::content_extension(file.path());
  if (extension == ".parquet") file.reject_format("a Parquet file", file.bytes());
  const bool is_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
                       file.bytes().starts_with("{\"") || file.bytes().starts_with("\uFEFF{\"");
  return is_json ? Format::JsonLines : Format::Csv;
}

void read_parts(const io::InputFile& file, const io::CsvOptions& form, const io::CellRules& rules,
                const Take& take) {
  const std::string name = file.path().string();
  switch (format_of(file)) {
    case Format::Csv: return io::parse_csv_in_parts(file.bytes(), name, form, take);
    case Format::JsonLines: return read_json_rows(file.bytes(), name, form.encoding, rules, take);
    case Format::Parquet: return io::parquet_reader(name).read_rows(file.bytes(), name, rules, take);
  }
}

std::deque<io::Table> all_parts(const io::InputFile& file, const io::CsvOptions& form, bool keeps_lists) {
  std::deque<io::Table> parts;
  size_t size = 0;
  read_parts(file, form, {.keeps_lists = keeps_lists}, [&](const io::Table& part) {
    for (int64_t row = 0; row < part.size(); ++row) {
      for (size_t column = 0; column < part.columns().size(); ++column)
        size += part.cell(row, column).size() + 1;
    }
    io::check_table_size(size, part.source().name);
    parts.push_back(part);
  });
  return parts;
}

/// Makes one table of the parts, and leaves out the rows that `parse_csv` would. The last part knows all
/// columns.
io::Table joined(std::deque<io::Table> parts, io::Table::Source source, const Names& blank,
                 const io::CsvOptions& form) {
  Names names;
  std::vector<size_t> columns;
  for (size_t column = 0; const std::string& name : parts.back().columns()) {
    if (!source.unread.contains(name)) {
      names.push_back(name);
      columns.push_back(column);
    }
    ++column;
  }
  if (names.empty()) {
    fail<InputError>(
        "{}: every key holds lists or records, and a table needs an object of plain values on each line, as "
        "pandas writes with to_json(orient=\"records\", lines=True)",
        source.name);
  }
  names.insert(names.end(), blank.begin(), blank.end());
  io::Table table(std::move(source), names);
  for (Names cells(names.size()); !parts.empty(); parts.pop_front()) {
    const io::Table& part = parts.front();
    for (int64_t row = 0; row < part.size(); ++row) {
      for (size_t i = 0; i < columns.size(); ++i)
        cells[i] = columns[i] < part.columns().size() ? part.cell(row, columns[i]) : "";
      if (form.keep_empty_rows || !std::ranges::all_of(cells, &std::string::empty))
        table.add_row(part.line(row), cells);
    }
  }
  if (table.size() == 0) fail<InputError>("{}: all rows are empty", table.source().name);
  if (!form.keep_totals) io::leave_out_totals(table);
  return table;
}

io::Table whole_table(const io::InputFile& packed, const io::CsvOptions& form, bool keeps_lists,
                      const Names& ignored) {
  const io::InputFile file = io::unpacked(packed);
  if (format_of(file) == Format::Csv) return io::parse_csv(file.bytes(), file.path().string(), form);
  std::deque<io::Table> parts = all_parts(file, form, keeps_lists);
  io::Table::Source source = parts.back().source();
  Names blank;
  for (const auto& [name, content] : source.unread) {
    if (std::ranges::count(ignored, io::loose_key(name), io::loose_key) > 0) {
      blank.push_back(name);
    } else if (!keeps_lists && !form.expected) {
      source.warnings.push_back(
          fmt::format("{}: left out the column {}, which holds {}", source.name, in_quotes(name), content));
    }
  }
  return joined(std::move(parts), std::move(source), blank, form);
}

}  // namespace

io::Table read_table(const std::filesystem::path& path, const io::CsvOptions& form, const Names& ignored) {
  return whole_table(io::InputFile(path), form, /*keeps_lists=*/false, ignored);
}

io::Table parse_table(std::string_view bytes, const std::string& name, const io::CsvOptions& form) {
  return whole_table({name, bytes}, form, /*keeps_lists=*/true, {});
}

void read_rows(std::string_view bytes, const std::string& name, const io::CsvOptions& form,
               const Names& texts, const Take& take) {
  read_parts(io::unpacked({name, bytes}), form, {.texts = texts, .keeps_lists = true}, take);
}

}  // namespace ramet::data
