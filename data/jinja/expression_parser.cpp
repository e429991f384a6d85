#include <ramet/core/check.h>
#include <ramet/data/jinja/expression_parser.h>

#include <algorithm>
#include <array>

namespace ramet::data::jinja {
namespace {

using Kind = Node::Kind;

constexpr int kDeepestNesting = 100;
/// A chain such as `a + b + c` deepens the tree, though it has no brackets.
constexpr int kTallestTree = 400;

/// The operators of each level, from the loosest to the tightest.
constexpr std::array<std::string_view, 4> kLevels[] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
constexpr std::string_view kComparisons[] = {"==", "!=", "<", "<=", ">", ">=", "in"};

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : depth_(parser.depth_) {
  if (++depth_ > kDeepestNesting)
    fail<InputError>("nested more than {} levels deep, which is the limit", kDeepestNesting);
}

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++place_;
  line_ = token.line;
  return token;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!is_at(spelling)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) reject_as_not(fmt::format("{:?}", spelling));
}

std::string ExpressionParser::expect_name() {
  if (peek().kind != Token::Kind::Name) reject_as_not("a name");
  return next().spelling;
}

void ExpressionParser::reject_as_not(std::string_view expectation) {
  const Token& token = next();
  fail<InputError>("expected {}, found {}", expectation,
                   token.kind == Token::Kind::EndOfFile ? "the end"
                   : token.spelling.empty()             ? token.value.description()
                                                        : fmt::format("{:?}", token.spelling));
}

Node ExpressionParser::make(Kind kind, std::string name) const { return {kind, line_, std::move(name)}; }

Node ExpressionParser::wrap(Kind kind, Node child, std::string name) const {
  Node node = make(kind, std::move(name));
  add(node, std::move(child));
  return node;
}

Node ExpressionParser::constant(Value value) const { return {Kind::Constant, line_, {}, std::move(value)}; }

void ExpressionParser::add(Node& parent, Node child) {
  if (child.height >= kTallestTree)
    fail<InputError>("more than {} operations build on one another, which is the limit", kTallestTree);
  parent.height = std::max(parent.height, child.height + 1);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::expression() {
  const Level level(*this);
  Node node = logical(Kind::Or);
  while (accept("if")) {
    node = wrap(Kind::Conditional, std::move(node));
    add(node, logical(Kind::Or));
    if (accept("else")) add(node, expression());
  }
  return node;
}

Node ExpressionParser::expressions(bool with_if) {
  const auto element = [&] { return with_if ? expression() : logical(Kind::Or); };
  Node first = element();
  if (!is_at(",")) return first;
  Node tuple = wrap(Kind::NewTuple, std::move(first));
  while (accept(",") && peek().kind != Token::Kind::End && !is_at(")")) add(tuple, element());
  return tuple;
}

Node ExpressionParser::logical(Kind kind) {
  const auto operand = [&] { return kind == Kind::Or ? logical(Kind::And) : negation(); };
  Node node = operand();
  while (accept(kind == Kind::Or ? "or" : "and")) {
    node = wrap(kind, std::move(node));
    add(node, operand());
  }
  return node;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(*this);
  return wrap(Kind::Not, negation());
}

Node ExpressionParser::comparison() {
  Node node = wrap(Kind::Comparison, binary(0));
  while (true) {
    const bool is_not_in = is_at("not") && peek(1).spelling == "in";
    if (!is_not_in && std::ranges::count(kComparisons, peek().spelling) == 0) break;
    std::string name = next().spelling;
    if (is_not_in) name += ' ' + next().spelling;
    add(node, wrap(Kind::Named, binary(0), name));
  }
  return node.children.size() == 1 ? std::move(node.children.front()) : std::move(node);
}

Node ExpressionParser::binary(size_t level) {
  if (level == std::size(kLevels)) return unary(/*with_filters=*/true);
  Node node = binary(level + 1);
  while (peek().kind == Token::Kind::Operator && std::ranges::count(kLevels[level], peek().spelling) > 0) {
    const std::string& name = next().spelling;
    node = wrap(Kind::Binary, std::move(node), name);
    add(node, binary(level + 1));
  }
  return node;
}

Node ExpressionParser::unary(bool with_filters) {
  Node node;
  if (is_at("-") || is_at("+")) {
    const Level level(*this);
    const std::string& name = next().spelling;
    node = wrap(Kind::Sign, unary(/*with_filters=*/false), name);
  } else {
    node = postfix(primary());
  }
  while (with_filters && (is_at("|") || is_at("is")))
    node = next().spelling == "|" ? filter(std::move(node)) : test(std::move(node));
  return node;
}

Node ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(nullptr);
  if (peek().kind == Token::Kind::Name) return make(Kind::Variable, next().spelling);
  if (accept("[")) return collection(Kind::NewList, "]");
  if (accept("{")) return collection(Kind::NewDict, "}");
  if (accept("(")) {
    Node inner = is_at(")") ? make(Kind::NewTuple) : expressions();
    expect(")");
    return inner;
  }
  if (peek().kind != Token::Kind::Constant) reject_as_not("an expression");
  if (!peek().value.is_string()) return constant(next().value);
  Text joined;
  while (peek().kind == Token::Kind::Constant && peek().value.is_string()) joined.append(next().value.text());
  return constant(std::move(joined));
}

Node ExpressionParser::collection(Kind kind, std::string_view end) {
  Node node = make(kind);
  while (!is_at(end)) {
    add(node, expression());
    if (kind == Kind::NewDict) {
      expect(":");
      add(node, expression());
    }
    if (!accept(",")) break;
  }
  expect(end);
  return node;
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (is_at("(")) {
      node = with_arguments(wrap(Kind::Call, std::move(node)));
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (!accept(".")) {
      return node;
    } else if (peek().value.is_integer()) {
      node = wrap(Kind::Item, std::move(node));
      add(node, constant(next().value));
    } else {
      std::string name = expect_name();
      node = wrap(Kind::Attribute, std::move(node), std::move(name));
    }
  }
}

Node ExpressionParser::subscript(Node object) {
  Node node = wrap(Kind::Item, std::move(object));
  add(node, is_at(":") ? constant(nullptr) : expression());
  if (is_at(":")) {
    node.kind = Kind::Slice;
    for (int bound = 0; bound < 2; ++bound)
      add(node, accept(":") && !is_at(":") && !is_at("]") ? expression() : constant(nullptr));
  }
  expect("]");
  return node;
}

Node ExpressionParser::filter(Node value) {
  std::string name = expect_name();
  return with_arguments(wrap(Kind::Filter, std::move(value), std::move(name)));
}

Node ExpressionParser::test(Node value) {
  const bool is_negated = accept("not");
  std::string name = expect_name();
  Node node = wrap(Kind::Test, std::move(value), std::move(name));
  const bool is_operand =
      peek().kind == Token::Kind::Constant || is_at("[") || is_at("{") ||
      (peek().kind == Token::Kind::Name && !is_at("else") && !is_at("or") && !is_at("and"));
  if (is_operand) {
    add(node, postfix(primary()));
  } else {
    node = with_arguments(std::move(node));
  }
  return is_negated ? wrap(Kind::Not, std::move(node)) : std::move(node);
}

Node ExpressionParser::with_arguments(Node node) {
  if (!accept("(")) return node;
  while (!is_at(")")) {
    if (is_at("*") || is_at("**"))
      fail<InputError>("unpacking arguments with {} is not supported", next().spelling);
    if (peek().kind == Token::Kind::Name && peek(1).spelling == "=") {
      const std::string& name = next().spelling;
      next();
      add(node, wrap(Kind::Named, expression(), name));
    } else {
      add(node, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return node;
}

}  // namespace ramet::data::jinja
