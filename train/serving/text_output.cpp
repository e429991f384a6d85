#include <ramet/core/check.h>
#include <ramet/core/message_text.h>
#include <ramet/train/serving/text_output.h>
#include <unistd.h>

namespace ramet::train {

TextOutput::TextOutput(const std::filesystem::path& path) {
  if (path != kStandardOutput) file_.emplace(path);
}

void TextOutput::write_byte_order_mark() {
  if (file_) file_->write("\xEF\xBB\xBF");
}

void TextOutput::write(std::string_view text) {
  if (file_) return file_->write(text);
  const std::string shown = isatty(STDOUT_FILENO) != 0 ? printable(text) : std::string(text);
  RAMET_CHECK(std::fwrite(shown.data(), 1, shown.size(), stdout) == shown.size() && std::fflush(stdout) == 0,
              "cannot write to standard output: {}", std::generic_category().message(errno));
}

void TextOutput::commit() {
  if (file_) file_->commit();
}

}  // namespace ramet::train
