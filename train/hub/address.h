#pragma once

#include <string>
#include <string_view>

namespace ramet::train::hub {

inline constexpr std::string_view kScheme = "hf://";
inline constexpr std::string_view kDefaultRevision = "main";

inline bool is_address(std::string_view path) { return path.starts_with(kScheme); }

/// `hf://ORG/NAME@REVISION`. Both parts are safe as paths within the cache.
struct Address {
  std::string repository;  ///< "ORG/NAME"
  std::string revision;    ///< A branch, a tag or a commit.

  /// What is wrong with `text` is an `InputError`.
  static Address parse(std::string_view text);
  std::string str() const;
  bool is_pinned() const;
};

/// Whether `text` is so many lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);
inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

/// Whether `name`, joined to a folder, stays within that.
bool is_inner_path(std::string_view name);

}  // namespace ramet::train::hub
