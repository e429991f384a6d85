// Works out what two arrays mean from their types, their shapes and the options.

#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/array_dataset.h>
#include <ramet/data/checks.h>
#include <ramet/io/idx.h>
#include <ramet/io/input_file.h>
#include <ramet/io/npy.h>

namespace ramet::data {

namespace {

constexpr int64_t kMostColourChannels = 4;
constexpr double kWhite = 255;

struct Array {
  Tensor tensor;
  std::string source;
  bool holds_images = false;  ///< Whether the format says so; uint8 says so too.
};

void require_samples(const Array& array) {
  if (array.tensor.dim() == 0) {
    fail<InputError>("{}: it holds a single number, not one entry for each sample", array.source);
  }
}

Channels find_channels(const Array& inputs) {
  const Dims& shape = inputs.tensor.sizes();
  const bool images = inputs.holds_images || inputs.tensor.dtype() == kUInt8;
  if (shape.size() == 3 && images) return Channels::None;
  if (shape.size() != 4) return Channels::First;

  const bool may_be_first = shape[1] <= kMostColourChannels;
  const bool may_be_last = shape[3] <= kMostColourChannels;
  if (may_be_first != may_be_last) return may_be_first ? Channels::First : Channels::Last;
  if (!images) return Channels::First;
  fail<InputError>(
      R"({}: the shape {} could be [N, C, H, W] or [N, H, W, C]; set "channels" to "first" or "last")",
      inputs.source, shape);
}

Column input_column(const Array& inputs, const ArrayOptions& options) {
  const DType stored = inputs.tensor.dtype();
  const bool wide_integers = stored == kInt32 || stored == kInt64;
  if (options.inputs == Meaning::Indices || (options.inputs == Meaning::Auto && wide_integers)) {
    if (options.normalize) {
      fail<InputError>("{}: the inputs are ids, which cannot be normalized", inputs.source);
    }
    return {inputs.tensor, inputs.source, {}};
  }

  Channels channels = options.channels == Channels::Auto ? find_channels(inputs) : options.channels;
  Tensor tensor = inputs.tensor;
  if (channels == Channels::None || tensor.dim() == 1) {
    tensor = tensor.unsqueeze(1);
    channels = Channels::First;
  }
  if (options.normalize) {
    check_normalize(*options.normalize, tensor.size(channels == Channels::Last ? -1 : 1), inputs.source);
  }
  return {tensor,
          inputs.source,
          {.dtype = options.dtype,
           .channels = channels,
           .unit = stored == kUInt8 ? kWhite : 1,
           .normalize = options.normalize}};
}

Column target_column(const Array& targets, const ArrayOptions& options) {
  const Tensor& tensor = targets.tensor;
  if (options.targets == Meaning::Values ||
      (options.targets == Meaning::Auto && tensor.is_floating_point())) {
    return {tensor, targets.source, {.dtype = options.dtype}};
  }
  return {tensor.dim() == 2 && tensor.size(1) == 1 ? tensor.squeeze(1) : tensor, targets.source, {}};
}

DatasetPtr array_dataset(const Array& inputs, const Array& targets, const ArrayOptions& options) {
  checked_value_dtype(options.dtype);
  require_samples(inputs);
  require_samples(targets);
  Column first = input_column(inputs, options);
  return std::make_shared<ArrayDataset>(std::move(first), target_column(targets, options));
}

bool may_be_idx(const std::filesystem::path& path) {
  // A pipe can be read only once.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  const io::InputFile file(path);
  return file.bytes().starts_with('\0') || file.bytes().starts_with("\x1f\x8b");
}

}  // namespace

DatasetPtr tensor_dataset(const Tensor& inputs, const Tensor& targets, const ArrayOptions& options) {
  return array_dataset({inputs, "inputs"}, {targets, "targets"}, options);
}

DatasetPtr idx_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options) {
  const Array images{.tensor = io::read_idx(inputs), .source = inputs.string(), .holds_images = true};
  return array_dataset(images, {io::read_idx(targets), targets.string()}, options);
}

DatasetPtr npy_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options) {
  const Array samples{io::read_npy(inputs), inputs.string()};
  return array_dataset(samples, {io::read_npy(targets), targets.string()}, options);
}

DatasetPtr unlabeled_dataset(const std::filesystem::path& inputs, const ArrayOptions& options) {
  const bool idx = may_be_idx(inputs);
  const Array samples{idx ? io::read_idx(inputs) : io::read_npy(inputs), inputs.string(), idx};
  require_samples(samples);
  return array_dataset(samples, {zeros({samples.tensor.size(0)}, {kUInt8, kCPU}), "targets"}, options);
}

}  // namespace ramet::data
