#pragma once

// A sweep's results, as people read them. The outcomes are ranked.

#include <ramet/cli/report/html.h>
#include <ramet/train/sweep/ranking.h>

namespace ramet::cli {

std::string ranking_text(const std::vector<train::sweep::Outcome>& ranked, const train::sweep::Plan& plan);

/// The ranking, above a report of the best trials' runs.
Html sweep_page(const std::vector<train::sweep::Outcome>& ranked, const train::sweep::Plan& plan,
                const train::sweep::SweepFolder& folder);

}  // namespace ramet::cli
