#include <ramet/train/preprocessing.h>

namespace ramet::train {

std::vector<std::string> Preprocessing::classes() const {
  return values.has("classes") ? values["classes"].strings() : std::vector<std::string>();
}

std::optional<data::Tokenizer> Preprocessing::tokenizer() const {
  if (!values.has("tokenizer")) return std::nullopt;
  return tokenizer_json.empty() ? data::Tokenizer::bytes() : data::Tokenizer::parse(tokenizer_json);
}

void Preprocessing::set_tokenizer(const data::Tokenizer& tokenizer) {
  tokenizer_json = tokenizer.json();
  values.set("tokenizer", tokenizer_json.empty() ? "bytes" : kTokenizerFile);
}

}  // namespace ramet::train
