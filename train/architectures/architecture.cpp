#include <ramet/core/check.h>
#include <ramet/train/architecture.h>
#include <ramet/train/config/find_option.h>

#include <algorithm>

namespace ramet::train {
namespace {

/// Finds at the program's start what would otherwise fail only when a folder is read or written.
void check_form(const TransformersForm& form, const TypeDeclaration& type) {
  RAMET_CHECK(!form.model_type.empty() && !form.class_name.empty() && form.read,
              "the Transformers form of \"{}\" needs a model_type, a class_name and a read function",
              type.name);
  const auto require_option = [&](std::string_view name) {
    RAMET_CHECK(find_option(type.options, name) != nullptr,
                "the Transformers form of \"{}\" needs the option \"{}\", which is not declared", type.name,
                name);
  };
  for (const DropoutOption& dropout : form.dropouts) require_option(dropout.option);
  if (form.head) require_option(form.head->size_option);
  if (form.context_option.empty()) return;
  require_option(form.context_option);
  require_option("vocab_size");
}

ModelRecipe recipe(const Architecture& architecture, const Json& model) {
  const auto* fixed = std::get_if<data::Meaning>(&architecture.inputs);
  return {fixed != nullptr ? *fixed : std::get<1>(architecture.inputs)(model),
          [model, build = architecture.build](ModelBuilder& builder) {
            return blame(model, [&] { return build(model, builder); });
          }};
}

}  // namespace

std::vector<std::string> HeadForm::patterns() const {
  std::vector<std::string> all = other_layers;
  all.push_back(last_layer);
  for (std::string& layer : all) layer += ".*";
  return all;
}

void add_architecture(Architecture architecture, ModelRegistry& models) {
  TypeDeclaration type = architecture.declaration;
  RAMET_CHECK(architecture.build != nullptr, "the architecture \"{}\" needs a build function", type.name);
  if (architecture.transformers) check_form(*architecture.transformers, type);
  type.traits = architecture;
  models.add(std::move(type),
             [kept = std::move(architecture)](const Json& model) { return recipe(kept, model); });
}

Architecture find_architecture(std::string_view name) {
  const std::vector<TypeDeclaration>& types = model_types().types();
  const auto type = std::ranges::find(types, name, &TypeDeclaration::name);
  const Architecture* found = type == types.end() ? nullptr : std::any_cast<Architecture>(&type->traits);
  RAMET_CHECK(found != nullptr, "no architecture \"{}\" has been added", name);
  return *found;
}

Option checkpointing_option(std::string_view unit) {
  return {.name = "activation_checkpointing",
          .type = value::boolean(),
          .default_value = false,
          .help = "Saves memory: keeps only the input of " + std::string(unit) +
                  ", and computes the rest again in backward. The results stay the same.",
          .on_resume = OnResume::Accept,
          .training_only = true};
}

}  // namespace ramet::train
