#include <ramet/core/check.h>
#include <ramet/data/arrays/array_format.h>
#include <ramet/data/table/split_column.h>
#include <ramet/train/types/data.h>
#include <ramet/train/types/splits.h>
#include <ramet/train/types/warm_start.h>

#include <algorithm>
#include <cmath>

namespace ramet::train {
namespace {

using namespace value;

struct ArrayType {
  const char* name;
  const char* help;
  data::Array (*read_inputs)(const std::filesystem::path&);
  data::Array (*read_targets)(const std::filesystem::path&);
  /// Whether one file may hold both.
  bool has_archives;
};
constexpr ArrayType kArrayTypes[] = {
    {"npy", "Arrays saved by `numpy.save` or `numpy.savez`.", data::npy_array, data::npy_targets, true},
    {"idx", "Files in MNIST's format, plain or gzip.", data::idx_array, data::idx_array, false}};

/// `source` is the value of `train` or `validation`.
std::filesystem::path file_of(const Json& source, const char* role) {
  return (source.is_string() ? source : source[role]).string();
}

Options array_declarations(const ArrayType& type) {
  const ValueTypePtr files = object({{"inputs", input_path(), kRequired, "An array `[N, ...]`."},
                                     {"targets", input_path(), kRequired, "Labels or values, `[N, ...]`."}});
  return source_declarations(type.has_archives ? either(files, input_path()) : files,
                             type.has_archives ? "The training files, or an .npz file with both arrays."
                                               : "The training files.",
                             "A share of the training samples to hold out, or files.") +
         split_declarations(
             input_path(),
             "An array `[N]` with the training samples' groups, times, or other strata than the target's.") +
         image_declarations() +
         Options{{"channels", choice({"auto", "first", "last", "none"}), "auto",
                  "Where the stored inputs have their channels. `none` adds a dimension of size 1."}};
}

data::Channels channels(const std::string& name) {
  if (name == "first") return data::Channels::First;
  if (name == "last") return data::Channels::Last;
  return name == "none" ? data::Channels::None : data::Channels::Auto;
}

data::ArrayOptions array_options(const Json& section, const DataContext& context) {
  return {.dtype = context.dtype,
          .normalize = read_normalize(section),
          .channels = section.has("channels") ? channels(section["channels"].string()) : data::Channels::Auto,
          .inputs = context.inputs,
          .targets = context.targets};
}

/// Whether the data is of one of this file's types, whichever program made the section.
bool is_array_type(const Json& section) {
  return std::ranges::count(kArrayTypes, section["type"].string(), &ArrayType::name) > 0;
}

void store_format(const data::ArrayFormat& format, Json& fitted) {
  if (format.input_dtype) {
    fitted.set("inputs",
               Json::Object{{"dtype", dtype_name(*format.input_dtype)}, {"largest", format.largest_input}});
  }
  // In the form of a table's target, so that predictions and errors are given in the stored unit.
  if (format.scales_targets)
    fitted.set("target", Json::Object{{"name", ""}, {"mean", 0}, {"std", data::kWhitePixel}});
  if (format.targets_channels_last) fitted.set(kTargetChannelsKey, "last");
}

data::ArrayFormat stored_format(const Json& fitted) {
  data::ArrayFormat format{.scales_targets = fitted.has("target"),
                           .targets_channels_last = fitted.has(kTargetChannelsKey)};
  if (const Json* inputs = fitted.find("inputs")) {
    format.input_dtype = blame(*inputs, [&] { return parse_dtype((*inputs)["dtype"].string()); });
    format.largest_input = (*inputs)["largest"].number();
  }
  return format;
}

/// Ramet 0.1 stored no type, but the training file that `section` names may still be there to show it.
data::ArrayFormat trained_format(const Json& fitted, const Json& section, const data::ArrayOptions& options) {
  const data::ArrayFormat stored = stored_format(fitted);
  if (stored.input_dtype) return stored;
  try {
    const std::filesystem::path file = file_of(section["train"], "inputs");
    if (std::error_code error; !std::filesystem::is_regular_file(file, error)) return stored;
    return data::fit_array_format(data::any_array(file), nullptr, options);
  } catch (const InputError&) {
    return stored;
  }
}

data::ArrayFormat format_to_train(const data::Array& inputs, const data::Array& targets,
                                  data::ArrayOptions options, const DataContext& context) {
  const WarmStart* start = context.warm_start;
  if (start == nullptr && context.trained != nullptr) return stored_format(context.trained->values);
  if (context.probability_targets) options.targets = data::Meaning::Values;
  data::ArrayFormat format = data::fit_array_format(inputs, &targets, options);
  if (context.targets_as_stored) format.targets_channels_last = false;
  if (start == nullptr || !is_array_type(start->source.config["data"])) return format;
  const data::ArrayFormat kept =
      trained_format(start->source.preprocessing.values, start->source.config["data"], options);
  if (kept.input_dtype && !start->new_inputs) {
    format.input_dtype = kept.input_dtype;
    format.largest_input = kept.largest_input;
  }
  if (!start->new_outputs) format.scales_targets = kept.scales_targets;
  return format;
}

/// `numbers` as the one column of a table, whose lines are the samples.
io::Table as_column(const data::Array& numbers, const std::string& name, int64_t samples) {
  const Tensor& stored = numbers.tensor;
  if (stored.numel() != samples || stored.dim() == 0 || stored.size(0) != samples) {
    fail<InputError>("{}: expected one number for each of the {} samples, found the shape {}", numbers.source,
                     samples, stored.sizes());
  }
  const bool is_real = stored.is_floating_point();
  const Tensor wide = stored.to(is_real ? kFloat64 : kInt64).contiguous();
  io::Table table({.name = numbers.source}, {name});
  for (int64_t i = 0; i < samples; ++i) {
    if (is_real && !std::isfinite(wide.data_ptr<double>()[i]))
      fail<InputError>("{}: sample {} is {}", numbers.source, i, wide.data_ptr<double>()[i]);
    const std::string cell =
        is_real ? fmt::to_string(wide.data_ptr<double>()[i]) : fmt::to_string(wide.data_ptr<int64_t>()[i]);
    table.add_row(i, {&cell, 1});
  }
  return table;
}

data::Split split_arrays(const ArrayType& type, const data::DatasetPtr& all, const Json& section,
                         const DataContext& context) {
  SplitFacts facts;
  std::optional<io::Table> column;
  if (const Json* file = split_column(section, "train")) {
    column =
        blame(*file, [&] { return as_column(data::any_array(file->string()), file->string(), all->size()); });
    facts.table = &*column;
  }
  if (const data::DatasetInfo info = all->info(); info.target_shape.product() == 1) {
    facts.strata = [&, classes = info.classes > 0] {
      const io::Table targets =
          as_column(type.read_targets(file_of(section["train"], "targets")), "", all->size());
      return data::strata_in(data::Cells(targets, {.decimal = '.'}), 0, classes);
    };
  }
  return hold_out_share(all, section, context, facts);
}

LoadedData load_arrays(const ArrayType& type, const Json& section, const DataContext& context) {
  const data::ArrayOptions options = array_options(section, context);
  LoadedData loaded;
  std::optional<data::ArrayFormat> format;
  if (!context.needs_train && context.trained != nullptr)
    format = trained_format(context.trained->values, section, options);

  const auto read = [&](const Json& files) {
    const data::Array inputs = type.read_inputs(file_of(files, "inputs"));
    const data::Array targets = type.read_targets(file_of(files, "targets"));
    if (files.is_string() && inputs.source == targets.source) {
      fail<InputError>(
          R"({}: this is one array; give {{"inputs": FILE, "targets": FILE}}, or an .npz file with both)",
          inputs.source);
    }
    if (!format) format = format_to_train(inputs, targets, options, context);
    data::ArrayOptions reading = options;
    // For `bce_with_logits`, whole numbers are labels unless they make up images.
    if (context.probability_targets && (format->scales_targets || format->targets_channels_last))
      reading.targets = data::Meaning::Values;
    return data::array_dataset(inputs, &targets, reading, *format, loaded.warnings);
  };
  const auto open = [&](const Json& files) {
    data::DatasetPtr stored = blame(files, [&] { return read(files); });
    const Json* augment = section.find("augment");
    if (augment == nullptr) return stored;
    return blame(*augment, [&] {
      return data::augmented(stored, read_augment(section), options.normalize.value_or(data::Normalize()));
    });
  };
  const Json* validation = validation_source(section);
  if (context.needs_train || validation == nullptr)
    static_cast<data::Split&>(loaded) = split_arrays(type, open(section["train"]), section, context);
  if (validation != nullptr) loaded.validation = open(*validation);
  // Ids have no tokenizer of their own, but keep that of the run that they go on from.
  const WarmStart* start = context.warm_start;
  if (start != nullptr && !start->new_inputs && context.inputs == data::Meaning::Indices)
    loaded.preprocessing = start->source.preprocessing;
  store_format(*format, loaded.preprocessing.values);
  return loaded;
}

}  // namespace

void add_array_data(DataRegistry& types) {
  for (const ArrayType& type : kArrayTypes) {
    types.add({type.name, type.help, array_declarations(type)},
              [&type](const Json& section, const DataContext& context) {
                return load_arrays(type, section, context);
              });
  }
}

PredictionInputs open_array_inputs(const Json& section, const DataContext& context,
                                   const std::filesystem::path& path) {
  const data::ArrayOptions options = array_options(section, context);
  const data::ArrayFormat format = is_array_type(section)
                                       ? trained_format(context.trained->values, section, options)
                                       : data::ArrayFormat();
  PredictionInputs inputs;
  inputs.dataset = data::array_dataset(data::any_array(path), nullptr, options, format, inputs.warnings);
  return inputs;
}

}  // namespace ramet::train
