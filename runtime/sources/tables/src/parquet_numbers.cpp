#include "parquet_numbers.hpp"

#include <arrow/array/array_primitive.h>
#include <arrow/util/bit_util.h>
#include <parquet/column_reader.h>

namespace hodcart::detail {
namespace {

/// `levels` has room for each row's, which is 0 for a null.
template <class Physical, class ArrowType>
std::shared_ptr<arrow::Array> next_numbers(parquet::ColumnReader& column,
                                           std::span<std::int16_t> levels) {
  using Number = typename Physical::c_type;
  auto& reader = static_cast<parquet::TypedColumnReader<Physical>&>(column);
  const std::int64_t rows = std::ssize(levels);
  const std::shared_ptr<arrow::Buffer> buffer =
      value_of(arrow::AllocateBuffer(rows * std::int64_t{sizeof(Number)}));
  auto* numbers = buffer->mutable_data_as<Number>();
  std::int64_t found = 0;
  for (std::int64_t done = 0; done < rows;) {
    std::int64_t more = 0;
    const std::int64_t read =
        reader.ReadBatch(rows - done, &levels[done], nullptr, numbers + found, &more);
    if (read == 0) fail_damaged("it has fewer rows than it said");
    done += read;
    found += more;
  }
  if (found == rows) return std::make_shared<arrow::NumericArray<ArrowType>>(rows, buffer);

  if (std::ranges::count(levels, 0) != rows - found)
    fail_damaged("it has fewer values than it said");
  const std::shared_ptr<arrow::Buffer> is_valid = value_of(arrow::AllocateEmptyBitmap(rows));
  for (std::int64_t row = rows - 1; row >= 0; --row) {
    arrow::bit_util::SetBitTo(is_valid->mutable_data(), row, levels[row] != 0);
    numbers[row] = levels[row] != 0 ? numbers[--found] : 0;
  }
  return std::make_shared<arrow::NumericArray<ArrowType>>(rows, buffer, is_valid);
}

struct PlainType {
  parquet::Type::type physical;
  at::ScalarType dtype;
  std::shared_ptr<arrow::Array> (*read)(parquet::ColumnReader&, std::span<std::int16_t>);
};

constexpr std::array<PlainType, 4> plain_types{{
    {parquet::Type::FLOAT, at::kFloat, next_numbers<parquet::FloatType, arrow::FloatType>},
    {parquet::Type::DOUBLE, at::kDouble, next_numbers<parquet::DoubleType, arrow::DoubleType>},
    {parquet::Type::INT32, at::kInt, next_numbers<parquet::Int32Type, arrow::Int32Type>},
    {parquet::Type::INT64, at::kLong, next_numbers<parquet::Int64Type, arrow::Int64Type>},
}};

}  // namespace

bool is_stored_plainly(const Column& column, const parquet::SchemaDescriptor& schema) {
  const ColumnType& type = column.type;
  const auto plain = std::ranges::find(plain_types, schema.Column(column.leaf)->physical_type(),
                                       &PlainType::physical);
  return type.kind == ColumnType::Kind::numbers && column.path.size() == 1 && type.shape.empty() &&
         type.name.empty() && plain != plain_types.end() && plain->dtype == type.dtype;
}

void read_plain_numbers(parquet::RowGroupReader& group, std::span<const Column> columns,
                        BatchSink take) {
  // Long enough that a column's dictionary is used many times while it is in the processor's cache.
  constexpr std::int64_t batch_rows = 65536;
  const std::int64_t rows = group.metadata()->num_rows();
  std::map<int, std::pair<std::string, std::shared_ptr<parquet::ColumnReader>>>
      readers;  // By leaf.
  for (const Column& column : columns) readers[column.leaf].first = column.path.front();
  std::vector<std::int16_t> levels;
  for (std::int64_t done = 0; done < rows; done += batch_rows) {
    levels.resize(std::min(batch_rows, rows - done));
    arrow::FieldVector fields;
    arrow::ArrayVector arrays;
    for (auto& [leaf, named] : readers) {
      auto& [name, reader] = named;
      if (!reader) reader = group.Column(leaf);
      arrays.push_back(std::ranges::find(plain_types, reader->type(), &PlainType::physical)
                           ->read(*reader, levels));
      fields.push_back(arrow::field(name, arrays.back()->type()));
      if (done + batch_rows >= rows) reader.reset();
    }
    take(*arrow::RecordBatch::Make(arrow::schema(fields), std::ssize(levels), arrays));
  }
}

}  // namespace hodcart::detail
