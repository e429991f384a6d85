#pragma once

// What the templates for an encoder of texts share.

#include <ramet/cli/templates.h>
#include <ramet/data/texts/suggest.h>
#include <ramet/train/architecture.h>
#include <ramet/train/experiment/experiment.h>

namespace ramet::cli {

/// Those that the flags or `--set` name.
data::TextColumns stated_columns(const TemplateRequest& request);
io::CsvOptions table_form(const TemplateRequest& request);
/// `column "a"`, or `columns "a" and "b"`.
std::string columns_text(std::vector<std::string> names);
/// The config's `model` and `data`, for the columns that were `found`.
train::Json encoder_config(const TemplateRequest& request, const data::TextSurvey& found);

/// That of a `resolved` config's model, which must be an encoder for that `purpose`.
const train::HeadForm& encoder_head(const train::Json& resolved, const TemplateRequest& request,
                                    std::string_view purpose);

/// Holds out a share, unless `--set` decides, and returns how many samples are left to train on.
int64_t set_validation(train::Json& config, const train::Experiment& draft, const TemplateRequest& request);
/// AdamW, with the rate for the model's body.
train::Json encoder_optimizer(const train::Experiment& draft, const train::HeadForm& head);
/// Sets `schedule` and `train`.
void set_encoder_schedule(train::Json& config, int64_t samples, int64_t usual_batch_size,
                          const TemplateRequest& request);

}  // namespace ramet::cli
