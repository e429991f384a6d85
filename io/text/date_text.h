#pragma once

// Dates and times as people and programs write them in the cells of a table. One grammar gives both the
// parser and regular expressions, by which an exported graph reads the same cells.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace ramet::io {

inline constexpr int64_t kSecondsPerDay = 86'400;
/// A year of two digits lies in the hundred years from this one, as in POSIX.
inline constexpr int kFirstShortYear = 1969;

/// A spelling whose cells do not each show which number is the day.
struct DateFormat {
  std::string name;   ///< Such as "DD/MM/YYYY".
  std::string shape;  ///< Such as "00/00/0000". Formats of one shape look alike.
  std::string pattern;
};
std::span<const DateFormat> date_formats();
/// Null for another name.
const DateFormat* find_date_format(std::string_view name);

struct DateText {
  /// Since 1970 began, in UTC if the text has a zone. A time without a date lies on that first day.
  double seconds = 0;
  bool has_date = true;
  bool has_short_year = false;
  /// The day of the month as it is written.
  int day = 1;
  bool has_zone = false;
  /// In seconds east of UTC.
  int offset = 0;
};

/// Reads a spelling that has one meaning, such as "2024-03-05 14:30", "5 Mar 2024" or "2:30 PM". `text` has
/// no spaces around it.
std::optional<DateText> parse_date(std::string_view text);
/// Reads only `format`, which a time may follow.
std::optional<DateText> parse_date(std::string_view text, const DateFormat& format);

/// Whether a cell has no date: it `is_missing`, or is one of `kMissingDates`.
bool is_missing_date(std::string_view text);
inline constexpr std::string_view kMissingDates[] = {"NaT", "0000-00-00", "0000-00-00 00:00:00"};

/// Such as "2024-03-05".
std::string iso_date(double seconds);

/// Each is a number below 100. `Year` lacks the century, `Half` is 1 for AM and 2 for PM, and `ZoneSign` is 1
/// for the east and for UTC, and 2 for the west.
enum class DateField : uint8_t {
  None,
  Century,
  Year,
  Month,
  Day,
  Hour,
  Minute,
  Second,
  Fraction,
  Half,
  ZoneSign,
  ZoneHour,
  ZoneMinute
};

/// In RE2's syntax. For `None`, it matches the texts that `parse_date` reads by itself or in one of
/// `formats`, but does not know how long a month is, or that AM and PM follow an hour from 1 to 12. For
/// another `field`, it picks among those the ones that have it, with a value for which `wanted` holds. It is
/// empty if there are none.
std::string date_regex(std::span<const DateFormat* const> formats, DateField field,
                       const std::function<bool(int)>& wanted);

}  // namespace ramet::io
