#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/io/csv.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/unicode.h>
#include <ramet/models/batch_generation.h>
#include <ramet/train/serving/completions.h>
#include <ramet/train/serving/file_format.h>
#include <ramet/train/serving/text_output.h>

#include <algorithm>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

bool is_json_lines(const fs::path& file) {
  return format_of(file) == ".jsonl" || format_of(file) == ".ndjson";
}

/// Each line's object again, on one line.
std::vector<std::string> read_objects(const fs::path& input, const std::string& encoding) {
  const data::JsonLines lines(input, encoding);
  std::vector<std::string> objects(lines.size());
  lines.for_each([&](size_t index, const data::jinja::Value& object) {
    objects[index] = data::jinja::to_json(object).view();
  });
  return objects;
}

/// Some decoders drop the space that starts a text, which is right for an answer and wrong after a plain
/// prompt.
std::string text_of(const Completion& completion, const data::Prompt& prompt,
                    const data::Tokenizer& tokenizer) {
  if (prompt.is_chat) return tokenizer.decode(completion.tokens());
  data::DecodeStream decoder(tokenizer);
  for (const int64_t token : prompt.ids) decoder.push(token);
  decoder.finish();
  std::string text;
  for (const int64_t token : completion.tokens()) text += decoder.push(token);
  return text + decoder.finish();
}

std::vector<Completion> complete(TextModel& model, const std::vector<data::Prompt>& prompts,
                                 const fs::path& input, const CompletionSettings& settings) {
  std::vector<Completion> completions;
  std::vector<models::GenerationRequest> requests;
  int64_t done = 0;
  for (const data::Prompt& prompt : prompts) {
    const size_t index = completions.size();
    try {
      model.require_room(std::ssize(prompt.ids));
    } catch (const InputError& error) {
      fail<InputError>("{}:{}: {}", input.string(), prompt.line, error.what());
    }
    completions.push_back(
        model.start_completion(std::ssize(prompt.ids), prompt.is_chat, settings.max_tokens));
    if (!completions.back().wants_more()) continue;
    models::SamplingOptions sampling = settings.sampling;
    sampling.seed = derive_key(sampling.seed, index);
    requests.push_back({model.starting_tokens(prompt.ids),
                        model.generation_options(sampling, settings.max_tokens), [&, index](int64_t token) {
                          completions[index].take(token);
                          if (completions[index].wants_more()) return true;
                          settings.on_progress(++done, std::ssize(prompts));
                          return false;
                        }});
  }
  const auto guards = model.precision_guards();
  models::generate_in_batches(model.model(), requests, settings.batch_size);
  return completions;
}

}  // namespace

bool takes_prompts(const Checkpoint& checkpoint, const fs::path& input) {
  const Json& data = checkpoint.data;
  const std::string format = io::content_extension(input);
  return (format == ".jsonl" || format == ".ndjson" || format == ".json" || format == ".parquet") &&
         checkpoint.preprocessing.values.has("tokenizer") && data.has("target_shape") &&
         !data["input_shape"].elements().empty() && data["target_shape"] == data["input_shape"];
}

int64_t write_completions(TextModel& model, const fs::path& input, const fs::path& output,
                          const CompletionSettings& settings) {
  const bool as_table = format_of(output) == ".csv";
  if (!as_table && !is_json_lines(output) && output != kStandardOutput)
    fail<InputError>("{}: for prompts, the output's name must end in .jsonl or .csv", output.string());
  if (std::error_code error; fs::equivalent(input, output, error))
    fail<InputError>("{}: the output would overwrite the input", output.string());
  if (settings.as_chat) model.chat_template();
  const std::vector<data::Prompt> prompts =
      data::read_prompts(input, model.line_options(), settings.as_chat, settings.warn);
  if (prompts.empty()) fail<InputError>("{}: it has no prompts", input.string());
  const std::vector<std::string> objects = read_objects(input, model.line_options().encoding);
  RAMET_CHECK(objects.size() == prompts.size(), "{}: the file changed while it was read", input.string());
  const auto plain = std::ranges::find_if(prompts, [&](const data::Prompt& prompt) {
    return !prompt.is_chat && model.lacks_chat_markers(prompt.ids);
  });
  if (plain != prompts.end()) {
    settings.warn(fmt::format(
        "{}:{}: this is a plain prompt, and the model is for chats; --chat makes it a user's turn",
        input.string(), plain->line));
  }

  // A path that cannot be written shows before the work is done.
  TextOutput file(output);
  const std::vector<Completion> completions = complete(model, prompts, input, settings);
  std::string text = as_table ? "line,completion,stop_reason\n" : "";
  for (size_t i = 0; i < prompts.size(); ++i) {
    const std::string completion = text_of(completions[i], prompts[i], model.tokenizer());
    const char* reason = completions[i].stop_reason();
    text += as_table ? fmt::format("{},{},{}\n", prompts[i].line, io::csv_cell(completion), reason)
                     : fmt::format(R"({{"line": {}, "input": {}, "completion": {}, "stop_reason": "{}"}}{})",
                                   prompts[i].line, objects[i], Json(completion).dump(), reason, '\n');
  }
  if (as_table && !io::is_ascii(text)) file.write_byte_order_mark();
  file.write(text);
  file.commit();
  if (const auto cut = std::ranges::count(completions, false, &Completion::has_ended); cut > 0)
    settings.warn(fmt::format("{} of {} completions were cut short; see their stop_reason, and --max-tokens",
                              cut, prompts.size()));
  return std::ssize(prompts);
}

}  // namespace ramet::train
