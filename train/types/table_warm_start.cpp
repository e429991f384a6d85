#include <ramet/core/check.h>
#include <ramet/data/table/categories.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/types/table_warm_start.h>

#include <algorithm>

namespace ramet::train {
namespace {

using data::ColumnEncoding;
using data::in_quotes;

/// The entry of `names` that a table would take `name` for.
const std::string* find_name(const std::vector<std::string>& names, const std::string& name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, io::loose_key(name), io::loose_key);
  return found == names.end() ? nullptr : &*found;
}

void check_features(const WarmStart& start, const std::vector<ColumnEncoding>& kept,
                    const std::vector<ColumnEncoding>& fitted, const io::Table& table,
                    const data::TableOptions& options, std::vector<std::string>& warnings) {
  std::vector<std::string> names;
  for (const ColumnEncoding& feature : kept) {
    const std::string& name = names.emplace_back(feature.name);
    const char* lack = nullptr;
    if (find_name(options.ignore, name) || (!options.features.empty() && !find_name(options.features, name)))
      lack = "the config leaves out";
    if (!options.target_may_be_feature && find_name({options.target}, name)) lack = "is now the target";
    if (!find_name(table.columns(), name)) lack = "the file does not have";
    if (lack != nullptr) {
      fail<InputError>("{}: {} needs the column {}, which {}{}", table.source().name, start.key,
                       in_quotes(name), lack, start.new_layer_hint("first"));
    }
    const std::string_view kind = feature.date           ? "dates"
                                  : feature.is_text()    ? "free text"
                                  : feature.is_numeric() ? "a number"
                                                         : "categories";
    for (const auto& [stated, columns] :
         {std::pair("categories", &options.categorical), std::pair("dates", &options.dates),
          std::pair("free text", &options.text)}) {
      if (kind == stated || !find_name(*columns, name)) continue;
      fail<InputError>("{}: {} takes the column {} as {}, not as {}{}", table.source().name, start.key,
                       in_quotes(name), kind, stated, start.new_layer_hint("first"));
    }
  }
  std::vector<std::string> unused;
  for (const ColumnEncoding& feature : fitted) {
    const std::string* name = find_name(names, feature.name);
    // The weights have learnt nothing of a column that had one value.
    const auto was_constant = [](const ColumnEncoding& column) {
      return column.constant && !column.missing_indicator;
    };
    if (name == nullptr || (was_constant(kept[name - names.data()]) && !feature.constant))
      unused.push_back(feature.name);
  }
  unused.erase(std::ranges::unique(unused).begin(), unused.end());
  if (unused.empty()) return;
  warnings.push_back(fmt::format("{}: {} has no input for the column {}{}, so it is left out{}",
                                 table.source().name, start.key, in_quotes(unused.front()),
                                 unused.size() > 1 ? fmt::format(" and {} more", unused.size() - 1) : "",
                                 start.new_layer_hint("first")));
}

ColumnEncoding kept_target(const WarmStart& start, ColumnEncoding kept, const ColumnEncoding& fitted,
                           const io::Table& table, const data::TableOptions& options,
                           std::vector<std::string>& warnings) {
  if (options.targets == (kept.is_numeric() ? data::Meaning::Indices : data::Meaning::Values)) {
    fail<InputError>("{} predicts {}, which does not suit the loss{}", start.key,
                     kept.is_numeric() ? "a number" : "classes", start.new_layer_hint("last"));
  }
  if (!find_name({kept.name}, options.target)) {
    warnings.push_back(fmt::format("{}: the target is {}, but {} was trained on {}, whose {} kept",
                                   table.source().name, in_quotes(options.target), start.key,
                                   in_quotes(kept.name), kept.is_numeric() ? "scale is" : "classes are"));
    kept.name = options.target;
  }
  if (kept.is_numeric()) return options.probability_targets && fitted.is_numeric() ? fitted : kept;
  std::vector<std::string> found = fitted.categories;
  for (const data::CategoryIndex index(kept.categories, /*by_value=*/true); std::string& name : found) {
    if (const std::optional<int64_t> known = index.find(name)) name = kept.categories[*known];
  }
  kept.categories = warm_start_classes(start, kept.categories, found, warnings);
  return kept;
}

}  // namespace

data::TableEncoding warm_start_encoding(const WarmStart& start, data::TableEncoding kept,
                                        const io::Table& table, std::span<const int64_t> train_rows,
                                        const data::TableOptions& options,
                                        std::vector<std::string>& warnings) {
  data::TableEncoding fitted;
  if (start.new_inputs || start.new_outputs) {
    fitted = data::fit_table(table, train_rows, options, warnings);
  } else {
    try {
      std::vector<std::string> unused;
      fitted = data::fit_table(table, train_rows, options, unused);
    } catch (const InputError&) {
      // A table that cannot be fitted, such as one of a single class, may still suit the kept encoding.
      fitted = kept;
    }
  }
  if (!start.new_inputs) check_features(start, kept.features, fitted.features, table, options, warnings);
  kept.target = start.new_outputs ? fitted.target
                                  : kept_target(start, kept.target, fitted.target, table, options, warnings);
  if (!start.new_inputs) return kept;
  fitted.target = kept.target;
  return fitted;
}

}  // namespace ramet::train
