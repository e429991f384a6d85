#include <ramet/core/check.h>
#include <ramet/data/images/label_table.h>
#include <ramet/data/images/split_facts.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::data {
namespace {

constexpr const char* kFolder = "folder";

io::Table folders_of(const ImageListing& images) {
  io::Table table({.name = images.folder().string()}, {kFolder});
  for (int64_t i = 0; i < images.size(); ++i) {
    const std::string folder = std::filesystem::path(images.name(i)).parent_path().filename().string();
    if (folder.empty()) fail<InputError>("{} lies in no subfolder", images.path(i).string());
    table.add_row(i + 1, {&folder, 1});
  }
  return table;
}

io::Table cells_of(const ImageListing& images, const ImageFinder& finder, const LabelTable& labels,
                   size_t column) {
  // An image's row is the first of those that name it most closely.
  std::vector<std::pair<int, int64_t>> rows(images.size(), {INT_MAX, 0});
  for (int64_t row = 0; row < labels.size(); ++row) {
    const std::optional<ImageFinder::Match> match = finder.find(labels.file(row));
    if (match && match->image != ImageFinder::kSeveral)
      rows[match->image] = std::min(rows[match->image], {match->distance, row});
  }
  io::Table table(labels.table().source(), {labels.table().columns()[column]});
  for (const auto& [distance, row] : rows) {
    const std::string cell(labels.table().cell(row, column));
    table.add_row(labels.line(row), {&cell, 1});
  }
  return table;
}

}  // namespace

SampleHashes strata_of(const LabeledImages& images) {
  const ImageListing& listing = images.listing;
  std::vector<double> values;
  SampleHashes strata;
  for (int64_t i = 0; i < listing.size(); ++i) {
    if (images.targets->are_real()) {
      values.push_back(images.targets->value(listing.label(i)));
    } else {
      const std::string key = images.targets->key(listing.label(i));
      strata.push_back(io::hash(std::as_bytes(std::span(key))));
    }
  }
  return values.empty() ? strata : strata_of_numbers(values);
}

std::optional<io::Table> column_of_images(const OpenedSource& opened, const SourceOptions& options,
                                          const std::string& name, bool needed) {
  const ImageListing& images = opened.images.listing;
  if (const std::filesystem::path& file = opened.source.labels; !file.empty()) {
    const ImageFinder finder(images);
    std::vector<std::string> said_before;
    const LabelTable labels(io::InputFile(file).bytes(), file.string(), options, finder, said_before);
    const bool is_there =
        std::ranges::count(labels.table().columns(), io::loose_key(name), io::loose_key) > 0;
    if (is_there || (needed && name != kFolder))
      return cells_of(images, finder, labels, Cells(labels.table(), {}).find(name));
  }
  if (name == kFolder) return folders_of(images);
  if (!needed) return std::nullopt;
  fail<InputError>(
      R"(these images have no table of labels, so only "{}" can be named, for each one's folder)", kFolder);
}

}  // namespace ramet::data
