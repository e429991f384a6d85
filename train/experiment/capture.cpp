#include <ramet/train/experiment/capture.h>
#include <ramet/train/types.h>

namespace ramet::train {

std::optional<std::string> uncapturable_type_in(const Json& section) {
  for (const Json& element : section.is_array() ? section.elements() : Json::Array()) {
    if (auto found = uncapturable_type_in(element)) return found;
  }
  if (!section.is_object()) return std::nullopt;
  for (const Catalog* catalog : std::initializer_list<const Catalog*>{&model_types(), &layer_types()}) {
    for (const TypeDeclaration& type : catalog->types()) {
      if (!type.capturable && section.has("type") && section["type"] == type.name)
        return catalog->family() + " type " + type.name;
    }
  }
  for (const Json::Member& member : section.members()) {
    if (auto found = uncapturable_type_in(member.value)) return found;
  }
  return std::nullopt;
}

}  // namespace ramet::train
