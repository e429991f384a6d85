#include <ramet/train/preprocessing.h>

#include <mutex>

namespace ramet::train {
namespace {

/// A run that lacks this key keeps the ids that it began with, those of revision 1.
constexpr const char* kRevisionKey = "tokenizer_revision";

/// The tokenizer that was last stored or asked for. A command asks several times, and parsing a vocabulary as
/// large as Gemma's takes over a second.
struct {
  std::mutex mutex;
  std::optional<data::Tokenizer> tokenizer;
} latest;

}  // namespace

std::vector<std::string> Preprocessing::classes() const {
  return values.has("classes") ? values["classes"].strings() : std::vector<std::string>();
}

std::optional<data::Tokenizer> Preprocessing::tokenizer() const {
  if (!values.has("tokenizer")) return std::nullopt;
  if (tokenizer_json.empty()) return data::Tokenizer::bytes();
  const int64_t revision = values.has(kRevisionKey) ? values[kRevisionKey].integer() : 1;
  if (revision < 1 || revision > data::Tokenizer::kRevision)
    values[kRevisionKey].reject("this Ramet does not know that revision; use a newer one");
  const std::lock_guard lock(latest.mutex);
  if (!latest.tokenizer || latest.tokenizer->revision() != revision ||
      latest.tokenizer->json() != tokenizer_json)
    latest.tokenizer = data::Tokenizer::parse(tokenizer_json, kTokenizerFile, static_cast<int>(revision));
  return latest.tokenizer;
}

void Preprocessing::set_tokenizer(const data::Tokenizer& tokenizer) {
  tokenizer_json = tokenizer.json();
  values.set("tokenizer", tokenizer_json.empty() ? "bytes" : kTokenizerFile);
  values.erase(kRevisionKey);
  if (!tokenizer_json.empty() && tokenizer.revision() > 1) values.set(kRevisionKey, tokenizer.revision());
  const std::lock_guard lock(latest.mutex);
  latest.tokenizer = tokenizer;
}

}  // namespace ramet::train
