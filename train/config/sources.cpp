#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/io/text/json_limits.h>
#include <ramet/train/config/options.h>
#include <ramet/train/config/sources.h>

#include <algorithm>
#include <charconv>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

/// A config file has precedence 0, and each base one less than the file that extends it.
constexpr int kCommandLinePrecedence = 1;
constexpr size_t kLongestChain = 32;

/// A "type" that is only restated keeps its first origin: it has not changed, so no option may be dropped.
bool restates_type(std::string_view key, const Json& old_value, const Json& value) {
  return key == "type" && old_value == value;
}

void merge(Json& base, const Json& overrides) {
  base = overrides.replaced_by(base);
  for (const auto& [key, value] : overrides.members()) {
    Json* inherited = base.find(key);
    if (inherited != nullptr && inherited->is_object() && value.is_object()) {
      merge(*inherited, value);
    } else if (inherited == nullptr || !restates_type(key, *inherited, value)) {
      base.set(key, value);
    }
  }
}

Json read_chain(const fs::path& file, std::vector<std::string>& chain) {
  Json config = Json::load(file, -static_cast<int>(chain.size()));
  chain.push_back(file.string());
  const Json* extends = config.find("extends");
  if (extends == nullptr || extends->is_null()) return config;

  const fs::path base_file = value::input_path()->resolve(*extends).string();
  std::error_code error;
  if (!fs::is_regular_file(base_file, error)) extends->reject("there is no file " + base_file.string());
  if (std::ranges::any_of(chain, [&](const auto& seen) { return fs::equivalent(seen, base_file, error); })) {
    extends->reject(fmt::format("the files form a cycle: {} extends {}", fmt::join(chain, " extends "),
                                base_file.string()));
  }
  if (chain.size() == kLongestChain)
    extends->reject(fmt::format("more than {} files extend one another, which is the limit", kLongestChain));
  Json merged = read_chain(base_file, chain);
  merge(merged, config);
  return merged;
}

std::vector<std::string> split_key(std::string_view key) {
  std::vector<std::string> parts(1);
  for (const char c : key) {
    if (c == '.' || c == '[') {
      parts.emplace_back();
    } else if (c != ']') {
      parts.back() += c;
    }
  }
  return parts;
}

size_t list_index(const Json& list, const std::string& part, const Origin& place) {
  size_t index = 0;
  const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index);
  if (error != std::errc() || end != part.data() + part.size() || index >= list.elements().size()) {
    place.reject(fmt::format("\"{}\" is not an index of this list, which has {} items counted from 0", part,
                             list.elements().size()));
  }
  return index;
}

}  // namespace

Json read_with_bases(const fs::path& file) {
  std::vector<std::string> chain;
  Json config = read_chain(file, chain);
  config.erase("extends");
  return config;
}

Json parse_value(std::string_view text, const Origin& place) {
  try {
    return Json::parse(text, place);
  } catch (const JsonError&) {
    throw;  // It is JSON, with a repeated key or past a limit.
  } catch (const InputError&) {
    return text;
  }
}

void apply_override(Json& config, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::vector<std::string> parts = split_key(assignment.substr(0, equals));
  if (equals == std::string_view::npos || std::ranges::any_of(parts, &std::string::empty)) {
    fail<InputError>("--set {}: expected KEY=VALUE, such as optimizer.lr=1e-3", assignment);
  }
  Origin place{.precedence = kCommandLinePrecedence};
  if (parts.size() > io::kDeepestJson)
    place.member(parts.front()).reject(fmt::format("nested more than {} levels deep", io::kDeepestJson));
  if (parts.front() == "extends") place.member("extends").reject("only a file can extend another");

  Json* target = &config;
  for (const std::string& part : parts) {
    if (target->is_null()) *target = Json(Json::Object()).relocate(place);
    if (target->is_array()) {
      const size_t index = list_index(*target, part, place);
      target = &target->elements()[index];
      place = place.element(index);
    } else if (target->is_object()) {
      target = target->has(part) ? target->find(part) : &target->set(part, {});
      place = place.member(part);
    } else {
      place.reject(fmt::format("this is {}, which has no key \"{}\"", target->dump(), part));
    }
  }
  Json value = parse_value(assignment.substr(equals + 1), place);
  if (!restates_type(parts.back(), *target, value)) *target = value.relocate(place);
}

void list_paths(const Json& value, std::vector<std::filesystem::path>& paths) {
  if (value.is_string()) paths.emplace_back(value.string());
  if (!value.is_object()) return;
  for (const Json::Member& member : value.members()) list_paths(member.value, paths);
}

}  // namespace ramet::train
