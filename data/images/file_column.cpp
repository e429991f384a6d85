#include <ramet/core/check.h>
#include <ramet/data/images/file_column.h>
#include <ramet/data/table/label_columns.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>
#include <unordered_set>

namespace ramet::data {

namespace {

/// As "filename", "image_id" and "Photo" are, and "image_width" is not.
bool is_named_for_files(std::string_view name) {
  const std::string key = io::loose_key(name);
  for (const std::string word : {"file", "image", "img", "path", "photo", "picture"}) {
    for (const char* ending : {"", "s", "file", "id", "name", "no", "nr", "number", "path"}) {
      if (key == word + ending) return true;
    }
  }
  return false;
}

/// A column that names some images.
struct Candidate {
  size_t column = 0;
  /// The image of each row, if it names one.
  std::vector<std::optional<int64_t>> images = {};
  size_t distinct = 0;
  bool has_extensions = false;
};

Candidate try_column(const io::Table& table, size_t column, const ImageFinder& finder) {
  Candidate candidate{column, std::vector<std::optional<int64_t>>(table.size())};
  std::unordered_map<std::string_view, std::optional<int64_t>> known;
  std::unordered_set<int64_t> found;
  for (int64_t row = 0; row < table.size(); ++row) {
    const std::string_view cell = table.cell(row, column);
    const auto [entry, is_new] = known.emplace(cell, std::nullopt);
    if (const auto match = is_new ? finder.find(cell) : std::nullopt) {
      entry->second = match->image;
      found.insert(match->image);
      candidate.has_extensions |= is_image_name(cell);
    }
    candidate.images[row] = entry->second;
  }
  candidate.distinct = found.size();
  return candidate;
}

/// Keeps those for which `holds` is true, if there are any.
template <class Holds>
void prefer(std::vector<Candidate>& candidates, const Holds& holds) {
  if (std::ranges::any_of(candidates, holds)) std::erase_if(candidates, std::not_fn(holds));
}

void require_agreement(const io::Table& table, const Candidate& first, const Candidate& second) {
  for (int64_t row = 0; row < table.size(); ++row) {
    if (!first.images[row] || !second.images[row] || first.images[row] == second.images[row]) continue;
    fail<InputError>(
        "{}: {}: the image could be {}, from the column {}, or {}, from {}; name the right column in "
        "data.file_column",
        table.source().name, table.where(row), in_quotes(table.cell(row, first.column)),
        in_quotes(table.columns()[first.column]), in_quotes(table.cell(row, second.column)),
        in_quotes(table.columns()[second.column]));
  }
}

}  // namespace

std::optional<size_t> find_file_column(const io::Table& table, const ImageFinder& images,
                                       std::span<const size_t> labels) {
  std::vector<Candidate> candidates;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    if (std::ranges::count(labels, column) > 0) continue;
    if (Candidate candidate = try_column(table, column, images); candidate.distinct > 0)
      candidates.push_back(std::move(candidate));
  }
  if (candidates.empty()) return std::nullopt;
  // Where files are numbered, the numbers of rows may name more of them than the right column does. So the
  // count rules out only those that lie far behind, such as the numbers of classes.
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::distinct);
  const size_t most_of_all = candidates.front().distinct;
  prefer(candidates, [&](const Candidate& each) { return 10 * each.distinct >= most_of_all; });
  prefer(candidates, [](const Candidate& each) { return each.has_extensions; });
  prefer(candidates, [&](const Candidate& each) { return is_named_for_files(table.columns()[each.column]); });
  const size_t most = candidates.front().distinct;
  prefer(candidates, [&](const Candidate& each) { return 2 * each.distinct > most; });
  prefer(candidates, [&](const Candidate& each) { return !is_index_column(table, each.column); });
  for (const Candidate& other : candidates) require_agreement(table, candidates.front(), other);
  return candidates.front().column;
}

}  // namespace ramet::data
