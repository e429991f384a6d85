#pragma once

// What the built-in data types share.

#include <ramet/data/augment.h>
#include <ramet/train/types.h>

namespace ramet::train {

void add_array_data(DataRegistry& types);
void add_csv_data(DataRegistry& types);
void add_image_folder_data(DataRegistry& types);
void add_jsonl_data(DataRegistry& types);
void add_text_data(DataRegistry& types);

/// `train`, `validation` and `shuffle`, for data that `source` names.
Options source_declarations(const ValueTypePtr& source, const std::string& train_help,
                            const std::string& validation_help);
/// The share of the training data that `validation` asks for, or 0.
double held_out_share(const Json& section);
/// What `validation` names, or null if it is a share or absent.
const Json* validation_source(const Json& section);

/// Marks in `Preprocessing::values` that the targets' channels were moved to the front.
inline constexpr const char* kTargetChannelsKey = "target_channels";

/// The default of `tokenizer`.
inline constexpr const char* kByteTokenizer = "bytes";
/// `tokenizer`.
Option tokenizer_declaration();
/// The tokenizer of a data type that gives ids: that of the weights, if they have one. It joins the
/// preprocessing of `loaded`, with the settings that lie beside it.
data::Tokenizer open_tokenizer(const Json& section, const DataContext& context, LoadedData& loaded);

/// `normalize` and `augment`.
Options image_declarations();
std::optional<data::Normalize> read_normalize(const Json& section);
data::Augment read_augment(const Json& section);

/// Reads the INPUT of `predict` as an array, prepared as `section` says.
PredictionInputs open_array_inputs(const Json& section, const DataContext& context,
                                   const std::filesystem::path& path);

/// What the data type says of what it has fitted, then the classes and the tokenizer.
DataDescription describe_preprocessing(const Json& section, const Preprocessing& fitted);
/// "3: a, b, c", cut short after `most`.
std::string counted_names(std::vector<std::string> names, size_t most);

}  // namespace ramet::train
