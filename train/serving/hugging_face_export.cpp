#include <ramet/core/check.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/data/tokenizer/byte_spellings.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/atomic.h>
#include <ramet/io/checksum.h>
#include <ramet/io/safetensors.h>
#include <ramet/train/architectures/pretrained.h>
#include <ramet/train/architectures/transformers_config.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/hugging_face/kept.h>
#include <ramet/train/hugging_face/sentence_model.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/run/export_history.h>
#include <ramet/train/serving/classifier_export.h>
#include <ramet/train/serving/hugging_face_export.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAuthorKey = "exported_by";
constexpr const char* kAuthor = "ramet";

/// Ramet 0.1 wrote no checksums. Transformers keeps the author's key when it saves, but adds its version.
bool is_file_of_first_release(const fs::path& folder, const std::string& name) {
  constexpr std::string_view kNames[] = {kConfigFile, kGenerationFile, kTokenizerFile, kTokenizerConfigFile};
  if (std::ranges::count(kNames, name) == 0) return false;
  const Json config = Json::load(folder / kConfigFile);
  return config.is_object() && config.has(kAuthorKey) && config[kAuthorKey] == kAuthor &&
         !config.has("transformers_version");
}

/// Whether all in `folder` is what an export wrote, so that nobody's work is lost with it.
bool is_export(const fs::path& folder) {
  const bool is_adapter = is_adapter_folder(folder);
  const char* weights = is_adapter ? kAdapterWeightsFile : kWeightsFile;
  if ((!is_adapter && !is_there(folder / kConfigFile)) || !is_there(folder / weights)) return false;
  const io::Metadata metadata =
      io::view_safetensors(io::InputFile(folder / weights, io::Access::Mapped)).metadata;
  const bool has_checksums = metadata.contains(kChecksumsKey);
  const Json checksums =
      has_checksums ? Json::parse(metadata.at(kChecksumsKey), {.file = folder / weights}) : Json();
  return std::ranges::all_of(fs::recursive_directory_iterator(folder), [&](const fs::directory_entry& entry) {
    const std::string name = entry.path().lexically_relative(folder).generic_string();
    if (name == weights || fs::is_directory(entry.symlink_status())) return true;
    if (!has_checksums) return !is_adapter && is_file_of_first_release(folder, name);
    return entry.is_regular_file() && checksums.has(name) &&
           checksums[name] == io::file_checksum(entry.path());
  });
}

void check_replaceable(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return;
  if (!fs::is_directory(path))
    fail<InputError>("{}: this is a file, and the export is a folder", path.string());
  if (!fs::is_empty(path, error) && !is_export(path))
    fail<InputError>("{}: the export would replace this folder, which holds other files or changed ones",
                     path.string());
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
  // Without its source's files, a run does not tell which end token it was trained with, so all count.
  const bool is_stated = config.has("eos_token_id") && !config["eos_token_id"].is_null();
  if (is_stated && (!tokenizer || !preprocessing.source_files.empty())) return config;
  const std::vector<int64_t> ends =
      tokenizer ? end_tokens(preprocessing, *tokenizer) : std::vector<int64_t>();
  config.erase("_from_model_config");
  config.set("eos_token_id", ends.empty() ? Json() : ends.size() == 1 ? Json(ends[0]) : Json::array_of(ends));
  return config;
}

void describe_generation(const Json& generation, Json& config, Files& files) {
  if (!files.contains(kGenerationFile) || object_in(files, kGenerationFile, {}) != generation)
    files[kGenerationFile] = generation.pretty();
  // Left out, these would default to the ids of the published model.
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    if (!config.has(key) || config[key].is_null())
      config.set(key, generation.has(key) ? generation[key] : Json());
  }
}

/// Makes `config` ask for tokenizer.json as it stands. The class of a particular model would put its own
/// rules in place of that file's.
void use_plain_class(Json& config, const Json& kept, const data::Tokenizer& tokenizer) {
  config.set(kClassKey, kPlainClass);
  config.erase("auto_map");
  config.set("model_input_names", Json::Array{"input_ids", "attention_mask"});
  // Naming an ordinary token here would make it a special one, which splits text differently.
  const std::optional<int64_t> end = tokenizer.end_of_text();
  if (end && !kept.has("eos_token")) config.set("eos_token", tokenizer.token_bytes(*end));
}

/// Names the class that the run read the source's files by, where Transformers would take another. That
/// happens when the source leaves it to its type of model, or names one that Ramet does not know.
void settle_class(Files& files, const Json& kept, const data::Tokenizer& tokenizer) {
  Json config = object_in(files, kTokenizerConfigFile, {});
  if (kept[kClassKey] == kPlainClass) {
    const Json named = config.has(kClassKey) ? config[kClassKey] : Json();
    if (named == kPlainClass || named == "TokenizersBackend") return;
    use_plain_class(config, kept, tokenizer);
  } else {
    if (TokenizerSettings(files, {}).values()[kClassKey] == kept[kClassKey]) return;
    config.set(kClassKey, kept[kClassKey]);
  }
  files[kTokenizerConfigFile] = config.pretty();
}

/// Leaves the source's files of the tokenizer in `files` if they give the run's ids, and else writes new
/// ones.
void settle_tokenizer(Files& files, const Preprocessing& preprocessing, const data::Tokenizer& tokenizer) {
  const Json kept = kept_settings(preprocessing, kTokenizerConfigKey);
  if (has_vocabulary(files) && !tokenizer.json().empty()) {
    files.try_emplace(kTokenizerFile, tokenizer.json());  // Many tools read no vocab.json.
    settle_class(files, kept, tokenizer);
    if (TokenizerSettings(files, {}).tokenizer_json() == tokenizer.json()) return;
  }
  Json config = kept;
  use_plain_class(config, kept, tokenizer);
  for (const char* key : {"add_bos_token", "add_eos_token", "add_prefix_space", "split_special_tokens"})
    config.erase(key);
  config.set("clean_up_tokenization_spaces", false);
  std::erase_if(files, [](const auto& file) { return kind_of_file(file.first) == FileKind::Tokenizer; });
  files[kTokenizerFile] = tokenizer.json().empty() ? byte_tokenizer().pretty() : tokenizer.json();
  files[kTokenizerConfigFile] = config.pretty();
  if (const Json imposed = TokenizerSettings(files, {}).values()[kClassKey]; imposed != kPlainClass) {
    warn_once(kClassKey,
              fmt::format(
                  "for this type of model, AutoTokenizer and Ramet read any folder's tokenizer by the rules "
                  "of {}, which may give other ids than the run's; {}.from_pretrained gives the run's",
                  imposed.string(), kPlainClass));
  }
}

void write_files(const fs::path& folder, const Files& files, const char* weights_file,
                 const NamedTensors& weights, io::Metadata metadata) {
  io::AtomicFolder atomic(folder);
  Json checksums = Json::Object();
  for (const auto& [name, content] : files) {
    io::write_file(atomic.staging() / name, content);
    checksums.set(name, io::checksum(content));
  }
  metadata.insert({{"format", "pt"}, {kChecksumsKey, checksums.dump()}});
  io::write_safetensors(atomic.staging() / weights_file, weights, metadata);
  atomic.commit();
}

}  // namespace

NamedTensors write_folder(const fs::path& folder, const Checkpoint& checkpoint, NamedTensors weights,
                          const std::function<NamedTensors(const NamedTensors&)>& round) {
  const Json& model = checkpoint.config["model"];
  const Preprocessing& preprocessing = checkpoint.preprocessing;
  Files files = preprocessing.source_files;
  const TransformersForm& form = exported_form(model);
  Json config = write_config(form, model, object_in(files, kConfigFile, {}));
  check_replaceable(folder);
  // Transformers ties the head again when it loads.
  if (!model.has("tie_word_embeddings") || model["tie_word_embeddings"].boolean())
    std::erase_if(weights, [&](const NamedTensor& entry) { return entry.name == form.tied_head; });

  const std::optional<data::Tokenizer> tokenizer = preprocessing.tokenizer();
  if (form.head) {
    describe_classifier(checkpoint, form, config, files, weights);
  } else {
    describe_generation(generation_config(preprocessing, tokenizer), config, files);
  }
  weights = round(weights);
  // Transformers 5 reads the first, and earlier versions the second.
  for (const char* key : {"dtype", "torch_dtype"})
    config.set(key, dtype_name(weights.front().tensor.dtype()));
  config.set(kAuthorKey, kAuthor);
  files[kConfigFile] = config.pretty();
  if (tokenizer) settle_tokenizer(files, preprocessing, *tokenizer);
  if (tokenizer && form.head) write_truncation(checkpoint.config["data"], files);

  write_files(folder, files, kWeightsFile, weights, training_history(checkpoint));
  return weights;
}

void write_adapter_folder(const fs::path& folder, const PeftAdapter& adapter, const Checkpoint& checkpoint) {
  const Preprocessing& preprocessing = checkpoint.preprocessing;
  check_replaceable(folder);
  Files files = preprocessing.source_files;
  // The rest describes the base model.
  std::erase_if(files, [](const auto& file) {
    return kind_of_file(file.first) != FileKind::Tokenizer && kind_of_file(file.first) != FileKind::Template;
  });
  if (const std::optional<data::Tokenizer> tokenizer = preprocessing.tokenizer()) {
    settle_tokenizer(files, preprocessing, *tokenizer);
    if (exported_form(checkpoint.config["model"]).head) {
      write_truncation(checkpoint.config["data"], files);
    } else {
      files[kGenerationFile] = generation_config(preprocessing, tokenizer).pretty();
    }
  }
  files.insert(adapter.files.begin(), adapter.files.end());
  files[kAdapterConfigFile] = adapter.config.pretty();
  write_files(folder, files, kAdapterWeightsFile, adapter.tensors, training_history(checkpoint));
}

}  // namespace ramet::train::hugging_face
