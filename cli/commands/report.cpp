#include <ramet/cli/command.h>
#include <ramet/cli/report/sections.h>
#include <ramet/cli/text.h>
#include <ramet/core/check.h>
#include <ramet/io/atomic.h>

namespace ramet::cli {
namespace {

class Report final : public Command {
 public:
  std::string name() const override { return "report"; }
  std::string summary() const override { return "Show runs on one HTML page: curves, confusion, config"; }
  std::string example() const override { return "runs/small runs/large -o report.html"; }

  Arguments arguments() override {
    return {{"RUN", &runs_, "Run folders or checkpoint folders; several are compared"},
            {"-o,--output", &output_, "The page to write", "FILE.html"}};
  }

  Result run() override {
    if (is_run_file(output_)) fail<InputError>("{}: the report would overwrite a part of a run", output_);
    const std::vector<History> histories = read_histories(runs_);
    const Html page = report_page(histories);
    io::write_file(output_, page.str());

    Json::Array names;
    for (const History& history : histories) {
      names.emplace_back(history.name);
      for (const std::string& warning : history.warnings) report(fmt::format("warning: {}\n", warning));
    }
    return {Json::Object{{"path", output_}, {"runs", names}},
            fmt::format("Wrote a report of {} run{} ({}) to {}\n", names.size(), names.size() == 1 ? "" : "s",
                        size_text(std::ssize(page.str())), output_)};
  }

 private:
  std::vector<std::string> runs_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> report_command() { return std::make_unique<Report>(); }

}  // namespace ramet::cli
