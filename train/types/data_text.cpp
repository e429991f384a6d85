#include <ramet/data/text.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/types/data.h>

#include <cmath>

namespace ramet::train {
namespace {

constexpr const char* kBytes = "bytes";

class TokenizerType final : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return path_->fits_kind(value); }
  Json resolve(const Json& value) const override { return value == kBytes ? value : path_->resolve(value); }
  Json json_schema(const SchemaContext& context) const override { return path_->json_schema(context); }
  std::string description() const override { return R"("bytes", or a path)"; }

 private:
  ValueTypePtr path_ = value::input_path();
};

LoadedData load_text(const Json& section, const DataContext& context) {
  LoadedData loaded;
  const data::Tokenizer tokenizer = open_tokenizer(section, context, loaded.preprocessing);
  const data::TextOptions options{section["context"].integer(), section["shuffle"].boolean()};
  const auto read = [&](const Json& path) {
    return blame(path, [&] { return data::Corpus(path.string(), tokenizer); });
  };
  const auto windows = [&](const data::Corpus& corpus, const Json& cause, const std::string& which) {
    return blame(cause, [&] { return data::text_dataset(corpus, options); }, which + ": ");
  };

  if (const Json* source = validation_source(section)) {
    loaded.validation = windows(read(*source), *source, source->string());
    if (!context.needs_train) return loaded;
  }
  const Json& source = section["train"];
  const data::Corpus corpus = read(source);
  const double share = held_out_share(section);
  const int64_t kept = std::llround((1 - share) * static_cast<double>(corpus.size()));
  loaded.train = windows(corpus.slice({0, kept}), source, source.string());
  if (share > 0) {
    loaded.validation = windows(corpus.slice({kept, corpus.size() - kept}), section["validation"],
                                "the end that is held out");
  }
  return loaded;
}

}  // namespace

Option tokenizer_declaration() {
  return {
      "tokenizer", std::make_shared<TokenizerType>(), kBytes,
      "One token a byte, or byte-level BPE from a `tokenizer.json` or a folder that has one. A `pretrained` "
      "model makes its own folder the default."};
}

data::Tokenizer open_tokenizer(const Json& section, const DataContext& context,
                               Preprocessing& preprocessing) {
  if (context.inputs == data::Meaning::Values) {
    section["type"].reject("text gives ids, so the model must start with an embedding");
  }
  if (context.trained != nullptr) {
    preprocessing = *context.trained;
    if (const std::optional<data::Tokenizer> stored = preprocessing.tokenizer()) return *stored;
  }
  const Json& option = section["tokenizer"];
  if (option != kBytes)
    return blame(option, [&] { return hugging_face::keep_tokenizer(option.string(), preprocessing); });
  preprocessing.set_tokenizer(data::Tokenizer::bytes());
  return data::Tokenizer::bytes();
}

void add_text_data(DataRegistry& types) {
  const Options options =
      source_declarations(value::input_path(), "A text file, or a folder of them.",
                          "A share to hold out from the end of the text, or a file or a folder.") +
      Options{{"context", value::integer({.min = 1, .max = 1e9}), 256, "The tokens in one sample."},
              tokenizer_declaration()};
  types.add({"text", "Text for a language model, which learns to predict each next token.", options},
            load_text);
}

}  // namespace ramet::train
