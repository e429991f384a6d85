#include <ramet/core/check.h>
#include <ramet/io/files.h>
#include <ramet/io/files/environment.h>
#include <ramet/io/text/text.h>
#include <ramet/train/hub/settings.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>

namespace ramet::train::hub {
namespace {

namespace fs = std::filesystem;
using io::first_variable;
using Variables = std::initializer_list<const char*>;

constexpr int kDefaultTimeout = 10;
constexpr long kLongestTimeout = 24L * 3600;

bool is_on(Variables names) {
  const std::string value = first_variable(names);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

/// A variable from a Dockerfile or an .env file has passed through no shell.
fs::path path_in(Variables names, const fs::path& fallback) {
  std::string value = first_variable(names);
  for (const std::string_view home : {"~/", "$HOME/", "${HOME}/"}) {
    if (value.starts_with(home)) value.replace(0, home.size() - 1, first_variable({"HOME"}));
  }
  return value.empty() ? fallback : fs::absolute(value);
}

/// Empty for a user without a home.
fs::path below(const fs::path& folder, const char* name) { return folder.empty() ? folder : folder / name; }

fs::path home_folder() {
  const fs::path caches = path_in({"XDG_CACHE_HOME"}, below(first_variable({"HOME"}), ".cache"));
  return path_in({"HF_HOME"}, below(caches, "huggingface"));
}

int timeout_in(const char* name) {
  const long seconds = std::strtol(first_variable({name}).c_str(), nullptr, 10);
  return seconds > 0 ? static_cast<int>(std::min(seconds, kLongestTimeout)) : kDefaultTimeout;
}

}  // namespace

fs::path cache_folder() {
  fs::path folder = path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, below(home_folder(), "hub"));
  if (folder.empty()) fail<InputError>("there is no home folder for the hub's cache; set HF_HOME");
  return folder;
}

std::string endpoint() {
  std::string url = first_variable({"HF_ENDPOINT"});
  if (url.empty()) return "https://huggingface.co";
  if (!url.starts_with("https://") && !url.starts_with("http://"))
    fail<InputError>("HF_ENDPOINT must start with https:// or http://");
  return url.erase(url.find_last_not_of('/') + 1);
}

std::string shown_endpoint() {
  std::string url = endpoint();
  const size_t host = url.find("//") + 2;
  const size_t at = url.rfind('@');
  return at == std::string::npos ? url : url.erase(host, at + 1 - host);
}

Token access_token() {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  Token token{first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}), "HF_TOKEN"};
  if (token.secret.empty()) {
    const fs::path file = path_in({"HF_TOKEN_PATH"}, below(home_folder(), "token"));
    // In a cache that several users share, the file may be another's.
    if (::access(file.c_str(), R_OK) != 0) return {};
    token = {io::TextDecoder(io::read_file(file), file.string()).read_all(), file.string()};
  }
  constexpr const char* kBlanks = " \t\r\n";
  token.secret.erase(token.secret.find_last_not_of(kBlanks) + 1);
  token.secret.erase(0, token.secret.find_first_not_of(kBlanks));
  if (!std::ranges::all_of(token.secret, [](char c) { return c > ' ' && c <= '~'; }))
    fail<InputError>("{} must hold a token and nothing else, on one line", token.origin);
  return token;
}

bool is_offline() { return is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }
bool wants_progress_bars() { return !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"}); }
int question_timeout() { return timeout_in("HF_HUB_ETAG_TIMEOUT"); }
int download_timeout() { return timeout_in("HF_HUB_DOWNLOAD_TIMEOUT"); }

}  // namespace ramet::train::hub
