#include <ramet/core/check.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/parquet/parquet.h>
#include <ramet/io/text/other_formats.h>

#include <algorithm>
#include <array>

namespace ramet::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kZip = "PK\x03\x04";
constexpr std::string_view kOldOffice = "\xD0\xCF\x11\xE0";

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, kZip, "a zip archive or an Office document; unpack it, or save it as CSV or text"},
    {0, kOldOffice, "an Office document; save it as CSV or text"},
    {0, "\x1F\x8B", "compressed with gzip; unpack it first"},
    {0, "\x28\xB5\x2F\xFD", "compressed with Zstandard; unpack it first"},
    {0, "\xFD\x37zXZ\0"sv, "compressed with xz; unpack it first, or use gzip or zstd"},
    {4, "1AY&SY", "compressed with bzip2; unpack it first, or use gzip or zstd"},
    {0, "7z\xBC\xAF\x27\x1C", "a 7-Zip archive; unpack it first"},
    {257, "ustar\0"sv, "a tar archive; unpack it first"},
    {257, "ustar  \0"sv, "a tar archive; unpack it first"},
    {0, "ARROW1\0"sv, "a Feather or Arrow file; save it as Parquet"},
    {0, "SQLite format 3\0"sv, "an SQLite database; export its table as CSV"},
    {0, "\x93NUMPY", "an NPY file, which the data type npy reads"},
});

constexpr auto kSpreadsheetExtensions =
    std::to_array<std::string_view>({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers"});
/// A zip archive has the names of its files in plain text.
constexpr auto kSpreadsheetParts =
    std::to_array<std::string_view>({"xl/workbook.", "opendocument.spreadsheet", "Index/Tables/"});

/// Some programs give the name of a spreadsheet to text with tabs, which is read, or to a web page.
bool is_spreadsheet(std::string_view bytes, const std::string& name) {
  if (std::ranges::count(kSpreadsheetExtensions, content_extension(name)) > 0)
    return bytes.starts_with(kZip) || bytes.starts_with(kOldOffice) || bytes.starts_with('<');
  return bytes.starts_with(kZip) && std::ranges::any_of(kSpreadsheetParts, [&](std::string_view part) {
           return bytes.find(part) != std::string_view::npos;
         });
}

}  // namespace

void reject_other_formats(std::string_view bytes, const std::string& name) {
  if (is_spreadsheet(bytes, name)) {
    fail<InputError>(
        "{}: this is a spreadsheet; save its sheet as CSV. In Excel that is File > Save As > CSV UTF-8, in "
        "LibreOffice File > Save As > Text CSV, and in Numbers File > Export To > CSV",
        name);
  }
  if (is_parquet(bytes))
    fail<InputError>("{}: not a text file: it is a Parquet file, which is read where a table is", name);
  for (const auto& [offset, mark, description] : kSignatures) {
    if (bytes.size() >= offset && bytes.substr(offset).starts_with(mark))
      fail<InputError>("{}: not a text file: it is {}", name, description);
  }
}

}  // namespace ramet::io
