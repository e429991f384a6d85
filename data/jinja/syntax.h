#pragma once

#include <ramet/data/jinja/value.h>

namespace ramet::data::jinja {

/// An expression or a statement. The comments list the children.
struct Node {
  enum class Kind : uint8_t {
    Constant,
    Variable,
    NewList,
    NewTuple,
    NewDict,    ///< Each key, then its value.
    Attribute,  ///< The object.
    Item,       ///< The object and the key.
    Slice,      ///< The object, the start, the stop and the step.
    Call,       ///< The function, then the arguments.
    Filter,     ///< The value, then the arguments.
    Test,       ///< Likewise.
    Named,      ///< An argument's value, a parameter's default if it has one, or an operator's right side.
    Not,
    Sign,
    And,
    Or,
    Binary,
    Comparison,   ///< The first operand, then a `Named` for each other.
    Conditional,  ///< The value, the condition, and perhaps the other value.
    Capture,      ///< A `Block`, whose output is the value.

    Block,
    Output,
    If,     ///< Each condition and its block.
    For,    ///< The target, the items, the condition, the body, and the block of `else`.
    Set,    ///< The target and the value.
    Macro,  ///< The parameters, then the body as a `Capture`.
    Generation,
    Break,
    Continue,
  };

  Kind kind = Kind::Constant;
  int line = 0;
  /// Of the variable, the attribute, the filter, the test, the operator or the macro.
  std::string name = {};
  Value value = {};
  std::vector<Node> children = {};
  int height = 1;
};

/// Returns a `Block`. `line` tells the place of an `InputError`.
Node parse(std::string_view source, int& line);

}  // namespace ramet::data::jinja
