#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/core/message_text.h>
#include <ramet/train/hub/address.h>
#include <ramet/train/hub/listing.h>
#include <ramet/train/hugging_face/folder.h>
#include <ramet/train/preprocessing.h>

#include <algorithm>

namespace ramet::train::hub {
namespace {

using hugging_face::FileKind;

constexpr size_t kMostFiles = 50'000;
constexpr size_t kMostSmallFiles = 200;
constexpr int64_t kLargestSmallFile = int64_t{100} << 20;
constexpr int64_t kLargestFile = int64_t{1} << 44;
constexpr int64_t kCacheFormat = 1;

/// An export passes these on.
constexpr std::string_view kDocuments[] = {"README.md", "LICEN?E*", "NOTICE*", "USE_POLICY*"};
/// Those of sentence-transformers, and of models that take images.
constexpr std::string_view kOtherSettings[] = {"modules.json", "sentence_bert_config.json",
                                               "config_sentence_transformers.json", "?_*/config.json",
                                               "*processor_config.json"};
/// sentence-transformers keeps a layer on top in a folder such as 2_Dense.
constexpr std::string_view kOtherWeights[] = {"?_*/model.safetensors"};
/// tokenizer.json says all that these do.
constexpr std::string_view kOlderVocabularies[] = {"vocab.*", "merges.txt", "*.model*", "*tiktoken*",
                                                   "tekken.json"};

/// Here a star stands for no slash.
bool fits(std::string_view name, std::span<const std::string_view> patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return std::ranges::count(name, '/') == std::ranges::count(pattern, '/') && glob_match(pattern, name);
  });
}

std::string checked_hash(const Json& hash, size_t digits) {
  if (hash.string().starts_with('*')) throw HiddenHashes("the hashes are hidden");
  if (!is_hex(hash.string(), digits)) hash.reject_as_not(fmt::format("a hash of {} digits", digits));
  return hash.string();
}

void add_file(const Json& path, const Json& size, const Json& git_id, const Json* sha256,
              const Json* xet_hash, Listing& listing) {
  if (!is_inner_path(path.string())) path.reject_as_not("a path within the model's folder");
  if (size.integer() < 0 || size.integer() > kLargestFile) size.reject_as_not("the size of a file");
  if (listing.size() == kMostFiles) path.reject(fmt::format("there are more than {} files", kMostFiles));
  const auto optional_hash = [](const Json* hash) {
    return hash == nullptr || hash->is_null() ? "" : checked_hash(*hash, kSha256Digits);
  };
  listing[path.string()] = {size.integer(), checked_hash(git_id, kSha1Digits), optional_hash(sha256),
                            optional_hash(xet_hash)};
}

/// The one that a reader of the folder would take, or null.
const char* main_weights(const Listing& listing) {
  for (const char* name :
       {hugging_face::kWeightsFile, hugging_face::kIndexFile, hugging_face::kAdapterWeightsFile}) {
    if (listing.contains(name)) return name;
  }
  return nullptr;
}

bool is_wanted(const std::string& name, const Listing& listing) {
  if (name == hugging_face::kAdapterConfigFile)
    return !listing.contains(hugging_face::kWeightsFile) && !listing.contains(hugging_face::kIndexFile);
  const FileKind kind = hugging_face::kind_of_file(name);
  if (kind == FileKind::Other) return fits(name, kDocuments) || fits(name, kOtherSettings);
  return kind != FileKind::Weights && kind != FileKind::OfWeights && !name.ends_with(".py");
}

}  // namespace

void add_page(const Json& page, Listing& listing) {
  for (const Json& entry : page.elements()) {
    if (entry["type"] != "file") continue;
    const Json* lfs = entry.find("lfs");
    add_file(entry["path"], entry["size"], entry["oid"],
             lfs == nullptr || lfs->is_null() ? nullptr : &(*lfs)["oid"], entry.find("xetHash"), listing);
  }
}

Json to_cache_form(const Listing& listing) {
  Json::Object files;
  for (const auto& [name, file] : listing) {
    Json entry = Json::Object{{"size", file.size}, {"blob_id", file.git_id}};
    if (!file.lfs_sha256.empty()) {
      entry.set("lfs_sha256", file.lfs_sha256);
      entry.set("lfs_size", file.size);
    }
    if (!file.xet_hash.empty()) entry.set("xet_hash", file.xet_hash);
    files.push_back({name, std::move(entry)});
  }
  return Json::Object{{"format_version", kCacheFormat}, {"files", std::move(files)}};
}

Listing from_cache_form(const Json& stored) {
  if (stored["format_version"] != kCacheFormat) stored["format_version"].reject("this is another format");
  Listing listing;
  for (const auto& [name, entry] : stored["files"].members()) {
    add_file(entry.replaced_by(name), entry["size"], entry["blob_id"], entry.find("lfs_sha256"),
             entry.find("xet_hash"), listing);
  }
  return listing;
}

Names files_beside_weights(const Listing& listing) {
  Names names;
  for (const auto& [name, file] : listing) {
    if (!is_wanted(name, listing)) continue;
    if (file.size > kLargestSmallFile)
      fail<InputError>("{:?} has {} bytes; the limit is {} MiB", name, file.size, kLargestSmallFile >> 20);
    names.push_back(name);
  }
  if (names.size() > kMostSmallFiles)
    fail<InputError>("it has {} files of settings; the limit is {}", names.size(), kMostSmallFiles);
  return names;
}

bool is_dispensable(const std::string& name, const Listing& listing) {
  return fits(name, kDocuments) || (listing.contains(kTokenizerFile) && fits(name, kOlderVocabularies));
}

Names weight_files(const Listing& listing) {
  Names names;
  const char* main = main_weights(listing);
  for (const auto& [name, file] : listing) {
    if (main == nullptr ? hugging_face::kind_of_file(name) == FileKind::Weights : fits(name, kOtherWeights))
      names.push_back(name);
  }
  if (main == nullptr) {
    fail<InputError>(
        "it has neither {} nor {}{}", hugging_face::kWeightsFile, hugging_face::kIndexFile,
        names.empty() ? ""
                      : fmt::format(", but only {}; choose a copy of the model in safetensors, or save one "
                                    "with Transformers' save_pretrained",
                                    first_few(names, ", ")));
  }
  names.emplace_back(main);
  return names;
}

Names shards_in(const Json& index, const Listing& listing) {
  Names names;
  for (const auto& [tensor, file] : index["weight_map"].members()) {
    if (file.string().find('/') != std::string::npos || !listing.contains(file.string()))
      file.reject_as_not("the name of a file beside the index");
    if (std::ranges::count(names, file.string()) == 0) names.push_back(file.string());
  }
  return names;
}

}  // namespace ramet::train::hub
