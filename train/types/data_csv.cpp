#include <ramet/core/check.h>
#include <ramet/data/subset.h>
#include <ramet/data/table/split_column.h>
#include <ramet/data/table/table_file.h>
#include <ramet/io/text/csv_layout.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/row_keys.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/table_warm_start.h>
#include <ramet/train/types/table_windows.h>
#include <ramet/train/types/text_encoding.h>

#include <algorithm>

namespace ramet::train {
namespace {

using namespace value;

Json column_json(const data::ColumnEncoding& column) {
  Json json = Json::Object{{"name", column.name}, {"missing", column.missing}};
  if (column.is_numeric()) {
    json.set("mean", column.mean);
    json.set("std", column.std);
    json.set("unit", column.unit);
  } else if (!column.is_text()) {
    json.set("categories", Json::array_of(column.categories));
  }
  store_derivation(column, json);
  if (column.decimal) json.set("decimal", std::string(1, *column.decimal));
  if (column.constant) json.set("constant", true);
  if (column.missing_indicator) json.set("missing_indicator", true);
  if (!column.edges.empty()) json.set("edges", Json::array_of(column.edges));
  return json;
}

char character(const Json& text) {
  if (text.string().size() != 1) text.reject_as_not("one character");
  return text.string().front();
}

data::ColumnEncoding column_from(const Json& json) {
  const auto flag = [&](const char* key) { return json.has(key) && json[key].boolean(); };
  data::ColumnEncoding column{
      .name = json["name"].string(), .missing = json["missing"].integer(), .constant = flag("constant")};
  load_derivation(json, column);
  if (column.is_text()) return column;
  if (json.has("categories")) {
    column.categories = json["categories"].strings();
    return column;
  }
  column.mean = json["mean"].number();
  column.std = json["std"].number();
  column.unit = json["unit"].string();
  if (json.has("decimal")) column.decimal = character(json["decimal"]);
  column.missing_indicator = flag("missing_indicator");
  if (json.has("edges")) column.edges = json["edges"].numbers();
  return column;
}

Json encoding_json(const data::TableEncoding& encoding, const io::Table& table) {
  Json::Array features;
  for (const data::ColumnEncoding& feature : encoding.features) features.push_back(column_json(feature));
  const io::Table::Source& source = table.source();
  Json file = Json::Object{{"encoding", source.encoding},
                           {"separator", std::string(1, source.separator)},
                           {"header", source.has_header}};
  if (source.format != io::Table::Format::Csv)
    file.set("format", source.format == io::Table::Format::Parquet ? "Parquet" : "JSON Lines");
  if (!source.has_header) file.set("columns", table.columns().size());
  Json json = Json::Object{{"file", file}, {"features", features}, {"target", column_json(encoding.target)}};
  if (has_derived_features(encoding)) json.set("format_version", 2);
  if (!encoding.target.is_numeric()) json.set("classes", Json::array_of(encoding.target.categories));
  return json;
}

data::TableEncoding encoding_from(const Json& json) {
  data::TableEncoding encoding{.target = column_from(json["target"]),
                               .separator = character(json["file"]["separator"])};
  for (const Json& feature : json["features"].elements()) encoding.features.push_back(column_from(feature));
  if (encoding.features.empty()) json["features"].reject_as_not("a list of 1 or more");
  return encoding;
}

bool takes_column(const WarmStart& start, const std::string& name) {
  const Json* features = start.source.preprocessing.values.find("features");
  return !start.new_inputs && features != nullptr &&
         std::ranges::any_of(features->elements(),
                             [&](const Json& column) { return column["name"] == name; });
}

data::TableOptions table_options(const Json& section, const DataContext& context) {
  data::TableOptions options{.target = section["target"].string(),
                             .ignore = section["ignore"].strings(),
                             .categorical = section["categorical"].strings(),
                             .targets = context.targets,
                             .dtype = context.dtype,
                             .missing_indicators = section["missing_indicators"].boolean(),
                             .probability_targets = context.probability_targets};
  if (section.has("bins")) options.bins = section["bins"].integer();
  if (section.has("features")) options.features = section["features"].strings();
  if (section.has("decimal")) options.decimal = section["decimal"].string().front();
  // A held-out group is one that the model has never seen, so its name can tell the model nothing.
  const WarmStart* start = context.warm_start;
  if (split_kind(section) == "group" && section.has("split_column") && !section.has("features") &&
      !(start != nullptr && takes_column(*start, section["split_column"].string())))
    options.ignore.push_back(section["split_column"].string());
  for (const std::string& name : ordering_columns(section)) {
    if (start == nullptr || !takes_column(*start, name)) options.ignore.push_back(name);
  }
  options.target_may_be_feature = looks_ahead(section);
  read_feature_options(section, options);
  return options;
}

/// `fitted` is empty for the file that it is yet to be fitted to. It gives any other file its form.
io::CsvOptions csv_options(const Json& section, const std::string& target, const Json& fitted) {
  io::CsvOptions options = stated_table_form(section);
  options.known_column = target;
  options.keep_empty_rows = section.has(kWindowKey);
  if (!fitted.has("file")) return options;
  io::CsvForm& form = options.expected.emplace(
      io::CsvForm{character(fitted["file"]["separator"]), fitted["file"]["header"].boolean()});
  for (const Json& feature : fitted["features"].elements()) form.columns.push_back(feature["name"].string());
  if (target.empty()) {
    options.known_column = form.columns.front();
  } else {
    form.columns.push_back(target);
  }
  return options;
}

SplitFacts split_facts(const data::Cells& cells, const data::TableOptions& options,
                       const data::TableEncoding* trained) {
  const auto strata = [&] {
    const size_t target = cells.find(options.target);
    return data::strata_in(cells, target,
                           options.targets == data::Meaning::Indices ||
                               std::ranges::count(cells.find(options.categorical), target) > 0);
  };
  return {[&, trained] { return data::row_hashes(cells, options, trained); }, strata, &cells.table(),
          trained};
}

/// A column more may be an index in front, which shifts all others.
void warn_of_extra_columns(const io::Table& table, const Json& fitted, std::vector<std::string>& warnings) {
  if (table.source().has_header || !fitted.has("file") || !fitted["file"].has("columns")) return;
  const int64_t trained_width = fitted["file"]["columns"].integer();
  if (std::ssize(table.columns()) <= trained_width) return;
  warnings.push_back(
      fmt::format("{}: it has {} columns, but the training file had {}; without a header they go by "
                  "position, so the result is wrong unless the new ones come last",
                  table.source().name, table.columns().size(), trained_width));
}

/// Older runs did not mark such columns, and resume as they were; predictions and warm starts get the mark.
void mark_constant_features(data::TableEncoding& encoding) {
  for (data::ColumnEncoding& feature : encoding.features) {
    feature.constant |=
        feature.is_numeric() ? data::is_rounding(feature.std, feature.mean) : feature.categories.size() == 1;
  }
}

/// What a run from the weights of `start`, which was trained on a table too, stores of its own `table`.
Json warm_start_json(const WarmStart& start, const io::Table& table, std::span<const int64_t> train_rows,
                     const data::TableOptions& options, std::vector<std::string>& warnings) {
  const Json& earlier = start.source.preprocessing.values;
  data::TableEncoding kept = encoding_from(earlier);
  mark_constant_features(kept);
  Json fitted = encoding_json(warm_start_encoding(start, kept, table, train_rows, options, warnings), table);
  if (!start.new_inputs) fitted.set("file", earlier["file"]);
  return fitted;
}

class CsvLoader {
 public:
  CsvLoader(const Json& section, const DataContext& context)
      : section_(section),
        context_(context),
        options_(table_options(section, context)),
        start_(context.warm_start),
        has_windows_(section.has(kWindowKey)) {
    if (start_ != nullptr && start_->source.config["data"]["type"] != section["type"]) start_ = nullptr;
    if (context.trained != nullptr) fitted() = context.trained->values;
    if (start_ != nullptr && !start_->new_inputs) fitted() = start_->source.preprocessing.values;
    if (!fits_anew()) require_trained_window(section, fitted());
  }

  LoadedData load() && {
    const Json* validation = validation_source(section_);
    if (context_.needs_train || validation == nullptr)
      blame(section_["train"], [&] { load_training_file(); });
    if (validation != nullptr) blame(*validation, [&] { load_validation_file(*validation); });
    return std::move(loaded_);
  }

 private:
  Json& fitted() { return loaded_.preprocessing.values; }
  bool fits_anew() const { return start_ != nullptr || context_.trained == nullptr; }

  io::Table read(const Json& file) {
    io::Table table =
        data::read_table(file.string(), csv_options(section_, options_.target, fitted()), options_.ignore);
    // A series keeps such a row, or its neighbours would seem to follow each other.
    if (section_["skip_unlabeled"].boolean() && !has_windows_) data::leave_out_unlabeled(table, options_);
    std::vector<std::string>& warnings = loaded_.warnings;
    warn_of_extra_columns(table, fitted(), warnings);
    warnings.insert(warnings.end(), table.source().warnings.begin(), table.source().warnings.end());
    return table;
  }

  void fit(const io::Table& table, std::span<const int64_t> rows) {
    fitted() = start_ != nullptr
                   ? warm_start_json(*start_, table, rows, options_, loaded_.warnings)
                   : encoding_json(data::fit_table(table, rows, options_, loaded_.warnings), table);
  }

  data::Split split_table(const io::Table& table, const data::TableEncoding* known) {
    const data::Cells cells(table, options_, known);
    const SplitFacts facts = split_facts(cells, options_, known);
    const data::SplitIndices rows = split_rows(table.size(), section_, context_, facts);
    if (fits_anew()) fit(table, rows.train);
    return split_of(data::table_dataset(table, encoding_from(fitted()), options_, loaded_.warnings), rows,
                    section_, facts);
  }

  data::Split split_series(io::Table table, const data::TableEncoding* known) {
    const TableWindows windows(std::move(table), section_, options_, fitted(), known, fits_anew(),
                               loaded_.warnings);
    const data::SplitIndices sides = windows.split(context_);
    if (fits_anew()) {
      fit(windows.table(), windows.rows_of(sides.train));
      windows.store(sides.train, start_, fitted());
    }
    // Initial weights may have been trained on later times. An evaluation finds its own share again.
    if (context_.needs_train) windows.warn_unless_later(sides.validation, fitted());
    return data::split_by(windows.dataset(encoding_from(fitted())), sides);
  }

  void load_training_file() {
    io::Table table = read(section_["train"]);
    const std::optional<data::TableEncoding> earlier =
        fitted().has("features") ? std::optional(encoding_from(fitted())) : std::nullopt;
    const data::TableEncoding* known = earlier ? &*earlier : nullptr;
    static_cast<data::Split&>(loaded_) =
        has_windows_ ? split_series(std::move(table), known) : split_table(table, known);
    if (start_ != nullptr) warn_of_other_window(*start_, fitted(), loaded_.warnings);
  }

  void load_validation_file(const Json& file) {
    io::Table table = read(file);
    const data::TableEncoding encoding = encoding_from(fitted());
    if (!has_windows_) {
      loaded_.validation = with_groups(data::table_dataset(table, encoding, options_, loaded_.warnings),
                                       section_, &table, &encoding);
      return;
    }
    const TableWindows windows(std::move(table), section_, options_, fitted(), &encoding,
                               /*is_fitted_anew=*/false, loaded_.warnings);
    windows.warn_unless_later(windows.all(), fitted());
    loaded_.validation = windows.dataset(encoding);
  }

  const Json& section_;
  const DataContext& context_;
  const data::TableOptions options_;
  /// Null unless the initial weights were trained on a table too.
  const WarmStart* start_;
  bool has_windows_;
  LoadedData loaded_;
};

LoadedData load_csv(const Json& section, const DataContext& context) {
  return CsvLoader(section, context).load();
}

bool has_category_like_totals(const data::TableEncoding& encoding) {
  return std::ranges::any_of(encoding.features, [](const data::ColumnEncoding& feature) {
    return std::ranges::any_of(feature.categories, io::is_label_of_totals);
  });
}

/// Without a header, a file that lacks the target's column has other features in the places after it.
void check_positions(const io::Table& table, const data::TableEncoding& encoding, const Json& trained_file) {
  if (table.source().has_header || !trained_file.has("columns")) return;
  const int64_t trained_width = trained_file["columns"].integer();
  const auto position = [](const data::ColumnEncoding& column) {
    return std::pair(column.name.size(), column.name);
  };
  const auto follows_target = [&](const auto& feature) {
    return position(feature) > position(encoding.target);
  };
  if (std::ssize(table.columns()) >= trained_width || std::ranges::none_of(encoding.features, follows_target))
    return;
  fail<InputError>(
      "{}: it has {} columns, but the training file had {}; without a header they go by position, so keep a "
      "cell for the target, {}, even if it is empty",
      table.source().name, table.columns().size(), trained_width, encoding.target.name);
}

PredictionInputs open_table_inputs(const Json& section, const DataContext& context,
                                   const std::filesystem::path& path) {
  const Json& fitted = context.trained->values;
  require_trained_window(section, fitted);
  const data::TableEncoding encoding = encoding_for_prediction(fitted);
  io::CsvOptions reading = csv_options(section, /*target=*/"", fitted);
  reading.keep_empty_rows = true;
  reading.keep_totals = has_category_like_totals(encoding);
  io::Table table = data::read_table(path, reading);
  check_positions(table, encoding, fitted["file"]);
  data::TableOptions options = table_options(section, context);
  options.target.clear();
  PredictionInputs inputs{.key_name = "row", .warnings = table.source().warnings};
  warn_of_extra_columns(table, fitted, inputs.warnings);
  if (section.has(kWindowKey)) {
    open_window_inputs(std::move(table), section, options, fitted, encoding, inputs);
    return inputs;
  }
  RowKeys keys(section);
  keys.add(table);
  inputs.key = keys;
  inputs.dataset = data::table_dataset(table, encoding, options, inputs.warnings);
  return inputs;
}

std::string statistics(const Json& column) {
  const std::string& unit = column["unit"].string();
  const double mean = column["mean"].number();
  return (column.has("constant")
              ? fmt::format("always {:.6g}", mean)
              : fmt::format("{} {:.6g}, std {:.6g}", column.has("edges") ? "median" : "mean", mean,
                            column["std"].number())) +
         (unit.empty() ? "" : ", in " + unit);
}

DataDescription describe_table(const Preprocessing& fitted) {
  DataDescription description{.table = {{"Column", "Kind", "In the training rows", "Missing"}}};
  const data::TableEncoding encoding = encoding_from(fitted.values);
  for (size_t i = 0; const Json& column : fitted.values["features"].elements()) {
    if (const data::ColumnEncoding& feature = encoding.features[i++]; feature.date || feature.is_text()) {
      const auto [kind, made] = describe_derivation(feature, encoding);
      if (description.table.size() == 1 || description.table.back()[0] != feature.name)
        description.table.push_back(
            {feature.name, kind, made, fmt::to_string(fmt::group_digits(feature.missing))});
      continue;
    }
    const Json* categories = column.find("categories");
    const char* numbers = column.has("missing_indicator") ? "number, indicator" : "number";
    description.table.push_back({column["name"].string(), categories ? "categories" : numbers,
                                 categories ? counted_names(categories->strings(), 4) : statistics(column),
                                 fmt::to_string(fmt::group_digits(column["missing"].integer()))});
  }
  const Json& file = fitted.values["file"];
  const Json& target = fitted.values["target"];
  description.facts = {
      {"File", file.has("format")
                   ? file["format"].string()
                   : fmt::format("{}, separated by {}, {} a header", file["encoding"].string(),
                                 file["separator"].dump(), file["header"].boolean() ? "with" : "without")},
      {"Target",
       target["name"].string() + (target.has("mean") ? ", a number with " + statistics(target) : "")}};
  if (fitted.values.has(kWindowKey)) description.facts.emplace_back("Series", window_text(fitted.values));
  return description;
}

}  // namespace

data::TableEncoding encoding_for_prediction(const Json& fitted) {
  data::TableEncoding encoding = encoding_from(fitted);
  mark_constant_features(encoding);
  return encoding;
}

void add_csv_data(DataRegistry& types) {
  const ValueTypePtr names = one_or_list(string());
  const Options options =
      source_declarations(input_path(), "A CSV, TSV, JSON Lines or Parquet file.",
                          "A share of the training rows to hold out, or a file.") +
      split_declarations(string(),
                         "The column of groups, of times, or of other strata than the target's. One of "
                         "groups is no feature unless `features` lists it.") +
      Options{{"target", string(), kRequired, "The column to predict."},
              {"features", one_or_list(string(), {.min = 1}), kUnset,
               "The columns to learn from; by default all others."},
              {"ignore", names, Json::Array(), "Columns not to learn from."},
              {"categorical", names, Json::Array(),
               "Columns that are categories even if they look like numbers."},
              {"missing_indicators", boolean(), false,
               "Gives each column of numbers that has missing cells a second input, which is 1 for them."},
              {"bins", integer({.min = 2, .max = 256}), kUnset,
               "Cuts each column of numbers into at most this many quantile bins, which `tabm` embeds, and "
               "centres it on its median."},
              {"skip_unlabeled", boolean(), false, "Leaves out and counts the rows that have no target."}} +
      feature_declarations() + Options{window_declaration()} + table_form_declarations() +
      Options{keep_declaration()};
  types.add(
      {"csv",
       "A table of numbers and text, with a class or a number to predict for each row or window of rows.",
       options,
       {},
       DataTraits{open_table_inputs, describe_table}},
      load_csv);
}

}  // namespace ramet::train
