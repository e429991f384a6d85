// Random chains of views, ops and writes against a reference that knows nothing of strides or of backward:
// each of its elements carries its own derivatives by all the inputs.

#include <ramet/core/random.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <valarray>

#include "support/assertions.h"

namespace ramet {
namespace {

struct Dual {
  double value = 0;
  std::valarray<double> slopes = {};
  int64_t cell = 0;  // Equal for the elements that views share.
};

Dual operator+(const Dual& a, const Dual& b) { return {a.value + b.value, a.slopes + b.slopes}; }
Dual operator*(const Dual& a, const Dual& b) {
  return {a.value * b.value, a.slopes * b.value + b.slopes * a.value};
}

Dual tanh_of(const Dual& x) {
  const double y = std::tanh(x.value);
  return {y, x.slopes * (1 - y * y)};
}

/// Dense, in C order.
struct Naive {
  Dims sizes;
  std::vector<Dual> elements = {};

  template <class ElementAt>
  static Naive made(const Dims& sizes, const ElementAt& element_at) {
    Naive result{sizes};
    for (int64_t flat = 0; flat < sizes.product(); ++flat) {
      Dims index = sizes;
      int64_t rest = flat;
      for (size_t d = sizes.size(); d-- > 0; rest /= sizes[d]) index[d] = rest % sizes[d];
      result.elements.push_back(element_at(index));
    }
    return result;
  }

  /// A dimension of size 1 broadcasts.
  const Dual& at(const Dims& index) const {
    int64_t flat = 0;
    for (size_t d = 0; d < sizes.size(); ++d) flat = flat * sizes[d] + (sizes[d] == 1 ? 0 : index[d]);
    return elements.at(flat);
  }
};

Dims with(Dims dims, int64_t dim, int64_t value) {
  dims[dim] = value;
  return dims;
}

class Chain {
 public:
  explicit Chain(uint64_t seed) : random_(seed) {
    for (int64_t rank = 1 + below(4); rank > 0; --rank) naive_.sizes.push_back(1 + below(4));
    std::vector<double> values(naive_.sizes.product());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = 2 * random_.uniform() - 1;
      naive_.elements.push_back({values[i], std::valarray<double>(values.size()), cells_++});
      naive_.elements.back().slopes[i] = 1;
    }
    leaf_ = tensor(values, kFloat64).view(naive_.sizes).clone().set_requires_grad();
    actual_ = leaf_;
    inputs_ = naive_.elements;
  }

  void extend() {
    const int64_t dim = below(actual_.dim());
    const bool may_grow = actual_.numel() < 100 && actual_.dim() < 6;
    switch (below(may_grow ? 23 : 19)) {
      case 0: return transpose(dim);
      case 1: return slice(dim);
      case 2: return select(dim);
      case 3: return reshape();
      case 4: return pick(dim);
      case 5: return sum(dim);
      case 6: return multiply_by_own_slice(dim);
      case 7: return tanh();
      case 8: return reverse(dim);
      case 9: return split(dim);
      case 10: return diagonal(dim);
      case 11: return start_from_zeros();
      case 12:
      case 13: return go_back();
      case 14:
      case 15:
      case 16: return write_to_a_slice(dim);
      case 17:
      case 18: return write(dim);
      case 19: return unfold(dim);
      case 20: return expand(dim);
      case 21: return join(dim);
      default: return multiply_by_own_transpose();
    }
  }

  /// Checks the last tensor and all that were kept, which later writes may have changed.
  void check() {
    SCOPED_TRACE(history_);
    kept_.push_back({actual_, naive_});
    std::valarray<double> gradient(leaf_.numel());
    Tensor loss = leaf_.sum() * 0;
    for (const auto& [actual, naive] : kept_) {
      std::vector<double> values;
      std::vector<double> weights;
      for (const Dual& element : naive.elements) {
        values.push_back(element.value);
        weights.push_back(random_.uniform());
        gradient += element.slopes * weights.back();
      }
      ASSERT_TRUE(testing::close(actual, tensor(values, kFloat64).view(naive.sizes), 1e-9));
      loss = loss + (actual * tensor(weights, kFloat64).view(naive.sizes)).sum();
    }
    loss.backward();
    const std::vector<double> expected(std::begin(gradient), std::end(gradient));
    EXPECT_CLOSE(leaf_.grad(), tensor(expected, kFloat64).view(leaf_.sizes()), 1e-9);
  }

  /// The writes that changed another tensor than their target.
  int64_t shared_writes() const { return shared_writes_; }

 private:
  struct Kept {
    Tensor actual;
    Naive naive;
  };

  int64_t below(int64_t bound) { return static_cast<int64_t>(random_.below(bound)); }
  const Dims& sizes() const { return naive_.sizes; }

  /// Some tensors are dropped, so that some views outlive their bases.
  void go(const char* name, const Tensor& actual, Naive naive) {
    if (!actual.is_alias_of(actual_)) {
      for (Dual& element : naive.elements) element.cell = cells_++;
    }
    if (below(3) != 0) kept_.push_back({actual_, naive_});
    actual_ = actual;
    naive_ = std::move(naive);
    history_ += std::string(" ") + name + sizes().str();
  }

  void go_back() {
    if (kept_.empty()) return;
    Kept& other = kept_[below(std::ssize(kept_))];
    std::swap(actual_, other.actual);
    std::swap(naive_, other.naive);
    history_ += " back" + sizes().str();
  }

  void start_from_zeros() {
    const MemoryFormat format = below(2) == 0 ? MemoryFormat::Contiguous : MemoryFormat::ChannelsLast;
    go("zeros", empty(sizes(), kFloat64, format).zero_(),
       Naive::made(sizes(), [&](const Dims&) { return Dual{0, std::valarray<double>(inputs_.size())}; }));
  }

  /// A write would fail for the leaf, and for what a backward needs.
  void make_writable() {
    const auto holds_ours = [&](const Tensor& other) { return other.is_alias_of(actual_); };
    if (holds_ours(leaf_) || std::ranges::any_of(saved_, holds_ours)) go("clone", actual_.clone(), naive_);
  }

  void write_to_a_slice(int64_t dim) {
    make_writable();
    slice(dim);
    write(dim);
  }

  /// The other operand comes from the leaf, or is a part of the target.
  void write(int64_t dim) {
    make_writable();
    std::set<int64_t> cells;
    for (const Dual& element : naive_.elements) cells.insert(element.cell);
    if (cells.size() < naive_.elements.size()) {
      EXPECT_ERROR(actual_.zero_(), "share one place");
      return;
    }
    const int64_t position = below(sizes()[dim]);
    Tensor other = actual_.narrow(dim, position, 1);
    Naive naive_other =
        Naive::made(other.sizes(), [&](const Dims& i) { return naive_.at(with(i, dim, position)); });
    if (below(3) != 0) {
      std::vector<int64_t> picks;
      for (Dual& element : naive_other.elements) element = inputs_[picks.emplace_back(below(leaf_.numel()))];
      other = leaf_.flatten().index_select(0, tensor(picks)).view(naive_other.sizes);
    }
    const int64_t kind = below(5);
    history_ += " write" + std::to_string(kind);
    if (kind == 0) actual_.copy_(other);
    if (kind == 1) actual_ += other;
    if (kind == 2) actual_.mul_(other);
    if (kind == 3) actual_.tanh_();
    if (kind == 4) actual_.movedim(dim, 0).index_put_({tensor({int64_t{-1}})}, other.movedim(dim, 0));
    store(Naive::made(sizes(), [&](const Dims& i) {
      const Dual& old = naive_.at(i);
      if (kind == 1) return old + naive_other.at(i);
      if (kind == 2) return old * naive_other.at(i);
      if (kind == 3) return tanh_of(old);
      return kind == 0 || i[dim] == sizes()[dim] - 1 ? naive_other.at(i) : old;
    }));
  }

  void store(const Naive& values) {
    std::map<int64_t, Dual> by_cell;
    for (size_t i = 0; i < values.elements.size(); ++i) {
      const int64_t cell = naive_.elements[i].cell;
      naive_.elements[i] = by_cell[cell] = {values.elements[i].value, values.elements[i].slopes, cell};
    }
    bool is_shared = false;
    for (Kept& other : kept_) {
      for (Dual& element : other.naive.elements) {
        if (!by_cell.contains(element.cell)) continue;
        element = by_cell.at(element.cell);
        is_shared = true;
      }
    }
    shared_writes_ += is_shared ? 1 : 0;
  }

  void split(int64_t dim) {
    const int64_t start = below(sizes()[dim]);
    go("split", actual_.split_with_sizes({start, sizes()[dim] - start}, dim)[1],
       Naive::made(with(sizes(), dim, sizes()[dim] - start),
                   [&](const Dims& i) { return naive_.at(with(i, dim, start + i[dim])); }));
  }

  void diagonal(int64_t dim) {
    const int64_t last = actual_.dim() - 1;
    if (dim == last) return;
    const int64_t offset = below(sizes()[last]);
    Dims shape = with(sizes(), last, std::min(sizes()[dim], sizes()[last] - offset));
    shape.erase(dim);
    go("diagonal", actual_.diagonal(offset, dim, -1), Naive::made(shape, [&](Dims i) {
         i.insert(dim, i.back());
         i.back() += offset;
         return naive_.at(i);
       }));
  }

  void unfold(int64_t dim) {
    const int64_t size = 1 + below(std::min<int64_t>(sizes()[dim], 3));
    const int64_t step = 1 + below(3);
    Dims shape = with(sizes(), dim, (sizes()[dim] - size) / step + 1);
    shape.push_back(size);
    go("unfold", actual_.unfold(dim, size, step),
       Naive::made(shape, [&](const Dims& i) { return naive_.at(with(i, dim, i[dim] * step + i.back())); }));
  }

  void transpose(int64_t dim) {
    const int64_t other = below(actual_.dim());
    const auto swapped = [&](const Dims& d) { return with(with(d, dim, d[other]), other, d[dim]); };
    go("transpose", actual_.transpose(dim, other - actual_.dim()),
       Naive::made(swapped(sizes()), [&](const Dims& i) { return naive_.at(swapped(i)); }));
  }

  void slice(int64_t dim) {
    const int64_t start = below((sizes()[dim] + 1) / 2);
    const int64_t end = sizes()[dim] - below((sizes()[dim] + 1) / 2);
    const int64_t step = 1 + below(2);
    go("slice", actual_.slice(dim, start, end, step),
       Naive::made(with(sizes(), dim, (end - start + step - 1) / step),
                   [&](const Dims& i) { return naive_.at(with(i, dim, start + step * i[dim])); }));
  }

  void select(int64_t dim) {
    if (actual_.dim() == 1) return;
    const int64_t position = below(sizes()[dim]);
    Naive kept =
        Naive::made(with(sizes(), dim, 1), [&](const Dims& i) { return naive_.at(with(i, dim, position)); });
    kept.sizes.erase(dim);
    go("select", actual_.select(dim, position), kept);
  }

  void reshape() {
    Dims shape;
    int64_t rest = actual_.numel();
    for (int64_t more = below(4); more > 0; --more, rest /= shape.back())
      shape.push_back(std::gcd(rest, 2 + below(5)));
    shape.push_back(rest);
    go("reshape", actual_.reshape(shape), {shape, naive_.elements});
  }

  void pick(int64_t dim) {
    std::vector<int64_t> picks(1 + below(4));
    for (int64_t& position : picks) position = below(sizes()[dim]);
    go("index_select", actual_.index_select(dim, tensor(picks)),
       Naive::made(with(sizes(), dim, std::ssize(picks)),
                   [&](const Dims& i) { return naive_.at(with(i, dim, picks[i[dim]])); }));
  }

  void sum(int64_t dim) {
    go("sum", actual_.sum(dim, /*keepdim=*/true), Naive::made(with(sizes(), dim, 1), [&](const Dims& i) {
         Dual total = naive_.at(i);
         for (int64_t k = 1; k < sizes()[dim]; ++k) total = total + naive_.at(with(i, dim, k));
         return total;
       }));
  }

  void multiply_by_own_slice(int64_t dim) {
    saved_.push_back(actual_);
    go("mul", actual_ * actual_.narrow(dim, 0, 1),
       Naive::made(sizes(), [&](const Dims& i) { return naive_.at(i) * naive_.at(with(i, dim, 0)); }));
  }

  void tanh() {
    go("tanh", actual_.tanh(), Naive::made(sizes(), [&](const Dims& i) { return tanh_of(naive_.at(i)); }));
    saved_.push_back(actual_);
  }

  void reverse(int64_t dim) {
    go("flip", flip(actual_, dim), Naive::made(sizes(), [&](const Dims& i) {
         return naive_.at(with(i, dim, sizes()[dim] - 1 - i[dim]));
       }));
  }

  void expand(int64_t dim) {
    Naive thin = naive_;
    thin.sizes.insert(dim, 1);
    const Dims wide = with(thin.sizes, dim, 1 + below(3));
    go("expand", actual_.unsqueeze(dim).expand(wide),
       Naive::made(wide, [&](const Dims& i) { return thin.at(i); }));
  }

  void join(int64_t dim) {
    const int64_t size = sizes()[dim];
    go("cat", cat({actual_, actual_ + actual_}, dim),
       Naive::made(with(sizes(), dim, 2 * size), [&](const Dims& i) {
         const Dual& element = naive_.at(with(i, dim, i[dim] % size));
         return i[dim] < size ? element : element + element;
       }));
  }

  void multiply_by_own_transpose() {
    const int64_t last = actual_.dim() - 1;
    if (last == 0 || sizes()[last - 1] > 8) return;
    saved_.push_back(actual_);
    go("matmul", actual_.matmul(actual_.transpose(-1, -2)),
       Naive::made(with(sizes(), last, sizes()[last - 1]), [&](const Dims& i) {
         const auto term = [&](int64_t k) {
           return naive_.at(with(i, last, k)) * naive_.at(with(with(i, last - 1, i[last]), last, k));
         };
         Dual total = term(0);
         for (int64_t k = 1; k < sizes()[last]; ++k) total = total + term(k);
         return total;
       }));
  }

  Generator random_;
  Tensor leaf_;
  Tensor actual_;
  Naive naive_;
  std::vector<Dual> inputs_;
  std::vector<Kept> kept_;
  std::vector<Tensor> saved_;
  int64_t cells_ = 0;
  int64_t shared_writes_ = 0;
  std::string history_;
};

TEST(RandomChains, MatchANaiveReferenceInValuesAndGradients) {
  int64_t shared_writes = 0;
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Chain chain(seed);
    for (uint64_t length = 0; length <= seed % 20; ++length) chain.extend();
    chain.check();
    shared_writes += chain.shared_writes();
  }
  EXPECT_GT(shared_writes, 1000);
}

}  // namespace
}  // namespace ramet
