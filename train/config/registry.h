#pragma once

#include <ramet/train/config/options.h>

#include <any>
#include <functional>

namespace ramet::train {

/// One of the things that a "type" key selects, such as the `conv2d` layer.
struct TypeDeclaration {
  std::string name;
  std::string help;
  Options options = {};
  /// Other spellings, which resolve to `name`.
  std::vector<std::string> aliases = {};
  /// What is known of the type before anything is made. Each registry names its struct, such as `LossTraits`.
  std::any traits = {};
  /// Promises that its code does the same for every batch of one shape, so that a CUDA graph may replay it.
  bool capturable = false;
};

/// The declarations of a family of types, such as all layers.
class Catalog {
 public:
  /// `default_type` stands in for an absent "type" key; without one, the key is required.
  explicit Catalog(std::string family, std::string default_type = {})
      : family_(std::move(family)), default_type_(std::move(default_type)) {}
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  const std::string& family() const { return family_; }
  const std::string& default_type() const { return default_type_; }
  const std::vector<TypeDeclaration>& types() const { return types_; }
  /// The position in `types()` of the type that the string `name` gives.
  size_t index_of(const Json& name) const;
  /// That of an object with a "type" key.
  const TypeDeclaration& declaration(const Json& section) const { return types_[index_of(section["type"])]; }
  /// The traits of that type, or the default ones if it declares none.
  template <class Traits>
  Traits traits(const Json& section) const {
    const TypeDeclaration& type = declaration(section);
    check_traits(type, typeid(Traits));
    return type.traits.has_value() ? std::any_cast<Traits>(type.traits) : Traits();
  }

 protected:
  void declare(TypeDeclaration type);
  /// Ramet's own types keep no state on the host.
  void make_all_capturable();

 private:
  void check_traits(const TypeDeclaration& type, const std::type_info& expected) const;

  std::string family_;
  std::string default_type_;
  std::vector<TypeDeclaration> types_;
};

/// A catalog with a factory for each type, which makes a `Product` from the resolved options and `Context`.
template <class Product, class... Context>
class Registry : public Catalog {
 public:
  using Factory = std::function<Product(const Json& options, Context...)>;

  /// `add_built_in_types` may refer to the registry that it fills, as a layer that holds layers does.
  Registry(std::string family, void (*add_built_in_types)(Registry&), std::string default_type = {})
      : Catalog(std::move(family), std::move(default_type)) {
    add_built_in_types(*this);
    make_all_capturable();
  }

  void add(TypeDeclaration type, Factory factory) {
    declare(std::move(type));
    factories_.push_back(std::move(factory));
  }

  Product make(const Json& options, Context... context) const {
    return factories_[index_of(options["type"])](options, context...);
  }

 private:
  std::vector<Factory> factories_;
};

namespace value {

/// An object whose "type" key picks a type of `catalog`, which must outlive the result. Where an override
/// changes the type, inherited options that only other types have are dropped.
ValueTypePtr one_of(const Catalog& catalog);

}  // namespace value

}  // namespace ramet::train
