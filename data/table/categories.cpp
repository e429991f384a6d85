#include <ramet/data/table/categories.h>
#include <ramet/io/text/number_text.h>
#include <ramet/io/text/unicode.h>

#include <cmath>

namespace ramet::data {
namespace {

/// Nothing for "1,000", which the two decimal marks read differently, and for a long code that a double
/// rounds.
std::optional<std::pair<double, std::string>> as_number(const std::string& name) {
  constexpr double kLargestExact = 1e15;
  const std::optional<io::NumberText> by_point = io::parse_number(name, '.');
  const std::optional<io::NumberText> by_comma = io::parse_number(name, ',');
  const std::optional<io::NumberText>& number = by_point ? by_point : by_comma;
  if (!number || !(std::abs(number->value) < kLargestExact) || (by_comma && by_comma->value != number->value))
    return std::nullopt;
  return std::pair(number->value, number->unit);
}

template <class Map>
void add(Map& map, const typename Map::key_type& key, int64_t index) {
  if (const auto [entry, is_new] = map.emplace(key, index); !is_new) entry->second.reset();
}

template <class Map>
std::optional<int64_t> look_up(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::nullopt : found->second;
}

}  // namespace

CategoryIndex::CategoryIndex(const std::vector<std::string>& categories, bool by_value) {
  for (int64_t i = 0; i < std::ssize(categories); ++i) {
    exact_[categories[i]] = i;
    add(loose_, io::loose_key(categories[i]), i);
    if (const auto number = as_number(categories[i]); number && by_value) add(numbers_, *number, i);
  }
}

std::optional<int64_t> CategoryIndex::find_exactly(const std::string& name) const {
  return look_up(exact_, name);
}

std::optional<int64_t> CategoryIndex::find(const std::string& name) const {
  if (const auto index = find_exactly(name)) return index;
  if (const auto index = look_up(loose_, io::loose_key(name))) return index;
  const auto number = as_number(name);
  return number ? look_up(numbers_, *number) : std::nullopt;
}

}  // namespace ramet::data
