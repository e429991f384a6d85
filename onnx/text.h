#pragma once

// Text in a graph. ONNX can neither index nor replace in a string, so a cell is taken apart by splitting it,
// or is asked one question at a time by regular expressions.

#include <ramet/onnx/graph.h>

#include <functional>

namespace ramet::onnx {

/// A vector of strings. They have no `DType`, so this keeps them from the operators of numbers.
struct Texts {
  Wire wire;

  /// `regex` is in RE2's syntax. An empty one matches nothing.
  Wire matches(const std::string& regex) const;
  /// The number whose bit `b` is set where a text matches `regex_of_bit(b)`.
  Wire number_by_bits(int64_t largest, const std::function<std::string(int bit)>& regex_of_bit) const;
  /// The value of each text among `keys`, or else `otherwise`.
  Wire look_up(const std::vector<std::string>& keys, const Integers& values, int64_t otherwise) const;

  Texts unless(const Wire& condition, const std::string& instead) const;
  Texts followed_by(const std::string& suffix) const;
  /// A matrix with a row of pieces for each text, filled up with empty ones. An empty `delimiter` stands for
  /// any run of spaces.
  Texts split(const std::string& delimiter) const;
  /// The first piece between delimiters that matches `regex`.
  Texts piece(const std::string& delimiter, const std::string& regex) const;
  /// Joins the first so many pieces between delimiters with `joint`, and drops any others.
  Texts rejoined(const std::string& delimiter, int64_t pieces, const std::string& joint = "") const;
};

Texts texts(Graph& graph, const std::vector<std::string>& values);
Texts concatenate(const std::vector<Texts>& parts);

Wire operator!(const Wire& a);
Wire operator&(const Wire& a, const Wire& b);
Wire operator|(const Wire& a, const Wire& b);
Wire equals(const Wire& a, Scalar b);

}  // namespace ramet::onnx
