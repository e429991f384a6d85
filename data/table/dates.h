#pragma once

// Columns of dates and times: deciding how each is spelt, and the features that it gives.

#include <ramet/data/table/cells.h>
#include <ramet/io/text/date_text.h>

namespace ramet::data {

struct DateColumn {
  /// For each row, as `io::DateText` has them; NaN where the cell is missing.
  std::vector<double> seconds;
  DateSpelling spelling;
};

/// Reads the columns of dates of a table. Which number is the day follows from `options.date_formats`, else
/// from training, else from the column's cells, else from the other columns; or it is an `InputError`.
class Dates {
 public:
  /// `cells` and `options` must outlive it. `columns` are all that hold dates.
  Dates(const Cells& cells, std::vector<size_t> columns, const TableOptions& options)
      : cells_(cells), columns_(std::move(columns)), options_(options) {}

  /// `trained` is how the training file had the column. The result lasts until another column is read.
  const DateColumn& read(size_t column, const DateEncoding* trained = nullptr);

 private:
  const Cells& cells_;
  std::vector<size_t> columns_;
  const TableOptions& options_;
  std::optional<size_t> last_column_;
  DateColumn last_;
};

/// Of each look, the format that is `stated`, or else the one that training had.
std::vector<const io::DateFormat*> known_date_formats(const std::vector<std::string>& stated,
                                                      const DateSpelling& trained);

/// Beyond this time, a date whose year has two digits would lie nearer to training a century earlier.
double latest_short_year_time(const DateEncoding& trained);

/// A time for each row, by which rows can be ordered: the seconds since 1970 of a column of dates, or the
/// values of a column of numbers. It is NaN where the cell is missing.
std::vector<double> time_stamps(const Cells& cells, size_t column, const TableOptions& options);

/// How many cells of a column that are not missing are plainly dates or times, and the first that is none.
struct DateCensus {
  int64_t dates = 0;
  int64_t others = 0;
  std::optional<int64_t> first_other;
};
/// Stops early if most cells are none.
DateCensus count_dates(const io::Table& table, size_t column);

/// The features of dates, by the names that `DateEncoding::part` has.
namespace date_part {
inline constexpr std::string_view kTrend = "trend";  ///< Days since 1970, with a fraction.
inline constexpr std::string_view kYearSine = "year_sin";
inline constexpr std::string_view kYearCosine = "year_cos";
inline constexpr std::string_view kDayOfMonth = "day_of_month";
inline constexpr std::string_view kWeekday = "weekday";  ///< A category among `kWeekdays`.
inline constexpr std::string_view kDaySine = "day_sin";
inline constexpr std::string_view kDayCosine = "day_cos";
inline constexpr std::string_view kAll[] = {kTrend,   kYearSine, kYearCosine, kDayOfMonth,
                                            kWeekday, kDaySine,  kDayCosine};
}  // namespace date_part

inline constexpr std::string_view kWeekdays[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                                 "Friday", "Saturday", "Sunday"};
/// Sines are rounded to multiples of one over this. Equal ones then are equal, whatever library computes
/// them.
inline constexpr double kSineSteps = 1 << 20;

/// Whether `feature` needs a time of day, and a later file has lost them all, as spreadsheets can make it.
bool lacks_times(const DateColumn& dates, const DateEncoding& feature);

/// The trend, and each cycle that the training rows go through and vary in.
std::vector<std::string_view> useful_date_parts(const DateColumn& dates, std::span<const int64_t> train_rows);
/// For each row; NaN where the cell is missing. A weekday is its place in `kWeekdays`.
std::vector<double> date_part_values(const DateColumn& dates, std::string_view part);

}  // namespace ramet::data
