#include <fmt/ranges.h>
#include <ramet/cli/sample_text.h>
#include <ramet/cli/text.h>
#include <ramet/core/message_text.h>
#include <ramet/data/chat/sequences.h>
#include <ramet/data/completions.h>
#include <ramet/io/text/unicode.h>
#include <ramet/train/types/text_fields.h>

#include <algorithm>

namespace ramet::cli {
namespace {

using data::TokenSequence;

constexpr std::string_view kOpening = "⟦";
constexpr std::string_view kClosing = "⟧";

/// The marks in a sample's own text must not pass for ours.
std::string without_marks(std::string_view bytes) {
  std::string text = io::to_valid_utf8(bytes);
  for (const auto& [mark, escape] : {std::pair{kOpening, "\\u27e6"}, {kClosing, "\\u27e7"}}) {
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at))
      text.replace(at, mark.size(), escape);
  }
  return text;
}

/// Adds `ids`, `scored` and `text` to `json`, and returns the sequence for people.
std::string show_sequence(const TokenSequence& sequence, const data::Tokenizer& tokenizer, Json& json) {
  Json::Array scored;
  std::string shown;
  std::string stretch;
  for (int64_t place = 0; place < std::ssize(sequence.ids); ++place) {
    const bool is_scored = sequence.is_scored(place);
    scored.emplace_back(is_scored);
    stretch += tokenizer.token_bytes(sequence.ids[place]);
    if (place < sequence.positions() && sequence.is_scored(place + 1) == is_scored) continue;
    shown += is_scored ? fmt::format("{}{}{}", kOpening, without_marks(stretch), kClosing)
                       : without_marks(stretch);
    stretch.clear();
  }
  json.set("ids", Json::array_of(sequence.ids));
  json.set("scored", scored);
  json.set("text", tokenizer.decode(std::vector<int64_t>(sequence.ids.begin(), sequence.ids.end())));
  return fmt::format("{} tokens, {} scored\n{}{}", with_commas(std::ssize(scored)),
                     with_commas(std::ranges::count(scored, Json(true))), shown,
                     shown.ends_with('\n') ? "" : "\n");
}

/// The ids of a sample in which each target is the next input, or is ignored.
std::optional<TokenSequence> as_sequence(const data::Batch& sample) {
  if (sample.tensors().size() != 2 || !sample.contains("inputs") || !sample.contains("targets"))
    return std::nullopt;
  if (sample.inputs().dim() != 2 || sample.inputs().sizes() != sample.targets().sizes() ||
      sample.inputs().is_floating_point() || sample.targets().is_floating_point())
    return std::nullopt;
  const std::vector<int64_t> inputs = sample.inputs().to_vector<int64_t>();
  const std::vector<int64_t> targets = sample.targets().to_vector<int64_t>();
  TokenSequence sequence{{inputs.begin(), inputs.end()}};
  for (size_t i = 0; i < targets.size(); ++i) {
    const bool is_scored = targets[i] != data::kIgnoredTarget;
    if (is_scored && i + 1 == inputs.size()) sequence.ids.push_back(static_cast<int32_t>(targets[i]));
    if (is_scored && targets[i] != sequence.ids[i + 1]) return std::nullopt;
    if (is_scored != (sequence.edges.size() % 2 == 1)) sequence.edges.push_back(static_cast<int64_t>(i) + 1);
  }
  return sequence;
}

/// Adds each tensor's values to `json`, in one flat list, and returns a line for each.
std::string show_tensors(const data::Batch& sample, const std::vector<std::string>& classes, Json& json) {
  constexpr size_t kMostShown = 16;
  std::string shown;
  for (const auto& [name, tensor] : sample.tensors()) {
    const std::vector<double> values = tensor.to(kFloat64).to_vector<double>();
    json.set(name, tensor.is_floating_point() ? Json::array_of(values)
                                              : Json::array_of(tensor.to(kInt64).to_vector<int64_t>()));
    const auto first = std::span(values).first(std::min(values.size(), kMostShown));
    shown += fmt::format("  {}{}: ", printable_name(name),
                         tensor.dim() > 1 ? ' ' + tensor.sizes().slice(1).str() : "");
    shown += tensor.is_floating_point() ? fmt::format("{:.4g}", fmt::join(first, " "))
                                        : fmt::format("{}", fmt::join(first, " "));
    if (values.size() > first.size()) {
      const auto [least, most] = std::ranges::minmax(values);
      shown += fmt::format(" ... (from {:.6g} to {:.6g})", least, most);
    }
    const bool is_label = name == "targets" && tensor.dim() == 1 && !tensor.is_floating_point() &&
                          values[0] >= 0 && values[0] < static_cast<double>(classes.size());
    if (is_label) {
      const std::string& label = json.set("class", classes[static_cast<size_t>(values[0])]).string();
      shown += fmt::format(" ({})", printable_name(label));
    }
    shown += '\n';
  }
  return shown;
}

/// Adds what an encoder gets of one sequence, which may be padded, to `json`, and returns that for people.
std::string show_text(const data::Batch& sample, int64_t index, const data::Tokenizer& tokenizer,
                      Json& json) {
  const auto row = [&](const char* field) {
    return sample.at(field).flatten(0, -2).select(0, index).to_vector<int64_t>();
  };
  std::vector<int64_t> ids = row(train::kInputIds);
  ids.resize(std::ranges::count(row(train::kAttentionMask), 1));
  json.set("ids", Json::array_of(ids));
  json.set("scored", Json::Array(ids.size(), false));
  if (sample.contains(train::kTokenTypeIds))
    json.set(train::kTokenTypeIds, Json::array_of(row(train::kTokenTypeIds)));
  return fmt::format("{} tokens\n{}\n", with_commas(std::ssize(ids)),
                     json.set("text", tokenizer.decode(ids)).string());
}

/// Texts that are encoded apart go under `texts`.
std::string show_texts(const data::Batch& sample, int64_t number, const data::Tokenizer& tokenizer,
                       const std::vector<std::string>& classes, Json& json) {
  const Tensor& ids = sample.at(train::kInputIds);
  const std::string first = show_text(sample, 0, tokenizer, json);
  if (ids.dim() == 2) {
    std::string shown = fmt::format("\nSample {}: {}", number, first);
    if (!sample.contains("targets")) return shown;
    const Tensor& targets = sample.targets();
    shown += show_tensors(data::Batch(NamedTensors{{"targets", targets}}), classes, json);
    if (targets.dim() == 1 || targets.numel() != std::ssize(classes)) return shown;
    std::vector<std::string> labels;
    for (size_t i = 0; const int64_t is_so : targets.to_vector<int64_t>()) {
      if (is_so == 1) labels.push_back(classes[i]);
      ++i;
    }
    json.set("classes", Json::array_of(labels));
    return shown + fmt::format("  labels: {}\n", printable_name(fmt::to_string(fmt::join(labels, ", "))));
  }
  std::string shown;
  Json::Array& texts = json.set("texts", Json::Array()).elements();
  for (int64_t i = 0; i < ids.size(1); ++i) {
    shown += fmt::format("\nSample {}, text {}: {}", number, i + 1,
                         show_text(sample, i, tokenizer, texts.emplace_back(Json::Object())));
  }
  return shown;
}

}  // namespace

void add_samples(const train::Experiment& experiment, int64_t count, Result& result) {
  const data::Dataset& dataset = *experiment.data().train;
  const std::optional<data::Tokenizer> tokenizer = experiment.preprocessing().tokenizer();
  const std::vector<std::string> classes = experiment.preprocessing().classes();
  Json::Array samples;
  std::string shown;
  bool has_marks = false;
  for (int64_t index = 0; index < std::min(count, dataset.size()); ++index) {
    Json& json = samples.emplace_back(Json::Object());
    const data::Batch sample = dataset.get_batch({.indices = {&index, 1}});
    if (tokenizer && !train::text_fields(experiment.data_info()).empty()) {
      shown += show_texts(sample, index + 1, *tokenizer, classes, json);
      continue;
    }
    std::span<const TokenSequence> sequences = data::sequences_of(dataset, index);
    const std::optional<TokenSequence> shifted = sequences.empty() ? as_sequence(sample) : std::nullopt;
    if (shifted) sequences = {&*shifted, 1};
    if (sequences.empty() || !tokenizer) {
      shown += fmt::format("\nSample {}:\n{}", index + 1, show_tensors(sample, classes, json));
      continue;
    }
    has_marks = true;
    shown += fmt::format("\nSample {}{}: {}", index + 1, sequences.size() == 2 ? ", chosen" : "",
                         show_sequence(sequences.front(), *tokenizer, json));
    if (sequences.size() == 2) {
      shown += fmt::format("\nSample {}, rejected: {}", index + 1,
                           show_sequence(sequences.back(), *tokenizer, json.set("rejected", Json::Object())));
    }
  }
  result.json.set("samples", std::move(samples));
  if (has_marks)
    result.text += fmt::format("\nThe loss covers what is between {} and {}.\n", kOpening, kClosing);
  result.text += shown;
}

std::optional<Padding> padding_of(const train::Experiment& experiment) {
  const data::Dataset& dataset = *experiment.data().train;
  Padding padding;
  for (int64_t index = 0; index < dataset.size(); ++index) {
    const std::span<const TokenSequence> sequences = data::sequences_of(dataset, index);
    if (sequences.empty()) return std::nullopt;
    for (const TokenSequence& sequence : sequences) {
      padding.real += sequence.positions();
      padding.all += experiment.data_info().input_shape.back();
      for (int64_t place = 1; place <= sequence.positions(); ++place)
        padding.scored += sequence.is_scored(place) ? 1 : 0;
    }
  }
  return padding;
}

}  // namespace ramet::cli
