#include <ramet/core/ops.h>
#include <ramet/models/tabm.h>
#include <ramet/nn/activations.h>
#include <ramet/nn/dropout.h>

#include <cmath>

namespace ramet::models {

MemberScale::MemberScale(int64_t members, const std::vector<int64_t>& sections) {
  std::vector<int64_t> section_of;
  for (int64_t section = 0; const int64_t size : sections)
    section_of.insert(section_of.end(), size, section++);
  // Around 1, the members agree on what the shared weights mean, and so learn them sooner than around 0.
  weight = empty({members, std::ssize(sections)}).normal_(1, 0.5).index_select(1, tensor(section_of));
}

Tensor MemberScale::forward(const Tensor& input) const { return input.unsqueeze(1) * weight; }

MemberLinear::MemberLinear(int64_t members, int64_t in_features, int64_t out_features) {
  const double bound = 1 / std::sqrt(in_features);
  weight = empty({members, in_features, out_features}).uniform_(-bound, bound);
  bias = empty({members, out_features}).uniform_(-bound, bound);
}

Tensor MemberLinear::forward(const Tensor& input) const {
  return matmul(input.transpose(0, 1), weight).transpose(0, 1) + bias;
}

void MemberLinear::fields(nn::Visitor& v) {
  v("weight", weight);
  v("bias", bias);
}

TabM::TabM(const TabMOptions& options)
    : embeddings(options.columns, options.d_embedding),
      scale(options.k, embeddings->sections()),
      head(options.k, options.d_block, options.d_out),
      classifies_(options.classifies) {
  for (int64_t block = 0; block < options.n_blocks; ++block) {
    blocks->push_back(nn::Linear(block == 0 ? embeddings->out_features() : options.d_block, options.d_block));
    blocks->push_back(nn::ReLU());
    blocks->push_back(nn::Dropout(options.dropout));
  }
}

Tensor TabM::member_outputs(const Tensor& rows) const { return head(blocks(scale(embeddings(rows)))); }

Tensor TabM::combine(const Tensor& members) const {
  if (!classifies_) return members.mean({1});
  if (members.size(2) == 1) return logsumexp(-softplus(-members), {1}) - logsumexp(-softplus(members), {1});
  return logsumexp(log_softmax(members, 2), {1}) - std::log(members.size(1));
}

void TabM::fields(nn::Visitor& v) {
  v("embeddings", embeddings);
  v("scale", scale);
  v("blocks", blocks);
  v("head", head);
}

}  // namespace ramet::models
