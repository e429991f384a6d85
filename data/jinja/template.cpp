#include <ramet/core/check.h>
#include <ramet/data/jinja/operations.h>
#include <ramet/data/jinja/printing.h>
#include <ramet/data/jinja/syntax.h>
#include <ramet/data/jinja/template.h>

#include <algorithm>
#include <utility>

namespace ramet::data::jinja {
namespace {

using Kind = Node::Kind;

/// Bounds the stack. Each call of a macro takes several levels.
constexpr int kDeepestEvaluation = 600;

/// The variables of the template, of one pass of a loop, or of one call of a macro.
struct Scope {
  const Scope* outer = nullptr;
  Variables variables = {};

  const Value* find(std::string_view name) const {
    spend_on_bytes(variables.size());
    const auto found =
        std::ranges::find(variables.rbegin(), variables.rend(), name, &Variables::value_type::first);
    if (found != variables.rend()) return &found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }
};

class Interpreter {
 public:
  enum class Flow : uint8_t { Next, Break, Continue };

  explicit Interpreter(int& line) : line_(line) {}

  Flow run(const Node& node, Scope& scope, Text& out) {
    const Level level(*this, node);
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case Kind::Block:
        for (const Node& statement : parts) {
          if (const Flow flow = run(statement, scope, out); flow != Flow::Next) return flow;
        }
        break;
      case Kind::Output:
      case Kind::Generation: write(evaluate(parts[0], scope), node.kind == Kind::Generation, out); break;
      case Kind::If:
        for (size_t i = 0; i < parts.size(); i += 2) {
          if (evaluate(parts[i], scope).is_true()) return run(parts[i + 1], scope, out);
        }
        break;
      case Kind::For: return run_loop(node, scope, out);
      case Kind::Set: assign(parts[0], evaluate(parts[1], scope), scope); break;
      case Kind::Macro:
        scope.variables.emplace_back(node.name,
                                     Value::function([this, &node, &scope](const Arguments& given) {
                                       return call_macro(node, scope, given);
                                     }));
        break;
      default: return node.kind == Kind::Break ? Flow::Break : Flow::Continue;
    }
    return Flow::Next;
  }

 private:
  class Level {
   public:
    Level(Interpreter& interpreter, const Node& node) : depth_(interpreter.depth_) {
      interpreter.line_ = node.line;
      spend();
      if (++depth_ > kDeepestEvaluation)
        fail<InputError>("macros and expressions go more than {} levels deep, which is the limit",
                         kDeepestEvaluation);
    }
    ~Level() { --depth_; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;

   private:
    int& depth_;
  };

  void write(const Value& value, bool is_generated, Text& out) const {
    const size_t start = out.size();
    print(value, out);
    for (Origin& origin : out.origins().subspan(start)) {
      if (origin.turn == 0) origin.turn = turn_;
      if (is_generated) origin.is_generated = 1;
    }
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == Kind::Variable) {
      scope.variables.emplace_back(target.name, value);
      return;
    }
    if (target.kind == Kind::Attribute)
      return evaluate(target.children[0], scope).assign(std::string_view(target.name), value);
    const List values = value.iterate();
    if (values.size() != target.children.size())
      fail<InputError>("cannot unpack {} values into {} names", values.size(), target.children.size());
    for (size_t i = 0; i < values.size(); ++i) assign(target.children[i], values[i], scope);
  }

  Flow run_loop(const Node& node, const Scope& scope, Text& out) {
    const Node& target = node.children[0];
    const List candidates = evaluate(node.children[1], scope).iterate();
    const auto loop = std::make_shared<Loop>();
    auto candidate = candidates.begin();
    loop->take = [&] {
      for (; candidate != candidates.end(); ++candidate) {
        Scope trial{&scope};
        assign(target, *candidate, trial);
        if (!evaluate(node.children[2], trial).is_true()) continue;
        loop->items.push_back(*candidate++);
        return true;
      }
      return false;
    };
    const Value variable = Value::loop(loop);
    const uint16_t outer_turn = turn_;
    // As in jinja2, a pass that ends in `break` or `continue` does not keep `else` from running.
    bool has_finished_pass = false;
    for (Flow flow = Flow::Next; flow != Flow::Break && loop->has(loop->index); ++loop->index) {
      const Value current = loop->items[loop->index];
      Scope pass{&scope, {{"loop", variable}}};
      assign(target, current, pass);
      turn_ = current.turn() != 0 ? current.turn() : outer_turn;
      flow = run(node.children[3], pass, out);
      has_finished_pass |= flow == Flow::Next;
    }
    turn_ = outer_turn;
    Scope otherwise{&scope};
    return has_finished_pass ? Flow::Next : run(node.children[4], otherwise, out);
  }

  Value call_macro(const Node& macro, const Scope& home, const Arguments& arguments) {
    std::vector<Arguments::Parameter> parameters;
    for (size_t i = 0; i + 1 < macro.children.size(); ++i)
      parameters.push_back({macro.children[i].name, Value()});
    const List values = arguments.bind(parameters);
    Scope scope{&home};
    for (size_t i = 0; i < values.size(); ++i) {
      const Node& parameter = macro.children[i];
      const bool is_given =
          i < arguments.positional.size() ||
          std::ranges::count(arguments.named, parameter.name, &Variables::value_type::first) > 0;
      Value value = is_given                     ? values[i]
                    : parameter.children.empty() ? Value::undefined(parameter.name)
                                                 : evaluate(parameter.children[0], scope);
      scope.variables.emplace_back(parameter.name, std::move(value));
    }
    return evaluate(macro.children.back(), scope);
  }

  Value evaluate(const Node& node, const Scope& scope) {
    const Level level(*this, node);
    const auto part = [&](size_t i) { return evaluate(node.children[i], scope); };
    switch (node.kind) {
      case Kind::Constant: return node.value;
      case Kind::Variable: {
        spend_on_bytes(node.name.size());
        const Value* found = scope.find(node.name);
        return found != nullptr ? *found : global(node.name);
      }
      case Kind::And:
      case Kind::Or: {
        const Value first = part(0);
        return first.is_true() == (node.kind == Kind::Or) ? first : part(1);
      }
      case Kind::Conditional:
        return part(1).is_true() ? part(0) : node.children.size() > 2 ? part(2) : Value();
      case Kind::Comparison: return holds(node, scope);
      case Kind::Capture: {
        Scope inner{&scope};
        Text text;
        run(node.children[0], inner, text);
        return text;
      }
      default: return operate(node, operands_of(node, scope));
    }
  }

  bool holds(const Node& comparison, const Scope& scope) {
    Value left = evaluate(comparison.children[0], scope);
    for (const Node& step : std::span(comparison.children).subspan(1)) {
      Value right = evaluate(step.children[0], scope);
      if (!compare(step.name, left, right)) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments operands_of(const Node& node, const Scope& scope) {
    Arguments operands;
    operands.positional.reserve(node.children.size());
    for (const Node& child : node.children) {
      if (child.kind == Kind::Named) {
        operands.named.emplace_back(child.name, evaluate(child.children[0], scope));
      } else {
        operands.positional.push_back(evaluate(child, scope));
      }
    }
    line_ = node.line;
    return operands;
  }

  /// For the kinds that need all their children.
  static Value operate(const Node& node, Arguments operands) {
    List& values = operands.positional;
    switch (node.kind) {
      case Kind::NewList: return Value::list(std::move(values));
      case Kind::NewTuple: return Value::list(std::move(values), Value::Kind::Tuple);
      case Kind::NewDict: {
        Members members;
        for (size_t i = 0; i < values.size(); i += 2) set_member(members, values[i], values[i + 1]);
        return Value::dict(std::move(members));
      }
      case Kind::Attribute: return attribute(values[0], node.name);
      case Kind::Item: return item(values[0], values[1]);
      case Kind::Slice: return slice(values[0], values[1], values[2], values[3]);
      case Kind::Not: return !values[0].is_true();
      case Kind::Sign:
        if (!values[0].is_number()) values[0].reject_as_not("a number");
        return calculate("*", node.name == "-" ? -1 : 1, values[0]);
      case Kind::Binary: return calculate(node.name, values[0], values[1]);
      default: break;
    }
    const Value subject = values.front();
    values.erase(values.begin());
    if (node.kind == Kind::Call) return subject.call(operands);
    if (node.kind == Kind::Test) return passes_test(node.name, subject, operands);
    return apply_filter(node.name, subject, operands);
  }

  int& line_;
  int depth_ = 0;
  uint16_t turn_ = 0;
};

/// `work` keeps the line that it is given up to date.
template <class Work>
auto naming_line(const std::string& name, const Work& work) {
  int line = 1;
  try {
    return work(line);
  } catch (const InputError& error) {
    fail<InputError>("{}, line {}: {}", name, line, error.what());
  }
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kLargestTemplate)
    fail<InputError>("{} has {} bytes; the limit is {} MiB", name_, source.size(), kLargestTemplate >> 20);
  root_ = naming_line(name_, [&](int& line) { return std::make_shared<const Node>(parse(source, line)); });
}

Text Template::render(const Variables& variables, int64_t most_steps) const {
  const Budget budget(most_steps);
  return naming_line(name_, [&](int& line) {
    Interpreter interpreter(line);
    Scope scope{nullptr, variables};
    Text out;
    interpreter.run(*root_, scope, out);
    return out;
  });
}

}  // namespace ramet::data::jinja
