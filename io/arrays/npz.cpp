#define MINIZ_NO_ZLIB_APIS
#include <miniz.h>
#include <ramet/core/message_text.h>
#include <ramet/io/arrays/npz.h>
#include <ramet/io/files/cache.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kZip = "PK\x03\x04";
constexpr std::string_view kEnding = ".npy";

struct Member {
  std::string name;  ///< Without the ending.
  mz_uint index;
};

class Archive {
 public:
  explicit Archive(const InputFile& file) : file_(file) {
    if (mz_zip_reader_init_mem(&zip_, file.bytes().data(), file.bytes().size(), 0) == 0) reject();
  }
  ~Archive() { mz_zip_reader_end(&zip_); }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  std::vector<Member> arrays() {
    std::vector<Member> members;
    for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip_); ++index) {
      const std::string name = to_valid_utf8(static_cast<const char*>(status(index).m_filename));
      if (name.ends_with(kEnding)) members.push_back({name.substr(0, name.size() - kEnding.size()), index});
    }
    return members;
  }

  InputFile extract(const Member& member) {
    const mz_zip_archive_file_stat sizes = status(member.index);
    check_expansion(file_, "zip", sizes.m_comp_size, sizes.m_uncomp_size);
    const CacheEntry content = spooled([&](const Append& append) { copy(member.index, append); });
    return {file_.path() / member.name, content.bytes, content.owner};
  }

 private:
  mz_zip_archive_file_stat status(mz_uint index) {
    mz_zip_archive_file_stat found{};
    if (mz_zip_reader_file_stat(&zip_, index, &found) == 0) reject();
    return found;
  }

  /// miniz stops at the size that the archive states, and verifies the checksum.
  void copy(mz_uint index, const Append& append) {
    struct Sink {
      const Append& append;
      std::exception_ptr failure = {};
    } sink{append};
    const auto write = [](void* context, mz_uint64 /*offset*/, const void* data, size_t size) -> size_t {
      constexpr size_t kPieceSize = size_t{1} << 20;
      Sink& to = *static_cast<Sink*>(context);
      try {
        // An array that is not compressed comes as a whole.
        const std::string_view bytes(static_cast<const char*>(data), size);
        for (size_t done = 0; done < size; done += kPieceSize) to.append(bytes.substr(done, kPieceSize));
        return size;
      } catch (...) {
        to.failure = std::current_exception();
        return 0;
      }
    };
    const bool is_whole = mz_zip_reader_extract_to_callback(&zip_, index, write, &sink, 0) != 0;
    if (sink.failure) std::rethrow_exception(sink.failure);
    if (!is_whole) reject();
  }

  [[noreturn]] void reject() {
    file_.reject("the archive is cut off or corrupt: {}",
                 mz_zip_get_error_string(mz_zip_get_last_error(&zip_)));
  }

  const InputFile& file_;
  mz_zip_archive zip_{};
};

}  // namespace

bool is_npz_path(const fs::path& path) {
  return content_extension(path) == ".npz" || content_extension(path.parent_path()) == ".npz";
}

InputFile open_npy(const fs::path& path, std::span<const std::string_view> usual) {
  if (std::error_code error; fs::is_regular_file(path.parent_path(), error))
    return npz_array(InputFile(path.parent_path(), Access::Mapped), path.filename().string(), {});
  InputFile file(path, Access::Mapped);
  return file.bytes().starts_with(kZip) ? npz_array(file, "", usual) : file;
}

InputFile npz_array(const InputFile& archive, const std::string& name,
                    std::span<const std::string_view> usual) {
  if (!archive.bytes().starts_with("PK")) archive.reject_format("an NPZ file", archive.bytes());
  Archive zip(archive);
  const std::vector<Member> arrays = zip.arrays();
  if (arrays.empty()) archive.reject("the archive holds no NPY file; save the data with numpy.savez");
  const auto is_meant = [&](const Member& member) {
    if (!name.empty()) return name == member.name || name == member.name + std::string(kEnding);
    return arrays.size() == 1 || std::ranges::count(usual, loose_key(member.name)) > 0;
  };
  if (std::ranges::count_if(arrays, is_meant) == 1)
    return zip.extract(*std::ranges::find_if(arrays, is_meant));

  std::vector<std::string> names(arrays.size());
  std::ranges::transform(arrays, names.begin(), &Member::name);
  if (!name.empty())
    archive.reject("there is no array {:?}; the arrays are {}", name, first_few(names, ", "));
  archive.reject("it holds the arrays {}; name one after the file, as in {}", first_few(names, ", "),
                 (archive.path().filename() / names.front()).string());
}

}  // namespace ramet::io
