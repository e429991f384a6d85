#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/nn/detail/print.h>
#include <ramet/nn/detail/tree.h>

#include <algorithm>
#include <ostream>

namespace ramet::nn {
namespace {

void print(std::ostream& out, const Module& module, std::vector<const Module*>& ancestors) {
  out << module.name() << '(';
  const std::vector<NamedModule> children = members_of(module).children;
  const std::string settings = module.extra_repr();
  if (std::ranges::find(ancestors, &module) != ancestors.end()) {
    out << "...";
  } else if (children.empty()) {
    out << settings;
  } else {
    const std::string line = '\n' + std::string(2 * ancestors.size(), ' ');
    if (!settings.empty()) out << line << "  " << settings;
    ancestors.push_back(&module);
    for (const auto& [name, child] : children) {
      out << line << "  " << (name.empty() ? "" : '(' + name + "): ");
      print(out, *child, ancestors);
    }
    ancestors.pop_back();
    out << line;
  }
  out << ')';
}

}  // namespace

std::string repr_tuple(const Dims& values) {
  return fmt::format("({}{})", fmt::join(values.begin(), values.end(), ", "), values.size() == 1 ? "," : "");
}

std::string repr(const Dims& values) {
  return values.size() == 1 ? std::to_string(values[0]) : repr_tuple(values);
}

std::string Module::name() const {
  std::string full = class_name(typeid(*this));
  if (full.ends_with('>')) {  // Drops the template's arguments, which may nest.
    int depth = 0;
    do {
      depth += static_cast<int>(full.back() == '>') - static_cast<int>(full.back() == '<');
      full.pop_back();
    } while (depth > 0 && !full.empty());
  }
  return full.substr(full.rfind(':') + 1);
}

std::ostream& operator<<(std::ostream& out, const Module& module) {
  std::vector<const Module*> ancestors;
  print(out, module, ancestors);
  return out;
}

}  // namespace ramet::nn
