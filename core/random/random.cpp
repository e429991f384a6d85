#include <ramet/core/check.h>
#include <ramet/core/kernels/random.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/random.h>
#include <ramet/core/random/key_table.h>
#include <ramet/core/random/random_tape.h>

#include <algorithm>
#include <atomic>

namespace ramet {
namespace {

// Draws count with the upper half of Philox's counter at 0, so derived keys never repeat a draw's words.
constexpr uint64_t kDerivingCounter = 1;

constinit std::atomic<uint64_t> global_seed = 0;
constinit std::atomic<uint64_t> global_draws = 0;
constinit thread_local KeyedRandomGuard* current_keyed = nullptr;
constinit thread_local RandomTapeGuard* current_tape = nullptr;
constinit thread_local KeyTable* current_table = nullptr;

constexpr int64_t kMostDrawsInTable = 8192;

uint64_t key_of_draw(uint64_t seed, uint64_t step, uint64_t site_key, uint64_t number) {
  return derive_key(derive_key(derive_key(seed, step), site_key), number);
}

}  // namespace

void manual_seed(uint64_t seed) {
  global_seed = seed;
  global_draws = 0;
}

uint64_t derive_key(uint64_t key, uint64_t label) {
  const PhiloxBlock block = philox(key, label, kDerivingCounter);
  return (uint64_t{block.words[1]} << 32) | block.words[0];
}

uint64_t derive_key(uint64_t key, std::string_view label) {
  for (const char letter : label) key = derive_key(key, uint64_t{static_cast<unsigned char>(letter)});
  return derive_key(key, label.size());
}

uint32_t Generator::next_uint32() {
  if (position_ % 4 == 0) std::ranges::copy(philox(key_, position_ / 4).words, block_.begin());
  return block_[position_++ % 4];
}

uint64_t Generator::next_uint64() {
  const uint64_t low = next_uint32();
  return (uint64_t{next_uint32()} << 32) | low;
}

uint64_t Generator::below(uint64_t bound) {
  RAMET_CHECK(bound > 0, "Generator::below: the bound must be positive");
  const uint64_t biased = -bound % bound;  // 2^64 mod bound
  uint64_t value = next_uint64();
  while (value < biased) value = next_uint64();
  return value % bound;
}

double Generator::uniform() { return static_cast<double>(next_uint64() >> 11) * 0x1p-53; }

KeyedRandomGuard::KeyedRandomGuard(const Options& options)
    : options_(options), current_(current_keyed, this) {}

RandomSiteGuard::RandomSiteGuard(const void* site) : keyed_(current_keyed) {
  if (keyed_ == nullptr) return;
  outer_key_ = keyed_->site_key_;
  const RandomSites* sites = keyed_->options_.sites;
  if (sites == nullptr) return;
  if (const auto found = sites->find(site); found != sites->end()) keyed_->site_key_ = found->second;
}

RandomSiteGuard::~RandomSiteGuard() {
  if (keyed_ != nullptr) keyed_->site_key_ = outer_key_;
}

RandomTapeGuard::RandomTapeGuard(std::vector<RandomStream>& draws, Mode mode)
    : draws_(draws), mode_(mode), outer_(current_tape), current_(current_tape, this) {}

RandomTapeGuard::RandomTapeGuard(std::vector<RandomStream>& draws, Device device)
    : RandomTapeGuard(draws, Mode::Record) {
  for_meta_ = device;
}

RandomStream RandomTapeGuard::next(const Dims& sizes, Device device) {
  if (mode_ == Mode::Replay) {
    RAMET_CHECK(replayed_ < draws_.size(),
                "checkpoint: in backward, the function drew more often than in forward");
    return draws_[replayed_++];
  }
  const detail::ScopedValue<RandomTapeGuard*> without_this(current_tape, outer_);
  return draws_.emplace_back(RandomStream::next(sizes, device));
}

KeyTable::Guard::Guard(KeyTable& table) : ScopedValue(current_table, &table) {}

KeyTable::KeyTable(Device device) : keys_(empty({kMostDrawsInTable}, {kInt64, device})) {}

const uint64_t* KeyTable::add(Draw draw) {
  RAMET_CHECK(std::ssize(draws_) < kMostDrawsInTable, "a CUDA graph can draw random numbers at most {} times",
              kMostDrawsInTable);
  draws_.push_back(draw);
  return static_cast<const uint64_t*>(keys_.data_ptr()) + draws_.size() - 1;
}

void KeyTable::fill(uint64_t seed, uint64_t step) {
  if (draws_.empty()) return;
  std::vector<uint64_t> keys;
  keys.reserve(draws_.size());
  for (const Draw& draw : draws_) keys.push_back(key_of_draw(seed, step, draw.site_key, draw.number));
  keys_.slice(0, 0, std::ssize(keys)).copy_(from_blob(keys.data(), std::ssize(keys), {kInt64, Device(kCPU)}));
}

RandomStream RandomStream::next(const Tensor& out) { return next(out.sizes(), out.device()); }

RandomStream RandomStream::next(const Dims& sizes, Device device) {
  if (device.is_meta() && current_tape != nullptr) device = current_tape->for_meta_;
  if (device.is_meta()) return {};
  if (current_tape != nullptr) return current_tape->next(sizes, device);
  KeyedRandomGuard* keyed = current_keyed;
  RAMET_CHECK(current_table == nullptr || (keyed != nullptr && device.is_cuda()),
              "a CUDA graph can repeat only keyed draws on a GPU");
  if (keyed == nullptr) return {.key = derive_key(global_seed, global_draws++)};

  const KeyedRandomGuard::Options& options = keyed->options_;
  const uint64_t number = keyed->draws_by_site_[keyed->site_key_]++;
  const bool per_sample = options.samples > 0 && !sizes.empty() && sizes[0] % options.samples == 0;
  return {.key = key_of_draw(options.seed, options.step, keyed->site_key_, number),
          .offset = per_sample
                        ? static_cast<uint64_t>(sizes.product() / options.samples * options.first_sample)
                        : 0,
          .key_address = current_table != nullptr ? current_table->add({keyed->site_key_, number}) : nullptr};
}

}  // namespace ramet
