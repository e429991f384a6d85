#include <gmock/gmock.h>
#include <ramet/data/completions.h>
#include <ramet/train/run/checkpoint.h>
#include <support/assertions.h>
#include <support/temp_folder.h>

namespace ramet::train {
namespace {

using ::testing::ElementsAre;

/// To Perl, its pattern takes digits two at a time, and to Oniguruma all at once.
constexpr const char* kTokenizer = R"({
"model": {"type": "BPE", "vocab": {"1": 0, "11": 1, "111": 2, "<s>": 3}, "merges": ["1 1", "11 1"]},
"added_tokens": [{"id": 3, "content": "<s>"}],
"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
  {"type": "Split", "pattern": {"Regex": "\\p{N}{1,2}+"}, "behavior": "Isolated"},
  {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]},
"post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}],
  "special_tokens": {"s": {"ids": [3]}}}})";

Preprocessing saved_and_read(const Preprocessing& preprocessing) {
  const testing::TempFolder folder;
  write_checkpoint(folder / "step", {.config = Json::Object(), .preprocessing = preprocessing});
  return read_checkpoint(folder / "step").preprocessing;
}

std::vector<int32_t> sample_ids(const Preprocessing& preprocessing) {
  const testing::TempFolder folder;
  const auto file = folder.write("a.jsonl", R"({"prompt": "<s>", "completion": "111"})");
  return data::read_completions(file, *saved_and_read(preprocessing).tokenizer()).samples.front().ids;
}

TEST(TokenizerRevision, ARunKeepsTheIdsThatItBeganWith) {
  Preprocessing preprocessing{Json::Object{{"tokenizer", "tokenizer.json"}}, kTokenizer};  // As 0.1 saved it.
  EXPECT_THAT(sample_ids(preprocessing), ElementsAre(3, 3, 1, 0));
  preprocessing.set_tokenizer(data::Tokenizer::parse(kTokenizer));
  EXPECT_THAT(sample_ids(preprocessing), ElementsAre(3, 2));
  preprocessing.values.set("tokenizer_revision", 99);
  EXPECT_INPUT_ERROR(sample_ids(preprocessing), "tokenizer_revision", "newer");
}

TEST(SourceFiles, PassThroughACheckpoint) {
  const Preprocessing kept{
      .source_files = {{"empty", ""}, {"a/b c", std::string("\xFF\0x", 3)}, {"__metadata__", "1"}}};
  EXPECT_EQ(saved_and_read(kept).source_files, kept.source_files);
}

TEST(SourceFiles, CannotLeadOutOfAnExportOrReplaceItsWeights) {
  for (const char* name : {"../a", "a/../../b", "/a", "", "a/", "./config.json", "model.safetensors"})
    EXPECT_INPUT_ERROR(saved_and_read({.source_files = {{name, "x"}}}), "damaged", "is not a file");
}

}  // namespace
}  // namespace ramet::train
