#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/table/dates.h>
#include <ramet/io/text/date_text.h>

#include <algorithm>
#include <bitset>
#include <map>

namespace ramet::data {
namespace {

using io::DateFormat;
using io::DateText;
using Formats = std::vector<const DateFormat*>;

/// What a column's cells tell of one format.
struct Evidence {
  /// The first row of the format's shape that it cannot read.
  std::optional<int64_t> against;
  std::bitset<32> days;
};

/// The cells of a column that do not each show which number is the day.
class Survey {
 public:
  /// Also gives `read` the other cells, with nothing for one that is no date.
  template <class Read>
  Survey(const io::Table& table, size_t column, const Read& read) : table_(table), column_(column) {
    for (int64_t row = 0; row < table.size(); ++row) {
      const std::string_view cell = table.cell(row, column);
      if (io::is_missing_date(cell)) continue;
      const std::optional<DateText> date = io::parse_date(cell);
      if (date || !note(row, cell)) read(row, date);
    }
  }

  const std::map<std::string, std::vector<int64_t>>& rows_by_shape() const { return rows_; }
  const Evidence& operator[](const DateFormat* format) const {
    return evidence_[format - io::date_formats().data()];
  }

  /// Those of `shape` that read every cell of that shape.
  Formats possible(const std::string& shape) const {
    constexpr size_t kShortestMonth = 28;
    Formats formats = of_shape(shape);
    std::erase_if(formats, [&](const DateFormat* format) { return (*this)[format].against.has_value(); });
    // A number that goes through the days of a month, and no further, is not a year.
    const auto has_few_days = [&](const DateFormat* format) {
      return (*this)[format].days.count() < kShortestMonth;
    };
    if (!std::ranges::all_of(formats, has_few_days)) std::erase_if(formats, has_few_days);
    return formats;
  }

  /// A row of `shape` that `formats` read differently.
  std::optional<int64_t> disputed_row(const std::string& shape, const Formats& formats) const {
    for (const int64_t row : rows_.at(shape)) {
      const auto seconds = [&](const DateFormat* format) { return read(row, *format).seconds; };
      if (std::ranges::adjacent_find(formats, std::not_equal_to(), seconds) != formats.end()) return row;
    }
    return std::nullopt;
  }

  DateText read(int64_t row, const DateFormat& format) const {
    return io::parse_date(table_.cell(row, column_), format).value_or(DateText());
  }

  static Formats of_shape(const std::string& shape) {
    Formats formats;
    for (const DateFormat& format : io::date_formats()) {
      if (format.shape == shape) formats.push_back(&format);
    }
    return formats;
  }

 private:
  bool note(int64_t row, std::string_view cell) {
    const std::span<const DateFormat> formats = io::date_formats();
    const std::string* shape = nullptr;
    std::bitset<32> fits;
    for (size_t i = 0; i < formats.size(); ++i) {
      const std::optional<DateText> date = io::parse_date(cell, formats[i]);
      if (!date) continue;
      shape = &formats[i].shape;
      fits.set(i);
      evidence_[i].days.set(date->day);
    }
    if (shape == nullptr) return false;
    rows_[*shape].push_back(row);
    for (size_t i = 0; i < formats.size(); ++i) {
      if (!fits[i] && !evidence_[i].against && formats[i].shape == *shape) evidence_[i].against = row;
    }
    return true;
  }

  const io::Table& table_;
  size_t column_;
  std::vector<Evidence> evidence_{io::date_formats().size()};
  std::map<std::string, std::vector<int64_t>> rows_;
};

const DateFormat* find_shape(const std::vector<std::string>& names, const std::string& shape) {
  const DateFormat* found = nullptr;
  for (const std::string& name : names) {
    const DateFormat* format = io::find_date_format(name);
    if (format == nullptr) fail<InputError>("{} is no format of dates", in_quotes(name));
    if (format->shape != shape) continue;
    if (found != nullptr && found != format)
      fail<InputError>("data.date_format has both {} and {}, which look alike", found->name, name);
    found = format;
  }
  return found;
}

/// Reads one column.
class Reader {
 public:
  Reader(const Cells& cells, size_t column, const DateEncoding* trained)
      : cells_(cells),
        column_(column),
        trained_(trained ? &trained->spelling : nullptr),
        latest_short_year_(trained ? latest_short_year_time(*trained) : HUGE_VAL) {
    result_.seconds.assign(cells.table().size(), NAN);
    if (trained != nullptr) result_.spelling = trained->spelling;
  }

  DateColumn read(const std::vector<std::string>& stated, const std::vector<size_t>& all_columns) && {
    const Survey survey(cells_.table(), column_, [&](int64_t row, const std::optional<DateText>& date) {
      if (date) return take(row, *date);
      cells_.reject(row, column_,
                    "is no date or time; correct or empty the cell, or write it as 2024-03-05 14:30");
    });
    for (const auto& [shape, rows] : survey.rows_by_shape()) {
      const DateFormat* format = known_format(survey, shape, stated);
      if (format == nullptr) format = shown_format(survey, shape, all_columns);
      if (format != nullptr) {
        result_.spelling.formats.push_back(format->name);
      } else {
        format = any_format(survey, shape);
      }
      for (const int64_t row : rows) take(row, survey.read(row, *format));
    }
    return std::move(result_);
  }

 private:
  /// One that the config states, or that training had.
  const DateFormat* known_format(const Survey& survey, const std::string& shape,
                                 const std::vector<std::string>& stated) const {
    const DateFormat* given = find_shape(stated, shape);
    const DateFormat* format = given || !trained_ ? given : find_shape(trained_->formats, shape);
    if (format == nullptr) return nullptr;
    const std::optional<int64_t> against = survey[format].against;
    if (!against) return format;
    cells_.reject(
        *against, column_,
        fmt::format("is not {}, {}; correct the cell, or set data.date_format to this file's format",
                    format->name, given ? "which data.date_format states" : "as in the training data"));
  }

  /// The only one that the column's cells allow, or else the one that the other columns agree on.
  const DateFormat* shown_format(const Survey& survey, const std::string& shape,
                                 const std::vector<size_t>& all_columns) const {
    const Formats own = survey.possible(shape);
    if (own.empty()) reject_mixture(survey, shape);
    if (own.size() == 1) return own[0];
    Formats shared = own;
    for (const size_t column : all_columns) {
      if (column == column_) continue;
      const Formats theirs = Survey(cells_.table(), column, [](auto&&...) {}).possible(shape);
      std::erase_if(shared,
                    [&](const DateFormat* format) { return std::ranges::count(theirs, format) == 0; });
    }
    return shared.size() == 1 ? shared[0] : nullptr;
  }

  /// For cells such as "01/01/2024", which mean the same in each.
  const DateFormat* any_format(const Survey& survey, const std::string& shape) const {
    const Formats formats = survey.possible(shape);
    const std::optional<int64_t> row = survey.disputed_row(shape, formats);
    if (!row) return formats[0];
    std::vector<std::string> readings;
    for (const DateFormat* format : formats) {
      readings.push_back(
          fmt::format("{} for {}", format->name, io::iso_date(survey.read(*row, *format).seconds)));
    }
    cells_.reject(*row, column_,
                  fmt::format("does not show which number is the day, nor does any other cell; add --set "
                              "data.date_format={}",
                              fmt::join(readings, ", or ")));
  }

  [[noreturn]] void reject_mixture(const Survey& survey, const std::string& shape) const {
    Formats formats = Survey::of_shape(shape);
    const auto against = [&](const DateFormat* format) { return survey[format].against.value_or(0); };
    std::ranges::sort(formats, {}, against);
    const int64_t earlier = against(formats[formats.size() - 2]);
    cells_.reject(
        against(formats.back()), column_,
        fmt::format("has day and month in another order than {} in {}",
                    in_quotes(cells_.table().cell(earlier, column_)), cells_.table().where(earlier)));
  }

  void take(int64_t row, const DateText& date) {
    DateSpelling& spelling = result_.spelling;
    const char* others = trained_ ? "the training data" : "other cells";
    if (!has_cells_ && !trained_) spelling.clock_only = !date.has_date;
    has_cells_ = true;
    if (date.has_date == spelling.clock_only)
      cells_.reject(row, column_, fmt::format("has {} date, unlike {}", date.has_date ? "a" : "no", others));
    spelling.has_local_times |= !date.has_zone;
    spelling.has_offsets |= date.offset != 0;
    if (spelling.has_local_times && spelling.has_offsets) {
      const bool unlike_training =
          trained_ && (date.has_zone ? trained_->has_local_times : trained_->has_offsets);
      cells_.reject(row, column_,
                    fmt::format("has {} offset from UTC, unlike {}, so the times cannot be compared",
                                date.has_zone ? "an" : "no", unlike_training ? others : "other cells"));
    }
    if (date.has_short_year && std::floor(date.seconds) > latest_short_year_) {
      cells_.reject(row, column_,
                    fmt::format("would be {}, but the training data suggests the century before; write the "
                                "year with four digits",
                                io::iso_date(date.seconds)));
    }
    result_.seconds[row] = date.seconds;
  }

  const Cells& cells_;
  size_t column_;
  const DateSpelling* trained_;
  double latest_short_year_;
  DateColumn result_;
  bool has_cells_ = false;
};

/// Numbers such as 20240305 count only in a likely year, and versions such as 1.2.10 and spans such as
/// 09:00-10:00 not at all.
bool is_plainly_date(std::string_view cell) {
  constexpr size_t kPaddedLength = 8;
  if (cell.find_first_not_of("0123456789") == std::string_view::npos)
    return (cell.starts_with("19") || cell.starts_with("20")) && io::parse_date(cell);
  if (cell.size() < kPaddedLength && std::ranges::count(cell, '.') == 2) return false;
  if (const std::optional<DateText> date = io::parse_date(cell)) return date->has_date || !date->has_zone;
  return std::ranges::any_of(
      io::date_formats(), [&](const DateFormat& format) { return io::parse_date(cell, format).has_value(); });
}

}  // namespace

const DateColumn& Dates::read(size_t column, const DateEncoding* trained) {
  if (last_column_ != column) last_ = Reader(cells_, column, trained).read(options_.date_formats, columns_);
  last_column_ = column;
  return last_;
}

std::vector<const DateFormat*> known_date_formats(const std::vector<std::string>& stated,
                                                  const DateSpelling& trained) {
  Formats known;
  for (const DateFormat& format : io::date_formats()) {
    const DateFormat* given = find_shape(stated, format.shape);
    if ((given != nullptr ? given : find_shape(trained.formats, format.shape)) == &format)
      known.push_back(&format);
  }
  return known;
}

double latest_short_year_time(const DateEncoding& trained) {
  constexpr double kHalfCentury = 50 * 365.25 * io::kSecondsPerDay;
  return std::max(trained.last, (trained.first + trained.last) / 2 + kHalfCentury);
}

std::vector<double> time_stamps(const Cells& cells, size_t column, const TableOptions& options) {
  const std::vector<size_t> listed = cells.find(options.dates);
  if (std::ranges::count(listed, column) == 0 && cells.census(column).is_numeric())
    return cells.numbers(column).values;
  return Dates(cells, listed, options).read(column).seconds;
}

DateCensus count_dates(const io::Table& table, size_t column) {
  constexpr int64_t kHopeless = 100;
  DateCensus census;
  for (int64_t row = 0; row < table.size() && census.others < census.dates + kHopeless; ++row) {
    const std::string_view cell = table.cell(row, column);
    if (io::is_missing_date(cell)) continue;
    const bool is_date = is_plainly_date(cell);
    ++(is_date ? census.dates : census.others);
    if (!is_date && !census.first_other) census.first_other = row;
  }
  return census;
}

}  // namespace ramet::data
