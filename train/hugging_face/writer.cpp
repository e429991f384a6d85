#include <ramet/core/check.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/io/atomic.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/hugging_face/architecture.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/writer.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAuthorKey = "exported_by";
constexpr const char* kAuthor = "ramet";
constexpr std::string_view kFiles[] = {kConfigFile, kGenerationFile, kWeightsFile, kTokenizerFile,
                                       kTokenizerConfigFile};

bool is_export(const fs::path& folder) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (std::ranges::count(kFiles, entry.path().filename().string()) == 0) return false;
  }
  if (!fs::exists(folder / kConfigFile, error)) return false;
  const Json config = Json::load(folder / kConfigFile);
  return config.is_object() && config.has(kAuthorKey) && config[kAuthorKey] == kAuthor;
}

void check_replaceable(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return;
  if (!fs::is_directory(path))
    fail<InputError>("{}: this is a file, and the export is a folder", path.string());
  if (!fs::is_empty(path, error) && !is_export(path))
    fail<InputError>("{}: the export would replace this folder, which holds other files", path.string());
}

/// The tokenizer `bytes`, as byte-level BPE with no merges.
Json byte_tokenizer() {
  Json vocabulary = Json::Object();
  for (int byte = 0; byte < 256; ++byte) vocabulary.set(data::byte_spellings()[byte], byte);
  const Json step = Json::Object{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  return Json::Object{
      {"version", "1.0"},
      {"added_tokens", Json::Array()},
      {"pre_tokenizer", step},
      {"decoder", step},
      {"model", Json::Object{{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::Array()}}}};
}

/// The settings of the folder that the tokenizer came from.
Json kept_settings(const Preprocessing& preprocessing, const char* key) {
  return preprocessing.values.has(key) ? preprocessing.values[key] : Json(Json::Object());
}

Json generation_config(const Preprocessing& preprocessing, const std::optional<data::Tokenizer>& tokenizer) {
  Json config = kept_settings(preprocessing, kGenerationKey);
  config.erase("_from_model_config");
  // Left out, these would default to the ids of the published model.
  const std::vector<int64_t> ends =
      tokenizer ? end_tokens(preprocessing, *tokenizer) : std::vector<int64_t>();
  config.set("eos_token_id", ends.empty() ? Json() : ends.size() == 1 ? Json(ends[0]) : Json::array_of(ends));
  if (!config.has("bos_token_id")) config.set("bos_token_id", nullptr);
  return config;
}

Json tokenizer_config(const Preprocessing& preprocessing, const data::Tokenizer& tokenizer) {
  Json config = kept_settings(preprocessing, kTokenizerConfigKey);
  // The class of a particular model would put its own rules in place of those in tokenizer.json.
  config.set("tokenizer_class", "PreTrainedTokenizerFast");
  config.erase("add_bos_token");
  config.erase("add_eos_token");
  config.set("model_input_names", Json::Array{"input_ids", "attention_mask"});
  config.set("clean_up_tokenization_spaces", false);
  // Naming an ordinary token here would make it a special one, which splits text differently.
  const std::optional<int64_t> end = tokenizer.end_of_text();
  if (end && !config.has("eos_token")) config.set("eos_token", tokenizer.token_bytes(*end));
  return config;
}

}  // namespace

NamedTensors write_folder(const fs::path& folder, const Json& model, NamedTensors weights,
                          const Preprocessing& preprocessing) {
  Json config = describe_architecture(model);
  check_replaceable(folder);
  // Transformers ties the head again when it loads.
  if (!config.has("tie_word_embeddings") || config["tie_word_embeddings"].boolean())
    std::erase_if(weights, [](const NamedTensor& entry) { return entry.name == "lm_head.weight"; });

  const std::optional<data::Tokenizer> tokenizer = preprocessing.tokenizer();
  const Json generation = generation_config(preprocessing, tokenizer);
  for (const char* key : {"bos_token_id", "eos_token_id"}) config.set(key, generation[key]);
  // Transformers 5 reads the first, and earlier versions the second.
  for (const char* key : {"dtype", "torch_dtype"})
    config.set(key, dtype_name(weights.front().tensor.dtype()));
  config.set(kAuthorKey, kAuthor);

  io::AtomicFolder atomic(folder);
  const fs::path& staging = atomic.staging();
  io::write_file(staging / kConfigFile, config.pretty());
  io::write_file(staging / kGenerationFile, generation.pretty());
  io::write_safetensors(staging / kWeightsFile, weights, {{"format", "pt"}});
  if (tokenizer) {
    io::write_file(staging / kTokenizerFile,
                   tokenizer->json().empty() ? byte_tokenizer().pretty() : tokenizer->json());
    io::write_file(staging / kTokenizerConfigFile, tokenizer_config(preprocessing, *tokenizer).pretty());
  }
  atomic.commit();
  return weights;
}

}  // namespace ramet::train::hugging_face
