#include <ramet/core/ops.h>
#include <ramet/models/batch_generation.h>
#include <ramet/models/head.h>
#include <ramet/models/joined_samples.h>

namespace ramet::models {
namespace {

/// More would take memory and gain no speed. A longer prompt has a pass to itself.
constexpr int64_t kMostTokensInPass = 1024;

/// A request that has started.
class Sequence {
 public:
  Sequence(const GenerationRequest& request, int64_t max_positions)
      : request_(&request),
        context_(std::min(request.options.context.value_or(max_positions), max_positions)),
        tokens_(request.prompt),
        sampler_(request.options.sampling) {}

  bool has_ended() const { return has_ended_; }

  /// The tokens that its cache lacks. Once the context slides, those are all that it sees.
  std::span<const int64_t> unread() const {
    const int64_t length = std::ssize(tokens_);
    return std::span(tokens_).last(length > context_ ? context_ : length - cached_);
  }

  ContinuedSamples::Sample start_pass() {
    if (std::ssize(tokens_) > context_) std::ranges::for_each(cache_, &nn::KeyValueCache::clear);
    return {&cache_, std::ssize(unread()), expected_length(std::ssize(tokens_), request_->options, context_)};
  }

  void end_pass(const Tensor& logits) {
    cached_ = std::ssize(tokens_);
    tokens_.push_back(
        sampler_.draw(logits.slice(0, 0, request_->options.vocab_size.value_or(logits.size(0)))));
    has_ended_ = !request_->take(tokens_.back());
  }

 private:
  const GenerationRequest* request_;
  int64_t context_;
  std::vector<int64_t> tokens_;
  Sampler sampler_;
  LanguageModel::Cache cache_;
  int64_t cached_ = 0;
  bool has_ended_ = false;
};

/// Draws a token for as many of the first `sequences` as fit in one pass, and returns their number.
size_t run_pass(const nn::Module& model, std::span<Sequence> sequences, Device device) {
  std::vector<ContinuedSamples::Sample> samples;
  std::vector<int64_t> ids;
  std::vector<int64_t> last_rows;
  for (Sequence& sequence : sequences) {
    const std::span<const int64_t> unread = sequence.unread();
    if (!ids.empty() && std::ssize(ids) + std::ssize(unread) > kMostTokensInPass) break;
    samples.push_back(sequence.start_pass());
    ids.insert(ids.end(), unread.begin(), unread.end());
    last_rows.push_back(std::ssize(ids) - 1);
  }
  const Tensor logits = [&] {
    const NoGradGuard no_grad;
    const ContinuedSamples continued(std::move(samples), device);
    const auto [features, head] =
        forward_to_head(model, tensor(ids, device).unsqueeze(0)).value_or(LanguageModel::HeadInput{});
    return head->forward(features[0].index_select(0, tensor(last_rows, device))).cpu();
  }();
  for (int64_t i = 0; i < std::ssize(last_rows); ++i) sequences[i].end_pass(logits[i]);
  return last_rows.size();
}

}  // namespace

void generate_in_batches(nn::Module& model, std::span<const GenerationRequest> requests, int64_t batch_size) {
  if (batch_size < 1) throw Error("generate_in_batches: batch_size must be positive");
  if (!takes_joined_samples(model)) {
    for (const GenerationRequest& request : requests) {
      Generation generation(model, request.prompt, request.options);
      for (bool goes_on = true; goes_on;) goes_on = request.take(generation.next_token());
    }
    return;
  }

  const nn::EvalGuard eval_mode(model);
  const Device device = model.parameters().front().device();
  const int64_t max_positions = dynamic_cast<const LanguageModel&>(model).max_positions();
  std::vector<Sequence> running;
  for (auto next = requests.begin(); next != requests.end() || !running.empty();) {
    for (; next != requests.end() && std::ssize(running) < batch_size; ++next) {
      check_generation(next->prompt, next->options);
      running.emplace_back(*next, max_positions);
    }
    for (std::span rest(running); !rest.empty();) rest = rest.subspan(run_pass(model, rest, device));
    std::erase_if(running, std::mem_fn(&Sequence::has_ended));
  }
}

}  // namespace ramet::models
