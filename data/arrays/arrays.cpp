// Works out what two arrays mean from their types, their shapes and the options.

#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/arrays/array_dataset.h>
#include <ramet/data/arrays/array_format.h>
#include <ramet/data/checks.h>
#include <ramet/io/arrays/array_views.h>
#include <ramet/io/arrays/npz.h>

#include <cmath>

namespace ramet::data {

namespace {

constexpr int64_t kMostColourChannels = 4;
/// Images that are scaled to 0..1 stay below this, even where resampling overshoots.
constexpr double kSmallValues = 2;

void require_samples(const Array& array) {
  if (array.tensor.dim() == 0) {
    fail<InputError>("{}: it holds a single number, not one entry for each sample", array.source);
  }
}

Channels find_channels(const Array& inputs, const ArrayFormat& format) {
  const Dims& shape = inputs.tensor.sizes();
  const bool images = inputs.holds_images || format.input_dtype.value_or(inputs.tensor.dtype()) == kUInt8;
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

Channels channels_of(const Array& inputs, const ArrayOptions& options, const ArrayFormat& format) {
  return options.channels == Channels::Auto ? find_channels(inputs, format) : options.channels;
}

bool are_ids(const Array& inputs, const ArrayOptions& options) {
  const bool wide_integers = inputs.tensor.dtype() == kInt32 || inputs.tensor.dtype() == kInt64;
  return options.inputs == Meaning::Indices || (options.inputs == Meaning::Auto && wide_integers);
}

bool are_values(const Array& targets, const ArrayOptions& options) {
  return options.targets == Meaning::Values ||
         (options.targets == Meaning::Auto && targets.tensor.is_floating_point());
}

/// NaN counts as 0, and is refused with its place later.
double largest_of(const Tensor& values) {
  if (values.numel() == 0) return 0;
  const double largest = std::max(values.max().item<double>(), -values.min().item<double>());
  return std::isfinite(largest) ? largest : 0;
}

bool is_small(const Tensor& values) { return largest_of(values) < kSmallValues; }

/// The first samples show an array's scale, without the cost of reading it all.
Tensor first_samples(const Tensor& array) {
  constexpr int64_t kElements = int64_t{1} << 22;
  return array.numel() <= kElements ? array
                                    : array.narrow(0, 0, 1 + kElements / (array.numel() / array.size(0) + 1));
}

/// The stored value that is read as 1, where training had the type `trained`.
double unit_of(const Array& array, DType trained, bool trained_small, std::vector<std::string>& warnings) {
  const DType stored = array.tensor.dtype();
  if ((stored == kUInt8) == (trained == kUInt8)) return stored == kUInt8 ? kWhitePixel : 1;
  const std::string types =
      fmt::format("{}: the array is {}, but the model was trained on {}", array.source, stored, trained);
  const bool is_integer = !array.tensor.is_floating_point() && stored != kBool;
  // Flags of 0 and 1 in uint8 were divided like any other bytes.
  const bool scaled = trained == kUInt8 ? is_integer || trained_small || !is_small(array.tensor)
                                        : trained_small && !is_small(array.tensor);
  if (scaled && array.tensor.numel() > 0 &&
      (array.tensor.min().item<double>() < 0 || array.tensor.max().item<double>() > kWhitePixel)) {
    fail<InputError>("{}, and its values are neither 0 to 255 nor scaled to 0..1", types);
  }
  warnings.push_back(
      fmt::format("{}; its values are {}", types, scaled ? "divided by 255" : "taken as they are"));
  return scaled ? kWhitePixel : 1;
}

double input_unit(const Array& inputs, const ArrayFormat& format, std::vector<std::string>& warnings) {
  // Images of 0..1 and of 0..255 differ by far more, and samples of one kind by far less.
  constexpr double kFarOtherScale = 50;
  // A few numbers may all be small by chance.
  constexpr int64_t kFewestNumbers = 64;
  const DType trained = format.input_dtype.value_or(inputs.tensor.dtype());
  const double unit = unit_of(inputs, trained, format.largest_input < kSmallValues, warnings);
  if (format.largest_input == 0) return unit;
  const double largest = largest_of(first_samples(inputs.tensor));
  const double ratio = largest / unit / (format.largest_input / (trained == kUInt8 ? kWhitePixel : 1));
  if (ratio > kFarOtherScale ||
      (ratio > 0 && ratio < 1 / kFarOtherScale && inputs.tensor.numel() >= kFewestNumbers)) {
    warnings.push_back(
        fmt::format("{}: its values reach {:g}, but those of training {:g}; are they on another scale?",
                    inputs.source, largest, format.largest_input));
  }
  return unit;
}

double target_unit(const Array& targets, const ArrayFormat& format, std::vector<std::string>& warnings) {
  if (!format.scales_targets) return 1;
  if (targets.tensor.is_floating_point() || largest_of(targets.tensor) != 1)
    return unit_of(targets, kUInt8, /*trained_small=*/false, warnings);
  warnings.push_back(fmt::format(
      "{}: it holds only 0 and 1, so it is not divided by 255 as training's targets were", targets.source));
  return 1;
}

Column input_column(const Array& inputs, const ArrayOptions& options, const ArrayFormat& format,
                    std::vector<std::string>& warnings) {
  if (are_ids(inputs, options)) {
    if (options.normalize) {
      fail<InputError>("{}: the inputs are ids, which cannot be normalized", inputs.source);
    }
    return {inputs.tensor, inputs.source, {}};
  }

  Channels channels = channels_of(inputs, options, format);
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
           .unit = input_unit(inputs, format, warnings),
           .normalize = options.normalize}};
}

Column target_column(const Array& targets, const ArrayOptions& options, const ArrayFormat& format,
                     std::vector<std::string>& warnings) {
  const Tensor& tensor = targets.tensor;
  if (are_values(targets, options)) {
    return {tensor,
            targets.source,
            {.dtype = options.dtype,
             .channels = format.targets_channels_last ? Channels::Last : Channels::First,
             .unit = target_unit(targets, format, warnings)}};
  }
  return {tensor.dim() == 2 && tensor.size(1) == 1 ? tensor.squeeze(1) : tensor, targets.source, {}};
}

bool has_channels_last(const Array& targets, const Array& inputs, Channels input_channels) {
  const Dims& shape = targets.tensor.sizes();
  if (shape.size() < 3 || shape.back() == 1) return false;
  if (input_channels == Channels::Last && shape.size() == inputs.tensor.sizes().size()) return true;
  return shape.size() == 4 && shape[3] <= kMostColourChannels && shape[1] > kMostColourChannels;
}

/// Each array's own type decides how it is read.
DatasetPtr plain_dataset(const Array& inputs, const Array* targets, const ArrayOptions& options) {
  std::vector<std::string> none;
  return array_dataset(inputs, targets, options, {}, none);
}

Array named_array(const io::InputFile& file) { return {io::view_npy(file), file.path().string()}; }

bool may_be_idx(const std::filesystem::path& path) {
  // A pipe can be read only once.
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return false;
  const io::InputFile file(path);
  return file.bytes().starts_with('\0') || file.bytes().starts_with("\x1f\x8b");
}

}  // namespace

Array npy_array(const std::filesystem::path& file) {
  constexpr std::string_view kUsual[] = {"x", "input", "inputs", "images", "features", "data", "arr0"};
  return named_array(io::open_npy(file, kUsual));
}

Array npy_targets(const std::filesystem::path& file) {
  constexpr std::string_view kUsual[] = {"y", "target", "targets", "label", "labels", "arr1"};
  return named_array(io::open_npy(file, kUsual));
}

Array idx_array(const std::filesystem::path& file) {
  return {.tensor = io::view_idx(io::InputFile(file, io::Access::Mapped)),
          .source = file.string(),
          .holds_images = true};
}

Array any_array(const std::filesystem::path& file) {
  return may_be_idx(file) ? idx_array(file) : npy_array(file);
}

ArrayFormat fit_array_format(const Array& inputs, const Array* targets, const ArrayOptions& options) {
  require_samples(inputs);
  if (are_ids(inputs, options)) return {};
  const DType dtype = inputs.tensor.dtype();
  ArrayFormat format{.input_dtype = dtype, .largest_input = largest_of(first_samples(inputs.tensor))};
  if (targets == nullptr || !are_values(*targets, options)) return format;
  const Tensor& stored = targets->tensor;
  const bool like_inputs = stored.dim() > 2 || (stored.dim() == 2 && stored.sizes() == inputs.tensor.sizes());
  // A mask of zeros and ones has its scale already.
  format.scales_targets = dtype == kUInt8 && stored.dtype() == kUInt8 && like_inputs && !is_small(stored);
  format.targets_channels_last = has_channels_last(*targets, inputs, channels_of(inputs, options, format));
  return format;
}

DatasetPtr array_dataset(const Array& inputs, const Array* targets, const ArrayOptions& options,
                         const ArrayFormat& format, std::vector<std::string>& warnings) {
  checked_value_dtype(options.dtype);
  require_samples(inputs);
  if (targets != nullptr) require_samples(*targets);
  Column first = input_column(inputs, options, format, warnings);
  ArrayFormat own = format;
  own.targets_channels_last = format.targets_channels_last && targets != nullptr &&
                              has_channels_last(*targets, inputs, channels_of(inputs, options, format));
  Column second = targets != nullptr ? target_column(*targets, options, own, warnings)
                                     : target_column({zeros({first.size()}, {kUInt8, kCPU}), "targets"},
                                                     options, {}, warnings);
  return std::make_shared<ArrayDataset>(std::move(first), std::move(second));
}

DatasetPtr tensor_dataset(const Tensor& inputs, const Tensor& targets, const ArrayOptions& options) {
  const Array labels{targets, "targets"};
  return plain_dataset({inputs, "inputs"}, &labels, options);
}

DatasetPtr idx_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options) {
  const Array samples = idx_array(inputs);
  const Array labels = idx_array(targets);
  return plain_dataset(samples, &labels, options);
}

DatasetPtr npy_dataset(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                       const ArrayOptions& options) {
  const Array samples = npy_array(inputs);
  const Array labels = npy_targets(targets);
  return plain_dataset(samples, &labels, options);
}

DatasetPtr unlabeled_dataset(const std::filesystem::path& inputs, const ArrayOptions& options) {
  return plain_dataset(any_array(inputs), nullptr, options);
}

}  // namespace ramet::data
