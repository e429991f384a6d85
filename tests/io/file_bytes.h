#pragma once

// Files put together byte by byte from the formats' specifications, without the code under test.

#include <zlib.h>

#include <cstdint>
#include <string>
#include <vector>

namespace ramet::testing {

template <class T>
std::string little_endian(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

inline std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return little_endian<uint64_t>({header.size()}) + header + data;
}

inline std::string npy_bytes(const std::string& header, const std::string& data) {
  return std::string("\x93NUMPY\x01") + '\0' +
         little_endian<uint16_t>({static_cast<uint16_t>(header.size())}) + header + data;
}

inline std::string idx_bytes(char type, const std::vector<uint32_t>& sizes, const std::string& data) {
  std::string bytes{'\0', '\0', type, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes + data;
}

inline std::string gzip_bytes(std::string content) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, kGzipWindow, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace ramet::testing
