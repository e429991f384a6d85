#include <ramet/core/check.h>
#include <ramet/data/jinja/expression_parser.h>

#include <algorithm>
#include <utility>

namespace ramet::data::jinja {
namespace {

using Kind = Node::Kind;
using Names = std::initializer_list<std::string_view>;

class StatementParser final : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  /// Reads up to a tag with one of the names in `ends`, and stops at that name. With none, it reads all.
  Node block(Names ends = {}) {
    const Level level(*this);
    Node node = make(Kind::Block);
    while (peek().kind != Token::Kind::EndOfFile) {
      const Token& token = next();
      if (token.kind == Token::Kind::Text) {
        add(node, wrap(Kind::Output, constant(token.value)));
      } else if (token.kind == Token::Kind::BeginOutput) {
        add(node, wrap(Kind::Output, expressions()));
        expect("}}");
      } else if (std::ranges::count(ends, peek().spelling) > 0) {
        return node;
      } else {
        add(node, statement());
        expect("%}");
      }
    }
    if (ends.size() > 0)
      fail<InputError>("{{% {} %}} is missing for the tag on line {}", *std::rbegin(ends), node.line);
    return node;
  }

 private:
  Node statement() {
    const std::string name = expect_name();
    if (name == "if") return if_tag();
    if (name == "for") return for_tag();
    if (name == "set") return set_tag();
    if (name == "macro") return macro_tag();
    if (name == "filter") return wrap(Kind::Output, captured("endfilter", /*starts_with_filter=*/true));
    if (name == "generation") return wrap(Kind::Generation, captured("endgeneration"));
    if (name == "break" || name == "continue") {
      if (!is_in_loop_) fail<InputError>("{{% {} %}} must stand directly in a loop", name);
      return make(name == "break" ? Kind::Break : Kind::Continue);
    }
    if (name.starts_with("end") || name == "else" || name == "elif")
      fail<InputError>("{{% {} %}} belongs to no open tag", name);
    fail<InputError>("the tag {:?} is not supported", name);
  }

  /// Closes the tag that is being read, and reads the block that it opens.
  Node body(Names ends, bool is_in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(is_in_loop_, is_in_loop);
    Node node = block(ends);
    is_in_loop_ = outer;
    return node;
  }

  Node if_tag() {
    Node node = make(Kind::If);
    do {
      add(node, expressions(/*with_if=*/false));
      add(node, body({"elif", "else", "endif"}, is_in_loop_));
    } while (accept("elif"));
    if (accept("else")) {
      add(node, constant(true));
      add(node, body({"endif"}, is_in_loop_));
    }
    expect("endif");
    return node;
  }

  Node for_tag() {
    Node node = wrap(Kind::For, target());
    expect("in");
    add(node, expressions(/*with_if=*/false));
    add(node, accept("if") ? expression() : constant(true));
    if (accept("recursive")) fail<InputError>("a recursive loop is not supported");
    add(node, body({"else", "endfor"}, /*is_in_loop=*/true));
    add(node, accept("else") ? body({"endfor"}, is_in_loop_) : make(Kind::Block));
    expect("endfor");
    return node;
  }

  Node set_tag() {
    Node node = make(Kind::Set);
    Node assigned = target();
    if (assigned.kind == Kind::Variable && accept("."))
      assigned = wrap(Kind::Attribute, std::move(assigned), expect_name());
    add(node, std::move(assigned));
    add(node, accept("=") ? expressions() : captured("endset"));
    return node;
  }

  Node macro_tag() {
    Node node = make(Kind::Macro, expect_name());
    expect("(");
    while (!is_at(")")) {
      Node parameter = make(Kind::Named, expect_name());
      if (accept("=")) add(parameter, expression());
      add(node, std::move(parameter));
      if (!accept(",")) break;
    }
    expect(")");
    add(node, captured("endmacro"));
    return node;
  }

  /// Reads the filters in the tag, if there are any, and the block whose output they take.
  Node captured(std::string_view end, bool starts_with_filter = false) {
    std::vector<Node> filters;
    while (std::exchange(starts_with_filter, false) || accept("|")) filters.push_back(filter(Node()));
    Node node = wrap(Kind::Capture, body({end}, /*is_in_loop=*/false));
    expect(end);
    for (Node& step : filters) {
      Node applied{Kind::Filter, step.line, step.name};
      step.children.front() = std::move(node);
      for (Node& child : step.children) add(applied, std::move(child));
      node = std::move(applied);
    }
    return node;
  }

  /// A name, or several that a sequence is unpacked into.
  Node target() {
    const Level level(*this);
    const auto element = [&] {
      if (!accept("(")) return make(Kind::Variable, expect_name());
      Node inner = target();
      expect(")");
      return inner;
    };
    Node first = element();
    if (!is_at(",")) return first;
    Node tuple = wrap(Kind::NewTuple, std::move(first));
    while (accept(",") && !is_at("in") && !is_at("=") && !is_at(")")) add(tuple, element());
    return tuple;
  }

  bool is_in_loop_ = false;
};

}  // namespace

Node parse(std::string_view source, int& line) { return StatementParser(source, line).block(); }

}  // namespace ramet::data::jinja
