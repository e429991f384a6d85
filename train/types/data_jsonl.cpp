#include <fmt/format.h>
#include <ramet/io/files.h>
#include <ramet/io/text/text.h>
#include <ramet/train/hugging_face/chat.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/data_jsonl.h>
#include <ramet/train/types/text_encoding.h>

#include <algorithm>

namespace ramet::train {
namespace {

using hugging_face::kChatDateKey;

constexpr const char* kTemplateOption = "chat_template";

std::string read_template(const Json& option) {
  return blame(option,
               [&] { return io::TextDecoder(io::read_file(option.string()), option.string()).read_all(); });
}

/// A run keeps the template that it began with.
void open_template(const Json& option, bool is_new_run, const data::Tokenizer& tokenizer,
                   LoadedData& loaded) {
  const auto kept = is_new_run ? std::nullopt : hugging_face::chat_template(loaded.preprocessing, tokenizer);
  if (!kept) {
    hugging_face::keep_chat_template(read_template(option), loaded.preprocessing);
    blame(option, [&] { hugging_face::chat_template(loaded.preprocessing, tokenizer)->check(); });
  } else if (hugging_face::is_there(option.string()) && read_template(option) != kept->source()) {
    loaded.warnings.push_back(
        fmt::format("data.chat_template: going on with the checkpoint's template, which is not that of {}",
                    option.string()));
  }
}

bool prints_date(const data::ChatTemplate& chat_template) {
  return std::ranges::any_of(chat_template.sources(), [](const auto& entry) {
    return entry.second.find("strftime_now") != std::string::npos;
  });
}

LoadedData load_jsonl(const Json& section, const DataContext& context) {
  LoadedData loaded;
  const data::Tokenizer tokenizer = open_tokenizer(section, context, loaded);
  const bool is_new_run = context.trained == nullptr || context.warm_start != nullptr;
  if (section.has(kTemplateOption)) open_template(section[kTemplateOption], is_new_run, tokenizer, loaded);
  Json& values = loaded.preprocessing.values;
  if (const Json* date = section.find(kChatDateKey)) {
    hugging_face::parse_date(*date);
    values.set(kChatDateKey, *date);
  }
  const bool takes_today = !values.has(kChatDateKey);
  if (takes_today) values.set(kChatDateKey, hugging_face::today());
  const data::LineOptions options = line_options(section, loaded.preprocessing, tokenizer);

  int64_t positions = 0;
  bool has_chats = false;
  bool has_completions = false;
  const auto read = [&](const Json& file) {
    data::LineSamples found = blame(file, [&] { return data::read_samples(file.string(), options); });
    positions = std::max(positions, found.longest);
    has_chats |= found.has_chats;
    has_completions |= found.has_completions;
    std::ranges::copy(found.warnings, std::back_inserter(loaded.warnings));
    return found;
  };
  std::optional<data::LineSamples> train;
  std::optional<data::LineSamples> validation;
  if (const Json* source = validation_source(section)) validation = read(*source);
  if (context.needs_train || !validation) train = read(section["train"]);
  const data::LineSamples& scored = validation ? *validation : *train;
  loaded.reports_exact_match = !scored.has_texts && !scored.are_pairs;

  if (has_completions && options.end_token)
    hugging_face::note_end_token(*options.end_token, loaded.preprocessing);
  if (has_chats) hugging_face::note_end_of_turn(*options.chat_template, loaded.preprocessing);
  values.erase(kHasChatsKey);
  if (has_chats) values.set(kHasChatsKey, true);
  if (takes_today && !(has_chats && prints_date(*options.chat_template))) values.erase(kChatDateKey);
  if (takes_today && is_new_run && values.has(kChatDateKey)) {
    loaded.warnings.push_back(fmt::format(
        "the chat template prints today's date, which the run keeps; to repeat the run on another day, set "
        "data.chat_date to {}",
        values[kChatDateKey].dump()));
  }

  if (train) loaded.train = data::sequence_dataset(std::move(*train), positions);
  if (validation) loaded.validation = data::sequence_dataset(std::move(*validation), positions);
  if (!validation) static_cast<data::Split&>(loaded) = hold_out_share(loaded.train, section, context);
  return loaded;
}

}  // namespace

data::LineOptions line_options(const Json& section, const Preprocessing& preprocessing,
                               const data::Tokenizer& tokenizer) {
  data::LineOptions options{tokenizer, hugging_face::chat_template(preprocessing, tokenizer)};
  if (section.has("encoding")) options.encoding = stated_encoding(section);
  if (!section.has("prompt_key")) return options;
  options.forms = {.prompt_key = section["prompt_key"].string(),
                   .completion_key = section["completion_key"].string(),
                   .form = section.has("form") ? section["form"].string() : data::kAnyForm};
  options.context = section["context"].integer();
  const std::vector<int64_t> ends = hugging_face::end_tokens(preprocessing, tokenizer);
  if (section["append_eos"].boolean() && !ends.empty()) options.end_token = ends.front();
  return options;
}

void add_jsonl_data(DataRegistry& types) {
  using namespace value;
  const Options options =
      source_declarations(input_path(), "A JSON Lines file.",
                          "A share of the samples to hold out, or a file.") +
      Options{
          {"form", choice(data::line_form_names()), kUnset,
           "Which keys of a line to read, where it has those of several forms. By default, the first of "
           "these that "
           "fits."},
          {"prompt_key", string(), "prompt", "The key of a line's prompt."},
          {"completion_key", string(), "completion", "The key of its completion."},
          {"context", integer({.min = 1, .max = 1e9}), 1024,
           "The most tokens in one sample. A longer chat loses whole turns where it can."},
          {"append_eos", boolean(), true,
           "Ends each plain completion or text with the end token, if there is one."},
          {kTemplateOption, input_path(), kUnset,
           "A Jinja file to take in place of the tokenizer's chat template. Checkpoints and exports keep it.",
           "", OnResume::CompareContent},
          {kChatDateKey, string(), kUnset,
           "The date that the chat template prints, such as `2025-06-30`. By default, the day on which the "
           "run "
           "starts.",
           "", OnResume::CompareContent},
          encoding_declaration(),
          tokenizer_declaration()};
  types.add(
      {"jsonl",
       "Chats, instructions, prompts with completions, texts or preference pairs for a language model. Only "
       "the answers count in the loss.",
       options},
      load_jsonl);
}

}  // namespace ramet::train
