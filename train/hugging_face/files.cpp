#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/tokenizer/parts.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/walk.h>
#include <ramet/io/text/text.h>
#include <ramet/train/hugging_face/files.h>
#include <ramet/train/hugging_face/tokenizer_settings.h>
#include <ramet/train/preprocessing.h>

#include <algorithm>

namespace ramet::train::hugging_face {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTemplatesFolder = "additional_chat_templates";

constexpr std::string_view kWeights[] = {
    "*.safetensors", "*.bin",   "*.pt",    "*.pth",       "*.pt2",     "*.pte",     "*.ckpt*", "*.pkl",
    "*.pickle",      "*.h5",    "*.keras", "*.pb",        "*.tflite",  "*.msgpack", "*.ot",    "*.onnx*",
    "*.ort",         "*.gguf*", "*.ggml",  "*.llamafile", "*.mlmodel", "*.engine",  "*.nemo",  "*.pdparams",
    "*.distcp",      "*.npz",   "*.npy",   "*.zip",       "*.tar",     "*.tar.*",   "*.tgz"};
constexpr std::string_view kOfWeights[] = {"*.index.json",
                                           "adapter_config.json",
                                           "params.json",
                                           "quant*_config.json",
                                           "ort_config.json",
                                           "openvino_*",
                                           "trainer_state.json",
                                           "*_results.json",
                                           "*.tfevents.*",
                                           "*.sig",
                                           "*.sha256",
                                           "*.md5",
                                           "*.chk",
                                           "SHA256SUMS*",
                                           "*.incomplete"};
constexpr std::string_view kTokenizer[] = {
    kTokenizerFile,      "tokenizer.model*", kTokenizerConfigFile, "special_tokens_map.json",
    "added_tokens.json", "vocab.json",       "vocab.txt",          "merges.txt",
    "*piece*.model",     "*tiktoken*",       "tekken.json",        "tokenization_*.py"};

// Each checkpoint holds a copy of the other files.
constexpr size_t kMostOtherBytes = size_t{64} << 20;
constexpr size_t kMostOtherFiles = 200;
constexpr int kDeepestFolder = 8;

/// Before each path among packed files, so that none is a name that safetensors reserves.
constexpr std::string_view kPackedPrefix = "./";

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  return fs::weakly_canonical(path, error);
}

std::string read_limited(const fs::path& path) {
  const io::InputFile file(path);
  if (file.bytes().size() > data::kLargestTokenizerFile)
    file.reject("it has {} bytes; the limit is {} MiB", file.bytes().size(),
                data::kLargestTokenizerFile >> 20);
  return std::string(file.bytes());
}

/// Appends the names of the other files in the subfolder `prefix`. Returns false, at once, if that holds
/// weights.
bool list_other_files(const fs::path& folder, const std::string& prefix, int depth,
                      const std::vector<fs::path>& excluded, std::vector<std::string>& names) {
  for (const io::FolderEntry& entry : io::visible_entries(folder / prefix)) {
    if (names.size() > kMostOtherFiles) break;
    const std::string name = prefix + entry.name;
    if (std::ranges::count(excluded, real_path(folder / name)) > 0) continue;
    if (entry.is_folder && depth < kDeepestFolder && !fs::is_symlink(folder / name)) {
      const size_t before = names.size();
      if (list_other_files(folder, name + '/', depth + 1, excluded, names)) continue;
      names.resize(before);
      if (depth > 0) return false;
    } else if (kind_of_file(name) == FileKind::Other) {
      names.push_back(name);
    } else if (kind_of_file(name) == FileKind::Weights && depth > 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool stays_with(const fs::path& file, const fs::path& anchor) {
  const fs::path home = real_path(file).parent_path();
  const fs::path folder = real_path(anchor.parent_path());
  const fs::path linked_folder = real_path(anchor).parent_path();
  if (is_within(home, folder) || home == linked_folder) return true;
  // A model's blobs lie in CACHE/models--NAME/blobs, and may link on to CACHE/blobs/XX.
  return std::ranges::any_of(std::array{home, home.parent_path()}, [&](const fs::path& store) {
    return store.filename() == "blobs" &&
           (is_within(folder, store.parent_path()) || is_within(linked_folder, store.parent_path()));
  });
}

FileKind kind_of_file(std::string_view name) {
  const auto fits = [](std::string_view text, std::span<const std::string_view> patterns) {
    return std::ranges::any_of(patterns, [&](std::string_view pattern) { return glob_match(pattern, text); });
  };
  const std::string_view last = name.substr(name.rfind('/') + 1);
  if (fits(last, kWeights)) return FileKind::Weights;
  if (fits(last, kOfWeights)) return FileKind::OfWeights;
  if (name.starts_with("chat_template.") || name == fmt::format("{}/{}", kTemplatesFolder, last))
    return FileKind::Template;
  if (name == kConfigFile || name == kGenerationFile) return FileKind::Settings;
  return name == last && fits(name, kTokenizer) ? FileKind::Tokenizer : FileKind::Other;
}

Files read_settings_files(const fs::path& folder) {
  Files files;
  for (const std::string& prefix : {std::string(), std::string(kTemplatesFolder) + '/'}) {
    if (std::error_code error; !fs::is_directory(folder / prefix, error)) continue;
    for (const io::FolderEntry& entry : io::visible_entries(folder / prefix)) {
      const std::string name = prefix + entry.name;
      const FileKind kind = kind_of_file(name);
      const bool is_wanted =
          kind == FileKind::Tokenizer || kind == FileKind::Template || kind == FileKind::Settings;
      std::error_code error;
      if (!is_wanted || !fs::is_regular_file(folder / name, error) || io::to_valid_utf8(name) != name)
        continue;
      std::string& content = files[name] = read_limited(folder / name);
      // Transformers takes only plain UTF-8. The bytes of tokenizer.json tell runs' tokenizers apart.
      if (name.ends_with(".json") && name != kTokenizerFile)
        content = io::TextDecoder(content, (folder / name).string()).read_all();
    }
  }
  if (!object_in(files, kConfigFile, folder).has("model_type")) files.erase(kConfigFile);
  return files;
}

Files read_other_files(const fs::path& folder, const std::vector<fs::path>& excluded,
                       std::vector<std::string>& warnings) {
  std::vector<fs::path> real_excluded;
  std::ranges::transform(excluded, std::back_inserter(real_excluded), real_path);
  std::vector<std::string> names;
  // Other hidden files are a tool's, or private.
  if (is_there(folder / ".gitattributes")) names.emplace_back(".gitattributes");
  const auto leave_out = [&](const std::string& name, std::string_view reason) {
    warnings.push_back(fmt::format("an export will lack {}: {}", (folder / name).string(), reason));
  };
  try {
    list_other_files(folder, "", 0, real_excluded, names);
  } catch (const InputError& error) {
    leave_out("*", error.what());
  }
  if (names.size() > kMostOtherFiles) {
    leave_out(names[kMostOtherFiles] + " and the files after it",
              fmt::format("a run keeps {}", kMostOtherFiles));
    names.resize(kMostOtherFiles);
  }

  Files files;
  size_t bytes = 0;
  for (const std::string& name : names) {
    const fs::path path = folder / name;
    std::error_code error;
    if (!fs::is_regular_file(path, error) || !stays_with(path, folder / kConfigFile)) {
      leave_out(name, "it is no plain file within that folder");
    } else if (io::to_valid_utf8(name) != name) {
      leave_out(name, "its name is not UTF-8");
    } else if (fs::file_size(path, error) > kMostOtherBytes - bytes) {
      leave_out(name, fmt::format("a run keeps {} MiB of such files", kMostOtherBytes >> 20));
    } else {
      try {
        bytes += files.emplace(name, read_limited(path)).first->second.size();
      } catch (const InputError& unreadable) {
        leave_out(name, unreadable.what());
      }
    }
  }
  return files;
}

Json object_in(const Files& files, const char* name, const fs::path& folder) {
  const Origin origin{.file = (folder / name).string()};
  const auto file = files.find(name);
  if (file == files.end()) return Json(Json::Object()).relocate(origin);
  Json contents = Json::parse(file->second, origin);
  if (!contents.is_object()) contents.reject_as_not("an object");
  return contents;
}

bool has_vocabulary(const Files& files) {
  return files.contains(kTokenizerFile) || files.contains(kPiecesFile) ||
         (files.contains(kVocabFile) && files.contains(kMergesFile));
}

bool has_vocabulary_in(const fs::path& folder) {
  return is_there(folder / kTokenizerFile) || is_there(folder / kPiecesFile) ||
         (is_there(folder / kVocabFile) && is_there(folder / kMergesFile));
}

NamedTensors pack(const Files& files) {
  NamedTensors tensors;
  for (const auto& [name, content] : files) {
    tensors.push_back({std::string(kPackedPrefix) + name,
                       from_blob(const_cast<char*>(content.data()), {std::ssize(content)}, {kUInt8, kCPU})});
  }
  return tensors;
}

Files unpack(const NamedTensors& tensors) {
  Files files;
  for (const auto& [key, tensor] : tensors) {
    const std::string name = key.starts_with(kPackedPrefix) ? key.substr(kPackedPrefix.size()) : "";
    const fs::path path = name;
    const bool is_plain =
        path.has_filename() && path.is_relative() && name.find('\0') == std::string::npos &&
        std::ranges::none_of(path, [](const fs::path& part) { return part == "." || part == ".."; });
    if (!is_plain || kind_of_file(name) == FileKind::Weights || tensor.dtype() != kUInt8)
      fail<InputError>("{:?} is not a file that a model's folder may have beside its weights", key);
    const auto* bytes = tensor.data_ptr<uint8_t>();
    files[name].assign(bytes, bytes + tensor.numel());
  }
  return files;
}

}  // namespace ramet::train::hugging_face
