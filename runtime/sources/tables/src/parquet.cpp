#include <parquet/arrow/reader.h>
#include <parquet/size_statistics.h>

#include "parquet_numbers.hpp"

namespace hodcart::detail {
namespace {

parquet::ReaderProperties page_properties() {
  parquet::ReaderProperties properties;
  properties.set_page_checksum_verification(true);
  properties.enable_buffered_stream();  // Or each column's whole chunk is held beside the block.
  return properties;
}

class ParquetFile final : public TableFile {
 public:
  ParquetFile(const File& file, const TableOptions& options) : TableFile(file) {
    const auto reader = open();
    metadata_ = reader->parquet_reader()->metadata();
    std::shared_ptr<arrow::Schema> schema;
    expect_ok(reader->GetSchema(&schema));
    columns = chosen_columns(columns_of(*schema), options);
    for (const Column& column : columns) leaves_.push_back(column.leaf);
    are_plain_ = std::ranges::all_of(columns, [&](const Column& column) {
      return is_stored_plainly(column, *metadata_->schema());
    });
    std::ranges::sort(leaves_);
    leaves_.erase(std::unique(leaves_.begin(), leaves_.end()), leaves_.end());
    for (int group = 0; group < metadata_->num_row_groups(); ++group) {
      parts.push_back(part_of(*metadata_->RowGroup(group)));
    }
  }

  void read(std::size_t part, BatchSink take) const override {
    if (are_plain_) {
      const auto reader =
          parquet::ParquetFileReader::Open(arrow_input(source), page_properties(), metadata_);
      return read_plain_numbers(*reader->RowGroup(static_cast<int>(part)), columns, take);
    }
    constexpr std::int64_t batch_bytes = 4 << 20;
    const std::int64_t row_bytes =
        8 * std::ssize(leaves_) + parts[part].varying_bytes / parts[part].rows;
    const auto reader = open(1 + batch_bytes / row_bytes);
    const auto batches = value_of(reader->GetRecordBatchReader({static_cast<int>(part)}, leaves_));
    while (const auto batch = value_of(batches->Next())) take(*batch);
  }

 private:
  [[nodiscard]] std::unique_ptr<parquet::arrow::FileReader> open(
      std::int64_t batch_rows = 1) const {
    parquet::ArrowReaderProperties arrow_properties(/*use_threads=*/false);
    arrow_properties.set_pre_buffer(false);  // That runs on threads of Arrow's own.
    arrow_properties.set_batch_size(batch_rows);
    parquet::arrow::FileReaderBuilder builder;
    expect_ok(builder.Open(arrow_input(source), page_properties(), metadata_));
    return value_of(builder.properties(arrow_properties)->Build());
  }

  [[nodiscard]] Part part_of(const parquet::RowGroupMetaData& group) const {
    Part part{group.num_rows()};
    for (const Column& column : columns) {
      const auto chunk = group.ColumnChunk(column.leaf);
      if (column.type.kind == ColumnType::Kind::text) {
        const auto sizes = chunk->size_statistics();
        part.varying_bytes += sizes && sizes->unencoded_byte_array_data_bytes
                                  ? *sizes->unencoded_byte_array_data_bytes
                                  : chunk->total_uncompressed_size();
      } else if (std::ranges::count(column.type.shape, -1) > 0) {
        part.varying_bytes +=
            chunk->num_values() * static_cast<std::int64_t>(c10::elementSize(column.type.dtype));
      }
    }
    return part;
  }

  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::vector<int> leaves_;
  bool are_plain_ = false;
};

}  // namespace

std::unique_ptr<TableFile> open_parquet(const File& file, const TableOptions& options) {
  return std::make_unique<ParquetFile>(file, options);
}

}  // namespace hodcart::detail
