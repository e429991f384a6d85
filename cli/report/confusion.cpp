#include <ramet/cli/report/sections.h>
#include <ramet/cli/text.h>

#include <cmath>
#include <set>

namespace ramet::cli {
namespace {

using train::Json;

constexpr size_t kMostClasses = 20;

/// The content of confusion.json.
class Matrix {
 public:
  explicit Matrix(const Json& stored) : names_(stored["classes"].strings()) {
    for (const Json& entry : stored["counts"].elements()) {
      const std::vector<int64_t> cell = entry.integers();
      const auto is_class = [&](int64_t label) { return label >= 0 && label < std::ssize(names_); };
      if (cell.size() != 3 || !is_class(cell[0]) || !is_class(cell[1]) || cell[2] < 1 ||
          cell[2] > kMostSamples) {
        entry.reject_as_not("[true class, predicted class, count]");
      }
      counts_[{cell[0], cell[1]}] += cell[2];
      actual_[cell[0]] += cell[2];
      predicted_[cell[1]] += cell[2];
    }
  }

  Html figure(const Html& label, int64_t step) const {
    const std::set<size_t> shown = classes_to_show();
    const bool has_long_names = std::ranges::any_of(shown, [&](size_t i) { return names_[i].size() > 3; });
    Html head;
    Html rows;
    Html precisions;
    for (const size_t i : shown) {
      head.add(R"(<th scope="col" title="{0}"><span>{0}</span></th>)", names_[i]);
      rows.add(R"(<tr><th scope="row" title="{0}"><span>{0}</span></th>)", names_[i]);
      for (const size_t j : shown) rows.add("{}", cell(i, j));
      rows.add("{}</tr>\n", rate(count(i, i), actual_[i]));
      precisions.add("{}", rate(count(i, i), predicted_[i]));
    }
    std::string note = fmt::format("validation at step {}", with_commas(step));
    if (shown.size() < names_.size()) {
      note +=
          fmt::format("; the {} most confused of {} classes", shown.size(), with_commas(std::ssize(names_)));
    }
    return Html(
        R"(<figure class="card{}"><figcaption><h3>{}</h3><small>{}</small></figcaption>)"
        R"(<div class="scroll"><table class="matrix{}"><thead>)"
        R"(<tr><td class="rate corner">true ↓ predicted →</td>{}<td class="rate">recall</td></tr></thead>)"
        R"(<tbody>{}</tbody><tfoot><tr><td class="rate corner">precision</td>{}<td></td></tr></tfoot>)"
        R"(</table></div></figure>)",
        shown.size() > kMostClasses / 2 ? " wide" : "", label, note, has_long_names ? " upright" : "", head,
        rows, precisions);
  }

 private:
  using Place = std::pair<size_t, size_t>;
  static constexpr int64_t kMostSamples = 1'000'000'000'000;

  int64_t count(size_t actual, size_t predicted) const {
    const auto found = counts_.find({actual, predicted});
    return found == counts_.end() ? 0 : found->second;
  }

  /// Where all are too many, those of the commonest mistakes.
  std::set<size_t> classes_to_show() const {
    std::multimap<int64_t, Place, std::greater<>> mistakes;
    for (const auto& [place, samples] : counts_) {
      if (place.first != place.second) mistakes.emplace(samples, place);
    }
    std::set<size_t> shown;
    const auto show = [&](size_t label) {
      if (shown.size() < kMostClasses) shown.insert(label);
    };
    for (const auto& [samples, place] : mistakes) {
      show(place.first);
      show(place.second);
    }
    for (size_t label = 0; label < names_.size(); ++label) show(label);
    return shown;
  }

  Html cell(size_t actual, size_t predicted) const {
    const int64_t samples = count(actual, predicted);
    if (samples == 0) return Html(R"(<td class="none">0</td>)");
    const double share = static_cast<double>(samples) / static_cast<double>(actual_[actual]);
    // The root lets rare mistakes show.
    const double tint = std::sqrt(share);
    return Html(R"(<td class="{}{}" style="--tint:{:.0f}%" title="{:.1f}% of {} taken for {}">{}</td>)",
                actual == predicted ? "hit" : "miss", tint > 0.75 ? " deep" : "", 100 * tint, 100 * share,
                names_[actual], names_[predicted], samples);
  }

  static Html rate(int64_t hits, int64_t total) {
    if (total == 0) return Html(R"(<td class="rate">–</td>)");
    return Html(R"(<td class="rate">{:.2f}</td>)", static_cast<double>(hits) / static_cast<double>(total));
  }

  std::vector<std::string> names_;
  std::map<Place, int64_t> counts_;
  std::vector<int64_t> actual_ = std::vector<int64_t>(names_.size());
  std::vector<int64_t> predicted_ = actual_;
};

}  // namespace

Html confusion_matrices(std::span<const History> runs) {
  Html html;
  for (size_t run = 0; run < runs.size(); ++run) {
    const Json& stored = runs[run].confusion;
    if (!stored.is_null())
      html.add("{}\n", Matrix(stored).figure(run_label(runs, run), stored["step"].integer()));
  }
  return html;
}

}  // namespace ramet::cli
