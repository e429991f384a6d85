#include <ramet/core/fusion/patterns.h>

#include <algorithm>
#include <ranges>

namespace ramet::fusion {
namespace {

const auto& all_patterns() {
  static const std::array patterns = {attention_pattern(), batch_norm_pattern(), feed_forward_pattern(),
                                      gating_pattern(), residual_norm_pattern()};
  return patterns;
}

}  // namespace

std::string Fusion::name() const {
  std::string text(remark);
  for (const Call* part : parts) text.append(text.empty() ? "" : " + ").append(part->name);
  return text;
}

const Call* Search::only_use_of(const Tensor& tensor, std::initializer_list<std::string_view> names) const {
  const Value* value = find(tensor);
  if (value == nullptr || !value->is_hidden || value->consumers.size() != 1) return nullptr;
  const Call& call = *value->producer;
  return is_free(call) && std::ranges::find(names, call.name) != names.end() ? &call : nullptr;
}

bool Search::hides_views(const Value& value) const {
  return value.is_hidden && std::ranges::all_of(value.consumers, [&](const Call* call) {
           return !call->is_view ||
                  std::ranges::all_of(call->results, [&](const Value* view) { return hides_views(*view); });
         });
}

bool Search::is_out_of_reach(const Tensor& tensor) const {
  const Value* value = find(tensor);
  while (value != nullptr && value->producer->is_view) value = find(*value->producer->inputs.front());
  return value != nullptr && hides_views(*value);
}

/// The parts move to the place of the last.
bool Search::keeps_order(const Fusion& fusion) const {
  const Call& last = *fusion.parts.back();
  const auto is_part = [&](const Call* call) { return std::ranges::count(fusion.parts, call) > 0; };
  for (size_t position = fusion.parts.front()->position; position < last.position; ++position) {
    const Call* call = tape_.calls()[position].get();
    if (is_part(call) ? call->autocast != last.autocast : call->keeps_place) return false;
  }
  return std::ranges::all_of(fusion.results, [&](const Value* result) {
    return std::ranges::all_of(
        result->consumers, [&](const Call* call) { return is_part(call) || call->position > last.position; });
  });
}

bool may_start_pattern(const Call& call) {
  return std::ranges::any_of(all_patterns(), [&](const Pattern& pattern) { return pattern.may_start(call); });
}

std::vector<std::shared_ptr<const Fusion>> find_fusions(const Tape& tape) {
  Search search(tape);
  // From the end, the longest chain is found first.
  for (const std::unique_ptr<Call>& last : std::views::reverse(tape.calls())) {
    for (const Pattern& pattern : all_patterns()) {
      if (!search.is_free(*last)) break;
      std::optional<Fusion> found = pattern.match(search, *last);
      if (!found) continue;
      std::ranges::sort(found->parts, {}, &Call::position);
      if (!search.keeps_order(*found)) continue;
      const auto fusion = std::make_shared<const Fusion>(*std::move(found));
      for (const Call* part : fusion->parts) search.fusions_[part->position] = fusion;
    }
  }
  return std::move(search.fusions_);
}

std::optional<std::array<const Tensor*, 2>> plain_terms(const Call& add) {
  const auto& [a, b, alpha] = arguments_of<Operand, Operand, Scalar>(add);
  if (!a.tensor.defined() || !b.tensor.defined() || alpha.to<double>() != 1) return std::nullopt;
  return std::array{&a.tensor, &b.tensor};
}

}  // namespace ramet::fusion
