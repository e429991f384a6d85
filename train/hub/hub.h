#pragma once

// Models on the Hugging Face hub. Each function takes a path as the user gave it, and leaves one that does
// not start with hf:// as it is. A failure is an `InputError` that starts with the path.

#include <ramet/train/hub/address.h>

#include <filesystem>
#include <functional>

namespace ramet::train::hub {

enum class Need : uint8_t {
  Settings,  ///< All but the weights: the config, the tokenizer, the chat templates and the licence.
  Weights,   ///< Those too.
};

/// The folder in huggingface_hub's cache, after downloading whatever it lacks. For a commit whose files are
/// there, it asks the hub nothing.
std::filesystem::path local_path(const std::string& path, Need need = Need::Weights);

/// With the commit in place of a branch or a tag. Within one process, that is always the same commit.
std::string pinned(const std::string& path);

/// Whether `local_path` would ask the hub nothing. `path` is pinned.
bool is_at_hand(const std::string& path, Need need);

struct DownloadProgress {
  std::string model;  ///< Such as "hf://ORG/NAME".
  /// None while the hub is only asked about the model.
  int64_t files = 0;
  int64_t total_bytes = 0;
  int64_t done_bytes = 0;
  /// Another process is downloading the same file.
  bool is_waiting = false;
  /// The last call for these files, whether or not they have come. It must not throw.
  bool is_over = false;
};

/// The process's one observer, which is called often. It may throw to end a download, which can be resumed.
void observe_downloads(std::function<void(const DownloadProgress&)> observer);

}  // namespace ramet::train::hub
