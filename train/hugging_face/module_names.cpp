#include <ramet/train/hugging_face/module_names.h>

#include <string_view>

namespace ramet::train::hugging_face {
namespace {

struct Change {
  /// How the names start that it applies to.
  std::string_view body;
  std::string_view published;
  std::string_view loaded;
};

/// They apply in this order.
constexpr Change kChanges[] = {{"vit.", "encoder.layer.", "layers."},
                               {"vit.", "attention.attention.query", "attention.q_proj"},
                               {"vit.", "attention.attention.key", "attention.k_proj"},
                               {"vit.", "attention.attention.value", "attention.v_proj"},
                               {"vit.", "attention.output.dense", "attention.o_proj"},
                               {"vit.", "intermediate.dense", "mlp.fc1"},
                               {"vit.", "output.dense", "mlp.fc2"}};

std::string changed(std::string name, std::string_view Change::* from, std::string_view Change::* to) {
  for (const Change& change : kChanges) {
    if (const size_t at = name.find(change.*from); name.starts_with(change.body) && at != std::string::npos)
      name.replace(at, (change.*from).size(), change.*to);
  }
  return name;
}

}  // namespace

std::string loaded_name(std::string published) {
  return changed(std::move(published), &Change::published, &Change::loaded);
}

std::string published_name(std::string loaded) {
  return changed(std::move(loaded), &Change::loaded, &Change::published);
}

}  // namespace ramet::train::hugging_face
