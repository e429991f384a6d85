#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/completions.h>
#include <ramet/data/text/token_limits.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files.h>
#include <ramet/io/text/text.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ramet::data {
namespace {

using Json = nlohmann::json;

/// Shift_JIS has a yen sign in the place of the backslash, which would turn JSON's escapes into plain text.
std::string read_text(const std::filesystem::path& file, const std::string& encoding) {
  std::string text = io::TextDecoder(io::read_file(file), file.string(), encoding).read_all();
  if (encoding.empty()) return text;
  const std::string sign = io::meaning_in(encoding, "\\").value_or("");
  const size_t at = io::is_ascii(sign) ? std::string::npos : text.find(sign);
  if (at == std::string::npos) return text;
  fail<InputError>(
      "{}:{}: {} reads the backslash of JSON's escapes as {}; the option \"encoding\" can name a variant "
      "that "
      "keeps it, as CP932 does for Shift_JIS",
      file.string(), 1 + std::ranges::count(std::string_view(text).substr(0, at), '\n'), encoding, sign);
}

Json parse_line(std::string_view line) {
  constexpr const char* kForm = "a JSON Lines file has one whole object on each line";
  Json object;
  try {
    object = Json::parse(line);
  } catch (const Json::parse_error& error) {
    fail<InputError>("not valid JSON at column {}; {}", error.byte, kForm);
  } catch (const Json::out_of_range&) {
    fail<InputError>("a number is too large");
  }
  if (!object.is_object()) fail<InputError>("found a JSON {}; {}", object.type_name(), kForm);
  return object;
}

const std::string& text_at(const Json& object, const std::string& key, std::string_view option) {
  const auto found = object.find(key);
  if (found == object.end()) {
    std::vector<std::string> keys;
    for (const auto& member : object.items()) keys.push_back(member.key());
    fail<InputError>("the key {:?} is missing; {} can name another of {}", key, option, keys);
  }
  if (!found->is_string()) fail<InputError>("{:?} must be a string, found {}", key, found->type_name());
  return found->get_ref<const std::string&>();
}

Completions::Sample read_sample(const Json& object, const Tokenizer& tokenizer,
                                const CompletionOptions& options) {
  const TokenizerParts& parts = TokenizerParts::of(tokenizer);
  const TokenIds prompt = parts.encode(text_at(object, options.prompt_key, "prompt_key"));
  const TokenIds completion =
      parts.encode_after(prompt, text_at(object, options.completion_key, "completion_key"));

  TokenIds ids = parts.missing_prefix(prompt.empty() ? completion : prompt);
  ids.insert(ids.end(), prompt.begin(), prompt.end());
  const int64_t prompt_size = std::ssize(ids);
  ids.insert(ids.end(), completion.begin(), completion.end());
  if (options.end_token && !parts.ends_with(completion, *options.end_token))
    ids.push_back(static_cast<int32_t>(*options.end_token));
  return {std::move(ids), prompt_size};
}

/// The completion is among the model's inputs too, and many samples may have one prompt.
uint64_t key_of(const Json& object, const CompletionOptions& options) {
  const std::string text = object[options.prompt_key].get<std::string>() + '\0' +
                           object[options.completion_key].get<std::string>();
  return sample_key(std::as_bytes(std::span(text)), {});
}

/// The position whose target is the first id of the completion that has another before it.
int64_t first_scored(const Completions::Sample& sample) {
  return std::max<int64_t>(sample.prompt_size - 1, 0);
}
int64_t positions_of(const Completions::Sample& sample) { return std::ssize(sample.ids) - 1; }

class CompletionDataset final : public Dataset {
 public:
  CompletionDataset(Completions completions, int64_t positions)
      : samples_(std::move(completions.samples)),
        keys_(std::move(completions.keys)),
        vocab_size_(completions.vocab_size),
        positions_(positions) {}

  int64_t size() const override { return std::ssize(samples_); }

  DatasetInfo info() const override {
    return {.input_shape = {positions_},
            .input_dtype = kInt64,
            .target_shape = {positions_},
            .classes = vocab_size_,
            .vocab_size = vocab_size_};
  }

  Batch get_batch(const BatchRequest& request) const override {
    const int64_t count = std::ssize(request.indices);
    const Tensor inputs = empty({count, positions_}, {kInt64, kCPU});
    const Tensor targets = empty({count, positions_}, {kInt64, kCPU});
    auto* input = inputs.data_ptr<int64_t>();
    auto* target = targets.data_ptr<int64_t>();
    for (const int64_t index : request.indices) {
      const Completions::Sample& sample = samples_[checked(index)];
      for (int64_t i = 0; i < positions_; ++i) {
        const bool padding = i >= positions_of(sample);
        *input++ = padding ? 0 : sample.ids[i];
        *target++ = padding || i < first_scored(sample) ? kIgnoredTarget : sample.ids[i + 1];
      }
    }
    return {inputs, targets};
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    for (const auto& [ids, prompt_size] : samples_) {
      checksum.update(fmt::format("{} {} ", prompt_size, ids.size()));
      checksum.update({reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t)});
    }
    return checksum.str();
  }

  void check(const Limits& limits) const override {
    require_room_for_tokens(vocab_size_, limits);
    if (limits.classes && limits.ignore_index != kIgnoredTarget)
      fail<InputError>("the loss must ignore the target {}, which marks the prompts", kIgnoredTarget);
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    if (keys_.size() != samples_.size()) return {};
    std::vector<uint64_t> keys(indices.size());
    std::ranges::transform(indices, keys.begin(), [&](int64_t index) { return keys_[checked(index)]; });
    return keys;
  }

 private:
  int64_t checked(int64_t index) const {
    RAMET_CHECK(index >= 0 && index < size(), "there is no sample {}; the valid range is 0 to {}", index,
                size() - 1);
    return index;
  }

  std::vector<Completions::Sample> samples_;
  std::vector<uint64_t> keys_;
  int64_t vocab_size_;
  int64_t positions_;
};

}  // namespace

Completions read_completions(const std::filesystem::path& file, const Tokenizer& tokenizer,
                             const CompletionOptions& options) {
  RAMET_CHECK(options.context > 0, "read_completions: context must be at least 1, not {}", options.context);
  const std::string text = read_text(file, options.encoding);
  Completions result{.vocab_size = tokenizer.vocab_size()};
  std::vector<size_t> cut;
  std::vector<size_t> left_out;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const std::string_view line = std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    if (line.find_first_not_of(" \t") == std::string_view::npos) continue;
    Completions::Sample sample{};
    uint64_t key = 0;
    try {
      const Json object = parse_line(line);
      sample = read_sample(object, tokenizer, options);
      key = key_of(object, options);
    } catch (const InputError& error) {
      fail<InputError>("{}:{}: {}", file.string(), number, error.what());
    }
    const int64_t positions = std::min(positions_of(sample), options.context);
    if (first_scored(sample) >= positions) {
      left_out.push_back(number);
      continue;
    }
    if (positions < positions_of(sample)) cut.push_back(number);
    sample.ids.resize(positions + 1);
    result.longest = std::max(result.longest, positions);
    result.samples.push_back(std::move(sample));
    result.keys.push_back(key);
  }
  if (result.samples.empty()) {
    fail<InputError>("{}: no sample has a completion within the context of {} tokens", file.string(),
                     options.context);
  }
  const auto warn = [&](const std::vector<size_t>& lines, std::string_view what) {
    if (lines.empty()) return;
    result.warnings.push_back(fmt::format("{}: samples {} the context of {} tokens: {}, the first on line {}",
                                          file.string(), what, options.context, lines.size(), lines.front()));
  };
  warn(cut, "cut to");
  if (!cut.empty())
    result.warnings.back() += "; scores, exact match included, cover only what is left of them";
  warn(left_out, "left out, with no completion within");
  return result;
}

DatasetPtr completion_dataset(Completions completions, int64_t positions) {
  RAMET_CHECK(positions >= completions.longest, "completion_dataset: a sample has {} positions, more than {}",
              completions.longest, positions);
  return std::make_shared<CompletionDataset>(std::move(completions), positions);
}

}  // namespace ramet::data
