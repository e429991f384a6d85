#include <ramet/io/text/converter.h>
#include <ramet/train/types/text_encoding.h>

namespace ramet::train {
namespace {

class SeparatorType final : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return value.is_string(); }
  Json resolve(const Json& value) const override {
    const bool fits = value.is_string() && value.string().size() == 1 && value != "\"" && value != "\n";
    if (!fits) value.reject_as_not(description());
    return value;
  }
  Json json_schema(const SchemaContext&) const override {
    return Json::Object{{"type", "string"}, {"minLength", 1}, {"maxLength", 1}};
  }
  std::string description() const override { return "one ASCII character"; }
};

}  // namespace

Option encoding_declaration() {
  return {.name = "encoding",
          .type = value::string(),
          .default_value = kUnset,
          .help =
              "The files' encoding by its name in iconv, such as `CP932`, `GB18030` or `KOI8-R`. By default "
              "UTF-8, UTF-16 or Windows-1252, whichever fits.",
          .on_resume = OnResume::Accept};
}

// Declaring the option checks no name, so that a model still loads where iconv has other names.
std::string stated_encoding(const Json& section) {
  const Json* name = section.find("encoding");
  if (name == nullptr) return {};
  blame(*name, [&] { return io::Converter(name->string()); });
  return name->string();
}

Options table_form_declarations() {
  return {encoding_declaration(),
          {"separator", std::make_shared<SeparatorType>(), kUnset,
           "By default a comma, a semicolon, a tab or a bar, whichever fits."},
          {"header", value::boolean(), kUnset, "Whether a line names the columns; by default worked out."},
          {"decimal", value::choice({".", ","}), kUnset, "The decimal mark; by default worked out."}};
}

io::CsvOptions stated_table_form(const Json& section) {
  io::CsvOptions form{.encoding = stated_encoding(section)};
  if (section.has("separator")) form.separator = section["separator"].string().front();
  if (section.has("header")) form.header = section["header"].boolean();
  return form;
}

}  // namespace ramet::train
