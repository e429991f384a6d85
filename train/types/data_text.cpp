#include <fmt/format.h>
#include <ramet/data/text.h>
#include <ramet/io/arrays/npz.h>
#include <ramet/train/hub/model_path.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/text_encoding.h>
#include <ramet/train/types/warm_start.h>

#include <cmath>

namespace ramet::train {
namespace {

class TokenizerType final : public hub::ModelPathType {
 public:
  Json resolve(const Json& value) const override {
    return value == kByteTokenizer ? value : ModelPathType::resolve(value);
  }
  std::string description() const override { return R"("bytes", or )" + ModelPathType::description(); }
};

std::filesystem::path local_path(const Json& option) { return hub::folder_of(option, hub::Need::Settings); }

data::Tokenizer open_stated_tokenizer(const Json& option, Preprocessing& preprocessing,
                                      const std::filesystem::path& model_folder = {}) {
  if (option != kByteTokenizer) {
    return blame(option, [&] {
      return hugging_face::keep_tokenizer(local_path(option), model_folder, preprocessing);
    });
  }
  preprocessing.set_tokenizer(data::Tokenizer::bytes());
  return data::Tokenizer::bytes();
}

/// The run's tokenizer, unless the config names another.
data::Tokenizer open_for_warm_start(const Json& option, const WarmStart& start, LoadedData& loaded) {
  const Preprocessing& kept = start.source.preprocessing;
  // The run's own config names a folder that may be gone by now.
  const Json* original = start.source.config["data"].find("tokenizer");
  const bool is_gone = original != nullptr && option == *original && option != kByteTokenizer &&
                       !hugging_face::is_there(option.string());
  if (option != start.path && !is_gone) {
    data::Tokenizer stated = open_stated_tokenizer(option, loaded.preprocessing);
    const bool differs = stated.json() != kept.tokenizer_json;
    if (differs && !start.new_inputs) {
      loaded.warnings.push_back(
          fmt::format("data.tokenizer: {} is not the tokenizer that {} was trained with; leave it "
                      "out to keep that one",
                      option.string(), start.key));
    }
    // A bare file says nothing of end tokens, which the run may know.
    if (differs || std::filesystem::exists(local_path(option) / hugging_face::kTokenizerConfigFile))
      return stated;
  }
  loaded.preprocessing = kept;
  // A new run reads the file by the newest revision.
  if (!kept.tokenizer_json.empty())
    loaded.preprocessing.set_tokenizer(data::Tokenizer::parse(kept.tokenizer_json));
  return *loaded.preprocessing.tokenizer();
}

void warn_of_other_tokenizer(const Json& option, LoadedData& resumed) {
  Preprocessing stated;
  try {
    if (!hub::is_at_hand(option.string(), hub::Need::Settings)) return;
    open_stated_tokenizer(option, stated);
  } catch (const InputError&) {
    return;  // A resume does not need the file.
  }
  if (stated.tokenizer_json == resumed.preprocessing.tokenizer_json) return;
  resumed.warnings.push_back(fmt::format(
      "data.tokenizer: resuming with the checkpoint's tokenizer, which is not that of {}", option.string()));
}

/// A tokenizer may add tokens to those of the weights' folder, but each other id must keep its meaning.
void warn_of_other_ids(const Json& option, const data::Tokenizer& stated, const std::filesystem::path& folder,
                       std::vector<std::string>& warnings) {
  if (folder.empty() || option == kByteTokenizer || local_path(option) == folder ||
      !hugging_face::has_vocabulary_in(folder))
    return;
  try {
    Preprocessing unused;
    const data::Tokenizer own = hugging_face::keep_tokenizer(folder, folder, unused);
    for (int64_t id = 0; id < std::min(own.vocab_size(), stated.vocab_size()); ++id) {
      if (own.token_bytes(id) == stated.token_bytes(id)) continue;
      return warnings.push_back(
          fmt::format("data.tokenizer: {} gives ids another meaning than they have for the weights in {}; "
                      "leave it out to take that folder's",
                      option.string(), folder.string()));
    }
  } catch (const InputError&) {
    return;  // The stated tokenizer may be there because Ramet cannot read the folder's.
  }
}

LoadedData load_text(const Json& section, const DataContext& context) {
  LoadedData loaded;
  const data::Tokenizer tokenizer = open_tokenizer(section, context, loaded);
  const data::TextOptions options{section["context"].integer(), section["shuffle"].boolean()};
  const auto read = [&](const Json& path) {
    return blame(path, [&] { return data::Corpus(path.string(), tokenizer, stated_encoding(section)); });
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

PredictionInputs open_ids(const Json& section, const DataContext& context,
                          const std::filesystem::path& path) {
  if (path.extension() == ".npy" || io::is_npz_path(path)) return open_array_inputs(section, context, path);
  throw InputError(path.string() +
                   ": a language model predicts from an .npy file of ids; for text, use `ramet generate`");
}

}  // namespace

Option tokenizer_declaration() {
  return {"tokenizer",
          std::make_shared<TokenizerType>(),
          kByteTokenizer,
          "One token a byte, or BPE or WordPiece from a `tokenizer.json` or a Hugging Face folder. A "
          "`pretrained` "
          "model makes its own folder the default, and `init.weights` its tokenizer.",
          "",
          OnResume::CompareContent};
}

data::Tokenizer open_tokenizer(const Json& section, const DataContext& context, LoadedData& loaded) {
  if (context.inputs == data::Meaning::Values) {
    section["type"].reject("text gives ids, so the model must start with an embedding");
  }
  const Json& option = section["tokenizer"];
  if (const WarmStart* start = context.warm_start) {
    if (start->source.preprocessing.values.has("tokenizer"))
      return open_for_warm_start(option, *start, loaded);
  } else if (context.trained != nullptr) {
    loaded.preprocessing = *context.trained;
    if (context.needs_train) warn_of_other_tokenizer(option, loaded);
    if (const std::optional<data::Tokenizer> stored = loaded.preprocessing.tokenizer()) return *stored;
  }
  data::Tokenizer stated = open_stated_tokenizer(option, loaded.preprocessing, context.model_folder);
  warn_of_other_ids(option, stated, context.model_folder, loaded.warnings);
  return stated;
}

void add_text_data(DataRegistry& types) {
  const Options options =
      source_declarations(value::input_path(), "A text file, or a folder of them.",
                          "A share to hold out from the end of the text, or a file or a folder.") +
      Options{{"context", value::integer({.min = 1, .max = 1e9}), 256, "The tokens in one sample."},
              encoding_declaration(),
              tokenizer_declaration()};
  types.add({"text",
             "Text for a language model, which learns to predict each next token.",
             options,
             {},
             DataTraits{open_ids}},
            load_text);
}

}  // namespace ramet::train
