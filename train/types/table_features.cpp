#include <fmt/ranges.h>
#include <ramet/data/table/dates.h>
#include <ramet/io/text/date_text.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/table_features.h>

#include <algorithm>

namespace ramet::train {
namespace {

constexpr int64_t kMostBuckets = 1 << 16;

ValueTypePtr date_format_type() {
  std::vector<std::string> names;
  for (const io::DateFormat& format : io::date_formats()) names.push_back(format.name);
  return value::one_or_list(value::choice(names));
}

std::string cycle_name(std::string_view part) {
  if (part == data::date_part::kDayOfMonth) return "day of the month";
  return part.starts_with("year") ? "season" : part.starts_with("day") ? "time of day" : std::string(part);
}

}  // namespace

Option date_format_declaration() {
  return {"date_format", date_format_type(), kUnset,
          "Which number is the day in dates that look like this; by default worked out."};
}

Options feature_declarations() {
  using namespace value;
  return {{"dates", one_or_list(string()), kUnset,
           "Columns of dates or times, which give a trend and the cycles of the calendar and the clock."},
          date_format_declaration(),
          {"text", one_or_list(string()), kUnset, "Columns of free text, which give counts of their words."},
          {"word_buckets", integer({.min = 2, .max = kMostBuckets}), kUnset,
           "The most inputs that a column of free text gives; by default 1,024."}};
}

void read_feature_options(const Json& section, data::TableOptions& options) {
  if (section.has("dates")) options.dates = section["dates"].strings();
  if (section.has("date_format")) options.date_formats = section["date_format"].strings();
  if (section.has("text")) options.text = section["text"].strings();
  if (section.has("word_buckets")) options.word_buckets = section["word_buckets"].integer();
}

void store_derivation(const data::ColumnEncoding& feature, Json& entry) {
  if (feature.is_text()) {
    entry.set("buckets", feature.buckets);
    entry.set("words", Json::array_of(feature.words));
  }
  if (!feature.date) return;
  const data::DateSpelling& spelling = feature.date->spelling;
  entry.set("date", Json::Object{{"part", feature.date->part},
                                 {"formats", Json::array_of(spelling.formats)},
                                 {"clock_only", spelling.clock_only},
                                 {"local_times", spelling.has_local_times},
                                 {"offsets", spelling.has_offsets},
                                 {"first", feature.date->first},
                                 {"last", feature.date->last}});
}

void load_derivation(const Json& entry, data::ColumnEncoding& feature) {
  if (entry.has("buckets")) {
    feature.buckets = value::integer({.min = 1, .max = kMostBuckets})->resolve(entry["buckets"]).integer();
    feature.words = entry["words"].strings();
  }
  const Json* date = entry.find("date");
  if (date == nullptr) return;
  const ValueTypePtr time = value::number({.min = -1e12, .max = 1e12});
  feature.date = {.part = (*date)["part"].string(),
                  .spelling = {.formats = date_format_type()->resolve((*date)["formats"]).strings(),
                               .clock_only = (*date)["clock_only"].boolean(),
                               .has_local_times = (*date)["local_times"].boolean(),
                               .has_offsets = (*date)["offsets"].boolean()},
                  .first = time->resolve((*date)["first"]).number(),
                  .last = time->resolve((*date)["last"]).number()};
  if (std::ranges::count(data::date_part::kAll, feature.date->part) == 0)
    (*date)["part"].reject_as_not("a part of a date");
}

bool has_derived_features(const data::TableEncoding& encoding) {
  return std::ranges::any_of(encoding.features, [](const data::ColumnEncoding& feature) {
    return feature.date || feature.is_text();
  });
}

std::pair<std::string, std::string> describe_derivation(const data::ColumnEncoding& feature,
                                                        const data::TableEncoding& encoding) {
  if (!feature.date) {
    const bool are_shared = feature.buckets < std::ssize(feature.words);
    return {are_shared ? fmt::format("words, in {} buckets", fmt::group_digits(feature.buckets)) : "words",
            counted_names(feature.words, 4)};
  }
  std::vector<std::string> parts;
  for (const data::ColumnEncoding& other : encoding.features) {
    if (other.date && other.name == feature.name) parts.push_back(cycle_name(other.date->part));
  }
  parts.erase(std::ranges::unique(parts).begin(), parts.end());
  const data::DateSpelling& spelling = feature.date->spelling;
  std::string kind = spelling.clock_only ? "time" : "date";
  for (const std::string& format : spelling.formats) kind += ", " + format;
  if (spelling.has_offsets) kind += ", in UTC";
  const auto shown = [&](double seconds) {
    const auto minutes = static_cast<int64_t>(seconds / 60);
    return spelling.clock_only ? fmt::format("{:02}:{:02}", minutes / 60, minutes % 60)
                               : io::iso_date(seconds);
  };
  return {kind, fmt::format("{} to {}: {}", shown(feature.date->first), shown(feature.date->last),
                            fmt::join(parts, ", "))};
}

}  // namespace ramet::train
