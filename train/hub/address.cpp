#include <ramet/core/check.h>
#include <ramet/train/hub/address.h>

#include <algorithm>

namespace ramet::train::hub {
namespace {

bool is_repository(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  // The cache spells the slash as two dashes.
  return is_inner_path(name) && std::ranges::all_of(name, is_allowed) && std::ranges::count(name, '/') <= 1 &&
         name.find("--") == std::string_view::npos;
}

}  // namespace

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_inner_path(std::string_view name) {
  const std::string enclosed = fmt::format("/{}/", name);
  return name.find('\0') == std::string_view::npos &&
         std::ranges::none_of(std::array{"//", "/./", "/../"},
                              [&](const char* part) { return enclosed.find(part) != std::string::npos; });
}

Address Address::parse(std::string_view text) {
  std::string_view rest = is_address(text) ? text.substr(kScheme.size()) : "";
  if (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t at = rest.find('@');
  Address address{std::string(rest.substr(0, at)),
                  std::string(at == std::string_view::npos ? kDefaultRevision : rest.substr(at + 1))};
  if (!is_repository(address.repository) || !is_inner_path(address.revision)) {
    fail<InputError>("{:?} does not name a model as hf://ORG/NAME or hf://ORG/NAME@REVISION{}", text,
                     std::ranges::count(address.repository, '/') > 1
                         ? "; get a data set, a subfolder or a single file with `hf download`"
                         : "");
  }
  return address;
}

std::string Address::str() const {
  return fmt::format("{}{}{}", kScheme, repository, revision == kDefaultRevision ? "" : '@' + revision);
}

bool Address::is_pinned() const { return is_hex(revision, kSha1Digits); }

}  // namespace ramet::train::hub
