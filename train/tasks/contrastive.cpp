// Embeddings from pairs of texts, with in-batch negatives (Henderson et al., 2017). The loss is
// sentence-transformers' MultipleNegativesRankingLoss.

#include <ramet/core/ops.h>
#include <ramet/io/checksum.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/experiment/gathering_task.h>
#include <ramet/train/run/scores.h>
#include <ramet/train/tasks/encoded_texts.h>
#include <ramet/train/tasks/pair_matches.h>
#include <ramet/train/tasks/tasks.h>

#include <cmath>

namespace ramet::train {
namespace {

/// Whether a sample is nothing but [texts, length], with an anchor and a positive at least.
bool has_texts_apart(const data::DatasetInfo& data) {
  const std::vector<data::Field> texts = text_fields(data);
  return !texts.empty() && texts.size() == data.fields.size() && texts.front().shape.size() == 2 &&
         texts.front().shape[0] >= 2;
}

/// [rows, candidates], in the order of `PairMatches`. `embeddings` are [samples, texts, width], of length 1.
Tensor cosines(const Tensor& embeddings, data::Range rows, data::Range among) {
  const Tensor anchors = embeddings.narrow(0, rows.first, rows.count).select(1, 0);
  const Tensor samples = embeddings.narrow(0, among.first, among.count);
  std::vector<Tensor> columns;
  for (int64_t text = 1; text < embeddings.size(1); ++text)
    columns.push_back(linear(anchors, samples.select(1, text)));
  return cat(columns, 1);
}

/// Of each anchor's best right candidate, from 1. A tie counts against it, or a model that gives all texts
/// one embedding would be perfect.
Tensor ranks(const Tensor& cosines, const Tensor& matches, const Tensor& rivals) {
  const Tensor best = amax(where(matches >= +PairMatches::kRight, cosines, -HUGE_VAL), {1}, /*keepdim=*/true);
  return 1 + logical_and(rivals, logical_not(cosines < best)).sum({1});
}

class Contrastive final : public Task, public GatheringTask {
 public:
  explicit Contrastive(const Json& task)
      : scale_(task["scale"].number()), masks_duplicates_(task["mask_duplicates"].boolean()) {}

  /// The model takes one text at a time.
  std::vector<data::Field> inputs(const data::DatasetInfo& data) const override {
    if (!has_texts_apart(data)) {
      throw InputError(
          "the task contrastive needs text_table data with two or three columns in `text`, and no `target`");
    }
    std::vector<data::Field> fields = text_fields(data);
    for (data::Field& field : fields) {
      field.shape = field.shape.slice(1);
      field.open_dims = {{0, "length"}};
    }
    return fields;
  }

  void setup(const TaskContext& context) override {
    if (!gives_embeddings(context.config["model"]))
      context.config["model"].reject("the task contrastive needs an encoder with no head, such as BERT");
    shape_ = {text_fields(context.data).front().shape[0], context.model.output_shape.back()};
    const Json& batch_size = context.config["train"]["batch_size"];
    if (context.trains && batch_size == 1 && shape_[0] == 2)
      batch_size.reject("a pair's negatives are the other pairs of its batch, so that needs two or more");
  }

  std::vector<Output> outputs() const override { return {{.name = kEmbeddingOutput, .target = ""}}; }

  std::vector<Tensor> predict(nn::Module& model, const data::Batch& inputs) const override {
    return {encode_texts(model, inputs, inputs.at(kInputIds).device())};
  }

  Dims feature_shape() const override { return shape_; }
  int64_t keys_of_sample() const override { return shape_[0]; }

  Tensor features(const TaskParts& parts, const data::Batch& micro_batch) const override {
    const Tensor embeddings =
        encode_texts(parts.model, micro_batch, parts.options.device()).to(parts.options.dtype());
    return embeddings / clamp(vector_norm(embeddings, {2}, /*keepdim=*/true), 1e-12);
  }

  /// Texts are the same if their tokens are, since the model could not tell them apart.
  std::vector<uint64_t> keys(const data::Batch& micro_batch) const override {
    std::vector<uint64_t> hashes(micro_batch.size() * shape_[0]);
    const Tensor& padded = micro_batch.at(kInputIds);
    if (padded.is_meta()) return hashes;
    const std::vector<int64_t> ids = padded.to_vector<int64_t>();
    const std::vector<int64_t> lengths = micro_batch.at(kAttentionMask).sum({2}).to_vector<int64_t>();
    for (size_t text = 0; text < hashes.size(); ++text)
      hashes[text] = io::hash(std::as_bytes(std::span(ids).subspan(text * padded.size(2), lengths[text])));
    return hashes;
  }

  Scorer scorer(const TaskParts& parts, const Gathered& gathered) const override {
    return [this, training = parts.training, embeddings = gathered.features,
            matches = PairMatches(gathered.keys, shape_[0])](data::Range rows, data::Range batch) {
      TaskResult result = score_in_batch(embeddings, matches, rows, batch);
      if (!training) add_retrieval(embeddings, matches, rows, result.means);
      return result;
    };
  }

  TaskResult forward(const TaskParts& parts, const data::Batch& batch) const override {
    return scorer(parts, {features(parts, batch), keys(batch)})({0, batch.size()}, {0, batch.size()});
  }

 private:
  static Mean mean_of(const char* name, const Tensor& values) {
    return {name, values.to(kFloat64).sum(), full({}, values.numel(), {kFloat64, values.device()}),
            Direction::HigherIsBetter};
  }

  TaskResult score_in_batch(const Tensor& embeddings, const PairMatches& pairs, data::Range rows,
                            data::Range batch) const {
    const Device device = embeddings.device();
    if (rows.count == 0) {
      return {.loss_sum = zeros({}, embeddings.options()),
              .means = {mean_of("in_batch_accuracy", zeros({0}, device))}};
    }
    const Tensor matches = pairs(rows, batch).to(device);
    const Tensor is_wrong = matches <= +PairMatches::kWrongAgain;
    const Tensor scores = cosines(embeddings, rows, batch);
    Tensor logits = scale_ * scores;
    if (masks_duplicates_)
      logits = where(logical_or(is_wrong, matches == +PairMatches::kOwnPositive), logits, -HUGE_VAL);
    const int64_t first = rows.first - batch.first;
    return {.loss_sum = cross_entropy(logits, arange(first, first + rows.count, device),
                                      {.reduction = Reduction::Sum}),
            .means = {mean_of("in_batch_accuracy", ranks(scores.detach(), matches, is_wrong) == 1)}};
  }

  /// Among all candidates of the validation data, so that these do not depend on the batch size.
  static void add_retrieval(const Tensor& embeddings, const PairMatches& pairs, data::Range rows,
                            std::vector<Mean>& means) {
    const data::Range all{0, embeddings.size(0)};
    const Tensor matches = pairs(rows, all).to(embeddings.device());
    const Tensor rank =
        ranks(cosines(embeddings, rows, all), matches, matches == +PairMatches::kWrong).to(kFloat64);
    means.push_back(mean_of(kAccuracy, rank == 1));
    means.push_back(mean_of("mrr", reciprocal(rank)));
  }

  double scale_;
  bool masks_duplicates_;
  Dims shape_;  // [texts, width]
};

}  // namespace

void add_contrastive_task(TaskRegistry& tasks) {
  tasks.add(
      {.name = "contrastive",
       .help = "A sentence model learns to embed each anchor nearer to its positive than to the other "
               "candidates of the whole batch. See [Embeddings](embeddings.md).",
       .options = {{.name = "scale",
                    .type = value::number(kAboveZero),
                    .default_value = 20,
                    .help = "Turns a cosine into a logit: one over the temperature.",
                    .on_resume = OnResume::Warn},
                   {.name = "mask_duplicates",
                    .type = value::boolean(),
                    .default_value = true,
                    .help =
                        "A candidate is no negative if it has the anchor's own text, or that of one of its "
                        "positives.",
                    .on_resume = OnResume::Warn}},
       .traits = TaskTraits{.is_default_for_data =
                                [](const Json& /*section*/, const data::DatasetInfo& data) {
                                  return has_texts_apart(data);
                                }}},
      [](const Json& task) { return std::make_unique<Contrastive>(task); });
}

}  // namespace ramet::train
