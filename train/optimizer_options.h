#pragma once

// Ties the keys of an "optimizer" section to the members of a struct. `add_optimizer` in types.h uses it.

#include <ramet/optim/optimizer.h>
#include <ramet/train/config/options.h>

#include <algorithm>
#include <array>
#include <functional>

namespace ramet::detail {

template <class T>
train::Json option_to_json(const T& value) {
  if constexpr (std::is_convertible_v<T, train::Json>) {
    return value;
  } else {
    return train::Json::array_of(value);
  }
}

template <class T>
void option_from_json(const train::Json& json, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = json.boolean();
  } else if constexpr (std::is_integral_v<T>) {
    value = static_cast<T>(json.integer());
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(json.number());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = json.string();
  } else {
    const train::Json::Array elements = json.as_list();
    if constexpr (requires { value.resize(0); }) value.resize(elements.size());
    if (elements.size() != value.size()) json.reject_as_not("a list of " + std::to_string(value.size()));
    for (size_t i = 0; i < value.size(); ++i) option_from_json(elements[i], value[i]);
  }
}

/// `options` and `groups`, in which each may be given again. A name that is taken is an error.
train::Options with_groups(train::Options options);

}  // namespace ramet::detail

namespace ramet::train {

/// A key that sets a member of `Settings`. Its default is the member's own.
template <class Settings>
struct OptimizerOption {
  /// For a bool, a number, a string, or a `std::array` or a `std::vector` of numbers or strings. An option
  /// that decides which state exists should have `OnResume::Refuse`.
  template <class T>
    requires(!std::is_enum_v<T>)
  OptimizerOption(const std::string& name, T Settings::* member, const ValueTypePtr& type,
                  const std::string& help, OnResume on_resume = OnResume::Inherit)
      : declaration{.name = name,
                    .type = type,
                    .default_value = detail::option_to_json(Settings().*member),
                    .help = help,
                    .on_resume = on_resume},
        read([member](const Json& json, Settings& to) { detail::option_from_json(json, to.*member); }) {}

  /// For an enum, with a name for each of its values from 0 on.
  template <class T>
    requires std::is_enum_v<T>
  OptimizerOption(const std::string& name, T Settings::* member, const std::vector<std::string>& names,
                  const std::string& help, OnResume on_resume = OnResume::Inherit)
      : declaration{.name = name,
                    .type = value::choice(names),
                    .default_value = names.at(static_cast<size_t>(Settings().*member)),
                    .help = help,
                    .on_resume = on_resume},
        read([member, names](const Json& json, Settings& to) {
          to.*member = static_cast<T>(std::ranges::find(names, json.string()) - names.begin());
        }) {}

  Option declaration;
  std::function<void(const Json& value, Settings& settings)> read;
};

template <class Settings>
using OptimizerOptions = std::vector<OptimizerOption<Settings>>;

}  // namespace ramet::train

namespace ramet::detail {

/// The declarations and the factory of an `OptimizerWith<Settings>`.
template <class Optimizer, class Settings>
class OptimizerType {
 public:
  explicit OptimizerType(train::OptimizerOptions<Settings> options) : options_(std::move(options)) {
    options_.insert(options_.begin(), {"lr", &Settings::lr, train::value::number(train::kAtLeastZero),
                                       "The learning rate, which the schedule starts from."});
  }

  train::Options declarations() const {
    train::Options options;
    for (const auto& option : options_) options.push_back(option.declaration);
    return with_groups(std::move(options));
  }

  /// `settings` supplies the members that no key sets.
  std::unique_ptr<optim::Optimizer> operator()(const train::Json& section, const NamedTensors& parameters,
                                               Settings settings = {}) const {
    read(section, settings);
    auto optimizer = blame(section, [&] { return std::make_unique<Optimizer>(parameters, settings); });
    for (const train::Json& group : section["groups"].elements()) {
      // Only a constructor checks the options against each other, so a group's get one of their own.
      Settings of_group = settings;
      read(group, of_group);
      blame(group, [&] { return std::make_unique<Optimizer>(parameters, of_group); });
      for (const train::Json& pattern : group["match"].as_list())
        blame(pattern, [&] { optimizer->add_group(pattern.string()) = of_group; });
    }
    return optimizer;
  }

 private:
  void read(const train::Json& section, Settings& settings) const {
    for (const auto& option : options_) {
      if (const train::Json* stated = section.find(option.declaration.name)) option.read(*stated, settings);
    }
  }

  train::OptimizerOptions<Settings> options_;
};

}  // namespace ramet::detail
