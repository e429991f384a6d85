#include <ramet/cli/templates.h>
#include <ramet/cli/templates/image_data.h>
#include <ramet/cli/templates/table_recipe.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/data/images/suggest.h>
#include <ramet/data/table/cells.h>
#include <ramet/data/table/suggest.h>
#include <ramet/data/table/table_file.h>
#include <ramet/data/text.h>
#include <ramet/data/texts/suggest.h>

#include <algorithm>
#include <numeric>

namespace ramet::cli {
namespace {

using train::Json;

Json layer(const char* type, Json::Object options = {}) {
  options.insert(options.begin(), {"type", type});
  return options;
}

Json synthetic_classes(const Json::Array& shape, int64_t classes) {
  return Json::Object{{"type", "synthetic"}, {"shape", shape}, {"classes", classes}, {"validation", 0.2}};
}

/// A share that leaves most of the data to train on, and keeps validation quick.
double validation_share(int64_t samples) { return samples < 10'000 ? 0.2 : samples < 1'000'000 ? 0.1 : 0.01; }

/// Takes about `steps` steps, within the bounds on the epochs.
Json classifier_config(const Json::Array& layers, const Json& data, int64_t samples, int64_t steps,
                       int64_t most_epochs) {
  const int64_t batch_size = samples < 5'000 ? 32 : 128;
  const int64_t epochs = std::clamp<int64_t>(steps * batch_size / samples, 3, most_epochs);
  return Json::Object{{"model", Json::Object{{"type", "sequential"}, {"layers", layers}}},
                      {"data", data},
                      {"optimizer", Json::Object{{"type", "adamw"}, {"lr", 0.002}}},
                      {"schedule", Json::Object{{"type", "cosine"}}},
                      {"train", Json::Object{{"batch_size", batch_size}, {"epochs", epochs}}}};
}

/// Halves the image up to four times, and doubles the channels each time.
Json image_config(const Json& data, int64_t images, int64_t side, int64_t classes) {
  Json::Array layers;
  for (int64_t channels = 32; channels <= 256 && (side >= 8 || layers.empty()); channels *= 2, side /= 2) {
    layers.push_back(
        layer("conv2d", {{"out_channels", channels}, {"kernel_size", 3}, {"padding", 1}, {"bias", false}}));
    layers.insert(layers.end(),
                  {layer("batch_norm"), layer("relu"), layer("max_pool2d", {{"kernel_size", 2}})});
  }
  layers.insert(layers.end(), {layer("adaptive_avg_pool2d", {{"output_size", 2}}), layer("flatten"),
                               layer("dropout", {{"p", 0.2}}), layer("linear", {{"out_features", classes}})});
  return classifier_config(layers, data, images, /*steps=*/1000, /*most_epochs=*/40);
}

Json photo_augmentation() {
  return Json::Object{{"random_resized_crop", Json::Object{{"scale", Json::Array{0.5, 1}}}},
                      {"horizontal_flip", true}};
}

/// Small images are often letters and signs, which must not be mirrored.
Json icon_augmentation(int64_t side) {
  return Json::Object{{"random_crop", Json::Object{{"padding", side / 12}}}};
}

Json text_config(const Json& data, int64_t tokens) {
  constexpr int64_t kBatchSize = 16;
  constexpr int64_t kPasses = 5;
  const int64_t steps =
      std::clamp<int64_t>(kPasses * tokens / (kBatchSize * data["context"].integer()), 100, 2000);
  return Json::Object{
      {"model", Json::Object{{"type", "gpt2"}, {"n_layer", 4}, {"n_head", 4}, {"n_embd", 128}}},
      {"data", data},
      {"optimizer",
       Json::Object{
           {"type", "adamw"}, {"lr", 0.001}, {"betas", Json::Array{0.9, 0.99}}, {"weight_decay", 0.1}}},
      {"schedule", Json::Object{{"type", "cosine"}, {"warmup_steps", steps / 20}, {"min_lr", 0.0001}}},
      {"train",
       Json::Object{
           {"batch_size", kBatchSize}, {"steps", steps}, {"clip_grad_norm", 1}, {"eval_every", 250}}}};
}

/// A table's model at best counts the words of a sentence.
void point_to_classify(const io::Table& table, const data::TableOptions& options) {
  const data::Cells cells(table, {});
  std::vector<std::string> names = options.text;
  names.insert(names.end(), options.ignore.begin(), options.ignore.end());
  const auto prose = std::ranges::find_if(
      names, [&](const std::string& name) { return data::holds_prose(table, cells.find(name)); });
  if (prose == names.end()) return;
  const std::string advice = fmt::format(
      "To learn more from the texts in the column {}, fine-tune an encoder: ramet init classify --data FILE "
      "--model "
      "hf://sentence-transformers/all-MiniLM-L6-v2",
      data::in_quotes(*prose));
  if (options.ignore.size() + 1 < table.columns().size()) return report(advice + '\n');
  fail<InputError>("{}: there is no column to learn from, beside the target. {}", table.source().name,
                   advice);
}

/// The answer to the question which number is the day.
std::vector<std::string> stated_date_formats(const TemplateRequest& request) {
  std::vector<std::string> chosen;
  std::ranges::copy_if(request.assignments, std::back_inserter(chosen), [](const std::string& assignment) {
    return assignment.starts_with("data.date_format=");
  });
  if (chosen.empty()) return {};
  const Json data = Json::Object{{"type", "csv"}, {"train", request.data.value().string()}, {"target", "y"}};
  const Json section = resolve_template(table_config(data, 1), chosen)["data"];
  return section.has("date_format") ? section["date_format"].strings() : std::vector<std::string>();
}

/// Such as "id" in `data.ignore`, of which a remark has just said that it is ignored.
void warn_of_replaced_lists(const TemplateRequest& request, const Json& data) {
  for (const char* key : {"ignore", "categorical", "dates", "text"}) {
    const Json stated = stated_value(request, "data", key);
    if (stated.is_null() || !data.has(key)) continue;
    for (const Json& column : data[key].elements()) {
      if (stated.is_array() ? std::ranges::count(stated.elements(), column) > 0 : stated == column) continue;
      warn(fmt::format("--set data.{} replaces the list that init chose, and lacks its column {}", key,
                       data::in_quotes(column.string())));
    }
  }
}

}  // namespace

Json table_template(const TemplateRequest& request) {
  const DataPath& file = request.data;
  if (!file) return table_config(synthetic_classes({16}, 3), 256);
  const Json stated_target = stated_value(request, "data", "target");
  const std::optional<std::string> target =
      stated_target.is_string() ? stated_target.string() : request.target;
  io::Table table =
      data::read_table(*file, {.header = request.has_header ? std::optional(true) : std::nullopt,
                               .known_column = target.value_or(""),
                               .encoding = request.encoding});
  if (!table.source().has_header) {
    report(fmt::format(
        "Line {} looks like the rows below it, and is taken for data. If it is the header, add --header.\n",
        table.line(0)));
  }
  std::vector<std::string> remarks;
  data::TableOptions options = data::suggest_options(table, target, remarks);
  options.date_formats = stated_date_formats(request);
  if (!target)
    report(fmt::format("The target is the column {}; --target picks another.\n",
                       data::in_quotes(options.target)));
  for (const std::string& remark : remarks) report(remark + '\n');
  point_to_classify(table, options);

  const int64_t all_rows = table.size();
  data::leave_out_unlabeled(table, options);
  for (const std::string& warning : table.source().warnings) warn(warning);
  std::vector<int64_t> rows(table.size());
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<std::string> for_training_to_say;
  const data::TableEncoding columns = data::fit_table(table, rows, options, for_training_to_say);
  const data::ColumnEncoding& fitted = columns.target;
  report(fmt::format(
      "{} rows, with {} to predict.\n", with_commas(table.size()),
      fitted.is_numeric() ? "a number" : fmt::format("one of {} classes", fitted.categories.size())));

  Json data = Json::Object{{"type", "csv"}, {"train", file->string()}, {"target", options.target}};
  if (!request.encoding.empty()) data.set("encoding", request.encoding);
  if (request.has_header) data.set("header", true);
  if (!options.ignore.empty()) data.set("ignore", Json::array_of(options.ignore));
  if (!options.categorical.empty()) data.set("categorical", Json::array_of(options.categorical));
  if (!options.dates.empty()) data.set("dates", Json::array_of(options.dates));
  if (!options.text.empty()) data.set("text", Json::array_of(options.text));
  if (data::needs_missing_indicators(columns, table.size())) data.set("missing_indicators", true);
  if (table.size() < all_rows) data.set("skip_unlabeled", true);
  warn_of_replaced_lists(request, data);
  return table_config(data, table.size());
}

Json image_template(const TemplateRequest& request) {
  constexpr int64_t kLargestSide = 64;
  if (!request.data) return image_config(synthetic_classes({3, 32, 32}, 10), 256, 32, 10);
  const ImageData found = survey_image_data(request);
  const data::ImageListing& images = found.images;
  Json data = found.section;
  if (!data.has("validation")) {
    data.set("validation", validation_share(images.size()));
    if (!found.has_masks()) data.set("split", "stratified");
  }
  data.set("round_pixels", true);
  data.set("normalize", Json::Object{{"mean", 0.5}, {"std", 0.25}});
  if (found.has_masks() && request.model)
    fail<InputError>("--model: pretrained models classify whole images; without it, masks get a U-Net");
  if (found.has_masks()) return unet_config(data, images);

  const int64_t longest = data::sampled_side(images, kLargestSide);
  const int64_t side = std::clamp<int64_t>(longest, 8, kLargestSide);
  if (!request.model) {
    report(fmt::format("{} images {}, to be seen at {} x {} pixels.\n", with_commas(images.size()),
                       targets_text(found), side, side));
  }

  data.set("size", side);
  // A crop or a flip would change a count, a size or an angle.
  if (!found.has_quantity())
    data.set("augment", longest > kLargestSide ? photo_augmentation() : icon_augmentation(side));
  Json config = request.model ? pretrained_image_config(request, data, found)
                              : image_config(data, images.size(), side, found.outputs);
  // Where most answers are no, accuracy says little.
  if (data.has("multi_label") && data["multi_label"].boolean())
    config.set("metrics", Json::Array{"macro_f1"});
  return config;
}

Json text_template(const TemplateRequest& request) {
  const DataPath& path = request.data;
  const std::string& encoding = request.encoding;
  constexpr int64_t kContext = 64;
  constexpr int64_t kFewestContexts = 20;
  if (!path)
    return text_config(Json::Object{{"type", "synthetic"}, {"vocab_size", 256}, {"context", kContext}}, 0);
  const int64_t bytes = data::Corpus(*path, data::Tokenizer::bytes(), encoding).size();
  if (bytes < kFewestContexts)
    fail<InputError>("{}: {} bytes of text are too few to learn from", path->string(), bytes);
  report(fmt::format("{} of text, to be read byte by byte.\n", size_text(bytes)));
  const double share = bytes < 5'000'000 ? 0.1 : bytes < 100'000'000 ? 0.01 : 0.001;
  Json data = Json::Object{{"type", "text"},
                           {"train", path->string()},
                           {"validation", share},
                           {"context", std::min(kContext, bytes / kFewestContexts)},
                           {"tokenizer", "bytes"}};
  if (!encoding.empty()) data.set("encoding", encoding);
  return text_config(data, bytes);
}

}  // namespace ramet::cli
