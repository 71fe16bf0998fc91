#include <arrow/io/buffered.h>
#include <arrow/util/config.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/size_statistics.h>

#include "../arrow_status.hpp"
#include "arrow_input.hpp"
#include "arrow_schema.hpp"
#include "formats.hpp"
#include "parquet_column.hpp"

namespace hodcart::detail {
namespace {

/// All that is kept of the footer: where the wanted columns lie.
struct Chunk {
  std::int64_t start = 0;
  std::int64_t bytes = 0;
  std::int64_t values = 0;
  std::int64_t expected_size = 0;
  parquet::Compression::type codec = parquet::Compression::UNCOMPRESSED;
};

class ParquetFile final : public TableFile {
 public:
  ParquetFile(const File& file, const TableRequest& request) : TableFile(file) {
    stop_reading_ahead(source);  // The next bytes may be a column that nobody wants.
    const std::shared_ptr<parquet::FileMetaData> footer =
        parquet::ReadMetaData(arrow_input(source));
    std::shared_ptr<arrow::Schema> schema;
    expect_ok(parquet::arrow::FromParquetSchema(footer->schema(), parquet::ArrowReaderProperties(),
                                                footer->key_value_metadata(), &schema));
    if (footer->key_value_metadata()) schema = schema->WithMetadata(footer->key_value_metadata());
    choose_columns(columns_of(*schema, request, /*counts_leaves=*/true), request);
    const parquet::ApplicationVersion& writer = footer->writer_version();
    is_always_compressed_ =
        writer.VersionLt(parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
    understates_chunks_ =
        writer.VersionLt(parquet::ApplicationVersion::PARQUET_816_FIXED_VERSION());
    for (Column& column : columns) add_leaf(column, *footer->schema());
    for (int group = 0; group < footer->num_row_groups(); ++group) {
      add_group(*footer->RowGroup(group), request);
    }
  }

  [[nodiscard]] std::unique_ptr<PartReader> read(std::size_t part) const override {
    for (const auto& [column_index, leaf] : leaves_)
      prefetch(source, leaf.chunks[part].start, leaf.chunks[part].bytes);
    return std::make_unique<RowGroup>(*this, part);
  }
  void fetch_ahead(std::size_t part, Fetching& fetching) const override {
    for (const auto& [column_index, leaf] : leaves_)
      fetching.want(source, leaf.chunks[part].start, leaf.chunks[part].bytes);
  }

 private:
  struct Leaf {
    std::unique_ptr<ParquetLeaf> schema;
    std::vector<Chunk> chunks{};  // By part.
  };

  class RowGroup final : public PartReader {
   public:
    RowGroup(const ParquetFile& file, std::size_t part) : file_(file), part_(part) {
      rows = file.parts[part].rows;
    }

    std::unique_ptr<ColumnReader> reader_of(const Column& column) override {
      const Leaf& leaf = file_.leaves_.at(column.column_index);
      const Chunk& chunk = leaf.chunks[part_];
      return parquet_column(file_.pages_of(chunk, *leaf.schema), *leaf.schema, column,
                            chunk.expected_size);
    }

   private:
    const ParquetFile& file_;
    std::size_t part_;
  };

  void add_leaf(Column& column, const parquet::SchemaDescriptor& schema) {
    if (column.type.kind == ColumnType::Kind::refused) return;
    const parquet::ColumnDescriptor& leaf = *schema.Column(column.column_index);
    leaves_[column.column_index].schema = std::make_unique<ParquetLeaf>(leaf);
    // Parquet has only days, also where the type says milliseconds.
    if (column.type.time_family == "date" && column.type.dtype == at::kLong &&
        leaf.physical_type() == parquet::Type::INT32) {
      column.scale = milliseconds_in_day;
    }
  }

  void add_group(const parquet::RowGroupMetaData& group, const TableRequest& request) {
    Part& part = parts.emplace_back(Part{group.num_rows()});
    for (const Column& column : columns) {
      if (column.type.kind == ColumnType::Kind::refused) continue;
      const auto stated = group.ColumnChunk(column.column_index);
      if (stated->crypto_metadata())
        fail_unsupported("its column ", quote(column.name), " is encrypted");
      Chunk chunk{stated->data_page_offset(), stated->total_compressed_size(), stated->num_values(),
                  stated->num_values(), stated->compression()};
      if (stated->has_dictionary_page() && stated->dictionary_page_offset() > 0) {
        chunk.start = std::min(chunk.start, stated->dictionary_page_offset());
      }
      const ColumnUse use = request.use_of(column.name);
      const bool is_labelled = use.has_classes || use.is_hashed;
      constexpr std::int64_t beyond_any_block = std::int64_t{1} << 41;
      if (column.type.kind == ColumnType::Kind::text && !is_labelled) {
        const auto sizes = stated->size_statistics();
        chunk.expected_size = sizes && sizes->unencoded_byte_array_data_bytes
                                  ? *sizes->unencoded_byte_array_data_bytes
                                  : stated->total_uncompressed_size();
      }
      chunk.expected_size = std::clamp<std::int64_t>(chunk.expected_size, 0, beyond_any_block);
      if (column.type.kind == ColumnType::Kind::text && !is_labelled) {
        part.varying_bytes += chunk.expected_size;
      } else if (std::ranges::count(column.type.shape, -1) > 0) {
        const at::ScalarType dtype = is_labelled ? at::kLong : column.type.dtype;
        part.varying_bytes +=
            chunk.expected_size * static_cast<std::int64_t>(c10::elementSize(dtype));
      }
      std::vector<Chunk>& chunks = leaves_[column.column_index].chunks;
      if (chunks.size() < parts.size())
        chunks.push_back(chunk);  // It may be wanted under two names.
    }
  }

  [[nodiscard]] std::unique_ptr<parquet::PageReader> pages_of(const Chunk& chunk,
                                                              const ParquetLeaf& leaf) const {
    if (chunk.start < 0 || chunk.bytes < 0 || chunk.bytes > source.size() - chunk.start) {
      fail_damaged("its footer puts a column outside of it");
    }
    // Before its release 1.2.9, parquet-mr left the header of a dictionary out of the size.
    constexpr std::int64_t longest_header = 100;
    const std::int64_t bytes = std::min(chunk.bytes + (understates_chunks_ ? longest_header : 0),
                                        source.size() - chunk.start);
    parquet::ReaderProperties properties;
    properties.set_page_checksum_verification(true);
    properties.enable_buffered_stream();  // Or a column's whole chunk is held beside the block.
    auto stream = properties.GetStream(arrow_input(source), chunk.start, bytes);
#if ARROW_VERSION_MAJOR >= 25
    return parquet::PageReader::Open(std::move(stream), chunk.values, chunk.codec, properties,
                                     leaf.descriptor, is_always_compressed_);
#else
    static_cast<void>(leaf);
    return parquet::PageReader::Open(std::move(stream), chunk.values, chunk.codec, properties,
                                     is_always_compressed_);
#endif
  }

  std::map<int, Leaf> leaves_;  // By their numbers in the schema.
  bool is_always_compressed_ = false;
  bool understates_chunks_ = false;
};

}  // namespace

std::unique_ptr<TableFile> open_parquet(const File& file, const TableRequest& request) {
  return std::make_unique<ParquetFile>(file, request);
}

}  // namespace hodcart::detail
