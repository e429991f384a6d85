#pragma once

#include <ramet/data/dataset.h>

#include <algorithm>

namespace ramet::train {

// The int64 fields of a batch of texts. The last may be absent.
inline constexpr const char* kInputIds = "input_ids";
inline constexpr const char* kAttentionMask = "attention_mask";
inline constexpr const char* kTokenTypeIds = "token_type_ids";

/// Those of the three that `data` has; none if its samples are not texts.
inline std::vector<data::Field> text_fields(const data::DatasetInfo& data) {
  std::vector<data::Field> fields;
  for (const char* name : {kInputIds, kAttentionMask, kTokenTypeIds}) {
    const auto field = std::ranges::find(data.fields, name, &data::Field::name);
    if (field == data.fields.end()) break;
    fields.push_back(*field);
  }
  return fields.size() < 2 ? std::vector<data::Field>() : fields;
}

}  // namespace ramet::train
