#include <ramet/models/tabm.h>
#include <ramet/train/architectures/built_in.h>
#include <ramet/train/architectures/classifier.h>
#include <ramet/train/architectures/table_columns.h>

namespace ramet::train {
namespace {

using namespace value;

ModulePtr build_tabm(const Json& model, ModelBuilder& builder) {
  builder.require_input(model, {"N", "F"});
  const data::DatasetInfo& data = builder.data();
  const auto net = std::make_shared<models::TabM>(
      models::TabMOptions{.columns = table_columns(model, builder.input().size(1)),
                          .d_out = builder.size_or(model, "d_out", head_size(data)),
                          .classifies = data.classes > 0 && data.target_shape.product() == 1,
                          .k = model["k"].integer(),
                          .n_blocks = model["n_blocks"].integer(),
                          .d_block = model["d_block"].integer(),
                          .d_embedding = model["d_embedding"].integer(),
                          .dropout = model["dropout"].number()});
  Tensor x = builder.input();
  for (const auto& [name, part] : net->named_children()) x = builder.follow(model, name, *part, x);
  builder.facts().output_shape = {x.size(0), x.size(2)};
  return net;
}

}  // namespace

Architecture tabm_architecture() {
  const models::TabMOptions usual;
  const ValueTypePtr count = integer({.min = 1, .max = 1 << 10});
  const Options options{
      {"k", count, usual.k, "The members of the ensemble. The time of a step grows with them."},
      {"n_blocks", count, usual.n_blocks, "The layers of the MLP that they share."},
      {"d_block", integer(kSize), usual.d_block, "The width of those layers."},
      {"d_embedding", count, usual.d_embedding,
       "The size of the embedding of a number, and of a column with more categories than this."},
      {"dropout", number(kZeroToOne), usual.dropout, "The rate after each layer."},
      head_size_option("d_out")};
  return {
      .declaration =
          {"tabm", "TabM, an ensemble of MLPs in one network, with an embedding for each column of a table.",
           options},
      .build = build_tabm};
}

}  // namespace ramet::train
