#include <fmt/ranges.h>
#include <ramet/core/check.h>
#include <ramet/core/ops/factories.h>
#include <ramet/data/checks.h>
#include <ramet/data/text/token_limits.h>
#include <ramet/data/texts/text_dataset.h>
#include <ramet/io/checksum.h>

#include <algorithm>
#include <set>

namespace ramet::data {
namespace {

class TextRowsDataset final : public Dataset {
 public:
  TextRowsDataset(TextRows rows, std::optional<TextTargets> targets, const TextBatchOptions& options)
      : rows_(std::move(rows)),
        targets_(std::move(targets)),
        pad_id_(options.pad_id),
        info_(text_layout(rows_.sequences, rows_.has_types, targets_ ? &targets_->encoding : nullptr,
                          options)) {}

  int64_t size() const override { return std::ssize(rows_.offsets); }
  DatasetInfo info() const override { return info_; }

  Batch get_batch(const BatchRequest& request) const override {
    std::vector<TextRows::Tokens> sequences;
    int64_t length = 1;
    for (const int64_t row : request.indices) {
      for (int64_t i = 0; i < rows_.sequences; ++i)
        length = std::max(length, std::ssize(sequences.emplace_back(rows_.tokens(checked(row), i))));
    }
    NamedTensors tensors;
    const auto add = [&](int64_t padding, const auto& value_of) {
      const Field& field = info_.fields[tensors.size()];
      Dims shape = field.shape;
      shape.back() = length;
      shape.insert(0, std::ssize(request.indices));
      const Tensor tensor = empty(shape, {kInt64, kCPU});
      for (auto* next = tensor.data_ptr<int64_t>(); const TextRows::Tokens tokens : sequences)
        next = std::fill_n(std::ranges::transform(tokens, next, value_of).out, length - std::ssize(tokens),
                           padding);
      tensors.push_back({field.name, tensor});
    };
    add(pad_id_, [](FramedText::Token token) -> int64_t { return token.id; });
    add(0, [](FramedText::Token) -> int64_t { return 1; });
    if (rows_.has_types) add(0, [](FramedText::Token token) -> int64_t { return token.type; });
    if (targets_) tensors.push_back({"targets", targets_of(*targets_, request.indices)});
    return Batch(std::move(tensors));
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    const auto add = [&](const auto& values) {
      checksum.update({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])});
    };
    checksum.update(rows_.stored.checksum);
    add(rows_.offsets);
    if (!targets_) return checksum.str();
    checksum.update(fmt::format("{}", targets_->sets));
    add(targets_->set_of_row);
    add(targets_->values);
    return checksum.str();
  }

  void check(const Limits& limits) const override {
    require_room_for_tokens(info_.vocab_size, {.vocab_size = limits.vocab_size});
    if (!targets_) return;
    if (info_.classes > 0) check_class_count("the target", info_.classes, limits);
    const auto outside = std::ranges::find_if_not(targets_->values, is_probability);
    if (limits.probability_targets && outside != targets_->values.end())
      fail<InputError>("the loss takes targets from 0 to 1, and one is {}", *outside);
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    std::vector<uint64_t> keys(indices.size());
    std::ranges::transform(indices, keys.begin(), [&](int64_t row) {
      const uint64_t text = rows_.hash(checked(row));
      const std::string target = targets_ ? target_text(*targets_, row) : "";
      return sample_key(std::as_bytes(std::span(&text, 1)), std::as_bytes(std::span(target)));
    });
    return keys;
  }

 private:
  int64_t checked(int64_t row) const {
    RAMET_CHECK(row >= 0 && row < size(), "there is no sample {}; the valid range is 0 to {}", row,
                size() - 1);
    return row;
  }

  Tensor targets_of(const TextTargets& targets, std::span<const int64_t> rows) const {
    const Field& field = info_.fields.back();
    Dims shape = field.shape;
    shape.insert(0, std::ssize(rows));
    const Tensor values = zeros(shape, {kFloat64, kCPU});
    for (auto* next = values.data_ptr<double>(); const int64_t row : rows) {
      if (const std::optional<Quantity>& quantity = targets.encoding.quantity) {
        *next = (targets.values[row] - quantity->mean) / quantity->std;
      } else if (targets.encoding.multi_label == true) {
        for (const int32_t label : targets.sets[targets.set_of_row[row]]) next[label] = 1;
      } else {
        *next = targets.sets[targets.set_of_row[row]].front();
      }
      next += field.shape.product();
    }
    return values.to(field.dtype);
  }

  /// It does not depend on how the classes are numbered.
  static std::string target_text(const TextTargets& targets, int64_t row) {
    if (targets.encoding.quantity) return fmt::to_string(targets.values[row]);
    std::set<std::string_view> names;
    for (const int32_t label : targets.sets[targets.set_of_row[row]])
      names.insert(targets.encoding.classes[label]);
    return fmt::to_string(fmt::join(names, "\n"));
  }

  TextRows rows_;
  std::optional<TextTargets> targets_;
  int64_t pad_id_;
  DatasetInfo info_;
};

}  // namespace

DatasetInfo text_layout(int64_t sequences, bool has_types, const TextTargetEncoding* encoding,
                        const TextBatchOptions& options) {
  DatasetInfo info{.input_dtype = kInt64, .vocab_size = options.vocab_size};
  const Dims shape = sequences > 1 ? Dims{sequences, options.longest} : Dims{options.longest};
  for (const char* name : {"input_ids", "attention_mask", "token_type_ids"})
    info.fields.push_back({name, kInt64, shape, Field::Role::Input, {{std::ssize(shape) - 1, "length"}}});
  if (!has_types) info.fields.pop_back();
  if (encoding == nullptr) return info;
  const bool multi_label = encoding->multi_label == true;
  info.classes = multi_label ? 2 : std::ssize(encoding->classes);
  info.target_dtype = encoding->quantity ? options.dtype : kInt64;
  info.target_shape = encoding->quantity ? Dims{1}
                      : multi_label      ? Dims{std::ssize(encoding->classes)}
                                         : Dims();
  info.fields.push_back({"targets", info.target_dtype, info.target_shape, Field::Role::Target});
  return info;
}

DatasetPtr text_rows_dataset(TextRows rows, std::optional<TextTargets> targets,
                             const TextBatchOptions& options) {
  return std::make_shared<TextRowsDataset>(std::move(rows), std::move(targets), options);
}

SampleHashes strata_of(const TextTargets& targets) {
  if (targets.encoding.quantity) return strata_of_numbers(targets.values);
  // The sets are numbered as they come, which the order of the rows would change.
  SampleHashes strata(targets.set_of_row.size());
  std::ranges::transform(targets.set_of_row, strata.begin(),
                         [&](int32_t set) { return io::hash(std::as_bytes(std::span(targets.sets[set]))); });
  return strata;
}

}  // namespace ramet::data
