#pragma once

// HTTP and cryptographic hashes. libcurl and libcrypto are slow to load and most commands need neither, so
// they lie behind a library of their own.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace ramet::io {

struct HttpRequest {
  std::string url;
  /// It goes to the host of `url`, and to no other that a redirect leads to.
  std::string bearer_token = {};
  /// Asks for the bytes from here on. A server may send all of them anyway.
  int64_t first_byte = 0;
  /// How long to wait for a connection, or for the next bytes.
  int timeout_seconds = 0;
  /// Gets the body of a response with a status of 2xx, in pieces that start at `offset` in the whole.
  std::function<void(int64_t offset, std::string_view bytes)> on_bytes = {};
  /// Called at least once a second. What either function throws ends the request, and is thrown on.
  std::function<void()> on_tick = {};
};

struct HttpResponse {
  /// Why no whole response came; empty if one did.
  std::string failure = {};
  int status = 0;
  /// Whether the answer is from where a redirect led.
  bool was_redirected = false;
  /// A header of the last response, or an empty string. It serves until the next request.
  std::function<std::string(const char* name)> header = {};
};

enum class HashFunction : uint8_t { Sha1, Sha256 };

/// For one thread at a time. It keeps connections open between requests.
class Net {
 public:
  virtual ~Net() = default;

  /// Follows redirects, but not from HTTPS to HTTP. Proxies and certificates are as the environment says.
  virtual HttpResponse get(const HttpRequest& request) = 0;
  /// In lower-case hexadecimal, of all that `next_piece` gives before an empty piece.
  virtual std::string hash(HashFunction function, const std::function<std::string_view()>& next_piece) = 0;
};

/// Loads the library on the first call.
Net& net();

/// The library's entry point. `spare_certificates` is a bundle for a system that has none.
using StartNet = Net* (*)(const char* spare_certificates);
inline constexpr const char* kStartNetSymbol = "ramet_start_net";

}  // namespace ramet::io
