#pragma once

// What the code that reads a tokenizer.json shares with the code that assembles one.

#include <ramet/core/check.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

namespace ramet::data::tokenizer_file {

using Json = nlohmann::json;

inline constexpr int64_t kMostTokens = int64_t{1} << 22;
/// Marks an added token under Transformers' `split_special_tokens`, for which the format has no key.
inline constexpr const char* kSplitKey = "split";

/// Null if it is absent.
inline const Json& member(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

inline int32_t id_of(const Json& id) {
  if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMostTokens) {
    fail<InputError>("a token's id is not a whole number below {}", kMostTokens);
  }
  return id.get<int32_t>();
}

/// Added tokens with the ids that `tokenizers` gives them, whatever ids they state: a token's own in `vocab`,
/// or else the next after those. Of two with one content, the later takes the place of the earlier.
inline Json numbered_tokens(const Json& tokens, const Json& vocab) {
  Json numbered = Json::array();
  std::unordered_map<std::string, size_t> places;
  size_t next_id = vocab.size();
  for (Json token : tokens) {
    const auto content = token.at("content").get<std::string>();
    if (content.empty()) continue;
    if (const auto [place, is_new] = places.emplace(content, numbered.size()); !is_new) {
      token["id"] = numbered[place->second]["id"];
      numbered[place->second] = std::move(token);
      continue;
    }
    const size_t id = vocab.contains(content) ? id_of(vocab[content]) : next_id;
    next_id = std::max(next_id, id + 1);
    token["id"] = id;
    numbered.push_back(std::move(token));
  }
  return numbered;
}

/// A merge is ["a", "b"], or in older files "a b".
inline std::pair<std::string, std::string> merged_pair(const Json& merge) {
  if (!merge.is_string()) return {merge.at(0).get<std::string>(), merge.at(1).get<std::string>()};
  const auto& text = merge.get_ref<const std::string&>();
  const size_t space = text.find(' ');
  return {text.substr(0, space), space == std::string::npos ? "" : text.substr(space + 1)};
}

/// Runs `read`, and puts `name` before any error. `kind` is what the file should have been.
template <class Read>
auto naming_file(std::string_view name, std::string_view kind, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // It starts with "[json.exception...] ".
    fail<InputError>("{}: not a {}: {}", name, kind, message.substr(message.find(' ') + 1));
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

}  // namespace ramet::data::tokenizer_file
