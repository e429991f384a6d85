#pragma once

// One model in huggingface_hub's cache:
//
//   models--ORG--NAME/blobs/HASH             a file's content
//   models--ORG--NAME/snapshots/COMMIT/NAME  a link to its blob
//   models--ORG--NAME/refs/REVISION          the commit that a branch or a tag last stood for
//   models--ORG--NAME/trees/COMMIT.json      the list of a commit's files
//   .locks/models--ORG--NAME/HASH.lock       held by whoever writes that blob

#include <ramet/train/hub/address.h>
#include <ramet/train/hub/listing.h>

#include <functional>
#include <optional>

namespace ramet::train::hub {

class Cache {
 public:
  explicit Cache(const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // What is missing or damaged reads as absent. A cache that is read-only still serves, so a write may fail.
  std::optional<std::string> read_ref(const std::string& revision) const;
  void write_ref(const std::string& revision, const std::string& commit) const;
  std::optional<Listing> read_listing(const std::string& commit) const;
  void write_listing(const std::string& commit, const Listing& listing) const;

  /// Goes by the size, since only a checked file is given its name.
  bool has(const std::string& commit, const std::string& name, const RemoteFile& file) const;

  /// Makes sure of that, under the blob's lock. Unless the blob is there, `download` must complete the file
  /// that it is given, which may hold a start. `on_wait` is called while another process has the lock.
  void add(const std::string& commit, const std::string& name, const RemoteFile& file,
           const std::function<void(const std::filesystem::path& partial)>& download,
           const std::function<void()>& on_wait) const;

 private:
  std::filesystem::path folder_;
};

/// The model and the commit of a folder that is a snapshot in any such cache.
std::optional<Address> address_of_snapshot(const std::filesystem::path& folder);

}  // namespace ramet::train::hub
