#include <ramet/cli/report/sections.h>

namespace ramet::cli {
namespace {

using train::Json;

/// One value for each run, or null where it has none.
using Values = std::vector<const Json*>;

bool all_equal(const Values& values) {
  return std::ranges::all_of(values, [first = values.front()](const Json* value) {
    return value == first || (value != nullptr && first != nullptr && *value == *first);
  });
}

/// The members of an object, or the elements of a list of objects, by their paths.
std::vector<std::pair<std::string, const Json*>> parts_of(const Json* value, const std::string& path) {
  std::vector<std::pair<std::string, const Json*>> parts;
  const train::Origin place{.path = path};
  if (value != nullptr && value->is_object()) {
    for (const auto& [key, member] : value->members()) parts.emplace_back(place.member(key).path, &member);
  } else if (value != nullptr && value->is_array() &&
             std::ranges::all_of(value->elements(), &Json::is_object)) {
    for (const Json& element : value->elements())
      parts.emplace_back(place.element(parts.size()).path, &element);
  }
  return parts;
}

void add_differences(Html& rows, const Values& values, const std::string& path) {
  if (all_equal(values) || path == "output") return;
  std::vector<std::string> order;
  std::map<std::string, Values> parts;
  bool is_leaf = false;
  for (size_t run = 0; run < values.size(); ++run) {
    const auto own = parts_of(values[run], path);
    is_leaf |= own.empty() && values[run] != nullptr && !values[run]->is_object();
    for (const auto& [inner, value] : own) {
      const auto [entry, is_new] = parts.try_emplace(inner, values.size());
      if (is_new) order.push_back(inner);
      entry->second[run] = value;
    }
  }
  if (!is_leaf) {
    for (const std::string& inner : order) add_differences(rows, parts[inner], inner);
    return;
  }
  rows.add(R"(<tr><th scope="row"><code>{}</code></th>)", path);
  for (const Json* value : values) {
    rows.add("<td>{}</td>", value != nullptr ? Html("<code>{}</code>", value->dump()) : Html("–"));
  }
  rows.add("</tr>\n");
}

Html differences_table(std::span<const History> runs) {
  Values values;
  Html head;
  for (size_t run = 0; run < runs.size(); ++run) {
    values.push_back(&runs[run].config);
    head.add(R"(<th scope="col">{}</th>)", run_label(runs, run));
  }
  Html rows;
  add_differences(rows, values, "");
  if (rows.empty()) return Html(R"(<p class="card">The runs have the same settings.</p>)");
  return Html(R"(<div class="card scroll"><table class="list differences">)"
              R"(<thead><tr><th scope="col">What differs</th>{}</tr></thead><tbody>{}</tbody></table></div>)",
              head, rows);
}

}  // namespace

Html configs(std::span<const History> runs) {
  Html html = runs.size() > 1 ? differences_table(runs) : Html();
  for (size_t run = 0; run < runs.size(); ++run) {
    if (runs[run].config.members().empty()) continue;
    html.add(R"(<details class="card"{}><summary>{}</summary><pre>{}</pre></details>)",
             runs.size() == 1 ? " open" : "", run_label(runs, run), runs[run].config.pretty());
  }
  return html;
}

}  // namespace ramet::cli
