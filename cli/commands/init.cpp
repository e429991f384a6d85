#include <ramet/cli/command.h>
#include <ramet/cli/templates.h>
#include <ramet/core/check.h>
#include <ramet/io/text/converter.h>

namespace ramet::cli {
namespace {

class Init final : public Command {
 public:
  std::string name() const override { return "init"; }
  std::string summary() const override {
    return "Print a config that fits a table, a folder of images or a text";
  }
  std::string example() const override {
    return "table --data penguins.csv --target species > penguins.json";
  }

  Arguments arguments() override {
    return {
        {"TEMPLATE",
         &template_,
         "table (or csv), image (or images, image_folder), or text",
         "",
         {"table", "csv", "image", "images", "image_folder", "text"}},
        {"--data", &data_, "The file or the folder; without it, the config trains on random data", "PATH"},
        {"--target", &target_, "A table's column to predict; by default a likely one", "COLUMN"},
        {"--header", &has_header_, "The table has a header, even if that looks like a row"},
        {"--encoding", &encoding_, "That of the table or the text, such as CP932 or KOI8-R", "NAME"}};
  }

  Result run() override {
    const bool is_table = template_ == "table" || template_ == "csv";
    if ((target_ || has_header_) && !(is_table && data_))
      fail<InputError>("{} goes with the template table and --data", target_ ? "--target" : "--header");
    if (data_ == "") fail<InputError>("--data: the path is empty");
    if (encoding_ && !((is_table || template_ == "text") && data_))
      fail<InputError>("--encoding goes with the template table or text, and --data");
    const std::string encoding = checked_encoding();
    // An absolute path holds wherever the config is saved.
    const DataPath path = data_ ? DataPath(std::filesystem::absolute(*data_)) : std::nullopt;
    Json config = is_table              ? table_template(path, target_, has_header_, encoding)
                  : template_ == "text" ? text_template(path, encoding)
                                        : image_template(path);
    if (config["data"].has("validation")) config.set("checkpoint", Json::Object{{"use", "best"}});
    return {config, config.pretty()};
  }

 private:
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
  std::optional<std::string> target_;
  std::optional<std::string> encoding_;
  bool has_header_ = false;
};

}  // namespace

std::unique_ptr<Command> init_command() { return std::make_unique<Init>(); }

}  // namespace ramet::cli
