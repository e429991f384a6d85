#include <ramet/core/check.h>
#include <ramet/io/net/net.h>
#include <ramet/train/hub/client.h>
#include <ramet/train/hub/settings.h>

namespace ramet::train::hub {
namespace {

constexpr size_t kLargestAnswer = size_t{32} << 20;
constexpr int kMostPages = 1000;
constexpr size_t kLongestQuote = 300;

enum Status : uint16_t {
  Unauthorized = 401,
  Forbidden = 403,
  NotFound = 404,
  RequestTimeout = 408,
  TooManyRequests = 429,
  ServerError = 500
};

std::string percent_encoded(std::string_view text, std::string_view kept = {}) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool stays = (byte < 0x80 && std::isalnum(byte) != 0) || c == '-' || c == '_' || c == '.' ||
                       kept.find(c) != std::string_view::npos;
    encoded += stays ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

/// Text from a server, which may quote the request.
std::string without_token(std::string text, const Token& token) {
  for (size_t at = 0; !token.secret.empty() && (at = text.find(token.secret, at)) != std::string::npos;
       at += 3)
    text.replace(at, token.secret.size(), "***");
  return text;
}

std::string how_to_log_in() {
  return fmt::format("set HF_TOKEN to a token from {}/settings/tokens", shown_endpoint());
}

[[noreturn]] void fail_as_gated(const Address& address, const Token& token) {
  fail<InputError>("this model is gated; accept its terms at {}/{}, and {}", shown_endpoint(),
                   address.repository,
                   token.secret.empty()
                       ? how_to_log_in()
                       : fmt::format("see that the token in {} is of that account and may read gated models",
                                     token.origin));
}

[[noreturn]] void fail_as_refused(const io::HttpResponse& response, const Address& address,
                                  const Token& token) {
  const int status = response.status;
  const std::string code = response.header("X-Error-Code");
  const std::string message =
      without_token(response.header("X-Error-Message"), token).substr(0, kLongestQuote);
  const std::string answer = fmt::format("{} answered with status {}{}{}", shown_endpoint(), status,
                                         message.empty() ? "" : ": ", message);
  if (status >= ServerError || status == RequestTimeout) throw Unreachable(answer);
  if (status == TooManyRequests) {
    fail<Unreachable>("{} has had too many requests; wait a few minutes{}", shown_endpoint(),
                      token.secret.empty() ? ", or " + how_to_log_in() : "");
  }
  if (code == "GatedRepo") fail_as_gated(address, token);
  if (code == "RevisionNotFound") {
    fail<UnknownRevision>("the model has no branch, tag or commit {:?}; see {}/{}/commits", address.revision,
                          shown_endpoint(), address.repository);
  }
  // Other codes are about one file, and the host of large files knows nothing of models or tokens.
  const bool is_about_model = code == "RepoNotFound" || (code.empty() && !response.was_redirected);
  if (is_about_model && status == Unauthorized && !token.secret.empty() && code.empty())
    fail<InputError>("the token in {} is wrong or has expired; {}", token.origin, how_to_log_in());
  if (!is_about_model || (status != Unauthorized && status != Forbidden && status != NotFound) ||
      (status == Forbidden && !message.empty()))
    throw InputError(answer);
  fail<InputError>("{} has no such model{}, or it is private; check the name, and for a private model {}",
                   shown_endpoint(),
                   code.empty() && address.revision != kDefaultRevision ? " or revision" : "",
                   token.secret.empty() ? how_to_log_in()
                                        : fmt::format("see that the token in {} may read it", token.origin));
}

/// Every request is made here, and goes to the endpoint.
io::HttpResponse get(const Address& address, io::HttpRequest request) {
  if (is_offline()) throw Unreachable("HF_HUB_OFFLINE forbids a download");
  const Token token = access_token();
  request.url.insert(0, endpoint());
  request.bearer_token = token.secret;
  io::HttpResponse response = io::net().get(request);
  if (!response.failure.empty()) {
    fail<Unreachable>("the connection to {} failed: {}", shown_endpoint(),
                      without_token(response.failure, token));
  }
  if (response.status / 100 != 2) fail_as_refused(response, address, token);
  return response;
}

struct Answer {
  Json body;
  /// The query that asks for the next page, or an empty string.
  std::string next_query;
};

/// Of `<URL>; rel="next"`. The rest of the URL could name any host.
std::string next_query_in(const std::string& links) {
  const size_t end = links.rfind('>', links.find("rel=\"next\""));
  if (links.find("rel=\"next\"") == std::string::npos || end == std::string::npos) return {};
  const size_t start = links.find('?', links.rfind('<', end));
  if (start >= end) fail<InputError>("the hub's list of files goes on at an address that has no query");
  return links.substr(start + 1, end - start - 1);
}

Answer ask(const Address& address, std::string_view route, const std::string& query, const Tick& tick) {
  std::string body;
  const auto append = [&](int64_t /*offset*/, std::string_view bytes) {
    if (body.size() + bytes.size() > kLargestAnswer)
      fail<InputError>("the hub's answer is longer than {} MiB", kLargestAnswer >> 20);
    body += bytes;
  };
  const io::HttpResponse response =
      get(address, {.url = fmt::format("/api/models/{}/{}/{}?{}", address.repository, route,
                                       percent_encoded(address.revision), query),
                    .timeout_seconds = question_timeout(),
                    .on_bytes = append,
                    .on_tick = tick});
  try {
    return {Json::parse(body, {.file = "the hub's answer"}), next_query_in(response.header("Link"))};
  } catch (const JsonError&) {
    throw;
  } catch (const InputError&) {
    fail<Unreachable>("{} does not answer as a hub does; check HF_ENDPOINT, and any proxy or login page",
                      shown_endpoint());
  }
}

}  // namespace

std::string ask_commit(const Address& address, const Tick& tick) {
  const Json commit = ask(address, "revision", "expand=sha", tick).body["sha"];
  if (!is_hex(commit.string(), kSha1Digits)) commit.reject_as_not("a commit");
  return commit.string();
}

Listing ask_listing(const Address& pinned, const Tick& tick) {
  Listing listing;
  std::string query = "recursive=true&expand=false";
  for (int page = 0; !query.empty(); ++page) {
    if (page == kMostPages) fail<InputError>("the list of its files has more than {} pages", kMostPages);
    const Answer answer = ask(pinned, "tree", query, tick);
    try {
      add_page(answer.body, listing);
    } catch (const HiddenHashes&) {
      fail_as_gated(pinned, access_token());
    }
    query = answer.next_query;
  }
  return listing;
}

void ask_file(const Address& pinned, const std::string& name, int64_t first_byte,
              const std::function<void(int64_t, std::string_view)>& on_bytes, const Tick& tick) {
  get(pinned, {.url = fmt::format("/{}/resolve/{}/{}", pinned.repository, pinned.revision,
                                  percent_encoded(name, "/")),
               .first_byte = first_byte,
               .timeout_seconds = download_timeout(),
               .on_bytes = on_bytes,
               .on_tick = tick});
}

}  // namespace ramet::train::hub
