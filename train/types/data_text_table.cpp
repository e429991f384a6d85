#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/texts/text_dataset.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/files/input_file.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/data_text_table.h>
#include <ramet/train/types/row_keys.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/stored_quantity.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/text_encoding.h>
#include <ramet/train/types/warm_start.h>

namespace ramet::train {
namespace {

using data::TextTargetEncoding;
using Names = std::vector<std::string>;
using OnEmpty = data::TextRowOptions::OnEmpty;

constexpr const char* kUsualColumn = "text";

// Keys of `Preprocessing::values`.

/// How many texts one sequence joins.
constexpr const char* kJoinedKey = "joined_texts";
constexpr const char* kNumberedKey = "takes_class_numbers";

bool is_set(const Json& object, const char* key) { return object.has(key) && object[key].boolean(); }

bool is_from_command_line(const Json& value) { return value.origin().precedence > 0; }

/// Null if tokenizer_config.json does not have it.
Json tokenizer_setting(const Preprocessing& fitted, const char* key) {
  const Json* settings = fitted.values.find(hugging_face::kTokenizerConfigKey);
  return settings != nullptr && settings->has(key) ? (*settings)[key] : Json();
}

data::TextBatchOptions batch_options(const Preprocessing& fitted, int64_t longest, DType dtype) {
  const data::Tokenizer tokenizer = fitted.tokenizer().value();
  const data::TokenizerParts& parts = data::TokenizerParts::of(tokenizer);
  data::TextBatchOptions options{.vocab_size = tokenizer.vocab_size(), .longest = longest, .dtype = dtype};
  const Json pad = tokenizer_setting(fitted, "pad_token");
  for (const int32_t id : parts.added_ids) {
    if (!pad.is_null() && parts.spellings[id] == hugging_face::content_of(pad)) options.pad_id = id;
  }
  return options;
}

data::TextRowOptions row_options(const Json& section, const Preprocessing& fitted) {
  const Json side = section.has("truncation_side") ? section["truncation_side"]
                                                   : tokenizer_setting(fitted, "truncation_side");
  data::TextRowOptions options{
      .framing = {.tokenizer = fitted.tokenizer().value(),
                  .context = section["context"].integer(),
                  .cuts_start = side == "left",
                  .prompt = section.has("prompt") ? section["prompt"].string() : "",
                  .lowercase = is_set(section, "lowercase")},
      .texts = section["text"].strings(),
      .form = stated_table_form(section),
      .on_empty = section["skip_empty"].boolean() ? OnEmpty::LeaveOut : OnEmpty::Refuse};
  if (section.has("decimal")) options.decimal = section["decimal"].string()[0];
  if (section.has("target")) options.target = section["target"].strings();
  options.apart = options.target.empty() && options.texts.size() > 1;
  if (!options.apart && options.texts.size() > 2)
    section["text"].reject("a model that classifies takes one text or a pair");
  // Whoever gives --text a name has a file with a header, even if the run's own had none.
  if (options.form.header == false && !is_from_command_line(section["header"]) &&
      is_from_command_line(section["text"]) && !options.texts.front().starts_with("column_"))
    options.form.header.reset();
  if (options.form.header == false) return options;
  options.form.known_column = options.texts.front();
  options.form.expected = {.columns = options.texts};
  std::ranges::copy(options.target, std::back_inserter(options.form.expected->columns));
  return options;
}

data::TextTargetOptions target_options(const Json& section, const DataContext& context) {
  return {.meaning = context.targets,
          .are_probabilities = context.probability_targets,
          .skip_unlabeled = section["skip_unlabeled"].boolean()};
}

int64_t joined_texts(const data::TextRowOptions& options) {
  return options.apart ? 1 : std::ssize(options.texts);
}

void store(const data::TextRowOptions& options, const TextTargetEncoding* targets, Json& fitted) {
  for (const char* key : {"classes", "multi_label", "label_separator", kQuantityKey, kNumberedKey})
    fitted.erase(key);
  fitted.set(kJoinedKey, joined_texts(options));
  if (targets == nullptr) return;
  if (targets->quantity) store_quantity(*targets->quantity, fitted);
  if (!targets->classes.empty()) fitted.set("classes", Json::array_of(targets->classes));
  if (targets->takes_numbers) fitted.set(kNumberedKey, true);
  if (targets->multi_label != true) return;
  fitted.set("multi_label", true);
  if (targets->separator) fitted.set("label_separator", *targets->separator);
}

TextTargetEncoding stored_targets(const Preprocessing& fitted) {
  TextTargetEncoding encoding{.classes = fitted.classes(),
                              .takes_numbers = is_set(fitted.values, kNumberedKey)};
  if (encoding.classes.empty()) return {.quantity = stored_quantity(fitted.values)};
  encoding.multi_label = is_set(fitted.values, "multi_label");
  if (fitted.values.has("label_separator")) encoding.separator = fitted.values["label_separator"].string();
  return encoding;
}

TextTargetEncoding with_stated(TextTargetEncoding encoding, const Json& section) {
  if (section.has("multi_label") && encoding.classes.empty())
    encoding.multi_label = section["multi_label"].boolean();
  if (section.has("label_separator")) encoding.separator = section["label_separator"].string();
  return encoding;
}

/// What the outputs stand for: as in the checkpoint or the initial weights, or else as `labels` suggest.
TextTargetEncoding settle_targets(data::LabelColumns& labels, const Json& section, const DataContext& context,
                                  Names& warnings) {
  const auto fit = [&](const TextTargetEncoding& known, Names& remarks) {
    return data::fit_targets(labels, with_stated(known, section), target_options(section, context), remarks);
  };
  const WarmStart* start = context.warm_start;
  if (start == nullptr)
    return fit(context.trained != nullptr ? stored_targets(*context.trained) : TextTargetEncoding(),
               warnings);
  TextTargetEncoding known =
      start->new_outputs ? TextTargetEncoding() : stored_targets(start->source.preprocessing);
  if (known.classes.empty()) return fit(known, warnings);
  if (section.has("multi_label")) known.multi_label = section["multi_label"].boolean();
  Names found;
  try {
    Names unused;
    found = fit({.multi_label = known.multi_label}, unused).classes;
  } catch (const InputError&) {
    return with_stated(known,
                       section);  // Data that could not define classes, as with a single one, may suit these.
  }
  known.classes = warm_start_classes(*start, known.classes, found, warnings);
  return with_stated(known, section);
}

void check_options(const Json& section) {
  if (section.has("target")) return;
  for (const char* key : {"multi_label", "label_separator"}) {
    if (section.has(key)) section[key].reject("this is for data with a target");
  }
}

/// A model that has learnt from pairs would take a single text without complaint, and the reverse.
void check_joined(const Json& section, const data::TextRowOptions& options, const Preprocessing& trained) {
  const Json* joined = trained.values.find(kJoinedKey);
  if (joined == nullptr || *joined == joined_texts(options)) return;
  section["text"].reject(*joined == 2 ? "the model was trained on pairs, so name two columns"
                                      : "the model was trained on single texts, so name one column");
}

struct OpenedFile {
  data::TextRows rows;
  std::optional<data::TextTargets> targets = {};
};

LoadedData load_text_table(const Json& section, const DataContext& context) {
  check_options(section);
  LoadedData loaded;
  open_tokenizer(section, context, loaded);
  Preprocessing& fitted = loaded.preprocessing;
  const data::TextRowOptions options = row_options(section, fitted);
  if (context.warm_start == nullptr && context.trained != nullptr) check_joined(section, options, fitted);

  std::optional<TextTargetEncoding> encoding;
  int64_t longest = 1;
  const auto open = [&](const Json& file) {
    return blame(file, [&] {
      OpenedFile opened{data::read_text_rows(io::InputFile(file.string()).bytes(), file.string(), options,
                                             loaded.warnings)};
      longest = std::max(longest, opened.rows.longest);
      if (!opened.rows.labels) return opened;
      if (!encoding) encoding = settle_targets(*opened.rows.labels, section, context, loaded.warnings);
      opened.targets =
          data::read_targets(opened.rows, *encoding, target_options(section, context), loaded.warnings);
      return opened;
    });
  };
  const Json* source = validation_source(section);
  std::optional<OpenedFile> train;
  std::optional<OpenedFile> validation;
  if (context.needs_train || source == nullptr) train = open(section["train"]);
  if (source != nullptr) validation = open(*source);
  store(options, encoding ? &*encoding : nullptr, fitted.values);

  const auto dataset = [&](OpenedFile& opened) {
    return data::text_rows_dataset(std::move(opened.rows), std::move(opened.targets),
                                   batch_options(fitted, longest, context.dtype));
  };
  if (train) {
    const std::optional<io::Table> column =
        read_split_column(section, "train", options.form, train->rows.lines);
    SplitFacts facts{.table = column ? &*column : nullptr};
    if (train->targets) facts.strata = [strata = data::strata_of(*train->targets)] { return strata; };
    static_cast<data::Split&>(loaded) = hold_out_share(dataset(*train), section, context, facts);
  }
  if (validation) {
    const std::optional<io::Table> column =
        read_split_column(section, "validation", options.form, validation->rows.lines);
    loaded.validation = with_groups(dataset(*validation), section, column ? &*column : nullptr);
  }
  return loaded;
}

bool has_column(const io::Table& table, const std::string& name) {
  return std::ranges::count(table.columns(), io::loose_key(name), io::loose_key) > 0;
}

/// The one column of a file to predict from, for a run whose texts were in the columns `own`. One that was
/// asked for has no substitute.
Names column_to_predict(const io::Table& table, const Names& own, bool is_asked_for) {
  Names found;
  std::ranges::copy_if(own, std::back_inserter(found),
                       [&](const std::string& name) { return has_column(table, name); });
  if (own.size() == 1 && found.size() == 1) return found;
  if (!is_asked_for && has_column(table, kUsualColumn)) return {kUsualColumn};
  if (found.size() == 1) return found;
  Names columns = table.columns();
  std::ranges::transform(columns, columns.begin(), data::in_quotes);
  fail<InputError>("{}: there is no column {}; --text can name one of {}", table.source().name,
                   data::in_quotes(own.size() == 1 ? own.front() : kUsualColumn), first_few(columns, ", "));
}

/// No label stands out in a file to predict from, so a header would pass for a text and shift all rows.
void warn_of_header(const io::Table& table, const Names& texts, Names& warnings) {
  constexpr size_t kLongestName = 24;
  const std::string_view first = table.cell(0, data::Cells(table, {}).find(texts).front());
  if (table.source().has_header || first.empty() || first.size() > kLongestName ||
      std::ranges::count(first, ' ') > 1)
    return;
  warnings.push_back(
      fmt::format("{}: took {} in line {} for a text, since the run's data had no header; if it "
                  "is the column's name, give that as --text",
                  table.source().name, data::in_quotes(first), table.line(0)));
}

PredictionInputs open_text_inputs(const Json& section, const DataContext& context,
                                  const std::filesystem::path& path) {
  const Preprocessing& fitted = *context.trained;
  data::TextRowOptions options = row_options(section, fitted);
  check_joined(section, options, fitted);
  const bool is_single = joined_texts(options) == 1;
  // Each row has its place in the output.
  options.form.keep_empty_rows = true;
  options.on_empty = OnEmpty::Keep;
  options.target.clear();
  const bool is_asked_for = is_from_command_line(section["text"]);
  if (is_asked_for && options.apart)
    section["text"].reject("a model of embeddings takes one text at a time, so name one column");
  const bool may_overlook_header = options.form.header == false && !is_from_command_line(section["header"]);
  PredictionInputs inputs{.key_name = "row"};
  options.choose_texts = [&, own = options.texts](const io::Table& table) {
    const Names texts = is_single ? column_to_predict(table, own, is_asked_for) : own;
    if (may_overlook_header) warn_of_header(table, texts, inputs.warnings);
    return texts;
  };
  if (is_single && !is_asked_for) options.texts.emplace_back(kUsualColumn);
  options.apart = false;
  if (options.form.expected) options.form.expected->columns = options.texts;
  RowKeys keys(section);
  options.on_part = [&](const io::Table& part) { keys.add(part); };
  data::TextRows rows =
      data::read_text_rows(io::InputFile(path).bytes(), path.string(), options, inputs.warnings);
  const data::TextBatchOptions batches = batch_options(fitted, rows.longest, context.dtype);
  inputs.key = keys;
  inputs.dataset = data::text_rows_dataset(std::move(rows), {}, batches);
  return inputs;
}

DataDescription describe_text_table(const Preprocessing& fitted) {
  const TextTargetEncoding targets = stored_targets(fitted);
  if (targets.multi_label == true) return {.facts = {{"Target", "any number of labels for each text"}}};
  if (targets.quantity) return {.facts = {{"Target", quantity_text(*targets.quantity)}}};
  return {};
}

}  // namespace

data::DatasetInfo assume_text_table(const Json& section, const TextTargetEncoding* targets,
                                    Preprocessing& fitted) {
  const data::TextRowOptions options = row_options(section, fitted);
  store(options, targets, fitted.values);
  const bool has_types = joined_texts(options) == 2 && data::pairs_have_types(options.framing.tokenizer);
  return data::text_layout(options.apart ? std::ssize(options.texts) : 1, has_types, targets,
                           batch_options(fitted, options.framing.context, kFloat32));
}

void add_text_table_data(DataRegistry& types) {
  using namespace value;
  const Options options =
      source_declarations(input_path(), "A CSV, JSON Lines or Parquet file.",
                          "A share of the rows to hold out, or a file.") +
      split_declarations(string(), "The column of groups, of times, or of other strata than the target's.") +
      Options{date_format_declaration()} +
      Options{{"text", one_or_list(string(), {.min = 1, .max = 3}), kUsualColumn,
               "The column of texts, or two for a pair. Without a `target` they are encoded apart: an "
               "anchor, its "
               "positive and perhaps a hard negative.",
               "", OnResume::CompareContent},
              {"target", one_or_list(string(), {.min = 1}), kUnset,
               "The column of labels or of numbers, or a column of 0 and 1 for each class.", "",
               OnResume::CompareContent},
              {"context", integer({.min = 1, .max = 1e9}), 512,
               "The most tokens of a text or a pair, with those that the tokenizer adds. A `pretrained` "
               "model makes "
               "what its folder states the default."},
              {"truncation_side", choice({"right", "left"}), kUnset,
               "Where a longer text is cut; by default as the tokenizer's settings say, or else `right`."},
              {"prompt", string(), kUnset, "It goes before each text or pair, as `query: ` does for E5."},
              {"lowercase", boolean(), kUnset,
               "Lowers the case before the tokenizer, as some sentence models ask."},
              {"multi_label", boolean(), kUnset,
               "Whether a text may have several labels; by default worked out."},
              {"label_separator", string(), kUnset,
               "What stands between the labels in a cell; by default worked out."},
              {"skip_empty", boolean(), false, "Leaves out and counts the rows that have an empty text.", "",
               OnResume::CompareContent},
              {"skip_unlabeled", boolean(), false, "Leaves out and counts the rows that have no target.", "",
               OnResume::CompareContent},
              tokenizer_declaration()} +
      table_form_declarations() + Options{keep_declaration()};
  types.add({kTextTable,
             "Texts or pairs of texts for an encoder, each with a class, several labels or a number.",
             options,
             {},
             DataTraits{open_text_inputs, describe_text_table}},
            load_text_table);
}

}  // namespace ramet::train
