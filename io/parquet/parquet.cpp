#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/chunked_array.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <ramet/io/files/unpack.h>
#include <ramet/io/parquet/pandas.h>
#include <ramet/io/parquet/parquet.h>
#include <ramet/io/parquet/values.h>
#include <ramet/io/text/unicode.h>

#include <algorithm>

namespace ramet::io {
namespace {

using Texts = std::vector<std::string>;
using Spelling = Texts (*)(const arrow::Array&, arrow::MemoryPool&);

/// A column with few values takes next to nothing in the file, so Parquet packs far better than gzip.
constexpr uint64_t kHighestParquetRatio = 10 * kHighestRatio;
/// What a `Table` takes for a cell beside its text, and for a row.
constexpr uint64_t kCellSize = 4;
constexpr uint64_t kRowSize = 16;

struct Column {
  std::string name;
  ValueKind kind;
  /// In the file's schema. The index that only pandas' notes hold has none.
  std::optional<int> field = {};
  /// For time stamps: the type that they are to be spelt as.
  std::shared_ptr<arrow::DataType> zoned = {};
  bool is_date = false;
  std::unique_ptr<parquet::arrow::ColumnReader> reader = {};
};

class File {
 public:
  File(std::string_view bytes, const std::string& name)
      : name_(name),
        size_(bytes.size()),
        limit_(std::max(kAlwaysUnpacked, kHighestParquetRatio * size_)),
        pool_(arrow::system_memory_pool(), static_cast<int64_t>(limit_)) {
    if (bytes.starts_with("PARE")) fail<InputError>("{}: the Parquet file is encrypted", name);
    if (!bytes.ends_with("PAR1"))
      fail<InputError>("{}: the file is cut off: it lacks the end of a Parquet file", name);
    attempt("the Parquet file", [&] { open(bytes); });
    if (rows_ <= 0) fail<InputError>("{}: there are no rows", name);
    if (static_cast<uint64_t>(rows_) > limit_ / kRowSize) reject_size();
  }

  /// Those that `is_wanted` refuses are not read.
  void keep_columns(const std::function<bool(const Column&)>& is_wanted) {
    std::erase_if(columns_, [&](const Column& column) { return !is_wanted(column); });
  }
  const std::vector<Column>& columns() const { return columns_; }

  /// Gives `take` the texts of each column for some rows at a time, and the count of the rows before.
  void read(Spelling spell, const std::function<void(std::vector<Texts>&, int64_t)>& take) {
    constexpr uint64_t kPartSize = uint64_t{1} << 20;
    const uint64_t row_size = size_ / rows_ + kRowSize + kCellSize * columns_.size();
    spend(rows_ * kRowSize);
    for (Column& column : columns_) {
      spend(rows_ * kCellSize);
      if (column.field) attempt(place_of(column), [&] { start(column); });
    }
    const int64_t at_once = std::clamp<int64_t>(static_cast<int64_t>(kPartSize / row_size), 16, 8192);
    std::vector<Texts> part(columns_.size());
    for (int64_t done = 0; done < rows_; done += at_once) {
      const int64_t count = std::min(at_once, rows_ - done);
      for (size_t i = 0; i < columns_.size(); ++i) {
        attempt(place_of(columns_[i]), [&] {
          part[i] = columns_[i].field ? next_texts(columns_[i], count, spell) : range_texts(done, count);
        });
        for (const std::string& text : part[i]) spend(text.size());
      }
      take(part, done);
    }
  }

  /// Counts bytes against the limit on expansion.
  void spend(uint64_t bytes) {
    spent_ += bytes;
    if (spent_ > limit_) reject_size();
  }

 private:
  void open(std::string_view bytes) {
    parquet::ReaderProperties properties(&pool_);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties conversion(/*use_threads=*/false);
    conversion.set_pre_buffer(false);
    conversion.set_arrow_extensions_enabled(true);
    // Nanoseconds would overflow for a date such as 9999-12-31.
    conversion.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
    parquet::arrow::FileReaderBuilder builder;
    PARQUET_THROW_NOT_OK(builder.Open(
        std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes)), properties));
    PARQUET_ASSIGN_OR_THROW(reader_, builder.memory_pool(&pool_)->properties(conversion)->Build());
    PARQUET_THROW_NOT_OK(reader_->GetSchema(&schema_));

    const auto metadata = reader_->parquet_reader()->metadata();
    rows_ = metadata->num_rows();
    uint64_t in_groups = 0;
    for (int group = 0; group < metadata->num_row_groups(); ++group)
      in_groups += metadata->RowGroup(group)->num_rows();
    if (std::cmp_not_equal(in_groups, rows_))
      throw parquet::ParquetException("it claims ", rows_, " rows, but its groups have ", in_groups);
    if (const auto& entries = metadata->key_value_metadata())
      notes_ = PandasNotes::parse(entries->Get("pandas").ValueOr(""));
    list_columns();
  }

  /// In the order in which pandas writes them to a CSV file.
  void list_columns() {
    const auto add = [&](const std::string& name, ValueKind kind, std::optional<int> field) {
      const std::string clean = normalize(trim(to_valid_utf8(name)), NormalForm::Nfc);
      columns_.push_back(
          {clean.empty() ? fmt::format("column_{}", columns_.size() + 1) : clean, kind, field});
    };
    std::vector<bool> is_index(schema_->num_fields());
    if (notes_.named_range) add(notes_.named_range->name, ValueKind::Number, {});
    for (const auto& [name, is_named] : notes_.index) {
      const int field = schema_->GetFieldIndex(name);
      if (field < 0 || is_index[field]) continue;
      is_index[field] = true;
      if (is_named) add(name, kind_of(*schema_->field(field)->type()), field);
    }
    for (int field = 0; field < schema_->num_fields(); ++field) {
      if (!is_index[field])
        add(schema_->field(field)->name(), kind_of(*schema_->field(field)->type()), field);
    }
  }

  void start(Column& column) {
    const arrow::Field& field = *schema_->field(column.field.value());
    if (field.type()->id() == arrow::Type::TIMESTAMP) {
      const auto& type = static_cast<const arrow::TimestampType&>(*field.type());
      const auto zone = notes_.time_zones.find(field.name());
      // fastparquet names the zone in the notes alone.
      if (type.timezone() == "UTC" && zone != notes_.time_zones.end())
        column.zoned = arrow::timestamp(type.unit(), zone->second);
      column.is_date = type.timezone().empty() && has_only_midnights(column, type.unit());
    }
    PARQUET_THROW_NOT_OK(reader_->GetColumn(column.field.value(), &column.reader));
  }

  /// pandas holds dates as such time stamps.
  bool has_only_midnights(Column& column, arrow::TimeUnit::type unit) {
    constexpr int64_t kAtOnce = 8192;
    const int64_t day = units_per_second(unit) * 24 * 60 * 60;
    PARQUET_THROW_NOT_OK(reader_->GetColumn(column.field.value(), &column.reader));
    for (int64_t done = 0; done < rows_; done += kAtOnce) {
      for (const auto& chunk : next_values(column, std::min(kAtOnce, rows_ - done))) {
        for (const std::optional<int64_t> stamp : static_cast<const arrow::TimestampArray&>(*chunk)) {
          if (stamp.value_or(0) % day != 0) return false;
        }
      }
    }
    return true;
  }

  static arrow::ArrayVector next_values(Column& column, int64_t count) {
    std::shared_ptr<arrow::ChunkedArray> values;
    PARQUET_THROW_NOT_OK(column.reader->NextBatch(count, &values));
    if (!values || values->length() != count) throw parquet::ParquetException("it lacks some rows");
    // This finds text that is not UTF-8, too.
    PARQUET_THROW_NOT_OK(values->ValidateFull());
    return values->chunks();
  }

  Texts next_texts(Column& column, int64_t count, Spelling spell) {
    Texts texts;
    for (std::shared_ptr<arrow::Array> chunk : next_values(column, count)) {
      if (column.zoned) {
        PARQUET_ASSIGN_OR_THROW(chunk, chunk->View(column.zoned));
      }
      std::ranges::move(spell(*chunk, pool_), std::back_inserter(texts));
    }
    if (!column.is_date) return texts;
    constexpr std::string_view kMidnight = " 00:00:00";
    for (std::string& text : texts) text.erase(std::min(text.find(kMidnight), text.size()), kMidnight.size());
    return texts;
  }

  Texts range_texts(int64_t first, int64_t count) const {
    const PandasNotes::Range& range = notes_.named_range.value();
    Texts texts;
    for (int64_t row = first; row < first + count; ++row)
      texts.push_back(
          std::to_string(static_cast<int64_t>(range.start + static_cast<uint64_t>(range.step) * row)));
    return texts;
  }

  static std::string place_of(const Column& column) { return fmt::format("the column {:?}", column.name); }

  /// Arrow reports damage through exceptions of many types.
  void attempt(std::string_view what, const std::function<void()>& work) const {
    try {
      work();
    } catch (const std::exception& error) {
      const std::string_view reason = error.what();
      if (reason.find("MemoryPool bytes_allocated cap exceeded") != std::string_view::npos) reject_size();
      fail<InputError>("{}: cannot read {}: {}", name_, what, trim(to_valid_utf8(reason)));
    }
  }

  [[noreturn]] void reject_size() const {
    fail<InputError>(
        "{}: the Parquet data unpacks to more than {} MiB and {} times its size, which is the limit; if you "
        "trust the file, save it as CSV",
        name_, kAlwaysUnpacked >> 20, kHighestParquetRatio);
  }

  const std::string& name_;
  uint64_t size_;
  uint64_t limit_;
  uint64_t spent_ = 0;
  arrow::CappedMemoryPool pool_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<arrow::Schema> schema_;
  int64_t rows_ = 0;
  PandasNotes notes_;
  std::vector<Column> columns_;
};

class ArrowReader final : public ParquetReader {
 public:
  void read_rows(std::string_view bytes, const std::string& name, const CellRules& rules,
                 const std::function<void(const Table&)>& take) const override {
    File file(bytes, name);
    Table::Source source{.name = name, .encoding = "UTF-8", .format = Table::Format::Parquet};
    Texts names;
    std::vector<bool> keeps_spaces;
    file.keep_columns([&](const Column& column) {
      const bool is_text = std::ranges::count(rules.texts, loose_key(column.name), loose_key) > 0;
      const bool is_list = column.kind == ValueKind::Labels && (is_text || !rules.keeps_lists);
      if (is_list || column.kind == ValueKind::Nested || column.kind == ValueKind::Bytes) {
        source.unread[column.name] = column.kind == ValueKind::Bytes ? "bytes" : "lists or records";
        return false;
      }
      if (column.kind == ValueKind::Number) source.typed_numbers.insert(column.name);
      names.push_back(column.name);
      keeps_spaces.push_back(is_text);
      return true;
    });
    if (names.empty()) fail<InputError>("{}: no column holds plain numbers or texts", name);
    Texts cells(names.size());
    file.read(cell_texts, [&](std::vector<Texts>& columns, int64_t done) {
      Table table(source, names);
      for (int64_t row = 0; row < std::ssize(columns.front()); ++row) {
        for (size_t i = 0; i < cells.size(); ++i)
          cells[i] = keeps_spaces[i] ? std::string_view(columns[i][row]) : trim(columns[i][row]);
        table.add_row(done + row + 1, cells);
      }
      take(table);
    });
  }

  std::string json_lines(std::string_view bytes, const std::string& name) const override {
    File file(bytes, name);
    file.keep_columns([](const Column& column) { return column.kind != ValueKind::Bytes; });
    if (file.columns().empty()) fail<InputError>("{}: no column holds numbers or texts", name);
    Texts keys;
    for (const Column& column : file.columns()) keys.push_back(json_string(column.name) + ": ");
    std::string text;
    file.read(json_texts, [&](std::vector<Texts>& columns, int64_t /*done*/) {
      for (size_t row = 0; row < columns.front().size(); ++row) {
        const size_t start = (text += '{').size();
        for (size_t i = 0; i < keys.size(); ++i) {
          if (columns[i][row] == "null") continue;
          file.spend(keys[i].size());
          text.append(text.size() > start ? ", " : "").append(keys[i]).append(columns[i][row]);
        }
        text += "}\n";
      }
    });
    return text;
  }
};

}  // namespace
}  // namespace ramet::io

extern "C" const ramet::io::ParquetReader* ramet_start_parquet() {
  static const ramet::io::ArrowReader kReader;
  return &kReader;
}
