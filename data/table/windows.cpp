#include <fmt/format.h>
#include <ramet/core/check.h>
#include <ramet/data/table/windows.h>

#include <algorithm>

namespace ramet::data {
namespace {

/// The parts of `rows` between the gaps.
std::vector<Range> stretches_of(const SeriesTable& series, Range rows) {
  std::vector<Range> stretches;
  int64_t first = rows.first;
  const int64_t end = rows.first + rows.count;
  for (auto gap = std::ranges::upper_bound(series.after_gaps, first);
       gap != series.after_gaps.end() && *gap < end; first = *gap++)
    stretches.push_back({first, *gap - first});
  stretches.push_back({first, end - first});
  return stretches;
}

std::string count_text(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 || noun.ends_with('s') ? "" : "s");
}

std::string gaps_text(const SeriesTable& series) {
  const int64_t row = series.after_gaps.front();
  return fmt::format(
      "the times have {}, first at {}, which follows {} after {} where a step is {}. No window crosses a "
      "gap; if each row is one step, as with trading days, set data.window.gaps to \"ignore\"",
      count_text(std::ssize(series.after_gaps), "gap"), series.table.where(row), series.table.where(row - 1),
      series.axis.span_text(series.times[row] - series.times[row - 1]),
      series.axis.span_text(series.axis.interval));
}

/// Series that share a warning.
struct SeriesTally {
  int64_t count = 0;
  std::string first;

  void add(const SeriesTable::Series& series) {
    if (count++ == 0) first = series.title;
  }
  std::string str() const { return count == 1 ? first : fmt::format("{} and {} more", first, count - 1); }
};

/// `need` is the number of rows that `what` takes. `stretch` names the longest one that counts, if there are
/// gaps.
[[noreturn]] void reject_as_too_short(const SeriesTable& series, int64_t need, std::string_view what,
                                      int64_t longest,
                                      std::string_view stretch = "the longest stretch without a gap") {
  fail<InputError>("{}: {} takes {}, but {} has {}{}", series.table.source().name, what,
                   count_text(need, "row"),
                   !series.after_gaps.empty() ? stretch
                   : series.series.size() > 1 ? "the longest series"
                                              : series.series.front().title,
                   longest, series.after_gaps.empty() ? "" : "; " + gaps_text(series));
}

bool has_all_targets(const Windows& windows, int64_t window) {
  if (windows.unlabeled.empty()) return true;
  const auto first = windows.unlabeled.begin() + windows.shape.first_target(window);
  return std::count(first, first + windows.shape.steps, true) == 0;
}

}  // namespace

Windows labeled_windows(const SeriesTable& series, const WindowShape& shape, int64_t stride,
                        std::vector<bool> unlabeled, std::vector<std::string>& warnings) {
  Windows windows{.shape = shape, .unlabeled = std::move(unlabeled)};
  const int64_t need = shape.last_target(0) + 1;
  int64_t longest = 0;
  std::vector<int64_t> skipped;
  SeriesTally too_short;
  for (const SeriesTable::Series& each : series.series) {
    int64_t own_longest = 0;
    for (const Range stretch : stretches_of(series, each.rows)) {
      own_longest = std::max(own_longest, stretch.count);
      for (int64_t start = stretch.first; start + need <= stretch.first + stretch.count; start += stride)
        (has_all_targets(windows, start) ? windows.starts : skipped).push_back(start);
    }
    if (own_longest < need) too_short.add(each);
    longest = std::max(longest, own_longest);
  }
  const std::string& file = series.table.source().name;
  if (longest < need) reject_as_too_short(series, need, "a window with its targets", longest);
  if (windows.starts.empty()) fail<InputError>("{}: each window lacks a target", file);
  if (!series.after_gaps.empty()) warnings.push_back(fmt::format("{}: {}", file, gaps_text(series)));
  if (too_short.count > 0) {
    warnings.push_back(fmt::format("{}: left out {}, too short for the {} rows of a window with its targets",
                                   file, too_short.str(), need));
  }
  if (!skipped.empty()) {
    warnings.push_back(fmt::format("{}: left out {} without a target, the first of which ends in {}", file,
                                   count_text(std::ssize(skipped), "window"),
                                   series.table.where(shape.last_input(skipped.front()))));
  }
  return windows;
}

Windows open_windows(const SeriesTable& series, const WindowShape& shape, bool only_last,
                     const std::vector<bool>& unlabeled, std::vector<std::string>& warnings) {
  Windows windows{.shape = shape};
  int64_t longest = 0;
  int64_t future_rows = 0;
  SeriesTally without_last;
  for (const SeriesTable::Series& each : series.series) {
    Range rows = each.rows;
    while (rows.count > 0 && !unlabeled.empty() && unlabeled[rows.first + rows.count - 1]) --rows.count;
    future_rows += each.rows.count - rows.count;
    const std::vector<Range> stretches = stretches_of(series, rows);
    if (stretches.back().count < shape.length) without_last.add(each);
    for (const Range stretch : std::span(stretches).last(only_last ? 1 : stretches.size())) {
      longest = std::max(longest, stretch.count);
      const int64_t last = stretch.first + stretch.count - shape.length;
      for (int64_t start = only_last ? std::max(last, stretch.first) : stretch.first; start <= last; ++start)
        windows.starts.push_back(start);
    }
  }
  const std::string& file = series.table.source().name;
  if (windows.starts.empty()) {
    reject_as_too_short(series, shape.length,
                        fmt::format("{} window{}", only_last ? "the last" : "a",
                                    future_rows > 0 ? ", which ends at the last known target," : ""),
                        longest,
                        only_last ? "the longest stretch after the last gap of a series"
                                  : "the longest stretch without a gap");
  }
  if (!series.after_gaps.empty()) warnings.push_back(fmt::format("{}: {}", file, gaps_text(series)));
  if (future_rows > 0) {
    warnings.push_back(fmt::format("{}: left out {} after the last known target of a series", file,
                                   count_text(future_rows, "row")));
  }
  if (without_last.count > 0) {
    warnings.push_back(
        fmt::format("{}: there is no prediction from the last row of {}, since that takes {} without a gap",
                    file, without_last.str(), count_text(shape.length, "row")));
  }
  return windows;
}

SplitIndices split_windows_by_time(const SeriesTable& series, const Windows& windows, const Share& share) {
  std::vector<double> ends(windows.starts.size());
  std::ranges::transform(windows.starts, ends.begin(),
                         [&](int64_t window) { return series.times[windows.shape.last_input(window)]; });
  SplitIndices sides = time_split(ends, share);
  double now = HUGE_VAL;
  for (const int64_t held : sides.validation) now = std::min(now, ends[held]);
  // A forecast is made once its last row is known. With no step ahead, that row's target is the one asked
  // for.
  std::erase_if(sides.train, [&](int64_t index) {
    const double latest = series.times[windows.shape.last_target(windows.starts[index])];
    return windows.shape.ahead > 0 ? latest > now : latest >= now;
  });
  if (sides.train.empty())
    fail<InputError>("no window is left to train on whose targets all come before the validation's");
  return sides;
}

std::vector<int64_t> rows_in_windows(const Windows& windows, std::span<const int64_t> chosen) {
  std::vector<int64_t> rows;
  for (const int64_t index : chosen) {
    const int64_t window = windows.starts[index];
    for (int64_t row = rows.empty() ? window : std::max(window, rows.back() + 1);
         row <= windows.shape.last_target(window); ++row)
      rows.push_back(row);
  }
  return rows;
}

}  // namespace ramet::data
