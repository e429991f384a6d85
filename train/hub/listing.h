#pragma once

// The files of one commit, and which of them Ramet needs.

#include <ramet/train/config/json.h>

#include <map>

namespace ramet::train::hub {

struct RemoteFile {
  int64_t size = 0;
  /// Git's hash of the file or, if that is in LFS, of its pointer.
  std::string git_id = {};
  std::string lfs_sha256 = {};
  /// Only huggingface_hub uses it.
  std::string xet_hash = {};

  /// The hash of the content, which names the file in the cache.
  const std::string& blob_name() const { return lfs_sha256.empty() ? git_id : lfs_sha256; }
};

/// By path. No path and no hash in it can lead out of the cache.
using Listing = std::map<std::string, RemoteFile>;

/// The hub masks the hashes of a gated model for those who may not download it.
class HiddenHashes : public InputError {
 public:
  using InputError::InputError;
};

/// Adds one page of the hub's answer to `/tree`.
void add_page(const Json& page, Listing& listing);

// The form of huggingface_hub's trees/COMMIT.json.
Json to_cache_form(const Listing& listing);
Listing from_cache_form(const Json& stored);

using Names = std::vector<std::string>;

/// The settings, the tokenizer, the chat templates, the licence and the model card.
Names files_beside_weights(const Listing& listing);
/// Whether a run gives the same results without this one of those files.
bool is_dispensable(const std::string& name, const Listing& listing);

/// The weights, or the index of their shards. Throws if there are none that Ramet reads.
Names weight_files(const Listing& listing);
/// The files that such an index names.
Names shards_in(const Json& index, const Listing& listing);

}  // namespace ramet::train::hub
