#include <ramet/io/text/converter.h>
#include <ramet/train/types/text_encoding.h>

namespace ramet::train {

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

}  // namespace ramet::train
