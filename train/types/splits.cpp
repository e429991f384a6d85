#include <fmt/format.h>
#include <ramet/data/overlap.h>
#include <ramet/data/subset.h>
#include <ramet/data/table/split_column.h>
#include <ramet/data/table/table_file.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/splits.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ramet::train {
namespace {

constexpr const char* kColumnKey = "split_column";

bool has_split_column(const io::Table& table, const Json& name) {
  return std::ranges::count(table.columns(), io::loose_key(name.string()), io::loose_key) > 0;
}

/// Calls `read(cells, column, options, trained)`.
template <class Read>
auto read_column(const SplitFacts& facts, const Json& section, const Read& read) {
  data::TableOptions options;
  if (section.has("decimal")) options.decimal = section["decimal"].string().front();
  if (section.has("dates")) options.dates = section["dates"].strings();
  if (section.has("date_format")) options.date_formats = section["date_format"].strings();
  const data::Cells cells(*facts.table, options, facts.trained);
  const Json& name = section[kColumnKey];
  return blame(name, [&] { return read(cells, cells.find(name.string()), options, facts.trained); });
}

data::SplitIndices split_at_random(int64_t size, const Json&, const SplitFacts&, const data::Share& share) {
  return data::random_split(size, share);
}

data::SplitIndices split_by_strata(int64_t, const Json& section, const SplitFacts& facts,
                                   const data::Share& share) {
  const auto of_column = [](const data::Cells& cells, size_t column, const auto&...) {
    return data::strata_in(cells, column, /*classes=*/false);
  };
  if (!section.has(kColumnKey) && !facts.strata) {
    section["split"].reject(
        "the strata are those of a target that is a class or a number, and this data has none; "
        "data.split_column can give them");
  }
  const data::SampleHashes strata =
      section.has(kColumnKey) ? read_column(facts, section, of_column) : facts.strata();
  return data::stratified_split(facts.keys(), strata, share);
}

data::SplitIndices split_by_groups(int64_t, const Json& section, const SplitFacts& facts,
                                   const data::Share& share) {
  return data::group_split(read_column(facts, section, data::groups_in), share);
}

data::SplitIndices split_by_time(int64_t, const Json& section, const SplitFacts& facts,
                                 const data::Share& share) {
  return data::time_split(read_column(facts, section, data::times_in), share);
}

struct SplitKind {
  enum class Column : uint8_t { None, Optional, Needed };

  const char* name;
  Column column;
  data::SplitIndices (*choose)(int64_t size, const Json& section, const SplitFacts&, const data::Share&);
};
constexpr SplitKind kKinds[] = {{"random", SplitKind::Column::None, split_at_random},
                                {"stratified", SplitKind::Column::Optional, split_by_strata},
                                {"group", SplitKind::Column::Needed, split_by_groups},
                                {"time", SplitKind::Column::Needed, split_by_time}};

const SplitKind& checked_kind(const Json& section) {
  const SplitKind& kind = *std::ranges::find(kKinds, split_kind(section), &SplitKind::name);
  if (kind.column == SplitKind::Column::Needed && !section.has(kColumnKey))
    section["split"].reject(fmt::format("give data.split_column, which has each sample's {}", kind.name));
  if (kind.column == SplitKind::Column::None && section.has(kColumnKey))
    section[kColumnKey].reject(R"(a random split has no use for it; set data.split to "group" or "time")");
  return kind;
}

void check_fold(const Json& fold, const data::Share& share) {
  constexpr double kRounding = 0.02;
  if (share.fraction == 0) fold.reject("data.validation must be the share of one fold, such as 0.2 for five");
  if (share.folds() < 2 || std::abs(share.fraction * static_cast<double>(share.folds()) - 1) > kRounding)
    fold.reject(fmt::format("no whole number of folds has the share {} of data.validation", share.fraction));
  if (share.fold > share.folds())
    fold.reject(fmt::format("the share {} of data.validation makes {} folds", share.fraction, share.folds()));
}

}  // namespace

Option fold_declaration() {
  return {"fold", value::integer(kAtLeastOne), kUnset,
          "Holds out this one of the `1 / validation` folds, from 1. `ramet sweep --folds` sets it."};
}

Options split_declarations(const ValueTypePtr& column, const std::string& column_help) {
  std::vector<std::string> names;
  for (const SplitKind& kind : kKinds) names.emplace_back(kind.name);
  return {{"split", value::choice(names), "random",
           "How a share is held out: by chance, from each class alike, in whole groups, or as the latest "
           "samples."},
          {kColumnKey, column, kUnset, column_help, "", OnResume::CompareContent},
          fold_declaration()};
}

std::string split_kind(const Json& section) {
  return section.has("split") ? section["split"].string() : kKinds[0].name;
}

int64_t fold_of(const Json& section) { return section.has("fold") ? section["fold"].integer() : 0; }

bool is_fixed_split(const Json& section) { return split_kind(section) == "time" || fold_of(section) > 0; }

const Json* split_column(const Json& section, std::string_view key) {
  checked_kind(section);
  const bool is_read = split_kind(section) == "group" || (key == "train" && held_out_share(section) > 0);
  return is_read ? section.find(kColumnKey) : nullptr;
}

data::Share checked_share(const Json& section, const DataContext& context) {
  const data::Share share{held_out_share(section), context.seed, fold_of(section)};
  if (share.fold > 0) check_fold(section["fold"], share);
  return share;
}

data::SplitIndices split_rows(int64_t size, const Json& section, const DataContext& context,
                              const SplitFacts& facts) {
  const SplitKind& kind = checked_kind(section);
  const data::Share share = checked_share(section, context);
  if (share.fraction > 0)
    return blame(section["validation"], [&] { return kind.choose(size, section, facts, share); });
  std::vector<int64_t> all(size);
  std::iota(all.begin(), all.end(), 0);
  return {.train = all};
}

data::DatasetPtr with_groups(const data::DatasetPtr& dataset, const Json& section, const io::Table* table,
                             const data::TableEncoding* trained) {
  if (split_kind(section) != "group" || table == nullptr || !has_split_column(*table, section[kColumnKey]))
    return dataset;
  return data::with_groups(dataset,
                           read_column({.table = table, .trained = trained}, section, data::groups_in));
}

data::Split split_of(const data::DatasetPtr& all, const data::SplitIndices& rows, const Json& section,
                     const SplitFacts& facts) {
  if (split_kind(section) == "group")
    return data::split_by(data::with_groups(all, read_column(facts, section, data::groups_in)), rows);
  return data::split_by(all, rows);
}

data::Split hold_out_share(const data::DatasetPtr& all, const Json& section, const DataContext& context,
                           SplitFacts facts) {
  if (!facts.keys) facts.keys = [&] { return data::all_sample_keys(all); };
  // Without a share there are only the options to check, and a list of all rows may be large.
  const bool has_share = held_out_share(section) > 0;
  const data::SplitIndices rows = split_rows(has_share ? all->size() : 0, section, context, facts);
  return has_share ? split_of(all, rows, section, facts)
                   : data::Split{.train = with_groups(all, section, facts.table)};
}

std::optional<io::Table> read_split_column(const Json& section, std::string_view key,
                                           const io::CsvOptions& form, const std::vector<int64_t>& lines) {
  const Json* name = split_column(section, key);
  if (name == nullptr) return std::nullopt;
  const std::string& file = section[key].string();
  std::optional<io::Table> kept;
  const auto keep = [&](const io::Table& part) {
    if (key != "train" && !has_split_column(part, *name)) return;
    const size_t column = data::Cells(part, {}).find(name->string());
    if (!kept) kept.emplace(part.source(), std::vector{part.columns()[column]});
    for (int64_t row = 0; row < part.size(); ++row) {
      const std::string cell(part.cell(row, column));
      if (std::ranges::binary_search(lines, part.line(row))) kept->add_row(part.line(row), {&cell, 1});
    }
  };
  blame(*name, [&] { data::read_rows(io::InputFile(file).bytes(), file, form, {}, keep); });
  return kept;
}

}  // namespace ramet::train
