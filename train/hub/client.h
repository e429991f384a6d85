#pragma once

// The hub's HTTP interface. A failure is an `InputError` that says what to do, and never holds the token.

#include <ramet/train/hub/address.h>
#include <ramet/train/hub/listing.h>

#include <functional>

namespace ramet::train::hub {

/// The hub gave no answer, or says that it cannot give one for now.
class Unreachable : public InputError {
 public:
  using InputError::InputError;
};

/// The model exists, and has no such revision.
class UnknownRevision : public InputError {
 public:
  using InputError::InputError;
};

/// It is called again and again during a request, which it may end by throwing.
using Tick = std::function<void()>;

/// The commit that the revision stands for now.
std::string ask_commit(const Address& address, const Tick& tick);

Listing ask_listing(const Address& pinned, const Tick& tick);

/// One attempt at a file, from `first_byte` on. The pieces may also start over, at offset 0.
void ask_file(const Address& pinned, const std::string& name, int64_t first_byte,
              const std::function<void(int64_t offset, std::string_view bytes)>& on_bytes, const Tick& tick);

}  // namespace ramet::train::hub
