#include "table_file.hpp"

#include <arrow/io/file.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <hodcart/detail/shards.hpp>

namespace hodcart::detail {

void expect_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) fail(printable(status.message().substr(0, 300)));
}

std::string TableFile::place_of(std::size_t part, std::int64_t row) const {
  for (std::size_t i = 0; i < part; ++i) row += parts[i].rows;
  return concat("row ", row);
}

std::shared_ptr<arrow::io::RandomAccessFile> arrow_input(const SourceFile& file) {
  return value_of(arrow::io::ReadableFile::Open(file.open().release()));
}

std::unique_ptr<TableFile> open_table_file(const SourceFile& file, const TableOptions& options) {
  using namespace std::string_view_literals;
  std::string start(std::min<std::int64_t>(file.size(), 4096), '\0');
  file.read(0, start);
  const std::string extension =
      boost::to_lower_copy(file.path().extension().native(), std::locale::classic());
  if (start.starts_with("PAR1") && extension != ".csv") return open_parquet(file, options);
  if (start.starts_with("ARROW1\0"sv)) return open_arrow_file(file, options);
  if (start.starts_with("\xff\xff\xff\xff")) return open_arrow_stream(file, options);

  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> refused{{
      {"\x1f\x8b", "compressed with gzip; decompress it"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it"},
      {"\xfd\x37zXZ", "compressed with xz; decompress it"},
      {"PK\3\4", "a zip file or a workbook; unpack it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"},
      {"\xff\xfe", "UTF-16 text; save it as UTF-8"},
      {"\xfe\xff", "UTF-16 text; save it as UTF-8"},
      {"FEA1", "in Feather's first format; write it again"},
      {"PARE", "encrypted Parquet"},
      {"version https://git-lfs", "a pointer of Git LFS, not the data; run git lfs pull"},
  }};
  for (const auto& [magic, what] : refused) {
    if (start.starts_with(magic) && !(magic.starts_with("PARE") && extension != ".parquet"))
      fail("it is ", what);
  }
  if (extension == ".parquet" || extension == ".arrow" || extension == ".feather") {
    fail("it is not Parquet or Arrow IPC, but begins with ", quote(start.substr(0, 12)));
  }
  if (const std::size_t nul = start.find('\0'); nul != std::string::npos) {
    fail("it is not Parquet or Arrow IPC, and as text it has a NUL at byte ", nul,
         "; save it as UTF-8");
  }
  const bool is_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
                       (extension != ".csv" && trimmed(start).starts_with('{'));
  return is_json ? open_json_lines(file, options) : open_csv(file, options);
}

}  // namespace hodcart::detail
