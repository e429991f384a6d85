#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ramet::io {

/// One line of a CSV file, or several if a quoted cell spans them.
struct Record {
  int64_t line = 0;
  std::vector<std::string> cells;
  bool starts_quoted = false;

  /// The cells that are not empty.
  size_t filled() const;
  /// Whether the line has nothing but spaces, not even a separator or a pair of quotes.
  bool is_blank() const { return cells.size() == 1 && cells[0].empty() && !starts_quoted; }
};

/// Follows RFC 4180. It also takes spaces around cells, and quotes inside a cell that is not quoted.
class RecordReader {
 public:
  /// `text` has "\n" line ends, and must outlive the reader. Messages call it `name`.
  RecordReader(std::string_view text, char separator, std::string_view name)
      : unread_(text), separator_(separator), name_(name) {}

  /// Goes on with `text`, which starts where the last record ended. If `more_follows`, it ends with a line,
  /// and a record whose quote it does not close stays unread.
  void continue_with(std::string_view text, bool more_follows) {
    unread_ = text;
    more_follows_ = more_follows;
  }
  std::string_view unread() const { return unread_; }

  /// Returns false at the end.
  bool next(Record& record);
  /// Skips records with no filled cell.
  bool next_filled(Record& record);

 private:
  void read_cell(std::string& cell);
  bool read_quoted(std::string& cell);
  std::string_view after_padding(std::string_view text) const;

  std::string_view unread_;
  char separator_;
  std::string_view name_;
  int64_t line_ = 1;
  bool more_follows_ = false;
  bool is_cut_off_ = false;
};

}  // namespace ramet::io
