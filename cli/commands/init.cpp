#include <fmt/ranges.h>
#include <ramet/cli/arguments.h>
#include <ramet/cli/templates.h>
#include <ramet/core/check.h>
#include <ramet/io/text/converter.h>
#include <ramet/train/config/sources.h>
#include <ramet/train/experiment/run_config.h>
#include <ramet/train/hub/address.h>
#include <ramet/train/hub/model_path.h>

#include <algorithm>

namespace ramet::cli {
namespace {

struct Template {
  /// The first is the usual one.
  std::vector<std::string> names;
  Json (*make)(const TemplateRequest&);
  /// The options that it takes beside --data, which each of them needs.
  std::vector<std::string_view> takes = {};
  std::vector<std::string_view> needs = {};
};

const std::vector<Template>& templates() {
  static const std::vector<Template> kAll{
      {{"table", "csv"}, table_template, {"--target", "--header", "--encoding"}},
      {{"series"}, series_template, {"--target", "--header", "--encoding"}, {"--data"}},
      {{"image", "images", "image_folder"},
       image_template,
       {"--model", "--labels", "--masks", "--target", "--header", "--encoding"}},
      {{"text"}, text_template, {"--encoding"}},
      {{"chat"}, chat_template, {"--model", "--encoding"}, {"--data", "--model"}},
      {{"classify"},
       classify_template,
       {"--model", "--text", "--target", "--header", "--encoding"},
       {"--data", "--model"}},
      {{"embed"}, embed_template, {"--model", "--text", "--header", "--encoding"}, {"--data", "--model"}},
  };
  return kAll;
}

[[noreturn]] void reject_option(std::string_view option) {
  std::vector<std::string> takers;
  for (const Template& each : templates()) {
    if (std::ranges::count(each.takes, option) > 0) takers.push_back(each.names.front());
  }
  fail<InputError>("{} goes with the template {}, and --data", option, fmt::join(takers, " or "));
}

constexpr const char* kOwnOrigin = "ramet init";

/// Makes the paths of `--set` absolute, and drops what has given way to it, as `epochs` does to `steps`.
void settle(Json& stated, const Json& resolved) {
  const auto is_own = [](const Json& value) { return value.origin().file == kOwnOrigin; };
  if (stated.is_string() && resolved.is_string() && !is_own(stated)) {
    stated = resolved;
  } else if (stated.is_array() && resolved.is_array()) {
    for (size_t i = 0; i < std::min(stated.elements().size(), resolved.elements().size()); ++i)
      settle(stated.elements()[i], resolved.elements()[i]);
  } else if (stated.is_object() && resolved.is_object()) {
    // Such a model resolves to another type, with other options.
    if (stated.has("type") && stated["type"] == "pretrained") {
      if (!is_own(stated["path"])) stated["path"] = train::hub::model_path()->resolve(stated["path"]);
      return;
    }
    std::erase_if(stated.members(), [&](const Json::Member& member) {
      return !resolved.has(member.key) && (member.value.is_null() || is_own(member.value));
    });
    for (auto& [key, value] : stated.members()) {
      if (resolved.has(key)) settle(value, resolved[key]);
    }
  }
}

void apply_assignments(Json& config, const std::vector<std::string>& assignments) {
  const Json resolved = resolve_template(config, assignments);
  config.relocate({.file = kOwnOrigin});
  for (const std::string& assignment : assignments) train::apply_override(config, assignment);
  settle(config, resolved);
}

class Init final : public Command {
 public:
  std::string name() const override { return "init"; }
  std::string summary() const override { return "Print a config that fits your data"; }
  std::string example() const override {
    return "table --data penguins.csv --target species > penguins.json";
  }

  Arguments arguments() override {
    std::vector<std::string> names;
    for (const Template& each : templates()) names.insert(names.end(), each.names.begin(), each.names.end());
    return {
        {"TEMPLATE", &template_, "The kind of data; csv means table, and images or image_folder means image",
         "", names},
        {"--data", &data_, "The file or the folder; without it, the config trains on random data", "PATH"},
        {"--model", &model_, "The model to fine-tune: a Hugging Face folder, or hf://ORG/NAME", "MODEL"},
        text_argument(texts_),
        {"--target", &target_, "A table's column to predict; by default a likely one", "COLUMN"},
        {"--labels", &labels_, "A CSV file with the labels of the images in --data", "FILE"},
        {"--masks", &masks_, "A folder with the masks of the images in --data", "FOLDER"},
        {"--header", &has_header_, "The table has a header, even if that looks like a row"},
        {"--encoding", &encoding_, "That of the table or the text, such as CP932 or KOI8-R", "NAME"},
        {"--set", &assignments_, "Put a key in the config, as in data.prompt_key=question; may repeat",
         "KEY=VALUE"}};
  }

  Result run() override {
    const Template& chosen = *std::ranges::find_if(
        templates(), [&](const Template& each) { return std::ranges::count(each.names, template_) > 0; });
    check_options(chosen);
    TemplateRequest request{.data = absolute(data_, "--data"),
                            .model = model_,
                            .target = target_,
                            .has_header = has_header_,
                            .encoding = checked_encoding(),
                            .labels = absolute(labels_, "--labels"),
                            .masks = absolute(masks_, "--masks"),
                            .assignments = assignments_,
                            .texts = texts_};
    if (model_ && !train::hub::is_address(*model_))
      request.model = std::filesystem::absolute(*model_).string();
    Json config = chosen.make(request);
    if (!assignments_.empty()) apply_assignments(config, assignments_);
    if (config["data"].has("validation") && config["data"]["validation"] != 0) {
      if (!config.has("checkpoint")) config.set("checkpoint", Json::Object());
      if (!config["checkpoint"].has("use")) config["checkpoint"].set("use", "best");
    }
    return {config, config.pretty()};
  }

 private:
  void check_options(const Template& chosen) const {
    if (data_ == "" || model_ == "")
      fail<InputError>("{}: the path is empty", data_ == "" ? "--data" : "--model");
    const std::pair<std::string_view, bool> options[] = {
        {"--data", data_.has_value()},         {"--model", model_.has_value()},
        {"--target", target_.has_value()},     {"--labels", labels_.has_value()},
        {"--masks", masks_.has_value()},       {"--header", has_header_},
        {"--encoding", encoding_.has_value()}, {"--text", !texts_.empty()}};
    for (const auto& [option, is_given] : options) {
      if (!is_given && std::ranges::count(chosen.needs, option) > 0)
        fail<InputError>("the template {} needs {}", template_, fmt::join(chosen.needs, " and "));
      if (is_given && option != "--data" && (!data_ || std::ranges::count(chosen.takes, option) == 0))
        reject_option(option);
    }
  }

  static DataPath absolute(const std::optional<std::string>& path, std::string_view option) {
    if (path == "") fail<InputError>("{}: the path is empty", option);
    return path ? DataPath(std::filesystem::absolute(*path)) : std::nullopt;
  }

  std::string checked_encoding() const {
    if (!encoding_) return {};
    try {
      const io::Converter known(*encoding_);
    } catch (const InputError& error) {
      fail<InputError>("--encoding: {}", error.what());
    }
    return *encoding_;
  }

  std::string template_;
  std::optional<std::string> data_;
  std::optional<std::string> model_;
  std::optional<std::string> target_;
  std::optional<std::string> encoding_;
  std::optional<std::string> labels_;
  std::optional<std::string> masks_;
  std::vector<std::string> assignments_;
  std::vector<std::string> texts_;
  bool has_header_ = false;
};

}  // namespace

Json resolve_template(Json config, const std::vector<std::string>& assignments) {
  return train::resolve_config(config.relocate({.file = kOwnOrigin}), assignments);
}

Json stated_value(const TemplateRequest& request, std::string_view section, std::string_view key) {
  Json stated = Json::Object();
  for (const std::string& assignment : request.assignments) train::apply_override(stated, assignment);
  const Json* options = stated.find(section);
  return options != nullptr && options->is_object() && options->has(key) ? (*options)[key] : Json();
}

std::unique_ptr<Command> init_command() { return std::make_unique<Init>(); }

}  // namespace ramet::cli
