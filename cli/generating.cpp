#include <ramet/cli/generating.h>
#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/data/chat/json_lines.h>
#include <ramet/io/files.h>
#include <ramet/io/text/text.h>
#include <ramet/train/hugging_face/chat.h>
#include <unistd.h>

#include <cmath>
#include <random>

namespace ramet::cli {

Arguments SamplingArguments::after(Arguments own) {
  own.insert(
      own.end(),
      {{"--max-tokens", &max_tokens_, fmt::format("The most to add; by default {}", default_max_tokens_),
        "N"},
       {"--temperature", &temperature_,
        fmt::format("By default {}; lower is safer, and 0 takes the likeliest token", default_temperature_),
        "T"},
       {"--top-k", &top_k_, "Draw from the K likeliest tokens only", "K"},
       {"--top-p", &top_p_, "Draw from the likeliest tokens that together have this probability", "P"},
       {"--seed", &seed_, "Makes the text repeatable; by default a new one each time", "S"},
       {"--dtype",
        &dtype_,
        "How to hold the weights: fewer bits are faster on a CPU, and less exact; by default as trained",
        "DTYPE",
        {"float32", "bfloat16", "int8", "int4"}}});
  return own;
}

models::SamplingOptions SamplingArguments::options() const {
  if (!(temperature_ >= 0 && std::isfinite(temperature_)))
    fail<InputError>("--temperature: expected 0 or more, found {}", temperature_);
  if (!(top_p_ > 0 && top_p_ <= 1))
    fail<InputError>("--top-p: expected above 0 and at most 1, found {}", top_p_);
  return {.temperature = temperature_,
          .top_k = top_k_.value_or(0),
          .top_p = top_p_,
          .seed = seed_ ? static_cast<uint64_t>(*seed_) : std::random_device()()};
}

bool SamplingArguments::are_defaults() const {
  return !max_tokens_ && temperature_ == default_temperature_ && !top_k_ && top_p_ == 1 && !seed_ && !dtype_;
}

void show(std::string text) {
  if (isatty(STDOUT_FILENO) != 0) {
    std::erase(text, '\r');  // It ends the lines of a text from Windows.
    text = printable(text);
  }
  RAMET_CHECK(std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0,
              "cannot write to standard output: {}", std::generic_category().message(errno));
}

std::string draw(models::Generation& generation, train::Completion& completion, data::DecodeStream decoder,
                 bool is_quiet) {
  std::string text;
  const auto add = [&](const std::string& piece) {
    text += piece;
    if (!is_quiet) show(piece);
  };
  while (completion.wants_more()) {
    const int64_t token = generation.next_token();
    if (completion.take(token)) add(decoder.push(token));
  }
  add(decoder.finish());
  return text;
}

Arguments ChatArguments::after(Arguments own, bool makes_conversation) {
  if (makes_conversation) {
    own.push_back({"--system", &system_, "The system turn", "TEXT"});
    own.push_back({"--chat-template-kwargs", &variables_,
                   R"(Variables for the chat template, such as '{"enable_thinking": false}')", "JSON"});
  }
  own.push_back({"--chat-template-file", &template_file_,
                 "A Jinja file to take in place of the model's chat template", "FILE"});
  return own;
}

train::Checkpoint ChatArguments::applied_to(train::Checkpoint checkpoint) const {
  if (template_file_) {
    train::hugging_face::keep_chat_template(
        io::TextDecoder(io::read_file(*template_file_), *template_file_).read_all(),
        checkpoint.preprocessing);
  }
  return checkpoint;
}

data::Conversation ChatArguments::opening() const {
  data::Conversation conversation;
  if (variables_) {
    try {
      const data::jinja::Members line{{"chat_template_kwargs", data::parse_json(*variables_)}};
      conversation = data::conversation_of(data::jinja::Value::dict(line), {});
    } catch (const InputError& error) {
      fail<InputError>("--chat-template-kwargs: {}", error.what());
    }
  }
  if (system_) conversation.messages.push_back(message_from("--system", "system", *system_));
  return conversation;
}

data::Message message_from(std::string_view option, std::string_view role, std::string_view text) {
  try {
    return data::Message::of(role, text);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", option, error.what());
  }
}

}  // namespace ramet::cli
