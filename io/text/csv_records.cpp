#include <ramet/core/check.h>
#include <ramet/io/text/csv_records.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <utility>

namespace ramet::io {

namespace {

constexpr size_t kMostCells = size_t{1} << 20;

}  // namespace

size_t Record::filled() const { return cells.size() - std::ranges::count_if(cells, &std::string::empty); }

bool RecordReader::next(Record& record) {
  if (unread_.empty()) return false;
  const std::string_view from_start = unread_;
  record.line = line_;
  record.cells.clear();
  record.starts_quoted = after_padding(unread_).starts_with('"');
  for (bool more = true; more;) {
    if (record.cells.size() == kMostCells) {
      fail<InputError>("{}: line {} has more than {} cells, which is the limit", name_, line_, kMostCells);
    }
    read_cell(record.cells.emplace_back());
    if (std::exchange(is_cut_off_, false)) {
      unread_ = from_start;
      line_ = record.line;
      return false;
    }
    more = unread_.starts_with(separator_);
    if (!unread_.empty()) unread_.remove_prefix(1);
  }
  ++line_;
  return true;
}

bool RecordReader::next_filled(Record& record) {
  while (next(record)) {
    if (record.filled() > 0) return true;
  }
  return false;
}

std::string_view RecordReader::after_padding(std::string_view text) const {
  while (text.starts_with(' ') || (text.starts_with('\t') && separator_ != '\t')) text.remove_prefix(1);
  return text;
}

/// Stops before the separator or the end of the line.
void RecordReader::read_cell(std::string& cell) {
  unread_ = after_padding(unread_);
  if (unread_.starts_with('"') && read_quoted(cell)) return;
  const auto ends_cell = [&](char c) { return c == separator_ || c == '\n'; };
  const size_t size = std::ranges::find_if(unread_, ends_cell) - unread_.begin();
  cell = trim(unread_.substr(0, size));
  unread_.remove_prefix(size);
}

/// Returns false for a cell that only starts with a quotation, as in: "Hello" he said
bool RecordReader::read_quoted(std::string& cell) {
  std::string_view rest = unread_;
  std::string content;
  while (rest.starts_with('"')) {
    const size_t closing = rest.find('"', 1);
    if (closing == std::string_view::npos) {
      is_cut_off_ = more_follows_;
      if (is_cut_off_) return true;
      fail<InputError>("{}: line {} opens a quote that is never closed", name_, line_);
    }
    content += rest.substr(1, closing - 1);
    rest.remove_prefix(closing + 1);
    if (rest.starts_with('"')) content += '"';
  }
  if (separator_ != ' ') rest = after_padding(rest);
  const auto line_breaks = std::ranges::count(content, '\n');
  if (!rest.empty() && rest[0] != separator_ && rest[0] != '\n') {
    if (line_breaks == 0 && content.find(separator_) == std::string::npos) return false;
    fail<InputError>(
        R"({}: line {} has a quoted cell that goes on after its closing quote; inside one, write " as "")",
        name_, line_);
  }
  cell = trim(content);
  line_ += line_breaks;
  unread_ = rest;
  return true;
}

}  // namespace ramet::io
