#pragma once

// The chains of calls that a tape runs as one op.

#include <ramet/core/fusion/tape.h>

namespace ramet::fusion {

/// It runs in the place of its last part.
struct Fusion {
  /// The calls that it stands for.
  std::vector<const Call*> parts;
  /// What `run` gives. The other results of the parts are never computed.
  std::vector<const Value*> results;
  std::function<std::vector<Tensor>()> run;
  /// The one of `results` that may come in a narrower dtype, if any.
  const Value* narrowed = nullptr;
  /// Names what it does beyond its parts.
  std::string_view remark = {};

  /// Such as "batch_norm + add + relu".
  std::string name() const;
};

/// What a pattern may ask about the calls that no other has taken.
class Search {
 public:
  explicit Search(const Tape& tape) : tape_(tape), fusions_(tape.calls().size()) {}

  const Value* find(const Tensor& tensor) const { return tape_.find(tensor); }
  /// The call that makes `tensor`, if its name is among `names` and nothing else can ever use the result.
  const Call* only_use_of(const Tensor& tensor, std::initializer_list<std::string_view> names) const;
  bool is_free(const Call& call) const { return fusions_[call.position] == nullptr; }
  /// Whether the program has no handle to the memory of `tensor`, and so can never write to it.
  bool is_out_of_reach(const Tensor& tensor) const;

 private:
  friend std::vector<std::shared_ptr<const Fusion>> find_fusions(const Tape& tape);

  bool keeps_order(const Fusion& fusion) const;
  bool hides_views(const Value& value) const;

  const Tape& tape_;
  std::vector<std::shared_ptr<const Fusion>> fusions_;
};

struct Pattern {
  /// Whether a call whose inputs are all computed should wait for those after it.
  bool (*may_start)(const Call& call);
  /// The longest chain that ends in `last`.
  std::optional<Fusion> (*match)(const Search& search, const Call& last);
};

Pattern attention_pattern();
Pattern batch_norm_pattern();
Pattern feed_forward_pattern();
Pattern gating_pattern();
Pattern residual_norm_pattern();

bool may_start_pattern(const Call& call);
/// For each call, the fusion that it is a part of, or null.
std::vector<std::shared_ptr<const Fusion>> find_fusions(const Tape& tape);

/// The operands of an `add` of two tensors without a factor.
std::optional<std::array<const Tensor*, 2>> plain_terms(const Call& add);

}  // namespace ramet::fusion
