#include <ramet/data/images/listing.h>
#include <ramet/data/workers.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/cache.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/io/image.h>
#include <sys/stat.h>

#include <algorithm>

namespace ramet::data {

namespace {

/// Part of each cache entry's name. Raise it when other files would count as corrupt.
constexpr int kCacheVersion = 2;
/// A cache entry has a verdict for each file: its checksums, or this.
constexpr std::string_view kCorrupt = "--------------------------------";
static_assert(kCorrupt.size() == ImageListing::kChecksumsSize);
constexpr size_t kMostNamed = 10;

struct Verdict {
  std::string checksums = {};
  std::string problem = {};
};

Verdict judge(const std::filesystem::path& path) {
  try {
    const io::InputFile file(path);
    const std::vector<uint8_t> pixels =
        io::decode_image(file.bytes(), path.string(), {.shortest_side = 1}).pixels;
    return {.checksums = io::checksum(file.bytes()) +
                         io::checksum({reinterpret_cast<const char*>(pixels.data()), pixels.size()})};
  } catch (const InputError& error) {
    return {std::string(kCorrupt), error.what()};
  }
}

/// Changes when a file does, without reading any.
std::string cache_name(const ImageListing& listing) {
  io::Checksum key;
  for (int64_t i = 0; i < listing.size(); ++i) {
    struct stat status{};
    if (::stat(listing.path(i).c_str(), &status) != 0) status = {};
    key.update(fmt::format("{} {} {} {}.{}\n", listing.name(i), status.st_ino, status.st_size,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
  }
  return fmt::format("images-v{}-{}", kCacheVersion, key.str());
}

void write_verdicts(const ImageListing& listing, const io::Append& append) {
  constexpr int64_t kBlock = 1024;
  Workers workers;
  for (int64_t first = 0; first < listing.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, listing.size() - first);
    std::string block(count * kCorrupt.size(), '\0');
    workers.for_each(count, [&](int64_t i) {
      judge(listing.path(first + i)).checksums.copy(&block[i * kCorrupt.size()], kCorrupt.size());
    });
    append(block);
  }
}

}  // namespace

std::string verify_images(ImageListing& listing, bool skip_corrupt, std::vector<std::string>& warnings) {
  const auto write = [&](const io::Append& append) { write_verdicts(listing, append); };
  const io::CacheEntry verdicts = io::cached(cache_name(listing), write);
  io::Checksum fingerprint;
  std::vector<int64_t> corrupt;
  std::string problems;
  std::string checksums;
  for (int64_t i = 0; i < listing.size(); ++i) {
    Verdict verdict{std::string(verdicts.bytes.substr(i * kCorrupt.size(), kCorrupt.size()))};
    if (verdict.checksums == kCorrupt) verdict = judge(listing.path(i));  // The fault may have passed.
    if (verdict.problem.empty()) {
      fingerprint.update(
          fmt::format("{} {}\n", verdict.checksums.substr(0, ImageListing::kChecksumSize), listing.label(i)));
      checksums += verdict.checksums;
      continue;
    }
    if (corrupt.size() <= kMostNamed)
      problems += "\n  " + (corrupt.size() < kMostNamed ? verdict.problem : "...");
    corrupt.push_back(i);
  }
  if (corrupt.empty()) {
    listing.set_checksums(std::move(checksums));
    return fingerprint.str();
  }

  const std::string count =
      fmt::format("{} of {} image{}", corrupt.size(), listing.size(), listing.size() == 1 ? "" : "s");
  if (std::ssize(corrupt) == listing.size()) fail<InputError>("cannot read {}:{}", count, problems);
  if (!skip_corrupt)
    fail<InputError>("cannot read {}; set data.skip_corrupt to leave such out:{}", count, problems);
  warnings.push_back(fmt::format("skipped {} as corrupt:{}", count, problems));
  ImageListing intact(listing.folder(), listing.classes());
  for (int64_t i = 0; i < listing.size(); ++i) {
    if (!std::ranges::binary_search(corrupt, i)) intact.add(listing.name(i), listing.label(i));
  }
  intact.set_checksums(std::move(checksums));
  listing = std::move(intact);
  return fingerprint.str();
}

void read_verified(const ImageListing& listing, int64_t index,
                   const std::function<void(std::string_view)>& read) {
  try {
    const io::InputFile file(listing.path(index));
    io::read_unchanged(file.bytes().data(), [&] {
      RAMET_CHECK(io::checksum(file.bytes()) == listing.checksum(index),
                  "{}: the image has changed since its folder was opened", file.path().string());
      read(file.bytes());
    });
  } catch (const InputError& error) {
    fail("{}; it could be read when its folder was opened", error.what());
  }
}

}  // namespace ramet::data
