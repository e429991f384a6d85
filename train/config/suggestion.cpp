#include <fmt/ranges.h>
#include <ramet/train/config/options.h>

#include <algorithm>
#include <cctype>

namespace ramet::train {
namespace {

/// Edits that turn one name into the other, where swapping two neighbours is one and case is free.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = cost[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      best = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) best = std::min(best, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

/// From 0 for the same name to 1 for one with nothing in common. An abbreviation or a part, such as "lr" of
/// "learning_rate" or "kernel" of "kernel_size", counts as close.
double dissimilarity(std::string_view a, std::string_view b) {
  const auto [shorter, longer] = std::minmax({a.size(), b.size()});
  const size_t edits = edit_distance(a, b);
  const double share = static_cast<double>(edits) / static_cast<double>(std::max<size_t>(longer, 1));
  return edits == longer - shorter && shorter > 1 ? share / 2 : share;
}

/// In lower case: "batch" and "size" for "Batch-Size". There is at least one.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0) {
      words.back() += static_cast<char>(std::tolower(c));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

/// Whether `part` is a word of a name, the start of one or of the name, or its initials.
bool stands_for(const std::string& part, const std::vector<std::string>& words) {
  constexpr size_t kShortestStart = 3;
  std::string initials;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string rest = fmt::to_string(fmt::join(word, words.end(), ""));
    if (*word == part || (part.size() >= kShortestStart && rest.starts_with(part))) return true;
    initials += word->substr(0, 1);
  }
  return words.size() > 1 && initials == part;
}

std::string_view last_digits(std::string_view name) {
  return name.substr(name.find_last_not_of("0123456789") + 1);
}

/// Whether one name is a slip of the pen or a short form of the other, as "bf16" is of "bfloat16".
bool is_near(std::string_view first, std::string_view second) {
  constexpr size_t kLettersForEachSlip = 3;
  const std::vector<std::string> first_words = words_of(first);
  const std::vector<std::string> second_words = words_of(second);
  const std::string a = fmt::to_string(fmt::join(first_words, ""));
  const std::string b = fmt::to_string(fmt::join(second_words, ""));
  if (a.empty() || b.empty()) return false;
  const size_t edits = edit_distance(a, b);
  // Among names of three letters, only a swap is a slip: "mae" is not "mse".
  return kLettersForEachSlip * edits < std::max(a.size(), b.size()) ||
         (edits == 1 && std::ranges::is_permutation(a, b)) || stands_for(a, second_words) ||
         stands_for(b, first_words) ||
         (a[0] == b[0] && !last_digits(a).empty() && last_digits(a) == last_digits(b));
}

}  // namespace

std::string suggestion(std::string_view name, const std::vector<std::string>& known, std::string_view noun) {
  constexpr size_t kLongestCompared = 100;  // Comparing takes the product of the lengths in memory.
  if (known.empty()) return fmt::format("there are no {} here", noun);
  name = name.substr(0, kLongestCompared);
  std::vector<std::string> near = known;
  std::erase_if(near, [&](const std::string& candidate) { return !is_near(name, candidate); });
  if (near.empty()) return fmt::format("the {} are: {}", noun, fmt::join(known, ", "));
  const auto nearest = std::ranges::min_element(
      near, {}, [&](const std::string& candidate) { return dissimilarity(name, candidate); });
  return fmt::format("did you mean \"{}\"? The {} are: {}", *nearest, noun, fmt::join(known, ", "));
}

}  // namespace ramet::train
