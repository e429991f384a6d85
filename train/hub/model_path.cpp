#include <ramet/core/check.h>
#include <ramet/core/runtime/warning.h>
#include <ramet/train/config/find_option.h>
#include <ramet/train/hub/cache.h>
#include <ramet/train/hub/model_path.h>

namespace ramet::train::hub {
namespace {

bool holds_address(const Json& value) { return value.is_string() && is_address(value.string()); }

Address address_in(const Json& value) {
  return blame(value, [&] { return Address::parse(value.string()); });
}

template <class Config, class Visit>
void for_each_address(Config& config, const Visit& visit) {
  for (auto& [section, options] : config.members()) {
    if (!options.is_object()) continue;
    for (auto& [key, value] : options.members()) {
      if (holds_address(value)) visit(fmt::format("{}.{}", section, key), value);
    }
  }
}

}  // namespace

Json ModelPathType::resolve(const Json& value) const {
  return holds_address(value) ? value.replaced_by(address_in(value).str()) : path_->resolve(value);
}

std::filesystem::path folder_of(const Json& option, Need need) {
  return blame(option, [&] { return local_path(option.string(), need); });
}

void pin_addresses(Json& section, const Options& options) {
  for (auto& [key, value] : section.members()) {
    const Option* option = find_option(options, key);
    if (option == nullptr) continue;
    if (dynamic_cast<const ModelPathType*>(option->type.get()) != nullptr) {
      const Json& stated = value;
      value = stated.replaced_by(blame(stated, [&] { return pinned(stated.string()); }));
    } else if (const Options* nested = value.is_object() ? option->type->options_of(value) : nullptr) {
      pin_addresses(value, *nested);
    }
  }
}

Json addresses_in(const Json& config) {
  Json addresses = Json::Object();
  for_each_address(config, [&](const std::string& key, const Json& value) { addresses.set(key, value); });
  return addresses;
}

void take_recorded_commits(Json& config, const Json& recorded) {
  const Json commits = addresses_in(recorded);
  for_each_address(config, [&](const std::string& key, Json& value) {
    const Address stated = address_in(value);
    if (stated.is_pinned()) return;
    // The path of a `pretrained` model is recorded under the keys that it is the default of.
    const Json* found = nullptr;
    for (const auto& [recorded_key, commit] : commits.members()) {
      if (address_in(commit).repository == stated.repository && (found == nullptr || recorded_key == key))
        found = &commit;
    }
    if (found == nullptr) return;
    if (Cache(stated.repository).read_ref(stated.revision) != address_in(*found).revision) {
      warn_once(found->string(), fmt::format("{}: resuming with {}, as the run began, whatever {} is by now",
                                             key, found->string(), stated.revision));
    }
    value = value.replaced_by(found->string());
  });
}

}  // namespace ramet::train::hub
