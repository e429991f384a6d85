#include <ramet/core/check.h>
#include <ramet/nn/call_forward.h>

#include <algorithm>
#include <mutex>
#include <typeindex>
#include <unordered_map>

namespace ramet::detail {
namespace {

/// The tables of the subclasses that have no `Cloneable` of their own.
struct RememberedTables {
  std::mutex mutex;
  std::unordered_map<std::type_index, const ForwardTable*> by_class;
};

RememberedTables& remembered() {
  static RememberedTables tables;
  return tables;
}

}  // namespace

const ForwardTable* ForwardTable::find(const nn::Module& module) {
  if (typeid(module) == module.cloneable_type()) return module.cloneable_forwards();
  RememberedTables& tables = remembered();
  const std::scoped_lock lock(tables.mutex);
  const auto known = tables.by_class.find(typeid(module));
  return known != tables.by_class.end() ? known->second : nullptr;
}

void ForwardTable::remember(const std::type_info& type, const ForwardTable& table) {
  RememberedTables& tables = remembered();
  const std::scoped_lock lock(tables.mutex);
  tables.by_class.emplace(type, &table);
}

bool ForwardTable::has_overload(const std::type_info& method) const {
  return std::ranges::any_of(overloads_, [&](const std::type_info* each) { return *each == method; });
}

void ForwardTable::add(const std::type_info& type, AnyCall function) { calls_.emplace_back(&type, function); }

ForwardTable::AnyCall ForwardTable::find_call(const std::type_info& type) const {
  const auto known = std::ranges::find_if(calls_, [&](const auto& each) { return *each.first == type; });
  return known != calls_.end() ? known->second : nullptr;
}

void throw_no_forward(const nn::Module& module, const std::type_info& base, const std::type_info& signature) {
  const std::string actual = class_name(typeid(module));
  RAMET_CHECK(ForwardTable::find(module) != nullptr,
              "cannot call {0} through its base {1}: derive it from nn::Cloneable<{0}, {1}>", actual,
              class_name(base));
  fail("cannot call {} through its base {}: its own forward cannot be called as {}", actual, class_name(base),
       class_name(signature));
}

}  // namespace ramet::detail
