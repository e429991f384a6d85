// The whole CLI, for a model with two inputs and two outputs. From the measures of a flat and the words of
// its listing, it predicts the district and the rent:
//   listings train listings.json
//   listings export runs/listings --format onnx -o listings.onnx

#include <ramet/extend.h>

using namespace ramet;
using train::Json;

namespace {

constexpr int64_t kMeasures = 3;
constexpr int64_t kMostWords = 8;
constexpr int64_t kVocabulary = 30;
constexpr int64_t kDistricts = 3;
// The model learns the rent in these units.
constexpr double kUsualRent = 900;
constexpr double kSpreadOfRent = 300;

/// Made-up listings. Each district has words of its own, and 0 pads them.
class Listings final : public data::Dataset {
 public:
  Listings(int64_t count, DType dtype) : count_(count), dtype_(dtype) {}

  int64_t size() const override { return count_; }
  std::string fingerprint() const override { return std::to_string(count_); }

  data::DatasetInfo info() const override {
    using enum data::Field::Role;
    return {.fields = {{"measures", dtype_, {kMeasures}},
                       {"words", kInt64, {kMostWords}, Input, {{0, "length"}}},
                       {"district", kInt64, {}, Target},
                       {"rent", dtype_, {1}, Target}}};
  }

  data::Batch get_batch(const data::BatchRequest& request) const override {
    std::vector<double> measures;
    std::vector<int64_t> words;
    std::vector<int64_t> districts;
    std::vector<double> rents;
    for (const int64_t index : request.indices) {
      Generator random(index);
      const int64_t district = districts.emplace_back(random.below(kDistricts));
      for (int64_t i = 0; i < kMeasures; ++i) measures.push_back(2 * random.uniform() - 1);
      rents.push_back(measures.back() + 0.5 * static_cast<double>(district - 1));
      const auto length = static_cast<int64_t>(3 + random.below(kMostWords - 2));
      for (int64_t i = 0; i < kMostWords; ++i)
        words.push_back(i < length ? 1 + district + kDistricts * static_cast<int64_t>(random.below(9)) : 0);
    }
    const int64_t samples = std::ssize(districts);
    const TensorOptions real(dtype_, kCPU);
    return data::Batch(NamedTensors{{"measures", tensor(measures, real).view({samples, kMeasures})},
                                    {"words", tensor(words, kCPU).view({samples, kMostWords})},
                                    {"district", tensor(districts, kCPU)},
                                    {"rent", tensor(rents, real).view({samples, 1})}});
  }

 private:
  int64_t count_;
  DType dtype_;
};

struct Appraiser final : nn::Cloneable<Appraiser> {
  nn::Child<nn::Linear> measures;
  nn::Child<nn::Embedding> words;
  nn::Child<nn::Linear> district;
  nn::Child<nn::Linear> rent;

  Appraiser(int64_t inputs, int64_t width)
      : measures(inputs, width), words(kVocabulary, width), district(width, kDistricts), rent(width, 1) {}

  void fields(nn::Visitor& v) override {
    v("measures", measures);
    v("words", words);
    v("district", district);
    v("rent", rent);
  }

  std::vector<Tensor> forward(const Tensor& numbers, const Tensor& ids) const {
    const Tensor is_word = (ids != 0).unsqueeze(-1).to(numbers.dtype());
    const Tensor hidden = gelu(measures(numbers) + (words(ids) * is_word).sum({1}) / is_word.sum({1}));
    return {district(hidden), rent(hidden)};
  }
};

class Appraisal final : public train::Task {
 public:
  std::vector<train::Output> outputs() const override {
    return {{.name = "district",
             .kind = train::Output::Kind::Classes,
             .target = "district",
             .class_names = {"centre", "harbour", "hills"}},
            {.name = "rent", .target = "rent", .mean = kUsualRent, .std = kSpreadOfRent}};
  }

  std::vector<Tensor> predict(nn::Module& model, const data::Batch& batch) const override {
    return dynamic_cast<Appraiser&>(model).forward(batch.at("measures"), batch.at("words"));
  }

  train::TaskResult forward(const train::TaskParts& parts, const data::Batch& batch) const override {
    const std::vector<Tensor> results = predict(parts.model, batch);
    return {cross_entropy(results[0], batch.at("district"), {.reduction = Reduction::Sum}) +
                mse_loss(results[1], batch.at("rent"), Reduction::Sum),
            results};
  }
};

}  // namespace

int main(int argc, char** argv) {
  using namespace train;

  data_types().add({"listings",
                    "Made-up flats, of which a fifth are held out.",
                    {{"count", value::integer({.min = 2}), 2000, "How many."},
                     {"shuffle", value::boolean(), true, "Takes them in a new order each epoch."}}},
                   [](const Json& section, const DataContext& context) {
                     return data::hold_out(
                         std::make_shared<Listings>(section["count"].integer(), context.dtype), 0.2,
                         context.seed);
                   });
  model_types().add({"appraiser",
                     "Reads the measures and the words.",
                     {{"width", value::integer(kAtLeastOne), 32, "Its hidden features."}}},
                    [](const Json& model) {
                      return ModelRecipe{.build = [width = model["width"].integer()](ModelBuilder& builder) {
                        return std::make_shared<Appraiser>(builder.input("measures").size(1), width);
                      }};
                    });
  task_types().add({"appraisal", "Predicts the district and the rent."},
                   [](const Json& /*options*/) { return std::make_unique<Appraisal>(); });
  return cli::run(argc, argv);
}
