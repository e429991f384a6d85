#include <ramet/core/check.h>
#include <ramet/data/images/likeliest.h>
#include <ramet/data/images/pairing.h>
#include <ramet/io/atomic.h>
#include <ramet/io/files/input_file.h>
#include <ramet/train/metrics/outputs.h>
#include <ramet/train/serving/file_format.h>
#include <ramet/train/serving/mask_writer.h>
#include <ramet/train/types/image_targets.h>

#include <unordered_set>

namespace ramet::train {

namespace fs = std::filesystem;

MaskWriter::MaskWriter(const fs::path& path, const Output& output, const PredictionInputs& inputs,
                       const Json& section, const Preprocessing& fitted)
    : path_(path),
      is_one_file_(data::is_image_name(path.filename().string())),
      output_(output),
      images_(std::dynamic_pointer_cast<const data::ListedImages>(inputs.dataset)),
      encoding_(stored_encoding(fitted.values)) {
  if (!images_)
    fail<InputError>("{}: masks are made for image files; for an array, write .npy", path.string());
  if (is_one_file_ && format_of(path) != ".png")
    fail<InputError>("{}: a mask is a PNG file, so its name must end in .png", path.string());
  if (is_one_file_ && images_->size() > 1)
    fail<InputError>("{}: there are {} images, so the output must be a folder", path.string(),
                     images_->size());
  const Dims sample = images_->info().input_shape;
  if (output.kind == Output::Kind::Values || positions_of(output) != sample[1] * sample[2])
    fail<InputError>("{}: the model's output {} has no class for each pixel; write .npy", path.string(),
                     output.shape);
  check_files(section);
}

fs::path MaskWriter::file_of(int64_t sample) const {
  return is_one_file_ ? path_ : path_ / fmt::format("{}.png", data::without_extension(images_->file(sample)));
}

void MaskWriter::check_files(const Json& section) const {
  std::error_code error;
  const data::ImageListing& listing = images_->listing();
  std::unordered_map<std::string, int64_t> samples;
  std::unordered_set<std::string_view> inputs;
  for (int64_t i = 0; i < listing.size(); ++i) {
    inputs.insert(listing.name(i));
    const fs::path file = file_of(i);
    if (fs::equivalent(file, listing.path(i), error))
      fail<InputError>("{}: the output would overwrite the input", file.string());
    if (const auto [other, is_new] = samples.emplace(file.string(), i); !is_new) {
      fail<InputError>("{}: this would be the mask of both {} and {}; rename one", file.string(),
                       listing.name(other->second), listing.name(i));
    }
  }
  const fs::path output = fs::weakly_canonical(fs::absolute(path_), error);
  for (const char* key : {"train", "validation"}) {
    if (!section.has(key) || !section[key].is_object()) continue;
    for (const auto& [role, folder] : section[key].members()) {
      const fs::path inner = output.lexically_relative(fs::weakly_canonical(folder.string(), error));
      if (!inner.empty() && *inner.begin() != "..")
        fail<InputError>("{}: the output would lie among the run's own {}", path_.string(), role);
    }
  }
  for (int64_t i = 0; i < listing.size(); ++i) {
    const fs::path file = file_of(i);
    if (!fs::is_regular_file(file, error)) continue;
    if (!io::is_own_mask(io::InputFile(file).bytes()))
      fail<InputError>(
          "{}: this file is no earlier prediction, and would be overwritten; move it, or name another output",
          file.string());
    const fs::path name = fs::relative(file, listing.folder() / ".", error);
    if (inputs.contains(name.native()))
      fail<InputError>(
          "{}: this earlier prediction lies among the images, and would be taken for one; name an output "
          "outside their folder",
          file.string());
  }
}

void MaskWriter::append(const Tensor& outputs) {
  const Tensor scores = predicted_rows(output_, outputs.to(kCPU, kFloat32)).contiguous();
  const Dims sample = images_->info().input_shape;
  const int64_t columns = scores.size(1);
  workers_.for_each(outputs.size(0), [&](int64_t i) {
    const data::ImageFacts& image = images_->listing().facts(written_ + i);
    const data::ImageView<const float> own{
        scores.data_ptr<float>() + i * sample[1] * sample[2] * columns, {sample[1], sample[2]}, columns};
    io::Mask labels =
        data::likeliest_classes(own, std::ssize(encoding_.classes), {image.height, image.width});
    io::write_file(file_of(written_ + i), data::paint_mask(encoding_.masks.value(), std::move(labels)));
  });
  written_ += outputs.size(0);
}

}  // namespace ramet::train
