// Writes random subscripts with what they read and write, for tests/python/test_indexing.py. Some are wrong
// on purpose.

#include <fmt/format.h>
#include <ramet/core/ops.h>
#include <ramet/core/random.h>
#include <ramet/io/safetensors.h>

#include <utility>

namespace ramet {
namespace {

class SubscriptCase {
 public:
  SubscriptCase(int number, io::Safetensors& file) : number_(number), file_(file), random_(number) {
    manual_seed(number);
    Dims sizes;
    for (int64_t rank = below(20) == 0 ? 0 : 1 + below(4); rank > 0; --rank)
      sizes.push_back(below(30) == 0 ? 0 : 1 + below(4));
    x_ = keep("x", randn(sizes, kFloat64));
    shared_ = below(2) == 0 ? Dims{1 + below(3)} : Dims{1 + below(2), 1 + below(3)};
    const int64_t named = below(x_.dim() + 1);
    int64_t unnamed = x_.dim() - named;
    for (int64_t end = named; dim_ < end || below(4) == 0;) {
      if (unnamed >= 0 && below(5) == 0) {
        add(indexing::Ellipsis, "...", unnamed);
        end += std::exchange(unnamed, -1);
      } else {
        add_one(end - dim_);
      }
    }
  }

  void record() {
    std::string& text = file_.metadata[std::to_string(number_)] = "(" + python_ + ")";
    Tensor result;
    const Tensor x = x_.detach().set_requires_grad();
    try {
      result = x.index(indices_);
    } catch (const Error& error) {
      text += fmt::format("\n{}", error.what());
      return;
    }
    keep("read", result).backward(keep("read.seed", randn_like(result)));
    keep("read.x.grad", x.grad());
    keep("read.plain", laid_out_anew(x_).index(indices_));

    Dims sizes = result.sizes().slice(below(result.dim() + 1));
    for (int64_t& size : sizes) size = below(4) == 0 ? 1 : size;
    const Tensor values = keep("values", randn(sizes, kFloat64));
    record_write("put", values, /*accumulate=*/false);
    record_write("add", values, /*accumulate=*/true);
    keep("number", laid_out_anew(x_).index_put_(indices_, 0.5));
  }

 private:
  int64_t below(int64_t bound) { return static_cast<int64_t>(random_.below(bound)); }

  Tensor keep(const std::string& role, const Tensor& tensor) {
    file_.tensors.push_back({fmt::format("{}/{}", number_, role), tensor.detach().clone()});
    return tensor;
  }

  /// A copy with two dimensions swapped in memory, and gaps.
  Tensor laid_out_anew(const Tensor& x) {
    const int64_t dim = below(std::max<int64_t>(x.dim(), 1));
    return stack({x.transpose(0, dim), x.transpose(0, dim)}, -1).select(-1, 1).transpose(0, dim);
  }

  void add(const indexing::TensorIndex& index, const std::string& python, int64_t dims) {
    indices_.push_back(index);
    python_ += python + ", ";
    dim_ += dims;
  }

  void add_tensor(const Tensor& tensor, int64_t dims) {
    const std::string name = fmt::format("i{}", indices_.size());
    add(keep(name, tensor), name, dims);
  }

  /// It stands for at most `room` dimensions.
  void add_one(int64_t room) {
    const int64_t kind = below(room > 0 ? 16 : 3);
    const bool flag = below(4) != 0;
    if (kind == 0) return add(indexing::None, "None", 0);
    if (kind == 1) return add(flag, flag ? "True" : "False", 0);
    if (kind == 2) return add_tensor(full({}, flag, kBool), 0);
    const int64_t size = x_.size(dim_);
    const int64_t limit = std::max<int64_t>(size, 1) + (below(25) == 0 ? 1 : 0);
    const int64_t position = below(2 * limit) - limit;
    if (kind <= 4) return add(position, std::to_string(position), 1);
    if (kind == 5) return add_tensor(full({}, position, kInt64), 1);
    if (kind == 6) return add(indexing::Slice(), "slice(None)", 1);
    if (kind <= 8) {
      const int64_t stop = below(size + 4) - 1;
      const int64_t step = 1 + below(2);
      return add(indexing::Slice(position, stop, step),
                 fmt::format("slice({}, {}, {})", position, stop, step), 1);
    }
    if (kind <= 10) {
      const int64_t dims = 1 + below(room);
      return add_tensor(rand(x_.sizes().slice(dim_, dim_ + dims)) < 0.6, dims);
    }
    Dims sizes = shared_.slice(below(std::ssize(shared_)));
    for (int64_t& length : sizes) length = below(3) == 0 ? 1 : length;
    add_tensor(randint(-limit, limit, sizes).to(flag ? kInt64 : kInt32), 1);
  }

  void record_write(const std::string& role, const Tensor& given, bool accumulate) {
    keep(role + ".plain", laid_out_anew(x_).index_put_(indices_, given, accumulate));
    const Tensor x = x_.detach().set_requires_grad();
    const Tensor values = given.detach().set_requires_grad();
    const Tensor y = keep(role, laid_out_anew(x).index_put_(indices_, values, accumulate));
    y.backward(keep(role + ".seed", randn_like(y)));
    keep(role + ".x.grad", x.grad());
    keep(role + ".values.grad", values.grad());
  }

  int number_;
  io::Safetensors& file_;
  Generator random_;
  Tensor x_;
  Dims shared_;  // What the tensors of indices broadcast to.
  std::vector<indexing::TensorIndex> indices_;
  std::string python_;
  int64_t dim_ = 0;
};

}  // namespace
}  // namespace ramet

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ramet::io::Safetensors file;
  for (int number = 0; number < 1500; ++number) ramet::SubscriptCase(number, file).record();
  ramet::io::write_safetensors(argv[1], file.tensors, file.metadata);
  return 0;
}
