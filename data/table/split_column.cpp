#include <fmt/format.h>
#include <ramet/core/random.h>
#include <ramet/data/table/dates.h>
#include <ramet/data/table/split_column.h>
#include <ramet/io/checksum.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_set>

namespace ramet::data {
namespace {

uint64_t hash_of(std::string_view text) { return io::hash(std::as_bytes(std::span(text))); }

/// Spreadsheets drop the zeros that an id starts with.
uint64_t hash_of_name(std::string_view cell) {
  std::string name = io::loose_key(category_name(cell));
  if (name.find_first_not_of("0123456789") == std::string::npos) name.erase(0, name.find_first_not_of('0'));
  return hash_of(name);
}

/// Spreadsheets and R drop a double's last digits.
uint64_t hash_of_number(double value) {
  return std::isnan(value) ? 0 : derive_key(0, std::bit_cast<uint32_t>(static_cast<float>(value) + 0.0F));
}

/// Looks at each different text once, as long as they are few.
template <class Hash>
SampleHashes hashes_of_texts(const io::Table& table, size_t column, const Hash& hash) {
  constexpr size_t kMostRemembered = 4096;
  std::unordered_map<std::string_view, uint64_t> known;
  SampleHashes hashes(table.size());
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const auto found = known.find(cell);
    hashes[row] = found != known.end() ? found->second : hash(cell);
    if (found == known.end() && known.size() < kMostRemembered) known.emplace(cell, hashes[row]);
  }
  return hashes;
}

SampleHashes hashes_of_values(const Cells& cells, size_t column, bool as_text) {
  if (as_text || !cells.census(column).is_numeric()) {
    return hashes_of_texts(cells.table(), column, [](std::string_view cell) {
      return io::is_missing(cell) ? 0 : hash_of_name(cell);
    });
  }
  SampleHashes hashes(cells.table().size());
  std::ranges::transform(cells.numbers(column).values, hashes.begin(), hash_of_number);
  return hashes;
}

SampleHashes hashes_of_dates(const DateColumn& dates) {
  SampleHashes hashes(dates.seconds.size());
  std::ranges::transform(dates.seconds, hashes.begin(), [](double seconds) {
    return std::isnan(seconds) ? 0 : derive_key(1, static_cast<uint64_t>(std::llround(seconds)));
  });
  return hashes;
}

const DateEncoding* trained_dates(const TableEncoding* trained, const std::string& name) {
  if (trained == nullptr) return nullptr;
  const auto found = std::ranges::find_if(trained->features, [&](const ColumnEncoding& feature) {
    return feature.date && io::loose_key(feature.name) == io::loose_key(name);
  });
  return found != trained->features.end() && found->date ? &*found->date : nullptr;
}

/// A day has the name 20240305, so an id of that look is the same group whether it is a date or not.
uint64_t hash_of_moment(double seconds) {
  std::string name = io::iso_date(seconds);
  std::erase(name, '-');
  const int64_t clock = std::llround(std::floor(seconds)) % io::kSecondsPerDay;
  return hash_of_name(clock == 0 ? name : fmt::format("{}T{}", name, clock));
}

/// Of a cell such as "7,0" or "1,234.5". Digits alone stay a name, since a double would round a long id.
std::optional<double> marked_number(const Cells& cells, size_t column, std::string_view cell) {
  constexpr double kLargestExact = 1e15;
  if (cell.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  std::optional<io::NumberText> number = io::parse_number(cell, '.');
  if (const std::optional<io::NumberText> by_comma = io::parse_number(cell, ',');
      !number || (by_comma && cells.census(column).is_numeric() && cells.decimal_mark(column) == ','))
    number = by_comma;
  if (!number || !number->unit.empty() || !(std::abs(number->value) < kLargestExact)) return std::nullopt;
  return number->value;
}

/// A cell goes by itself wherever it can, so that a group keeps its hash when other rows come and go.
uint64_t hash_of_group(const Cells& cells, size_t column, std::string_view cell) {
  if (const std::optional<double> number = marked_number(cells, column, cell))
    return hash_of_name(fmt::format("{:.15g}", *number));
  const std::optional<io::DateText> date = io::parse_date(cell);
  return date ? hash_of_moment(date->seconds) : hash_of_name(cell);
}

/// The seconds of the cells such as "03/04/2024", which only their column explains, and NaN for all others.
std::vector<double> dates_in_doubt(const Cells& cells, size_t column, const TableOptions& options,
                                   const DateEncoding* trained) {
  const io::Table& table = cells.table();
  io::Table doubtful(table.source(), std::vector{table.columns()[column]});
  for (int64_t row = 0; row < table.size(); ++row) {
    std::string cell(table.cell(row, column));
    const auto fits = [&](const io::DateFormat& format) { return io::parse_date(cell, format).has_value(); };
    if (io::parse_date(cell) || std::ranges::none_of(io::date_formats(), fits)) cell.clear();
    doubtful.add_row(table.line(row), {&cell, 1});
  }
  const Cells alone(doubtful, {});
  return Dates(alone, {}, options).read(0, trained).seconds;
}

}  // namespace

SampleHashes groups_in(const Cells& cells, size_t column, const TableOptions& options,
                       const TableEncoding* trained) {
  for (int64_t row = 0; row < cells.table().size(); ++row) {
    if (cells.table().cell(row, column).empty())
      cells.reject(row, column, "is empty, and each row needs its group");
  }
  SampleHashes groups = hashes_of_texts(
      cells.table(), column, [&](std::string_view cell) { return hash_of_group(cells, column, cell); });
  if (const DateCensus census = count_dates(cells.table(), column); census.dates <= census.others)
    return groups;
  const std::vector<double> seconds =
      dates_in_doubt(cells, column, options, trained_dates(trained, cells.table().columns()[column]));
  for (size_t row = 0; row < groups.size(); ++row) {
    if (!std::isnan(seconds[row])) groups[row] = hash_of_moment(seconds[row]);
  }
  return groups;
}

std::vector<double> times_in(const Cells& cells, size_t column, const TableOptions& options,
                             const TableEncoding* trained) {
  const DateEncoding* known = trained_dates(trained, cells.table().columns()[column]);
  std::vector<double> times =
      known != nullptr ? Dates(cells, cells.find(options.dates), options).read(column, known).seconds
                       : time_stamps(cells, column, options);
  const auto missing = std::ranges::find_if(times, [](double time) { return std::isnan(time); });
  if (missing != times.end())
    cells.reject(missing - times.begin(), column, "counts as missing, and each row needs its time");
  return times;
}

SampleHashes strata_in(const Cells& cells, size_t column, bool classes) {
  constexpr size_t kMostSingled = 20;
  SampleHashes strata = hashes_of_values(cells, column, classes);
  if (classes || !cells.census(column).is_numeric() ||
      std::unordered_set(strata.begin(), strata.end()).size() <= kMostSingled)
    return strata;
  std::vector<double> values = cells.numbers(column).values;
  std::ranges::replace_if(values, [](double value) { return std::isnan(value); }, HUGE_VAL);
  return strata_of_numbers(values);
}

SampleHashes row_hashes(const Cells& cells, const TableOptions& options, const TableEncoding* trained) {
  std::vector<size_t> texts = cells.find(options.categorical);
  std::ranges::copy(cells.find(options.text), std::back_inserter(texts));
  const std::vector<size_t> dates = cells.find(options.dates);
  Dates reader(cells, dates, options);
  std::vector<size_t> left_out = cells.find(options.ignore);
  left_out.push_back(cells.find(options.target));
  std::vector<size_t> columns = cells.find(options.features);
  if (columns.empty()) {
    columns.resize(cells.table().columns().size());
    std::iota(columns.begin(), columns.end(), 0);
  }
  SampleHashes rows(cells.table().size());
  for (const size_t column : columns) {
    if (std::ranges::count(left_out, column) > 0) continue;
    const SampleHashes values =
        std::ranges::count(dates, column) > 0
            ? hashes_of_dates(reader.read(column, trained_dates(trained, cells.table().columns()[column])))
            : hashes_of_values(cells, column, std::ranges::count(texts, column) > 0);
    for (size_t row = 0; row < rows.size(); ++row) {
      const uint64_t pair[] = {rows[row], values[row]};
      rows[row] = io::hash(std::as_bytes(std::span(pair)));
    }
  }
  return rows;
}

}  // namespace ramet::data
