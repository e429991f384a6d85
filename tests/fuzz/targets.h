#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ramet::fuzz {

struct Target {
  std::string_view name;
  /// Valid inputs.
  std::vector<std::string> (*seeds)();
  /// Reads the bytes and uses the result. It may throw an `InputError`; anything else is a finding.
  void (*read)(std::string_view bytes);
};

extern const Target kSafetensors, kNpy, kIdx, kText, kCsv, kTokenizer, kTokenizerFolder, kConfig, kCheckpoint,
    kFitted;
extern const Target kSearch, kEinsum;
extern const Target kHubListing, kAdapterConfig;
extern const Target kTemplate, kJsonLine;
extern const Target kClassifierFolder;
extern const Target kTableFile, kNpz;
extern const Target kSentenceModel, kTextRows;
extern const Target kTiff, kWebp, kMask, kImageLabels;
inline const std::vector<const Target*> kTargets{&kSafetensors,   &kNpy,        &kIdx,
                                                 &kNpz,           &kTableFile,  &kText,
                                                 &kCsv,           &kTokenizer,  &kTokenizerFolder,
                                                 &kConfig,        &kCheckpoint, &kFitted,
                                                 &kSearch,        &kHubListing, &kAdapterConfig,
                                                 &kTemplate,      &kJsonLine,   &kClassifierFolder,
                                                 &kSentenceModel, &kTextRows,   &kTiff,
                                                 &kWebp,          &kMask,       &kImageLabels,
                                                 &kEinsum};

}  // namespace ramet::fuzz
