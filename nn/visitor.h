#pragma once

#include <ramet/nn/parameter.h>

#include <iterator>
#include <string>
#include <string_view>

namespace ramet::detail {

template <class T>
concept NamesItsElements = requires { typename T::mapped_type; };

template <class T>
concept PointsToModule =
    requires(T& pointer) { pointer.get(); } && std::is_base_of_v<nn::Module, typename T::element_type>;

}  // namespace ramet::detail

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
    static_assert(!detail::NamesItsElements<Range>,
                  "fields takes no map: hold the modules in an nn::ModuleDict, or name each entry in a loop");
    if constexpr (!detail::NamesItsElements<Range>) {
      const std::string prefix = name.empty() ? "" : std::string(name) + '.';
      size_t index = 0;
      for (auto& member : members) (*this)(prefix + std::to_string(index++), member);
    }
  }
  template <detail::PointsToModule Pointer>
  void operator()(std::string_view /*name*/, Pointer& /*member*/) {
    static_assert(!detail::PointsToModule<Pointer>,
                  "fields takes no unique_ptr or shared_ptr: hold the module in an nn::Child");
  }

 private:
  // These see absent members too.
  virtual void visit_tensor(std::string_view name, Tensor& member, Role role) = 0;
  virtual void visit_child(std::string_view name, AnyChild& member) = 0;
  virtual void visit_module(std::string_view name, Module& member) = 0;
};

}  // namespace ramet::nn
