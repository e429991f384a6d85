#include <ramet/core/check.h>
#include <ramet/data/synthetic.h>
#include <ramet/train/types/data.h>

namespace ramet::train {
namespace {

using namespace value;

constexpr int64_t kSyntheticBatches = 8;

ValueTypePtr fraction() { return number({.min = 0, .max = 1, .max_excluded = true}); }
Option shuffle() { return {"shuffle", boolean(), true, "Takes the samples in a new order each epoch."}; }

Options array_declarations() {
  const ValueTypePtr files = object({{"inputs", input_path(), kRequired, "An array `[N, ...]`."},
                                     {"targets", input_path(), kRequired, "Labels or values, `[N, ...]`."}});
  return source_declarations(files, "The training files.",
                             "A share of the training samples to hold out, or files.") +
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

template <auto kOpen>
data::Split load_arrays(const Json& section, const DataContext& context) {
  const data::ArrayOptions options = array_options(section, context);
  const auto open = [&](const Json& files) {
    data::DatasetPtr stored =
        blame(files, [&] { return kOpen(files["inputs"].string(), files["targets"].string(), options); });
    const Json* augment = section.find("augment");
    if (augment == nullptr) return stored;
    return blame(*augment, [&] {
      return data::augmented(stored, read_augment(section), options.normalize.value_or(data::Normalize()));
    });
  };
  const Json* validation = validation_source(section);
  if (validation == nullptr) return hold_out_share(open(section["train"]), section, context);
  return {.train = context.needs_train ? open(section["train"]) : nullptr, .validation = open(*validation)};
}

Options synthetic_declarations() {
  return {{"shape", list(integer(kAtLeastOne), {.min = 1, .max = 8}), kUnset, "Of one input.", "context"},
          {"classes", integer(kAtLeastOne), kUnset, "The number of labels.", "vocab_size"},
          {"vocab_size", integer(kAtLeastOne), kUnset, "The number of ids.", "classes"},
          {"context", integer(kAtLeastOne), kUnset, "The length of a sequence of ids.", "shape"},
          {"samples", integer(kAtLeastOne), kUnset, "How many to make; by default eight batches."},
          {"validation", fraction(), kUnset, "A share of the samples to hold out."},
          shuffle()};
}

data::Split make_synthetic(const Json& section, const DataContext& context) {
  const data::SyntheticOptions options{.samples = section.has("samples")
                                                      ? section["samples"].integer()
                                                      : kSyntheticBatches * context.batch_size,
                                       .seed = context.seed,
                                       .dtype = context.dtype};
  const auto make = [&] {
    if (section.has("shape") || section.has("classes")) {
      return data::synthetic_classes(section["shape"].integers(), section["classes"].integer(), options);
    }
    if (section.has("vocab_size") || section.has("context")) {
      return data::synthetic_tokens(section["vocab_size"].integer(), section["context"].integer(), options);
    }
    section.reject(R"(give "shape" and "classes", or "vocab_size" and "context")");
  };
  return hold_out_share(blame(section, make), section, context);
}

void add_built_in_data(DataRegistry& types) {
  types.add({"npy", "Arrays saved by `numpy.save`.", array_declarations()}, load_arrays<data::npy_dataset>);
  types.add({"idx", "Files in MNIST's format, plain or gzip.", array_declarations()},
            load_arrays<data::idx_dataset>);
  add_csv_data(types);
  add_image_folder_data(types);
  add_text_data(types);
  add_jsonl_data(types);
  types.add({"synthetic",
             "Random data made once, for timing. Give `shape` and `classes`, or `vocab_size` and `context`.",
             synthetic_declarations()},
            make_synthetic);
}

}  // namespace

Options source_declarations(const ValueTypePtr& source, const std::string& train_help,
                            const std::string& validation_help) {
  return {{"train", source, kRequired, train_help},
          {"validation", either(fraction(), source), kUnset,
           validation_help + " Without it, nothing is validated."},
          shuffle()};
}

double held_out_share(const Json& section) {
  const Json* validation = section.find("validation");
  return validation != nullptr && validation->is_number() ? validation->number() : 0;
}

const Json* validation_source(const Json& section) {
  const Json* validation = section.find("validation");
  return validation == nullptr || validation->is_number() ? nullptr : validation;
}

data::Split hold_out_share(const data::DatasetPtr& all, const Json& section, const DataContext& context) {
  const double share = held_out_share(section);
  if (share == 0) return {.train = all};
  return blame(section["validation"], [&] { return data::hold_out(all, share, context.seed); });
}

PredictionInputs open_prediction_inputs(const Json& section, const DataContext& context,
                                        const std::filesystem::path& path) {
  if (section["type"] == "csv") return open_table_inputs(section, context, path);
  if (section["type"] == "image_folder") return open_image_inputs(section, context, path);
  if (section["type"] == "text" && path.extension() != ".npy") {
    fail<InputError>("{}: a language model predicts from an .npy file of ids; for text, use `ramet generate`",
                     path.string());
  }
  return {.dataset = data::unlabeled_dataset(path, array_options(section, context)),
          .key_name = "sample",
          .key = [](int64_t sample) { return std::to_string(sample); }};
}

DataRegistry& data_types() {
  static DataRegistry registry("data", add_built_in_data);
  return registry;
}

}  // namespace ramet::train
