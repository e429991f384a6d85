// Random chains of views and ops against a reference that knows nothing of strides or of backward: each of
// its elements carries its own derivatives by all the inputs.

#include <ramet/core/random.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <valarray>

#include "support/assertions.h"

namespace ramet {
namespace {

struct Dual {
  double value = 0;
  std::valarray<double> slopes = {};
};

Dual operator+(const Dual& a, const Dual& b) { return {a.value + b.value, a.slopes + b.slopes}; }
Dual operator*(const Dual& a, const Dual& b) {
  return {a.value * b.value, a.slopes * b.value + b.slopes * a.value};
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
      naive_.elements.push_back({values[i], std::valarray<double>(values.size())});
      naive_.elements.back().slopes[i] = 1;
    }
    leaf_ = tensor(values, kFloat64).view(naive_.sizes).clone().set_requires_grad();
    actual_ = leaf_;
  }

  void extend() {
    const int64_t dim = below(actual_.dim());
    const bool may_grow = actual_.numel() < 100 && actual_.dim() < 6;
    switch (below(may_grow ? 12 : 9)) {
      case 0: return transpose(dim);
      case 1: return slice(dim);
      case 2: return select(dim);
      case 3: return reshape();
      case 4: return pick(dim);
      case 5: return sum(dim);
      case 6: return multiply_by_own_slice(dim);
      case 7: return tanh();
      case 8: return reverse(dim);
      case 9: return expand(dim);
      case 10: return join(dim);
      default: return multiply_by_own_transpose();
    }
  }

  void check() {
    SCOPED_TRACE(history_);
    std::vector<double> values;
    std::vector<double> weights;
    std::valarray<double> gradient(leaf_.numel());
    for (const Dual& element : naive_.elements) {
      values.push_back(element.value);
      weights.push_back(random_.uniform());
      gradient += element.slopes * weights.back();
    }
    ASSERT_TRUE(testing::close(actual_, tensor(values, kFloat64).view(naive_.sizes), 1e-9));
    actual_.backward(tensor(weights, kFloat64).view(naive_.sizes));
    const std::vector<double> expected(std::begin(gradient), std::end(gradient));
    EXPECT_CLOSE(leaf_.grad(), tensor(expected, kFloat64).view(leaf_.sizes()), 1e-9);
  }

 private:
  int64_t below(int64_t bound) { return static_cast<int64_t>(random_.below(bound)); }
  const Dims& sizes() const { return naive_.sizes; }

  void go(const char* name, const Tensor& actual, Naive naive) {
    actual_ = actual;
    naive_ = std::move(naive);
    history_ += std::string(" ") + name + sizes().str();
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
    go("mul", actual_ * actual_.narrow(dim, 0, 1),
       Naive::made(sizes(), [&](const Dims& i) { return naive_.at(i) * naive_.at(with(i, dim, 0)); }));
  }

  void tanh() {
    go("tanh", actual_.tanh(), Naive::made(sizes(), [&](const Dims& i) {
         const double y = std::tanh(naive_.at(i).value);
         return Dual{y, naive_.at(i).slopes * (1 - y * y)};
       }));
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
  std::string history_;
};

TEST(RandomChains, MatchANaiveReferenceInValuesAndGradients) {
  for (uint64_t seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Chain chain(seed);
    for (uint64_t length = 0; length <= seed % 10; ++length) chain.extend();
    chain.check();
  }
}

}  // namespace
}  // namespace ramet
