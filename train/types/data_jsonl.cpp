#include <fmt/format.h>
#include <ramet/io/files.h>
#include <ramet/io/text/text.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/chat.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/data_jsonl.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/table_features.h>
#include <ramet/train/types/text_encoding.h>
#include <ramet/train/types/warm_start.h>

#include <algorithm>

namespace ramet::train {
namespace {

using hugging_face::kChatDateKey;

constexpr const char* kTemplateOption = "chat_template";
constexpr const char* kAsChatOption = "as_chat";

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

/// The folder or the file that a run's tokenizer came from, through any earlier runs that handed it on.
/// Nothing if it is not at hand, or if one of those runs had a template of its own.
std::optional<Json> origin_of_template(Json section) {
  constexpr int kMostRuns = 16;
  for (int run = 0; run < kMostRuns && section.has("tokenizer") && !section.has(kTemplateOption); ++run) {
    Json option = section["tokenizer"];
    if (option == kByteTokenizer || !hub::is_at_hand(option.string(), hub::Need::Settings)) break;
    if (hugging_face::is_there(
            (hub::folder_of(option, hub::Need::Settings) / hugging_face::kTokenizerConfigFile).string()))
      return option;
    std::vector<std::string> unused;
    const std::optional<WarmStart> earlier = find_warm_start(
        Json::Object{{"init", Json::Object{{"weights", option}, {"skip", Json::Array()}}}}, unused);
    if (!earlier) return option;
    section = earlier->source.config["data"];
  }
  return std::nullopt;
}

void warn_of_other_template(const Json& section, const data::ChatTemplate& kept, bool is_new_run,
                            std::vector<std::string>& warnings) {
  try {
    const std::optional<Json> origin = origin_of_template(section);
    if (!origin) return;
    Preprocessing stated;
    const data::Tokenizer tokenizer =
        hugging_face::keep_tokenizer(hub::folder_of(*origin, hub::Need::Settings), {}, stated);
    const std::optional<data::ChatTemplate> now = hugging_face::chat_template(stated, tokenizer);
    if (!now || now->sources() == kept.sources()) return;
    warnings.push_back(fmt::format(
        "going on with the checkpoint's chat template, which is not that of {}{}", origin->string(),
        is_new_run ? "; to take that one, name the folder as data.tokenizer" : ""));
  } catch (const InputError&) {
    return;  // The run does not need the folder.
  }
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
  std::vector<std::string> warnings_among_chats;
  const auto read = [&](const Json& file) {
    data::LineSamples found = blame(file, [&] { return data::read_samples(file.string(), options); });
    positions = std::max(positions, found.longest);
    has_chats |= found.has_chats;
    has_completions |= found.has_completions;
    std::ranges::copy(found.warnings, std::back_inserter(loaded.warnings));
    if (found.warning_among_chats) warnings_among_chats.push_back(*found.warning_among_chats);
    return found;
  };
  std::optional<data::LineSamples> train;
  std::optional<data::LineSamples> validation;
  if (const Json* source = validation_source(section)) validation = read(*source);
  if (context.needs_train || !validation) train = read(section["train"]);
  const data::LineSamples& scored = validation ? *validation : *train;
  loaded.reports_exact_match = !scored.has_texts && !scored.are_pairs;

  const WarmStart* start = context.warm_start;
  const bool follows_chats = start != nullptr && start->source.preprocessing.values.has(kHasChatsKey);
  if ((has_chats || follows_chats) && !section.has(kAsChatOption)) {
    for (const std::string& warning : warnings_among_chats) {
      loaded.warnings.push_back(fmt::format(
          "{} ({} chats)", warning, has_chats ? "the data also has" : start->key + " was trained on"));
    }
  }
  if (has_chats && context.needs_train && (start != nullptr || !is_new_run))
    warn_of_other_template(section, *options.chat_template, is_new_run, loaded.warnings);

  if (has_completions && options.end_token)
    hugging_face::note_end_token(*options.end_token, loaded.preprocessing);
  if (has_chats) hugging_face::note_end_of_turn(*options.chat_template, loaded.preprocessing);
  values.erase(kHasChatsKey);
  if (has_chats) values.set(kHasChatsKey, true);
  if (takes_today && !(has_chats && options.chat_template->prints_date())) values.erase(kChatDateKey);
  if (takes_today && is_new_run && values.has(kChatDateKey)) {
    loaded.warnings.push_back(fmt::format(
        "the chat template prints today's date, which the run keeps; to repeat the run on another day, set "
        "data.chat_date to {}",
        values[kChatDateKey].dump()));
  }

  const io::CsvOptions form{.encoding = options.encoding};
  if (train) {
    const std::optional<io::Table> column = read_split_column(section, "train", form, train->lines);
    static_cast<data::Split&>(loaded) =
        hold_out_share(data::sequence_dataset(std::move(*train), positions), section, context,
                       {.table = column ? &*column : nullptr});
  }
  if (validation) {
    const std::optional<io::Table> column = read_split_column(section, "validation", form, validation->lines);
    loaded.validation = with_groups(data::sequence_dataset(std::move(*validation), positions), section,
                                    column ? &*column : nullptr);
  }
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
                   .form = section.has("form") ? section["form"].string() : data::kAnyForm,
                   .as_chat = section.has(kAsChatOption) && section[kAsChatOption].boolean()};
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
      split_declarations(string(), "The key of a line's group, time or stratum.") +
      Options{date_format_declaration()} +
      Options{
          {"form", choice(data::line_form_names()), kUnset,
           "Which keys of a line to read, where it has those of several forms. By default, the first of "
           "these that "
           "fits."},
          {"prompt_key", string(), "prompt", "The key of a line's prompt."},
          {"completion_key", string(), "completion", "The key of its completion."},
          {kAsChatOption, boolean(), kUnset,
           "Makes a user's turn of a prompt that is a string, and the assistant's of its answer. By default "
           "they "
           "get no chat template, with a warning if the run has chats or follows one that had.",
           "", OnResume::CompareContent},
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
