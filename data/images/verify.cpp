#include <fmt/ranges.h>
#include <ramet/data/images/listing.h>
#include <ramet/data/workers.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/io/images/image_part.h>
#include <sys/stat.h>

#include <algorithm>

namespace ramet::data {

namespace {

constexpr size_t kMostNamed = 10;

ImageFacts judge(const std::filesystem::path& path, std::string& problem) {
  try {
    const io::InputFile file(path);
    const io::ImageSummary image = io::summarize_image(file.bytes(), path.string());
    const std::vector<uint8_t>& pixels = image.thumbnail.pixels;
    return {ImageFacts::checksum_of(file.bytes()),
            ImageFacts::checksum_of({reinterpret_cast<const char*>(pixels.data()), pixels.size()}),
            static_cast<int32_t>(image.height),
            static_cast<int32_t>(image.width),
            static_cast<uint8_t>(image.format),
            static_cast<uint8_t>(image.orientation),
            std::ranges::max(pixels)};
  } catch (const InputError& error) {
    problem = error.what();
    return {};
  }
}

/// Cameras of 12 bits save files of 16, whose brightest pixel then becomes 16 of 255.
void warn_of_darkness(const ImageListing& listing, std::vector<std::string>& warnings) {
  constexpr int kDark = 16;
  int64_t dark = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < listing.size(); ++i) {
    const auto format = static_cast<io::ImageFormat>(listing.facts(i).format);
    const bool may_be_deep = format == io::ImageFormat::Png || format == io::ImageFormat::Tiff;
    if (may_be_deep && listing.facts(i).brightest <= kDark && dark++ == 0) first = i;
  }
  if (2 * dark <= listing.size()) return;
  warnings.push_back(fmt::format(
      "{}: no pixel is brighter than {} of 255{}; if such files have 16 bits and use only the lower ones, "
      "scale them up to 65535, or most of their detail is lost",
      listing.path(first).string(), kDark, dark > 1 ? fmt::format(", nor in {} more images", dark - 1) : ""));
}

/// Changes when a file does, without reading any.
std::string cache_key(const ImageListing& listing) {
  io::Checksum key;
  for (int64_t i = 0; i < listing.size(); ++i) {
    struct stat status{};
    if (::stat(listing.path(i).c_str(), &status) != 0) status = {};
    key.update(fmt::format("{} {} {} {}.{}\n", listing.name(i), status.st_ino, status.st_size,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
  }
  return key.str();
}

}  // namespace

ImageFacts::Checksum ImageFacts::checksum_of(std::string_view bytes) {
  Checksum digits{};
  io::checksum(bytes).copy(digits.data(), digits.size());
  return digits;
}

void Faults::add(int64_t index, const std::string& problem) {
  if (indices_.size() <= kMostNamed) problems_ += "\n  " + (indices_.size() < kMostNamed ? problem : "...");
  indices_.push_back(index);
}

void Faults::settle(ImageListing& listing, std::string_view noun, bool skip_corrupt,
                    std::vector<std::string>& warnings) const {
  if (indices_.empty()) return;
  const std::string count =
      fmt::format("{} of {} {}{}", indices_.size(), listing.size(), noun, listing.size() == 1 ? "" : "s");
  if (std::ssize(indices_) == listing.size()) fail<InputError>("cannot read {}:{}", count, problems_);
  if (!skip_corrupt)
    fail<InputError>("cannot read {}; set data.skip_corrupt to leave such out:{}", count, problems_);
  warnings.push_back(fmt::format("{}{} as corrupt:{}", kSkippedCorrupt, count, problems_));
  listing.remove(indices_);
}

io::CacheEntry cached_records(const ImageListing& listing, std::string_view kind,
                              const std::function<std::string(const std::filesystem::path&)>& judge) {
  return io::cached(fmt::format("{}-{}", kind, cache_key(listing)), [&](const io::Append& append) {
    constexpr int64_t kBlock = 1024;
    Workers workers;
    for (int64_t first = 0; first < listing.size(); first += kBlock) {
      std::vector<std::string> records(std::min(kBlock, listing.size() - first));
      workers.for_each(std::ssize(records), [&](int64_t i) { records[i] = judge(listing.path(first + i)); });
      append(fmt::to_string(fmt::join(records, "")));
    }
  });
}

void verify_images(ImageListing& listing, bool skip_corrupt, std::vector<std::string>& warnings,
                   bool only_jpeg_and_png) {
  // Raise the version when the facts change, or other files would count as corrupt.
  const io::CacheEntry records = cached_records(listing, "images-v4", [](const std::filesystem::path& path) {
    std::string problem;
    const ImageFacts facts = judge(path, problem);
    return std::string(reinterpret_cast<const char*>(&facts), sizeof(facts));
  });
  std::vector<ImageFacts> all(listing.size());
  records.bytes.copy(reinterpret_cast<char*>(all.data()), all.size() * sizeof(ImageFacts));
  Faults faults;
  for (int64_t i = 0; i < listing.size(); ++i) {
    std::string problem;
    if (all[i].height == 0) all[i] = judge(listing.path(i), problem);  // The fault may have passed.
    if (only_jpeg_and_png && all[i].format > static_cast<uint8_t>(io::ImageFormat::Png))
      problem = listing.path(i).string() + ": this run began before Ramet read WebP and TIFF";
    if (!problem.empty()) faults.add(i, problem);
  }
  listing.set_facts(std::move(all));
  faults.settle(listing, "image", skip_corrupt, warnings);
  warn_of_darkness(listing, warnings);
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
