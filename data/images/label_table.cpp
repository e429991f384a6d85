#include <ramet/core/check.h>
#include <ramet/data/images/file_column.h>
#include <ramet/data/images/label_table.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/table_file.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <set>

namespace ramet::data {

namespace {

/// Those that are sure to hold labels, and so no names of files.
std::vector<size_t> columns_of_labels(const io::Table& table, const SourceOptions& options) {
  std::vector<size_t> columns;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const std::string key = io::loose_key(table.columns()[column]);
    const auto is_it = [&](std::string_view name) { return io::loose_key(name) == key; };
    if (std::ranges::any_of(options.target, is_it) || is_usual_name_of_labels(key)) columns.push_back(column);
  }
  return columns;
}

size_t column_of_files(const io::Table& table, const SourceOptions& options, const ImageFinder& images) {
  if (!options.file_column.empty()) return Cells(table, {}).find(options.file_column);
  std::optional<size_t> column = find_file_column(table, images, columns_of_labels(table, options));
  if (!column) column = find_file_column(table, images, {});
  if (!column) {
    fail<InputError>("{}: no column has the name of an image in the folder; {} starts with {}",
                     table.source().name, table.where(0), in_quotes(table.cell(0, 0)));
  }
  return *column;
}

}  // namespace

LabelTable::LabelTable(std::string_view bytes, const std::string& name, const SourceOptions& options,
                       const ImageFinder& images, std::vector<std::string>& warnings)
    : LabelColumns(io::Table({}, {}), options.decimal) {
  io::CsvOptions form{.header = options.header,
                      .known_column = options.target.empty() ? options.file_column : options.target.front(),
                      .encoding = options.encoding};
  table_ = parse_table(bytes, name, form);
  if (table_.columns().size() < 2)
    fail<InputError>("{}: expected a column of file names and one of labels, but there is only one", name);
  file_column_ = column_of_files(table_, options, images);
  // A first row of texts can look like a header.
  if (!options.header && table_.source().format == io::Table::Format::Csv && table_.source().has_header &&
      images.find(table_.columns()[file_column_])) {
    form.header = false;
    table_ = parse_table(bytes, name, form);
    file_column_ = column_of_files(table_, options, images);
  }
  warnings.insert(warnings.end(), table_.source().warnings.begin(), table_.source().warnings.end());
  choose_target(options.target, {file_column_}, "the files' names", warnings);
}

std::optional<std::string> LabelTable::mixed_parts(std::span<const int64_t> rows) const {
  for (size_t column = 0; column < table_.columns().size(); ++column) {
    if (std::ranges::count(target_, column) > 0) continue;
    std::set<DatasetPart> parts;
    const bool names_parts = std::ranges::all_of(rows, [&](int64_t row) {
      const std::optional<DatasetPart> part = dataset_part(table_.cell(row, column));
      if (part) parts.insert(*part);
      return part.has_value();
    });
    if (names_parts && parts.size() > 1) return table_.columns()[column];
  }
  return std::nullopt;
}

}  // namespace ramet::data
