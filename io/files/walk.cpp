#include <ramet/core/check.h>
#include <ramet/io/files/posix.h>
#include <ramet/io/files/walk.h>

#include <algorithm>

namespace ramet::io {

namespace {

namespace fs = std::filesystem;

bool is_clutter(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini";
}

void walk(std::vector<fs::path>& folders, const std::string& prefix,
          const std::function<void(const std::string&)>& visit) {
  for (const FolderEntry& entry : visible_entries(folders.back())) {
    if (!entry.is_folder) {
      visit(prefix + entry.name);
      continue;
    }
    const fs::path inner = folders.back() / entry.name;
    std::error_code error;
    if (std::ranges::any_of(folders,
                            [&](const fs::path& outer) { return fs::equivalent(outer, inner, error); })) {
      fail<InputError>("{}: this links to a folder that holds it", inner.string());
    }
    folders.push_back(inner);
    walk(folders, prefix + entry.name + '/', visit);
    folders.pop_back();
  }
}

}  // namespace

std::vector<FolderEntry> visible_entries(const fs::path& folder) {
  std::vector<FolderEntry> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::end(entry); entry.increment(error)) {
    std::string name = entry->path().filename().string();
    std::error_code broken_link;  // It counts as a file, whose reader then says what is wrong.
    if (!is_clutter(name)) entries.push_back({std::move(name), entry->is_directory(broken_link)});
  }
  if (error) fail_to("list", folder, error.value());
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

void walk_files(const fs::path& folder, const std::function<void(const std::string&)>& visit) {
  std::vector<fs::path> folders{folder};
  walk(folders, "", visit);
}

}  // namespace ramet::io
