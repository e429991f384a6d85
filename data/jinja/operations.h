#pragma once

// What a template can do with its values.

#include <ramet/data/jinja/value.h>

namespace ramet::data::jinja {

/// `+`, `-`, `*`, `/`, `//`, `%`, `**` or `~`.
Value calculate(std::string_view operation, const Value& a, const Value& b);
/// `==`, `!=`, `<`, `<=`, `>`, `>=`, `in` or `not in`.
bool compare(std::string_view operation, const Value& a, const Value& b);

/// `object.name`, which is a method before it is a member.
Value attribute(const Value& object, std::string_view name);
/// `object[key]`, which is a member before it is a method.
Value item(const Value& object, const Value& key);
/// A bound that is left out is none.
Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

/// Nothing if Python's type has no such method. One that Ramet lacks refuses to be called.
std::optional<Value> method(const Value& object, std::string_view name);
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool passes_test(std::string_view name, const Value& value, const Arguments& arguments);
/// Such as `range`; undefined for any other name.
Value global(std::string_view name);

/// The pairs of a dict, as tuples.
List items_of(const Value& dict);
/// An argument that is a string or none.
std::optional<std::string_view> optional_string(const Value& value);

}  // namespace ramet::data::jinja
