#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/core/random.h>
#include <ramet/data/text/passages.h>
#include <ramet/data/text/token_limits.h>

namespace ramet::data {

namespace {

class TextDataset final : public Dataset {
 public:
  TextDataset(Corpus corpus, const TextOptions& options)
      : corpus_(std::move(corpus)), context_(options.context), shift_windows_(options.shift_windows) {}

  int64_t size() const override { return (corpus_.size() - 1) / context_; }

  DatasetInfo info() const override {
    return {.input_shape = {context_},
            .input_dtype = kInt64,
            .target_shape = {context_},
            .classes = corpus_.vocab_size(),
            .vocab_size = corpus_.vocab_size()};
  }

  Batch get_batch(const BatchRequest& request) const override {
    const int64_t count = std::ssize(request.indices);
    Tensor inputs = empty({count, context_}, {kInt64, kCPU});
    Tensor targets = empty({count, context_}, {kInt64, kCPU});
    for (int64_t i = 0; i < count; ++i) {
      const int64_t window = request.indices[i];
      RAMET_CHECK(window >= 0 && window < size(), "there is no window {}; the valid range is 0 to {}", window,
                  size() - 1);
      int64_t start = window * context_;
      if (shift_windows_ && request.random_key) {
        const int64_t room = std::min(context_, corpus_.size() - context_ - start);
        start += Generator(derive_key(*request.random_key, window)).below(room);
      }
      corpus_.copy({start, context_}, inputs.data_ptr<int64_t>() + i * context_);
      corpus_.copy({start + 1, context_}, targets.data_ptr<int64_t>() + i * context_);
    }
    return {inputs, targets};
  }

  std::string fingerprint() const override { return corpus_.fingerprint(); }

  void check(const Limits& limits) const override { require_room_for_tokens(corpus_.vocab_size(), limits); }

  const Corpus& corpus() const { return corpus_; }

 private:
  Corpus corpus_;
  int64_t context_;
  bool shift_windows_;
};

}  // namespace

DatasetPtr text_dataset(const Corpus& corpus, const TextOptions& options) {
  RAMET_CHECK(options.context > 0, "text_dataset: context must be at least 1, not {}", options.context);
  if (corpus.size() <= options.context) {
    fail<InputError>("the text has {} tokens, and a context of {} takes more than that", corpus.size(),
                     options.context);
  }
  return std::make_shared<TextDataset>(corpus, options);
}

const Corpus* corpus_of(const DatasetPtr& dataset) {
  const auto* text = dynamic_cast<const TextDataset*>(dataset.get());
  return text == nullptr ? nullptr : &text->corpus();
}

}  // namespace ramet::data
