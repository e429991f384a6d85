#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace ramet::data {

/// Finds a cell among the categories of training, however a later file spells it.
class CategoryIndex {
 public:
  /// Only classes go `by_value`. Among a feature's codes, a new "1.10" need not be the known "1.1".
  CategoryIndex(const std::vector<std::string>& categories, bool by_value);

  std::optional<int64_t> find_exactly(const std::string& name) const;
  /// Or else the only one that is loosely the same, or the only one that is the same number, as "1" is of
  /// "1.000000" and of "1,0".
  std::optional<int64_t> find(const std::string& name) const;

 private:
  /// Nothing where several categories share the key.
  using Place = std::optional<int64_t>;

  std::unordered_map<std::string, Place> exact_;
  std::unordered_map<std::string, Place> loose_;
  std::map<std::pair<double, std::string>, Place> numbers_;  ///< By value and unit.
};

}  // namespace ramet::data
