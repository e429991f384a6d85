#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/data/synthetic.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/data_text_table.h>
#include <ramet/train/types/splits.h>

namespace ramet::train {
namespace {

using namespace value;

constexpr int64_t kSyntheticBatches = 8;

ValueTypePtr fraction() { return number({.min = 0, .max = 1, .max_excluded = true}); }
Option shuffle() { return {"shuffle", boolean(), true, "Takes the samples in a new order each epoch."}; }

Options synthetic_declarations() {
  return {{"shape", list(integer(kAtLeastOne), {.min = 1, .max = 8}), kUnset, "Of one input.", "context"},
          {"classes", integer(kAtLeastOne), kUnset, "The number of labels.", "vocab_size"},
          {"vocab_size", integer(kAtLeastOne), kUnset, "The number of ids.", "classes"},
          {"context", integer(kAtLeastOne), kUnset, "The length of a sequence of ids.", "shape"},
          {"samples", integer(kAtLeastOne), kUnset, "How many to make; by default eight batches."},
          {"validation", fraction(), kUnset, "A share of the samples to hold out."},
          fold_declaration(),
          shuffle()};
}

data::Split make_synthetic(const Json& section, const DataContext& context) {
  const data::SyntheticOptions options{.samples = section.has("samples")
                                                      ? section["samples"].integer()
                                                      : kSyntheticBatches * context.batch_size,
                                       .seed = context.seed,
                                       .dtype = context.dtype};
  const auto make = [&] {
    if (section.has("shape") || section.has("classes")) {
      return data::synthetic_classes(section["shape"].integers(), section["classes"].integer(), options);
    }
    if (section.has("vocab_size") || section.has("context")) {
      return data::synthetic_tokens(section["vocab_size"].integer(), section["context"].integer(), options);
    }
    section.reject(R"(give "shape" and "classes", or "vocab_size" and "context")");
  };
  return hold_out_share(blame(section, make), section, context);
}

void add_built_in_data(DataRegistry& types) {
  add_array_data(types);
  add_csv_data(types);
  add_image_folder_data(types);
  add_text_data(types);
  add_jsonl_data(types);
  add_text_table_data(types);
  types.add({"synthetic",
             "Random data made once, for timing. Give `shape` and `classes`, or `vocab_size` and `context`.",
             synthetic_declarations()},
            make_synthetic);
}

}  // namespace

Options source_declarations(const ValueTypePtr& source, const std::string& train_help,
                            const std::string& validation_help) {
  return {{"train", source, kRequired, train_help, "", OnResume::CompareContent},
          {"validation", either(fraction(), source), kUnset,
           validation_help + " Without it, nothing is validated.", "", OnResume::CompareContent},
          shuffle()};
}

double held_out_share(const Json& section) {
  const Json* validation = section.find("validation");
  return validation != nullptr && validation->is_number() ? validation->number() : 0;
}

const Json* validation_source(const Json& section) {
  const Json* validation = section.find("validation");
  return validation == nullptr || validation->is_number() ? nullptr : validation;
}

std::string counted_names(std::vector<std::string> names, size_t most) {
  const size_t count = names.size();
  names.resize(std::min(count, most));
  for (std::string& name : names) name = name.empty() ? "(missing)" : data::in_quotes(name);
  return fmt::format("{}: {}{}", fmt::group_digits(count), fmt::join(names, ", "),
                     count > most ? ", ..." : "");
}

DataDescription describe_preprocessing(const Json& section, const Preprocessing& fitted) {
  constexpr size_t kMostClassesShown = 20;
  const auto describe = data_types().traits<DataTraits>(section).describe;
  DataDescription description = describe ? describe(fitted) : DataDescription();
  if (const std::vector<std::string> classes = fitted.classes(); !classes.empty())
    description.facts.emplace_back("Classes", counted_names(classes, kMostClassesShown));
  if (const std::optional<data::Tokenizer> tokenizer = fitted.tokenizer()) {
    const data::TokenizerParts& parts = data::TokenizerParts::of(*tokenizer);
    const char* kind = parts.bpe ? "BPE" : parts.word_piece ? "WordPiece" : "bytes";
    description.facts.emplace_back(
        "Tokenizer", fmt::format("{}, with {} tokens", kind, fmt::group_digits(tokenizer->vocab_size())));
  }
  return description;
}

DataRegistry& data_types() {
  static DataRegistry registry("data", add_built_in_data);
  return registry;
}

}  // namespace ramet::train
