#include <ramet/data/completions.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/text_encoding.h>

#include <algorithm>

namespace ramet::train {
namespace {

LoadedData load_jsonl(const Json& section, const DataContext& context) {
  LoadedData loaded;
  loaded.reports_exact_match = true;
  const data::Tokenizer tokenizer = open_tokenizer(section, context, loaded);
  data::CompletionOptions options{.prompt_key = section["prompt_key"].string(),
                                  .completion_key = section["completion_key"].string(),
                                  .context = section["context"].integer(),
                                  .encoding = stated_encoding(section)};
  const std::vector<int64_t> ends = hugging_face::end_tokens(loaded.preprocessing, tokenizer);
  if (section["append_eos"].boolean() && !ends.empty()) {
    options.end_token = ends.front();
    hugging_face::note_end_token(ends.front(), loaded.preprocessing);
  }

  int64_t positions = 0;
  const auto read = [&](const Json& file) {
    data::Completions found =
        blame(file, [&] { return data::read_completions(file.string(), tokenizer, options); });
    positions = std::max(positions, found.longest);
    std::ranges::copy(found.warnings, std::back_inserter(loaded.warnings));
    return found;
  };
  std::optional<data::Completions> train;
  std::optional<data::Completions> validation;
  if (const Json* source = validation_source(section)) validation = read(*source);
  if (context.needs_train || !validation) train = read(section["train"]);

  if (train) loaded.train = data::completion_dataset(std::move(*train), positions);
  if (validation) loaded.validation = data::completion_dataset(std::move(*validation), positions);
  if (!validation) static_cast<data::Split&>(loaded) = hold_out_share(loaded.train, section, context);
  return loaded;
}

}  // namespace

void add_jsonl_data(DataRegistry& types) {
  using namespace value;
  const Options options =
      source_declarations(input_path(), "A JSON Lines file.",
                          "A share of the samples to hold out, or a file.") +
      Options{{"prompt_key", string(), "prompt", "The key of a line's prompt."},
              {"completion_key", string(), "completion", "The key of its completion."},
              {"context", integer({.min = 1, .max = 1e9}), 1024,
               "The most tokens in one sample. All are padded to the longest."},
              {"append_eos", boolean(), true, "Ends each completion with the end token, if there is one."},
              encoding_declaration(),
              tokenizer_declaration()};
  types.add(
      {"jsonl", "Prompts and completions for a language model. Only completions count in the loss.", options},
      load_jsonl);
}

}  // namespace ramet::train
