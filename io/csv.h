#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::io {

/// The form of a file that was read before, such as the one that a model was trained on.
struct CsvForm {
  char separator = ',';
  bool has_header = true;
  /// The columns that another file must have as well.
  std::vector<std::string> columns = {};
};

/// What is unset is worked out from the file.
struct CsvOptions {
  std::optional<char> separator = {};
  std::optional<bool> header = {};
  /// A name that the header is expected to have, which helps to find it.
  std::string known_column = {};
  /// Decides where the file, taken alone, would be read without these columns.
  std::optional<CsvForm> expected = {};
  /// Makes a row of a line whose cells are all empty. A blank line counts only inside a table of one column.
  bool keep_empty_rows = false;
  /// Keeps a last row that is labelled like a row of totals.
  bool keep_totals = false;
  /// A name for iconv. Without one, the file is in UTF-8, UTF-16 or Windows-1252.
  std::string encoding = {};
};

/// Cells of UTF-8 text without the spaces around them, in named columns.
class Table {
 public:
  enum class Format : uint8_t { Csv, JsonLines, Parquet };

  /// How the file was read.
  struct Source {
    std::string name = {};
    std::string encoding = {};
    char separator = ',';
    bool has_header = true;
    /// What was left out, such as a title.
    std::vector<std::string> warnings = {};
    Format format = Format::Csv;
    /// The columns that the file holds as numbers, not as text. Their decimal mark is a point.
    std::set<std::string> typed_numbers = {};
    /// The columns that do not fit cells, each with what it holds, such as "bytes".
    std::map<std::string, std::string> unread = {};

    /// What `Table::line` counts.
    const char* line_word() const { return format == Format::Parquet ? "row" : "line"; }
  };

  Table(Source source, std::vector<std::string> columns)
      : source_(std::move(source)), columns_(std::move(columns)) {}

  const Source& source() const { return source_; }
  /// One that has no name in the file is "column_1", "column_2" and so on, by its position.
  const std::vector<std::string>& columns() const { return columns_; }
  int64_t size() const { return std::ssize(rows_); }
  std::string_view cell(int64_t row, size_t column) const;
  /// Where the row starts in the file, counted from 1.
  int64_t line(int64_t row) const { return rows_[row].line; }
  /// The same for a message: "line 7", or "row 7" in a file that has no lines.
  std::string where(int64_t row) const;

  /// Takes one cell for each column.
  void add_row(int64_t line, std::span<const std::string> cells);
  /// Removes the rows for which `unwanted(row)` holds. If there are any, a warning names them and `reason`.
  void leave_out(const std::function<bool(int64_t)>& unwanted, std::string_view reason);

 private:
  struct Row {
    size_t first_cell;
    int64_t line;
  };

  Source source_;
  std::vector<std::string> columns_;
  std::vector<Row> rows_;
  std::string text_;
  std::vector<uint32_t> bounds_{0};  ///< Of the cells in `text_`.
};

/// A file that is broken or has no rows is an `InputError` that starts with `name` and gives the line.
Table parse_csv(std::string_view bytes, const std::string& name, const CsvOptions& options = {});
/// The file may be compressed with gzip or Zstandard.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});

/// `text` as a cell between commas. What a spreadsheet would run as a formula gets an apostrophe first.
std::string csv_cell(std::string_view text);

}  // namespace ramet::io
