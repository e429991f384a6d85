#include <ramet/core/check.h>
#include <ramet/core/glob.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/atomic.h>
#include <ramet/io/checksum.h>
#include <ramet/io/files/mapped_file.h>
#include <ramet/train/run/frozen_files.h>

namespace ramet::train {
namespace {

namespace fs = std::filesystem;

std::string name_for(std::string_view checksum) { return fmt::format("frozen-{}.safetensors", checksum); }

[[noreturn]] void fail_as_lost(const fs::path& file, std::string_view problem) {
  fail<LostFrozenFile>(
      "{}: this file of the run's frozen weights is {}. Copy it from the run's folder \"checkpoints\"; or "
      "train the same config with --set train.steps=0 into another --output, which writes it again",
      file.string(), problem);
}

}  // namespace

std::string store_frozen(const fs::path& folder, const NamedTensors& tensors,
                         const std::function<Tensor(const Tensor&)>& fetch) {
  const auto stream = [&](const io::ByteSink& sink) {
    io::stream_safetensors(sink, folder, tensors, {{"format", "pt"}}, fetch);
  };
  io::Checksum checksum;
  uintmax_t size = 0;
  stream([&](std::string_view bytes) {
    checksum.update(bytes);
    size += bytes.size();
  });
  std::string name = name_for(checksum.str());
  if (std::error_code error; fs::file_size(folder / name, error) != size) {
    io::AtomicFile file(folder / name);
    stream([&](std::string_view bytes) { file.write(bytes); });
    file.commit();
  }
  return name;
}

NamedTensors read_frozen(const fs::path& checkpoint, const std::string& name) {
  if (!is_frozen_name(name)) fail<InputError>("{:?} is not the name of a file of frozen weights", name);
  std::error_code error;
  fs::path path = checkpoint / name;
  if (!fs::exists(path, error)) path = fs::weakly_canonical(checkpoint / "..", error) / name;
  if (!fs::exists(path, error)) fail_as_lost(path, "missing");
  const io::InputFile file(path, io::Access::Mapped);
  if (name_for(io::streamed_checksum(file.bytes())) != name) fail_as_lost(path, "damaged");
  return io::view_safetensors(file).tensors;
}

bool is_frozen_name(const std::string& name) {
  constexpr size_t kDigits = 16;
  return glob_match(name_for(std::string(kDigits, '?')), name) && name.find('/') == std::string::npos;
}

}  // namespace ramet::train
