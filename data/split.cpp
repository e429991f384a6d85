#include <ramet/core/check.h>
#include <ramet/core/random.h>
#include <ramet/data/subset.h>
#include <ramet/io/checksum.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ramet::data {

namespace {

void check_indices(std::span<const int64_t> indices, int64_t size) {
  for (const int64_t index : indices) {
    RAMET_CHECK(index >= 0 && index < size, "subset: there is no sample {}; the valid range is 0 to {}",
                index, size - 1);
  }
}

class Subset : public Dataset {
 public:
  Subset(DatasetPtr whole, std::vector<int64_t> indices)
      : whole_(std::move(whole)), indices_(std::move(indices)) {
    check_indices(indices_, whole_->size());
  }

  int64_t size() const override { return std::ssize(indices_); }
  DatasetInfo info() const override { return whole_->info(); }
  void check(const Limits& limits) const override { whole_->check(limits); }

  Batch get_batch(const BatchRequest& request) const override {
    return pass_on(&Dataset::get_batch, request);
  }
  std::optional<ByteBatch> get_byte_batch(const BatchRequest& request) const override {
    return pass_on(&Dataset::get_byte_batch, request);
  }

  std::string fingerprint() const override {
    io::Checksum checksum;
    checksum.update(whole_->fingerprint());
    checksum.update({reinterpret_cast<const char*>(indices_.data()), indices_.size() * sizeof(int64_t)});
    return checksum.str();
  }

  std::vector<uint64_t> sample_keys(std::span<const int64_t> indices) const override {
    return whole_->sample_keys(in_whole(indices));
  }

  const DatasetPtr& whole() const { return whole_; }
  const std::vector<int64_t>& indices() const { return indices_; }

  std::vector<int64_t> in_whole(std::span<const int64_t> indices) const {
    check_indices(indices, size());
    std::vector<int64_t> mapped(indices.size());
    std::ranges::transform(indices, mapped.begin(), [&](int64_t index) { return indices_[index]; });
    return mapped;
  }

 private:
  template <class Result>
  Result pass_on(Result (Dataset::*get)(const BatchRequest&) const, BatchRequest request) const {
    const std::vector<int64_t> indices = in_whole(request.indices);
    request.indices = indices;
    return (*whole_.*get)(request);
  }

  DatasetPtr whole_;
  std::vector<int64_t> indices_;
};

std::vector<int64_t> all_indices(int64_t size) {
  std::vector<int64_t> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

class Grouped final : public Subset {
 public:
  Grouped(const DatasetPtr& whole, std::vector<uint64_t> groups)
      : Subset(whole, all_indices(whole->size())), groups_(std::move(groups)) {
    RAMET_CHECK(std::ssize(groups_) == whole->size(), "there are {} groups for {} samples", groups_.size(),
                whole->size());
  }

  std::string fingerprint() const override { return whole()->fingerprint(); }
  const std::vector<uint64_t>& groups() const { return groups_; }

 private:
  std::vector<uint64_t> groups_;
};

}  // namespace

DatasetPtr subset(DatasetPtr dataset, std::vector<int64_t> indices) {
  RAMET_CHECK(dataset != nullptr, "subset: the dataset is null");
  return std::make_shared<Subset>(std::move(dataset), std::move(indices));
}

SplitIndices hold_out_indices(int64_t size, double fraction, uint64_t seed) {
  if (!(fraction > 0 && fraction < 1)) {
    fail<InputError>("the fraction to hold out must lie between 0 and 1, not {}", fraction);
  }
  if (size < 2)
    fail<InputError>("holding out a fraction takes at least 2 samples, but the data has {}", size);
  const int64_t held = std::clamp<int64_t>(std::llround(fraction * static_cast<double>(size)), 1, size - 1);

  // Taking each sample with the chance "still wanted / still to come" makes every choice equally likely.
  Generator generator(derive_key(seed, "hold_out"));
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  for (int64_t i = 0; i < size; ++i) {
    const bool taken = generator.below(size - i) < held - validation.size();
    (taken ? validation : train).push_back(i);
  }
  return {std::move(train), std::move(validation)};
}

Split hold_out(const DatasetPtr& dataset, double fraction, uint64_t seed) {
  RAMET_CHECK(dataset != nullptr, "hold_out: the dataset is null");
  auto [train, validation] = hold_out_indices(dataset->size(), fraction, seed);
  return {subset(dataset, std::move(train)), subset(dataset, std::move(validation))};
}

DatasetPtr whole_of(const Split& split) {
  const auto* train = dynamic_cast<const Subset*>(split.train.get());
  const auto* validation = dynamic_cast<const Subset*>(split.validation.get());
  const bool complementary = train != nullptr && validation != nullptr &&
                             train->whole() == validation->whole() &&
                             train->size() + validation->size() == train->whole()->size();
  return complementary ? train->whole() : nullptr;
}

std::pair<const Dataset*, int64_t> place_in_whole(const Dataset& dataset, int64_t index) {
  const auto* part = dynamic_cast<const Subset*>(&dataset);
  if (part == nullptr) return {&dataset, index};
  return place_in_whole(*part->whole(), part->in_whole({&index, 1}).front());
}

DatasetPtr origin_of(const DatasetPtr& dataset) {
  const auto* part = dynamic_cast<const Subset*>(dataset.get());
  return part != nullptr ? origin_of(part->whole()) : dataset;
}

Split split_by(const DatasetPtr& whole, const std::vector<bool>& held_out) {
  SplitIndices sides;
  for (int64_t i = 0; i < std::ssize(held_out); ++i)
    (held_out[i] ? sides.validation : sides.train).push_back(i);
  return {subset(whole, std::move(sides.train)), subset(whole, std::move(sides.validation))};
}

Split split_by(const DatasetPtr& whole, const SplitIndices& sides) {
  if (std::ssize(sides.train) + std::ssize(sides.validation) == whole->size())
    return {subset(whole, sides.train), sides.validation.empty() ? nullptr : subset(whole, sides.validation)};
  std::vector<int64_t> used;
  std::ranges::merge(sides.train, sides.validation, std::back_inserter(used));
  std::vector<bool> held_out;
  held_out.reserve(used.size());
  for (const int64_t index : used) held_out.push_back(std::ranges::binary_search(sides.validation, index));
  return split_by(subset(whole, std::move(used)), held_out);
}

std::vector<bool> held_out_marks(const Split& split) {
  const DatasetPtr whole = whole_of(split);
  if (!whole) return {};
  std::vector<bool> marks(whole->size());
  for (const int64_t index : static_cast<const Subset&>(*split.validation).indices()) marks[index] = true;
  return marks;
}

DatasetPtr with_groups(const DatasetPtr& dataset, std::vector<uint64_t> groups) {
  return std::make_shared<Grouped>(dataset, std::move(groups));
}

std::vector<uint64_t> groups_of(const DatasetPtr& dataset) {
  if (const auto* grouped = dynamic_cast<const Grouped*>(dataset.get())) return grouped->groups();
  const auto* part = dynamic_cast<const Subset*>(dataset.get());
  const std::vector<uint64_t> all = part != nullptr ? groups_of(part->whole()) : std::vector<uint64_t>();
  std::vector<uint64_t> groups;
  if (all.empty()) return groups;
  for (const int64_t index : part->indices()) groups.push_back(all[index]);
  return groups;
}

}  // namespace ramet::data
