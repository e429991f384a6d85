#include <fcntl.h>
#include <ramet/io/files.h>
#include <ramet/io/files/input_file.h>
#include <ramet/io/files/mapped_file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>

namespace ramet::io {

namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view description;
};

constexpr std::string_view kPickle =
    "a Python pickle, which Ramet never loads; save it again with safetensors.torch.save_file (weights) or "
    "numpy.save (data)";

constexpr auto kSignatures = std::to_array<Signature>({
    {"PK\x03\x04",
     "a zip archive; if it is an .npz file, unzip it and use the .npy files inside; if it is a pickle from "
     "torch.save, save its tensors again with safetensors.torch.save_file"},
    {"\x80\x02", kPickle},
    {"\x80\x03", kPickle},
    {"\x80\x04", kPickle},
    {"\x80\x05", kPickle},
    {"\x1f\x8b", "compressed with gzip; unpack it first"},
    {"\x28\xB5\x2F\xFD", "compressed with Zstandard; unpack it first"},
    {"PAR1", "a Parquet file, which the data type csv reads"},
    {"\x93NUMPY", "an NPY file"},
    {"\0\0\x08"sv, "an IDX file"},
    {"\x89HDF", "an HDF5 file"},
    {"version https://git-lfs", "a Git LFS pointer; get the real file with `git lfs pull`"},
    {"<!DOCTYPE", "a web page, perhaps from a download that failed"},
    {"<!doctype", "a web page, perhaps from a download that failed"},
    {"<html", "a web page, perhaps from a download that failed"},
});

constexpr size_t kLargestCopied = size_t{16} << 20;

/// Null on a file system that cannot map.
std::shared_ptr<const void> map_writable(const std::filesystem::path& path, const Descriptor& file,
                                         size_t size) {
  // Without a reservation, the mapping may exceed memory.
  void* const start =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED && errno == ENODEV) return nullptr;
  if (start == MAP_FAILED) fail_to("map into memory", path);
  return {start, [size](void* mapping) { ::munmap(mapping, size); }};
}

}  // namespace

InputFile::InputFile(std::filesystem::path path, Access access) : path_(std::move(path)) {
  const Descriptor file(uninterrupted([&] { return ::open(path_.c_str(), O_RDONLY | O_CLOEXEC); }));
  struct stat status{};
  if (!file.valid() || ::fstat(file.get(), &status) != 0) fail_to("read", path_);
  if (S_ISDIR(status.st_mode)) reject("this is a folder, not a file");
  if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode)) reject("this is a device, not a file");
  const size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;
  if (size > (access == Access::Read ? kLargestCopied : 0))
    owner_ = access == Access::Writable ? map_writable(path_, file, size) : map_read_only(path_, file, size);
  if (owner_) {
    bytes_ = {static_cast<const char*>(owner_.get()), size};
  } else {
    read_to_end(file, size);
  }
}

void InputFile::read_to_end(const Descriptor& file, size_t expected_size) {
  const auto content = std::make_shared<std::string>();
  content->reserve(expected_size);
  std::array<char, size_t{1} << 16> chunk;
  while (const ssize_t count =
             uninterrupted([&] { return ::read(file.get(), chunk.data(), chunk.size()); })) {
    if (count < 0) fail_to("read", path_);
    content->append(chunk.data(), count);
  }
  owner_ = content;
  bytes_ = *content;
}

void InputFile::reject_format(std::string_view expected, std::string_view start) const {
  if (start.empty()) reject("not {}: the file is empty", expected);
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.start)) reject("not {}: it is {}", expected, signature.description);
  }
  reject("not {}", expected);
}

void InputFile::expect_size(std::string_view what, uint64_t needed, uint64_t present) const {
  if (present < needed) reject("the file is cut off: {} takes {} bytes, but has {}", what, needed, present);
  if (present > needed) reject("the file goes on after the {} bytes that {} takes", needed, what);
}

std::string read_file(const std::filesystem::path& path) { return std::string(InputFile(path).bytes()); }

}  // namespace ramet::io
