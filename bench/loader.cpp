// Measures how many images a second the loaders of one, two and eight replicas deliver together, from the
// same threads, with ImageNet's augmentation and as bytes for a GPU. Its argument is a folder of classes;
// without one, it makes JPEGs of ImageNet's usual size.

#include <fmt/format.h>
#include <ramet/core/threads.h>
#include <ramet/data/image_folder.h>
#include <ramet/data/loader.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <map>
#include <thread>

#include "support/jpeg_writer.h"
#include "support/temp_folder.h"

using namespace ramet;

namespace {

constexpr int64_t kBatchSize = 256;
constexpr int kRounds = 5;

struct Rate {
  double images_per_second;
  double cpu_ms_per_image;
};

void write_photos(const testing::TempFolder& folder) {
  for (const char* name : {"0", "1"}) std::filesystem::create_directory(folder / name);
  for (unsigned i = 0; i < kBatchSize; ++i) {
    const auto [height, width] = i % 4 == 0 ? std::pair{500, 375} : std::pair{375, 500};
    folder.write(fmt::format("{}/{}.jpg", i % 2, i), testing::make_jpeg({height, width, i}));
  }
}

/// The replicas share each batch and take their parts as fast as they come. `meta` stands in for their GPUs.
Rate measure(const data::DatasetPtr& images, int replicas) {
  const data::Sampler sampler(images->size(), {.batch_size = kBatchSize, .shuffle = true});
  const int64_t steps = 2 * get_num_threads();
  std::atomic<int64_t> delivered = 0;
  const auto drain = [&](int rank) {
    const auto share = [=](int64_t size) { return std::vector{data::Range{0, size}.part(rank, replicas)}; };
    data::Loader loader(images, sampler, {.end_step = steps, .share = share, .device = kMeta});
    while (const std::optional<data::Batch> batch = loader.next()) delivered += batch->size();
  };
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  std::vector<std::jthread> threads(replicas);
  for (int rank = 0; rank < replicas; ++rank) threads[rank] = std::jthread(drain, rank);
  threads.clear();
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const auto count = static_cast<double>(delivered);
  return {count / seconds, 1e3 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC / count};
}

Rate median(std::vector<Rate> rates) {
  std::ranges::sort(rates, {}, &Rate::images_per_second);
  return rates[rates.size() / 2];
}

void report(const std::filesystem::path& folder) {
  std::vector<std::string> warnings;
  const data::DatasetPtr images = data::image_folder_dataset(
      folder,
      {.normalize = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},
       .augment = {.random_resized_crop = data::RandomResizedCrop(), .horizontal_flip = true},
       .round_pixels = true},
      warnings);
  std::map<int, std::vector<Rate>> rates;
  for (int round = 0; round < kRounds; ++round) {
    for (const int replicas : {1, 2, 8}) rates[replicas].push_back(measure(images, replicas));
  }
  fmt::print(
      "| Replicas | Images/s on {} threads | Of one replica's | CPU ms an image |\n|---|---|---|---|\n",
      get_num_threads());
  for (const auto& [replicas, rounds] : rates) {
    const Rate rate = median(rounds);
    const double share = rate.images_per_second / median(rates[1]).images_per_second;
    fmt::print("| {} | {:.0f} | {:.2f} | {:.2f} |\n", replicas, rate.images_per_second, share,
               rate.cpu_ms_per_image);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    report(argv[1]);
    return 0;
  }
  const testing::TempFolder folder;
  ::setenv("RAMET_CACHE", (folder / ".cache").c_str(), 1);
  write_photos(folder);
  report(folder.path());
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
