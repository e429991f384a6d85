#include <ramet/cli/command.h>
#include <ramet/train/experiment/run_config.h>

namespace ramet::cli {
namespace {

class Schema final : public Command {
 public:
  std::string name() const override { return "schema"; }
  std::string summary() const override { return "Print the JSON Schema of configs"; }
  std::string example() const override { return "> ramet.schema.json"; }
  Arguments arguments() override { return {{"--markdown", &markdown_, "Print the reference page instead"}}; }

  Result run() override {
    const Json schema = train::config_schema();
    return {schema, markdown_ ? train::config_reference() : schema.pretty()};
  }

 private:
  bool markdown_ = false;
};

}  // namespace

std::unique_ptr<Command> schema_command() { return std::make_unique<Schema>(); }

}  // namespace ramet::cli
