#include <curl/curl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <ramet/core/check.h>
#include <ramet/io/files/environment.h>
#include <ramet/io/net/net.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <memory>

namespace ramet::io {
namespace {

constexpr long kMostRedirects = 10;
constexpr long kBufferBytes = 512L << 10;
constexpr int kPartialContent = 206;

/// Those of Debian, Red Hat (two), SUSE and Alpine.
constexpr const char* kSystemBundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

/// libcurl's own default is a path on the machine that built it, and it reads none of these variables.
std::string certificate_bundle(const char* spare) {
  std::string stated = first_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  if (!stated.empty()) return stated;
  for (const char* bundle : kSystemBundles) {
    if (::access(bundle, R_OK) == 0) return bundle;
  }
  return ::access(spare, R_OK) == 0 ? spare : "";
}

int status_of(CURL* handle) {
  long status = 0;
  curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

std::string header_of(CURL* handle, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value : "";
}

/// The state of one request, for libcurl's callbacks.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  std::optional<int64_t> offset = {};
  std::exception_ptr thrown = {};

  /// No exception may pass through libcurl.
  bool succeeds(const std::function<void()>& action) {
    try {
      action();
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  }

  int64_t start_of_body() const {
    if (status_of(handle) != kPartialContent) return 0;
    const std::string range = header_of(handle, "Content-Range");
    constexpr std::string_view kUnit = "bytes ";
    int64_t start = request.first_byte;
    if (range.starts_with(kUnit)) std::from_chars(&range[kUnit.size()], range.data() + range.size(), start);
    return start;
  }

  static size_t on_bytes(char* data, size_t /*one*/, size_t size, void* state) {
    auto& self = *static_cast<Transfer*>(state);
    // The body of an error is of no use, and may have no end.
    if (status_of(self.handle) / 100 != 2) return 0;
    const auto deliver = [&] {
      if (!self.offset) self.offset = self.start_of_body();
      self.request.on_bytes(*self.offset, {data, size});
      *self.offset += static_cast<int64_t>(size);
    };
    return self.succeeds(deliver) ? size : 0;
  }

  static int on_tick(void* state, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    auto& self = *static_cast<Transfer*>(state);
    return !self.request.on_tick || self.succeeds(self.request.on_tick) ? 0 : 1;
  }
};

class CurlNet final : public Net {
 public:
  explicit CurlNet(const char* spare_certificates) : handle_(curl_easy_init()) {
    RAMET_CHECK(handle_ != nullptr, "libcurl did not start");
    set(CURLOPT_ERRORBUFFER, failure_.data());
    set(CURLOPT_USERAGENT, "ramet/" RAMET_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, kMostRedirects);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_WRITEFUNCTION, Transfer::on_bytes);
    set(CURLOPT_XFERINFOFUNCTION, Transfer::on_tick);
    if (const std::string bundle = certificate_bundle(spare_certificates); !bundle.empty()) {
      for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) set(option, bundle.c_str());
    }
    if (const std::string folder = first_variable({"SSL_CERT_DIR"}); !folder.empty()) {
      for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH}) set(option, folder.c_str());
    }
  }

  HttpResponse get(const HttpRequest& request) override {
    Transfer transfer{handle_, request};
    const bool has_token = !request.bearer_token.empty();
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("http:") ? "http,https" : "https");
    // libcurl drops it where a redirect changes the host, the port or the protocol.
    set(CURLOPT_XOAUTH2_BEARER, has_token ? request.bearer_token.c_str() : nullptr);
    set(CURLOPT_HTTPAUTH, has_token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    set(CURLOPT_RANGE, request.first_byte > 0 ? fmt::format("{}-", request.first_byte).c_str() : nullptr);
    set(CURLOPT_CONNECTTIMEOUT, long{request.timeout_seconds});
    set(CURLOPT_LOW_SPEED_TIME, long{request.timeout_seconds});
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_XFERINFODATA, &transfer);

    const CURLcode result = curl_easy_perform(handle_);
    if (transfer.thrown) std::rethrow_exception(transfer.thrown);
    long redirects = 0;
    curl_easy_getinfo(handle_, CURLINFO_REDIRECT_COUNT, &redirects);
    // A write fails only where `on_bytes` has declined the body of an error.
    return {.failure = result == CURLE_OK || result == CURLE_WRITE_ERROR ? "" : failure_text(result),
            .status = status_of(handle_),
            .was_redirected = redirects > 0,
            .header = [this](const char* name) { return header_of(handle_, name); }};
  }

  std::string hash(HashFunction function, const std::function<std::string_view()>& next_piece) override {
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    const auto check = [](int result) { RAMET_CHECK(result == 1, "libcrypto could not compute a hash"); };
    check(EVP_DigestInit(state.get(), function == HashFunction::Sha1 ? EVP_sha1() : EVP_sha256()));
    for (std::string_view piece = next_piece(); !piece.empty(); piece = next_piece())
      check(EVP_DigestUpdate(state.get(), piece.data(), piece.size()));
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    check(EVP_DigestFinal(state.get(), digest.data(), &size));
    return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode result = curl_easy_setopt(handle_, option, value);
    RAMET_CHECK(result == CURLE_OK, "libcurl refused a setting: {}", curl_easy_strerror(result));
  }

  std::string failure_text(CURLcode result) const {
    std::string text = failure_.front() != '\0' ? failure_.data() : curl_easy_strerror(result);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
      text += "; SSL_CERT_FILE names the file of certificates to trust";
    return text;
  }

  CURL* handle_;
  std::array<char, CURL_ERROR_SIZE> failure_{};
};

}  // namespace
}  // namespace ramet::io

extern "C" ramet::io::Net* ramet_start_net(const char* spare_certificates) {
  return new ramet::io::CurlNet(spare_certificates);
}
