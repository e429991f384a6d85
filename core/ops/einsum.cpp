// Each pair of operands becomes one batched matrix product.

#include <ramet/core/ops.h>
#include <ramet/core/ops/einsum_equation.h>
#include <ramet/core/ops/precision.h>

#include <algorithm>
#include <map>

namespace ramet {
namespace {

/// A character for each dimension. Those under an ellipsis are numbered from the last, which is `\0`, so that
/// they broadcast from the right.
using Subscripts = std::string;

bool mentions(const Subscripts& subscripts, char label) { return subscripts.find(label) != Subscripts::npos; }

Subscripts also_in(Subscripts subscripts, const Subscripts& other) {
  std::erase_if(subscripts, [&](char label) { return !mentions(other, label); });
  return subscripts;
}

Subscripts not_in(Subscripts subscripts, const Subscripts& other) {
  std::erase_if(subscripts, [&](char label) { return mentions(other, label); });
  return subscripts;
}

Subscripts spelled_out(Subscripts part, size_t ellipsis_rank) {
  const size_t place = part.find(EinsumEquation::kEllipsis);
  if (place == Subscripts::npos) return part;
  Subscripts covered;
  while (ellipsis_rank > 0) covered += static_cast<char>(--ellipsis_rank);
  return part.replace(place, 1, covered);
}

std::string label_text(char label) {
  return label >= 'A' ? fmt::format("{:?}", label) : fmt::format("dimension {} of the ellipsis", -1 - label);
}

struct Subscripted {
  Tensor tensor;
  Subscripts labels;

  int64_t dim_of(char label) const { return static_cast<int64_t>(labels.find(label)); }
  Dims dims_of(const Subscripts& some) const {
    Dims dims;
    for (const char label : some) dims.push_back(dim_of(label));
    return dims;
  }
  /// 1 for a label that it lacks.
  Dims sizes_of(const Subscripts& some) const {
    Dims sizes;
    for (const char label : some) sizes.push_back(mentions(labels, label) ? tensor.size(dim_of(label)) : 1);
    return sizes;
  }
  /// `order` has all of its labels, and perhaps others.
  Tensor in_order(const Subscripts& order) const { return tensor.permute(dims_of(also_in(order, labels))); }

  void keep_only(const Subscripts& needed) {
    const Dims summed = dims_of(not_in(labels, needed));
    if (summed.empty()) return;
    tensor = sum(tensor, summed);
    labels = also_in(labels, needed);
  }
};

class Contraction {
 public:
  Contraction(const Op& op, std::string_view equation, const std::vector<Tensor>& operands)
      : op_(op), equation_(equation) {
    const EinsumEquation parsed = parse_einsum(equation);
    op.check(parsed.inputs.size() == operands.size(), "{:?} has subscripts for {} operands, but there are {}",
             equation, parsed.inputs.size(), operands.size());
    for (size_t i = 0; i < operands.size(); ++i) add_operand(operands[i], parsed.inputs[i]);
    output_ = spelled_out(parsed.output, ellipsis_rank_);
    check_rank(output_);
    drop_broadcast_dims();
  }

  Tensor run() const {
    Subscripted result = terms_[0];
    for (size_t next = 1; next < terms_.size(); ++next) {
      Subscripts needed = output_;
      for (const Subscripted& later : std::span(terms_).subspan(next + 1))
        needed += not_in(later.labels, needed);
      result = contract(std::move(result), terms_[next], needed);
    }
    result.keep_only(output_);
    return result.in_order(output_);
  }

 private:
  void check_rank(const Subscripts& labels) const {
    if (labels.size() <= Dims::kCapacity) return;
    fail<InputError>("einsum: {:?} needs a tensor of {} dimensions, but one has at most {}", equation_,
                     labels.size(), Dims::kCapacity);
  }

  void add_operand(const Tensor& operand, const std::string& part) {
    const size_t number = terms_.size();
    op_.check(operand.defined(), "operand {} is undefined", number);
    const bool has_ellipsis = mentions(part, EinsumEquation::kEllipsis);
    const size_t letters = part.size() - (has_ellipsis ? 1 : 0);
    const size_t rank = operand.sizes().size();
    op_.check(has_ellipsis ? letters <= rank : letters == rank,
              "operand {} has sizes {}, but {:?} gives it {} subscripts", number, operand.sizes(), equation_,
              letters);
    ellipsis_rank_ = std::max(ellipsis_rank_, rank - letters);

    Subscripted term{operand, spelled_out(part, rank - letters)};
    for (const char label : Subscripts(term.labels)) {
      while (term.labels.find(label) != term.labels.rfind(label)) take_diagonal(term, label);
      const int64_t size = term.tensor.size(term.dim_of(label));
      auto& [known, source] = sizes_.try_emplace(label, size, number).first->second;
      op_.check(size == known || size == 1 || known == 1,
                "in {:?}, {} has size {} in operand {}, but {} in operand {}", equation_, label_text(label),
                known, source, size, number);
      if (known == 1) std::tie(known, source) = std::pair(size, number);
    }
    terms_.push_back(std::move(term));
  }

  void take_diagonal(Subscripted& term, char label) const {
    const int64_t first = term.dim_of(label);
    const auto last = static_cast<int64_t>(term.labels.rfind(label));
    op_.check(term.tensor.size(first) == term.tensor.size(last),
              "in {:?}, {:?} has the sizes {} and {} in operand {}", equation_, label,
              term.tensor.size(first), term.tensor.size(last), terms_.size());
    term.tensor = term.tensor.diagonal(0, first, last);
    term.labels.erase(last, 1).erase(first, 1) += label;
  }

  /// An operand that is the same all along a label may as well lack it.
  void drop_broadcast_dims() {
    for (Subscripted& term : terms_) {
      for (const char label : Subscripts(term.labels)) {
        const int64_t dim = term.dim_of(label);
        if (term.tensor.size(dim) == sizes_.at(label).first) continue;
        term.tensor = term.tensor.squeeze(dim);
        term.labels.erase(dim, 1);
      }
    }
  }

  /// The result has those labels of the two that are `needed`.
  Subscripted contract(Subscripted a, Subscripted b, const Subscripts& needed) const {
    a.keep_only(needed + b.labels);
    b.keep_only(needed + a.labels);
    const Subscripts batch = also_in(also_in(a.labels, b.labels), needed);
    const Subscripts summed = not_in(a.labels, needed);
    const Subscripts rows = not_in(a.labels, b.labels);
    const Subscripts columns = not_in(b.labels, a.labels);
    const Subscripts kept = batch + rows + columns;
    check_rank(kept);
    if (summed.empty()) {
      const Tensor left = a.in_order(kept).reshape(a.sizes_of(kept));
      return {left * b.in_order(kept).reshape(b.sizes_of(kept)), kept};
    }

    const DType dtype = product_dtype(op_, a.tensor, b.tensor);
    if (rows.empty() && columns.empty()) {
      // Each matrix product would give one number, and these products are no more than the operands'
      // elements.
      const Tensor left = widened(a.tensor);
      Subscripted products{left * widened(b.in_order(a.labels)), a.labels};
      products.keep_only(needed);
      return {products.tensor.to(dtype), products.labels};
    }
    const auto as_matrices = [&](const Subscripted& x, const Subscripts& down, const Subscripts& across) {
      Dims sizes{x.sizes_of(down).product(), x.sizes_of(across).product()};
      if (!batch.empty()) sizes.insert(0, x.sizes_of(batch).product());
      return x.in_order(batch + down + across).reshape(sizes);
    };
    Dims sizes;
    for (const char label : kept) sizes.push_back(sizes_.at(label).first);
    const Tensor left = as_matrices(a, rows, summed);
    return {matmul(left, as_matrices(b, summed, columns)).reshape(sizes), kept};
  }

  const Op& op_;
  std::string_view equation_;
  std::vector<Subscripted> terms_;
  /// For each label, its size and the operand that told it.
  std::map<char, std::pair<int64_t, size_t>> sizes_;
  size_t ellipsis_rank_ = 0;
  Subscripts output_;
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const Op op("einsum", std::vector<Operand>(operands.begin(), operands.end()), {}, Op::kComposed);
  return Contraction(op, equation, operands).run();
}

}  // namespace ramet
