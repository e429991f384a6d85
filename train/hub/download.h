#pragma once

#include <ramet/train/hub/address.h>
#include <ramet/train/hub/listing.h>

#include <functional>

namespace ramet::train::hub {

/// Completes `partial`, and returns only if that then has the hash of `file`. After a break it goes on where
/// it was, and what has come stays for a later call. `on_progress` gets the bytes so far, and may throw.
void download(const Address& pinned, const std::string& name, const RemoteFile& file,
              const std::filesystem::path& partial, const std::function<void(int64_t)>& on_progress);

}  // namespace ramet::train::hub
