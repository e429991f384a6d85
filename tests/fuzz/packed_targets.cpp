#define MINIZ_NO_ZLIB_APIS
#include <miniz.h>
#include <ramet/data/table/table_file.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/arrays/npz.h>
#include <ramet/io/files/part_library.h>
#include <zstd.h>

#include "fuzz/targets.h"
#include "io/file_bytes.h"

namespace ramet::fuzz {
namespace {

using namespace ramet::testing;

std::string zstd_bytes(const std::string& content) {
  std::string packed(ZSTD_compressBound(content.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), content.data(), content.size(), 1));
  return packed;
}

/// As pyarrow writes the columns x = [1.5, null] and y = ["a", "b"], without compression.
std::string parquet_bytes() {
  using namespace std::string_literals;
  return "\x50\x41\x52\x31\x15\x00\x15\x1c\x15\x1c\x2c\x15\x04\x15\x00\x15\x06\x15\x06\x1c\x00\x00\x00\x02"
         "\x00\x00\x00\x03\x01\x00\x00\x00\x00\x00\x00\xf8\x3f\x15\x04\x15\x14\x15\x14\x4c\x15\x04\x15\x00"
         "\x12\x00\x00\x01\x00\x00\x00\x61\x01\x00\x00\x00\x62\x15\x00\x15\x12\x15\x12\x2c\x15\x04\x15\x10"
         "\x15\x06\x15\x06\x1c\x00\x00\x00\x02\x00\x00\x00\x04\x01\x01\x03\x02\x15\x04\x19\x3c\x35\x00\x18"
         "\x06\x73\x63\x68\x65\x6d\x61\x15\x04\x00\x15\x0a\x25\x02\x18\x01\x78\x00\x15\x0c\x25\x02\x18\x01"
         "\x79\x25\x00\x4c\x1c\x00\x00\x00\x16\x04\x19\x1c\x19\x2c\x26\x00\x1c\x15\x0a\x19\x25\x06\x00\x19"
         "\x18\x01\x78\x15\x00\x16\x04\x16\x42\x16\x42\x26\x08\x49\x1c\x15\x00\x15\x00\x15\x02\x00\x3c\x29"
         "\x06\x19\x26\x02\x02\x00\x00\x00\x26\x00\x1c\x15\x0c\x19\x35\x00\x06\x10\x19\x18\x01\x79\x15\x00"
         "\x16\x04\x16\x68\x16\x68\x26\x7a\x26\x4a\x29\x2c\x15\x04\x15\x00\x15\x02\x00\x15\x00\x15\x10\x15"
         "\x02\x00\x3c\x16\x04\x19\x06\x19\x26\x00\x04\x00\x00\x00\x16\xaa\x01\x16\x04\x26\x08\x16\xaa\x01"
         "\x00\x28\x20\x70\x61\x72\x71\x75\x65\x74\x2d\x63\x70\x70\x2d\x61\x72\x72\x6f\x77\x20\x76\x65\x72"
         "\x73\x69\x6f\x6e\x20\x32\x35\x2e\x30\x2e\x30\x19\x2c\x1c\x00\x00\x1c\x00\x00\x00\xc3\x00\x00\x00"
         "\x50\x41\x52\x31"s;
}

std::vector<std::string> table_seeds() {
  const std::string lines = "{\"x\": 1.5, \"y\": \" a\"}\n\n{\"y\": true, \"z\": [{\"k\": null}]}\n{}\n";
  std::vector<std::string> seeds{lines, gzip_bytes(lines), zstd_bytes("x,y\n1,a\n") + zstd_bytes("2,b\n")};
  if (std::filesystem::exists(io::library_folder() / "libramet_parquet.so")) seeds.push_back(parquet_bytes());
  return seeds;
}

void read_table(std::string_view bytes) {
  data::parse_table(bytes, "table", {});
  data::read_rows(bytes, "table", {}, {"y"}, [](const io::Table&) {});
}

std::vector<std::string> npz_seeds() {
  const std::string array =
      npy_bytes("{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}\n", little_endian<float>({1, 2}));
  std::vector<std::string> seeds;
  for (const mz_uint level : {0, 6}) {
    mz_zip_archive zip{};
    mz_zip_writer_init_heap(&zip, 0, 0);
    for (const char* name : {"x.npy", "y.npy"})
      mz_zip_writer_add_mem(&zip, name, array.data(), array.size(), level);
    void* bytes = nullptr;
    size_t size = 0;
    mz_zip_writer_finalize_heap_archive(&zip, &bytes, &size);
    seeds.emplace_back(static_cast<const char*>(bytes), size);
    mz_free(bytes);
    mz_zip_writer_end(&zip);
  }
  return seeds;
}

void read_npz(std::string_view bytes) { io::view_npy(io::npz_array({"data.npz", bytes}, "x", {})); }

}  // namespace

const Target kTableFile{"table_file", table_seeds, read_table};
const Target kNpz{"npz", npz_seeds, read_npz};

}  // namespace ramet::fuzz
