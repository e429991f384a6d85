#include <ramet/data/table/dates.h>
#include <ramet/io/text/date_text.h>
#include <ramet/io/text/number_text.h>
#include <ramet/train/serving/raw_cells.h>

#include <algorithm>
#include <numbers>

namespace ramet::train::raw {
namespace {

using io::kSecondsPerDay;
using onnx::node;
using onnx::where;

// Days are counted from 1 March of the year -400. A leap day then ends its year, and no count is negative,
// which ONNX's division would round up.
constexpr int64_t kYearsBefore = 400;
constexpr int64_t kDaysIn400Years = 146'097;
constexpr int64_t kEpochDay = 865'565;

Wire operator/(const Wire& a, Scalar b) { return a / a.scalar(b); }
Wire operator%(const Wire& a, int64_t b) { return node("Mod", {a, a.scalar(b)}); }
Wire is_above(const Wire& a, int64_t b) { return onnx::predicate("Greater", {a, a.scalar(b)}); }

Wire days_in_years(const Wire& years) { return years * 365 + years / 4 - years / 100 + years / 400; }
/// From March on, any five months have 153 days.
Wire days_in_months(const Wire& months) { return (months * 153 + 2) / 5; }

Wire day_count(const Wire& year, const Wire& month, const Wire& day) {
  const Wire years = year + (kYearsBefore - 1) + is_above(month, 2).to(kInt64);
  return days_in_years(years) + days_in_months((month + 9) % 12) + day + -1;
}

struct CalendarDay {
  Wire year;
  Wire day_of_month;
};

CalendarDay calendar_day(const Wire& count) {
  // The mean length of a year gives the whole years before the day, or one more.
  const Wire estimate = (count + 2) * 400 / kDaysIn400Years;
  const Wire years = estimate - is_above(days_in_years(estimate) - count, 0).to(kInt64);
  const Wire since_march = count - days_in_years(years);
  const Wire months = (since_march * 5 + 2) / 153;
  return {years + -kYearsBefore + is_above(months, 9).to(kInt64), since_march - days_in_months(months) + 1};
}

/// `values` are the seconds since the first day.
ReadCells read_times(const Texts& cells, const data::DateEncoding& date,
                     const std::vector<const io::DateFormat*>& formats) {
  using enum io::DateField;
  const data::DateSpelling& spelling = date.spelling;
  const auto has = [&](io::DateField field) {
    return cells.matches(padded(io::date_regex(formats, field, [](int) { return true; })));
  };
  const auto value = [&](io::DateField field, int64_t largest) {
    return cells.number_by_bits(largest, [&](int bit) {
      return padded(io::date_regex(formats, field, [&](int number) { return (number >> bit) % 2 == 1; }));
    });
  };
  const Wire half = value(Half, 2);
  const Wire hour = value(Hour, 23);
  const Wire sign = value(ZoneSign, 2);
  const Wire offset = (sign * -2 + 3) * (value(ZoneHour, 14) * 60 + value(ZoneMinute, 59)) * 60;
  const Wire hours = where(equals(half, 0), hour, hour % 12 + (half + -1) * 12);
  const Wire clock = (hours * 60 + value(Minute, 59)) * 60 + value(Second, 60) - offset;

  Wire valid = has(None) & (equals(half, 0) | (is_above(hour, 0) & !is_above(hour, 12)));
  if (spelling.has_offsets) valid = valid & is_above(sign, 0);
  if (spelling.has_local_times) valid = valid & equals(offset, 0);
  const Wire missing = is_among(cells, io::missing_cells()) | is_among(cells, io::kMissingDates);
  if (spelling.clock_only) {
    return {(clock + kSecondsPerDay) % kSecondsPerDay + kEpochDay * kSecondsPerDay, missing,
            missing | (valid & !has(Year))};
  }
  const Wire short_year = value(Year, 99);
  const Wire year = where(has(Century), value(Century, 99) * 100 + short_year,
                          (short_year + (2000 - io::kFirstShortYear)) % 100 + io::kFirstShortYear);
  const Wire written_day = value(Day, 31);
  const Wire day = written_day + equals(written_day, 0).to(kInt64);
  const Wire count = day_count(year, value(Month, 12), day);
  // 30 February comes back as a day of March.
  valid = valid & has(Year) & equals(calendar_day(count).day_of_month - day, 0);
  const Wire seconds = count * kSecondsPerDay + clock;
  const auto latest = static_cast<int64_t>(std::floor(data::latest_short_year_time(date)));
  valid = valid & (has(Century) | !is_above(seconds, latest + kEpochDay * kSecondsPerDay));
  return {seconds, missing, missing | valid};
}

Wire sine(const Wire& turns) {
  return node("Floor", {node("Sin", {turns * (2 * std::numbers::pi)}) * data::kSineSteps + 0.5}) /
         data::kSineSteps;
}

Wire part_of(const Wire& seconds, std::string_view part) {
  using namespace data::date_part;
  Wire time = (seconds + -kEpochDay * kSecondsPerDay).to(kFloat64) / kSecondsPerDay;
  if (part == kTrend) return time;
  if (part == kDaySine || part == kDayCosine)
    return sine(time - node("Floor", {time}) + (part == kDayCosine ? 0.25 : 0));
  const Wire count = seconds / kSecondsPerDay;
  if (part == kWeekday) return (count + 2) % 7;  // The first day is a Wednesday.
  const CalendarDay day = calendar_day(count);
  if (part == kDayOfMonth) return day.day_of_month.to(kFloat64);
  const Wire one = count.scalar(1);
  const Wire new_year = day_count(day.year, one, one);
  const Wire length = day_count(day.year + 1, one, one) - new_year;
  return sine((count - new_year).to(kFloat64) / length.to(kFloat64) + (part == kYearCosine ? 0.25 : 0));
}

Wire weekday_index(const Wire& weekday, const Wire& missing, const std::vector<std::string>& categories) {
  const auto index_of = [&](std::string_view name) -> int64_t {
    const auto found = std::ranges::find(categories, name);
    return found == categories.end() ? -1 : found - categories.begin();
  };
  onnx::Integers indices;
  for (const std::string_view name : data::kWeekdays) indices.push_back(index_of(name));
  return where(missing, weekday.scalar(index_of("")),
               node("Gather", {weekday.graph->list(indices), weekday}));
}

}  // namespace

ReadCells read_dates(const Texts& cells, const data::ColumnEncoding& feature,
                     const std::vector<std::string>& stated_formats) {
  const data::DateEncoding& date = feature.date.value();
  // The graph makes equal nodes once, so the parts of a column share all of this.
  ReadCells read = read_times(cells, date, data::known_date_formats(stated_formats, date.spelling));
  read.values = part_of(read.values, date.part);
  if (!feature.is_numeric()) read.values = weekday_index(read.values, read.missing, feature.categories);
  return read;
}

}  // namespace ramet::train::raw
