#include <ramet/core/check.h>
#include <ramet/data/images/pairing.h>
#include <ramet/data/table/cells.h>
#include <ramet/io/checksum.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {

namespace {

constexpr std::string_view kJoiners = "_-. ";
constexpr auto kRoles =
    std::to_array<std::string_view>({"annotation", "gt", "image", "img", "label", "mask", "seg"});

/// macOS may store an accent as a character of its own.
std::string composed(std::string_view name) {
  return io::is_ascii(name) ? std::string(name) : io::normalize(io::to_valid_utf8(name), io::NormalForm::Nfc);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// Where the file's own name starts, after any folders.
size_t own_start(std::string_view name) { return name.rfind('/') + 1; }

/// Spreadsheets take "007" for a number, and write it as "7".
std::string loosely(std::string_view stem) {
  std::string name = lower_case(stem);
  const size_t start = own_start(name);
  if (start < name.size() && name.find_first_not_of("0123456789", start) == std::string::npos)
    name.erase(start, std::min(name.find_first_not_of('0', start), name.size() - 1) - start);
  return name;
}

std::vector<std::string> stems_of(const ImageListing& files) {
  std::vector<std::string> stems(files.size());
  // A mask may be named "a.jpg.png".
  for (int64_t i = 0; i < files.size(); ++i)
    stems[i] = composed(without_extension(without_extension(files.name(i))));
  return stems;
}

/// The words that every stem ends in, such as "_gtFine_labelIds".
size_t common_ending(const std::vector<std::string>& stems) {
  std::string_view ending = std::string_view(stems.front()).substr(own_start(stems.front()));
  for (const std::string& stem : stems) {
    while (!stem.ends_with(ending)) ending.remove_prefix(1);
  }
  return ending.size() - std::min(ending.find_first_of(kJoiners), ending.size());
}

void strip_affixes(std::vector<std::string>& stems) {
  for (std::string& stem : stems) {
    const size_t start = own_start(stem);
    const size_t end = std::min(stem.find_first_of("_-. 0123456789", start), stem.size());
    if (std::ranges::count(kRoles, lower_case(stem.substr(start, end - start))) > 0)
      stem.erase(start, std::min(stem.find_first_not_of(kJoiners, end), stem.size()) - start);
  }
  const size_t ending = common_ending(stems);
  for (std::string& stem : stems) stem.resize(stem.size() - ending);
}

struct Pairing {
  std::vector<int64_t> masks;
  int64_t pairs = 0;
  /// Names two masks that have one stem.
  std::string conflict = {};
};

Pairing pair_by(const std::vector<std::string>& image_stems, const std::vector<std::string>& mask_stems,
                bool with_folders, const ImageListing& masks) {
  const auto key = [&](std::string_view stem) { return with_folders ? stem : stem.substr(own_start(stem)); };
  Pairing pairing{std::vector<int64_t>(image_stems.size(), -1)};
  std::unordered_map<std::string_view, int64_t> by_stem;
  for (int64_t i = 0; i < masks.size(); ++i) {
    const auto [other, is_new] = by_stem.emplace(key(mask_stems[i]), i);
    if (!is_new && pairing.conflict.empty())
      pairing.conflict = fmt::format("{} and {}", masks.name(other->second), masks.name(i));
  }
  std::vector<bool> taken(masks.size());
  for (size_t i = 0; i < image_stems.size(); ++i) {
    const auto found = by_stem.find(key(image_stems[i]));
    if (found == by_stem.end()) continue;
    // Images of one name in several folders cannot all have the same mask.
    if (taken[found->second] && !with_folders) return {};
    taken[found->second] = true;
    pairing.masks[i] = found->second;
    ++pairing.pairs;
  }
  return pairing;
}

}  // namespace

std::string_view without_extension(std::string_view name) {
  return is_image_name(name) ? name.substr(0, name.rfind('.')) : name;
}

bool is_named_as_mask(std::string_view name) {
  const std::string stem = lower_case(without_extension(name.substr(own_start(name))));
  return stem.starts_with("mask") || stem.ends_with("mask");
}

ImageFinder::ImageFinder(const ImageListing& images) {
  const std::filesystem::path folder = (std::filesystem::absolute(images.folder()) / "").lexically_normal();
  folder_name_ = composed(folder.parent_path().filename().string());
  for (int64_t i = 0; i < images.size(); ++i) {
    const std::string name = composed(images.name(i));
    const std::string_view stem = without_extension(name);
    const std::string loose = loosely(stem);
    for (const auto& [text, form] :
         {std::pair<std::string_view, Form>{name, Form::Exact}, {stem, Form::Stem}, {loose, Form::Loose}}) {
      size_t start = 0;
      do {
        const auto [entry, is_new] = images_.emplace(key(text.substr(start), form, start == 0), i);
        if (!is_new) entry->second = kSeveral;
      } while ((start = text.find('/', start) + 1) != 0);
    }
  }
}

uint64_t ImageFinder::key(std::string_view name, Form form, bool is_whole) {
  return io::hash(std::as_bytes(std::span(name))) + 2 * static_cast<uint64_t>(form) + (is_whole ? 1 : 0);
}

std::optional<ImageFinder::Match> ImageFinder::find(std::string_view name, Form form) const {
  for (const bool is_whole : {true, false}) {
    if (const auto found = images_.find(key(name, form, is_whole)); found != images_.end())
      return Match{found->second, is_whole ? 0 : 1};
  }
  for (size_t start = 0; (start = name.find('/', start) + 1) != 0;) {
    const auto found = images_.find(key(name.substr(start), form, /*is_whole=*/true));
    if (found == images_.end()) continue;
    const std::string_view folders = name.substr(0, start - 1);
    return Match{found->second, folders.substr(own_start(folders)) == folder_name_ ? 0 : 2};
  }
  return std::nullopt;
}

std::optional<ImageFinder::Match> ImageFinder::find(std::string_view written) const {
  constexpr int kDistancesOfForm = 3;
  std::string name = composed(written);
  std::ranges::replace(name, '\\', '/');
  if (name.starts_with("./")) name.erase(0, 2);
  const std::string_view stem = without_extension(name);
  const std::string loose = loosely(category_name(stem));
  const std::pair<std::string_view, Form> attempts[] = {
      {name, Form::Exact}, {name, Form::Stem}, {stem, Form::Stem}, {loose, Form::Loose}};
  for (int distance = 0; const auto& [text, form] : attempts) {
    if (const std::optional<Match> match = find(text, form))
      return Match{match->image, distance + match->distance};
    distance += kDistancesOfForm;
  }
  return std::nullopt;
}

std::vector<int64_t> pair_masks(const ImageListing& images, const ImageListing& masks) {
  std::vector<std::string> image_stems = stems_of(images);
  std::vector<std::string> mask_stems = stems_of(masks);
  Pairing best;
  for (const bool strips : {false, true}) {
    if (strips) {
      strip_affixes(image_stems);
      strip_affixes(mask_stems);
    }
    for (const bool with_folders : {true, false}) {
      Pairing pairing = pair_by(image_stems, mask_stems, with_folders, masks);
      if (pairing.pairs > best.pairs) best = std::move(pairing);
    }
  }
  if (best.pairs == 0) {
    fail<InputError>("{}: no mask is named like an image of {}; the first are {} and {}",
                     masks.folder().string(), images.folder().string(), masks.name(0), images.name(0));
  }
  if (!best.conflict.empty())
    fail<InputError>("{}: {} are masks for one name; remove one", masks.folder().string(), best.conflict);
  return best.masks;
}

}  // namespace ramet::data
