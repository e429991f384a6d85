#pragma once

#include <ramet/data/jinja/lexer.h>
#include <ramet/data/jinja/syntax.h>

namespace ramet::data::jinja {

/// Reads expressions from tokens, with the precedence that jinja2 has.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view source, int& line) : tokens_(tokenize(source, line)), line_(line) {}

 protected:
  /// Counts one level of nesting while it lives.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    ~Level() { --depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    int& depth_;
  };

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool is_at(std::string_view spelling) const { return peek().spelling == spelling; }
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  std::string expect_name();
  [[noreturn]] void reject_as_not(std::string_view expectation);

  /// A node on the line of the last token that was read.
  Node make(Node::Kind kind, std::string name = {}) const;
  Node wrap(Node::Kind kind, Node child, std::string name = {}) const;
  Node constant(Value value) const;
  static void add(Node& parent, Node child);

  Node expression();
  /// One expression, or a tuple without brackets. `with_if` is false where an `if` belongs to the tag.
  Node expressions(bool with_if = true);
  /// Reads what follows a bar.
  Node filter(Node value);

 private:
  Node logical(Node::Kind kind);
  Node negation();
  Node comparison();
  Node binary(size_t level);
  Node unary(bool with_filters);
  Node primary();
  Node collection(Node::Kind kind, std::string_view end);
  Node postfix(Node node);
  Node subscript(Node object);
  Node test(Node value);
  /// Adds those in brackets, if any follow.
  Node with_arguments(Node node);

  std::vector<Token> tokens_;
  size_t place_ = 0;
  int& line_;
  int depth_ = 0;
};

}  // namespace ramet::data::jinja
