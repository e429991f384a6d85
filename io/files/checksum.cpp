#include <ramet/io/checksum.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>

// Compiled in, the hash gets inlined and is no library to ship.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ramet::io {

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::update(std::string_view bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::str() const { return fmt::format("{:016x}", XXH3_64bits_digest(&state_->hash)); }

std::string checksum(std::string_view bytes) {
  Checksum sum;
  sum.update(bytes);
  return sum.str();
}

uint64_t hash(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string file_checksum(const std::filesystem::path& path) {
  return streamed_checksum(InputFile(path).bytes());
}

}  // namespace ramet::io
