#pragma once

#include <ramet/nn/parameter.h>

#include <iterator>
#include <string>
#include <string_view>

namespace ramet::nn {

/// What a module's `fields` names its members to.
class Visitor {
 public:
  enum class Role : uint8_t { Parameter, Buffer, Plain };

  virtual ~Visitor() = default;

  void operator()(std::string_view name, Parameter& member) { visit_tensor(name, member, Role::Parameter); }
  void operator()(std::string_view name, Buffer& member) { visit_tensor(name, member, Role::Buffer); }
  /// A plain tensor is cloned and moved with its module, but stays out of the state dict.
  void operator()(std::string_view name, Tensor& member) { visit_tensor(name, member, Role::Plain); }
  void operator()(std::string_view name, AnyChild& member) { visit_child(name, member); }
  /// A module held by value is a child that cannot be shared.
  void operator()(std::string_view name, Module& member) { visit_module(name, member); }
  /// The elements of a vector or an array are named "name.0", "name.1", ...; with an empty name, "0", "1",
  /// ...
  template <class Range>
    requires(!std::is_base_of_v<Module, Range>) && requires(Range& range) { std::begin(range); }
  void operator()(std::string_view name, Range& members) {
    const std::string prefix = name.empty() ? "" : std::string(name) + '.';
    size_t index = 0;
    for (auto& member : members) (*this)(prefix + std::to_string(index++), member);
  }

 private:
  // These see absent members too.
  virtual void visit_tensor(std::string_view name, Tensor& member, Role role) = 0;
  virtual void visit_child(std::string_view name, AnyChild& member) = 0;
  virtual void visit_module(std::string_view name, Module& member) = 0;
};

}  // namespace ramet::nn
