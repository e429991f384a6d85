#include <ramet/core/check.h>
#include <ramet/data/table/dates.h>
#include <ramet/io/text/date_text.h>

#include <algorithm>
#include <chrono>
#include <numbers>

namespace ramet::data {
namespace {

using namespace date_part;

double sine(double turns) {
  return std::floor(std::sin(2 * std::numbers::pi * turns) * kSineSteps + 0.5) / kSineSteps;
}

double part_of(double seconds, std::string_view part) {
  namespace chrono = std::chrono;
  const double time = std::floor(seconds) / io::kSecondsPerDay;
  if (part == kTrend) return time;
  const double whole_days = std::floor(time);
  if (part == kDaySine) return sine(time - whole_days);
  if (part == kDayCosine) return sine(time - whole_days + 0.25);
  const chrono::sys_days day(chrono::days(static_cast<int64_t>(whole_days)));
  if (part == kWeekday) return chrono::weekday(day).iso_encoding() - 1;
  const chrono::year_month_day date(day);
  if (part == kDayOfMonth) return static_cast<unsigned>(date.day());
  const auto day_of_year = static_cast<double>((day - chrono::sys_days(date.year() / 1 / 1)).count());
  return sine(day_of_year / (date.year().is_leap() ? 366 : 365) + (part == kYearCosine ? 0.25 : 0));
}

}  // namespace

bool lacks_times(const DateColumn& dates, const DateEncoding& feature) {
  if (feature.part != kDayCosine) return false;
  const auto is_midnight = [](double time) { return std::fmod(time, io::kSecondsPerDay) == 0; };
  const auto is_missing = [](double time) { return std::isnan(time); };
  const auto midnights = std::ranges::count_if(dates.seconds, is_midnight);
  return midnights > 1 &&
         midnights + std::ranges::count_if(dates.seconds, is_missing) == std::ssize(dates.seconds);
}

std::vector<std::string_view> useful_date_parts(const DateColumn& dates,
                                                std::span<const int64_t> train_rows) {
  std::vector<double> times;
  for (const int64_t row : train_rows) {
    if (!std::isnan(dates.seconds[row])) times.push_back(dates.seconds[row]);
  }
  if (times.empty()) return {kTrend};
  const auto [first, last] = std::ranges::minmax(times);
  const double days = (last - first) / io::kSecondsPerDay;
  const auto varies = [&](std::string_view part) {
    const double value = part_of(times[0], part);
    return std::ranges::any_of(times, [&](double time) { return part_of(time, part) != value; });
  };
  // A cycle that training saw only a stretch of says no more than the trend, and misleads beyond it.
  const std::pair<std::string_view, bool> cycles[] = {
      {kYearSine, days >= 330},  {kYearCosine, days >= 330},
      {kDayOfMonth, days >= 56}, {kWeekday, days >= 6 && varies(kDayOfMonth)},
      {kDaySine, true},          {kDayCosine, true}};
  std::vector<std::string_view> parts{kTrend};
  for (const auto& [part, is_covered] : cycles) {
    if (is_covered && varies(part)) parts.push_back(part);
  }
  return parts;
}

std::vector<double> date_part_values(const DateColumn& dates, std::string_view part) {
  if (std::ranges::count(kAll, part) == 0) fail<InputError>("{} is no part of a date", in_quotes(part));
  std::vector<double> values = dates.seconds;
  for (double& value : values) {
    if (!std::isnan(value)) value = part_of(value, part);
  }
  return values;
}

}  // namespace ramet::data
