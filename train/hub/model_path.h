#pragma once

// Options that take a model's folder, for which hf://ORG/NAME[@REVISION] may stand.

#include <ramet/train/config/options.h>
#include <ramet/train/hub/hub.h>

namespace ramet::train::hub {

/// As `value::input_path`. Resolving an address only checks its form.
class ModelPathType : public ValueType {
 public:
  bool fits_kind(const Json& value) const override { return path_->fits_kind(value); }
  Json resolve(const Json& value) const override;
  Json json_schema(const SchemaContext& context) const override { return path_->json_schema(context); }
  std::string description() const override { return "a path or hf://ORG/NAME"; }

 private:
  ValueTypePtr path_ = value::input_path();
};

inline ValueTypePtr model_path() { return std::make_shared<ModelPathType>(); }

/// `local_path` for such an option, whose place an error names.
std::filesystem::path folder_of(const Json& option, Need need);

/// Puts the commit into each address of a resolved `section`, at any depth.
void pin_addresses(Json& section, const Options& options);

/// The addresses among the options of a config's sections, by their keys, such as "init.weights".
Json addresses_in(const Json& config);

/// Where `config`, which is not yet resolved, names a branch or a tag of a model that the config of a run has
/// `recorded`, puts that commit in its place.
void take_recorded_commits(Json& config, const Json& recorded);

}  // namespace ramet::train::hub
