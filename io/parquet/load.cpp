#include <ramet/io/files/part_library.h>
#include <ramet/io/parquet/parquet.h>

namespace ramet::io {

const ParquetReader& parquet_reader(const std::string& name) {
  static const ParquetReader* const loaded = reinterpret_cast<StartParquet>(
      load_part("libramet_parquet.so", kStartParquetSymbol,
                name + ": Parquet files need a Ramet that was built with Apache Arrow"))();
  return *loaded;
}

}  // namespace ramet::io
