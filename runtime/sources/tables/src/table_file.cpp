#include "table_file.hpp"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>

namespace hodcart::detail {
namespace {

// Arrow would turn its Error into text, and a failure of the system would then pass for damage. It
// lets an exception that is not its own through, and runs no threads for hodcart.
class ArrowInput final : public arrow::io::RandomAccessFile {
 public:
  explicit ArrowInput(File file) : file_(std::move(file)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  arrow::Result<std::int64_t> GetSize() override { return file_.size(); }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  using RandomAccessFile::ReadAt;
  arrow::Result<std::int64_t> ReadAt(std::int64_t position, std::int64_t bytes,
                                     void* out) override {
    const std::int64_t count = available(position, bytes);
    if (count > 0) file_.read(position, {static_cast<char*>(out), static_cast<std::size_t>(count)});
    return count;
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(std::int64_t position,
                                                       std::int64_t bytes) override {
    const std::shared_ptr<arrow::Buffer> buffer =
        value_of(arrow::AllocateBuffer(available(position, bytes)));
    expect_ok(ReadAt(position, buffer->size(), buffer->mutable_data()).status());
    return buffer;
  }

  arrow::Result<std::int64_t> Read(std::int64_t bytes, void* out) override {
    return ReadAt(advance(bytes), bytes, out);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t bytes) override {
    return ReadAt(advance(bytes), bytes);
  }

 private:
  [[nodiscard]] std::int64_t available(std::int64_t position, std::int64_t bytes) const {
    if (position < 0 || bytes < 0) fail_damaged("it refers to ", bytes, " bytes at ", position);
    return std::clamp<std::int64_t>(file_.size() - position, 0, bytes);
  }
  /// Returns the position before.
  std::int64_t advance(std::int64_t bytes) {
    return std::exchange(position_, position_ + available(position_, bytes));
  }

  File file_;
  std::int64_t position_ = 0;
};

}  // namespace

void expect_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) fail_damaged(printable(status.message().substr(0, 300)));
}

std::string TableFile::place_of(std::size_t part, std::int64_t row) const {
  for (std::size_t i = 0; i < part; ++i) row += parts[i].rows;
  return concat("row ", row);
}

std::shared_ptr<arrow::io::RandomAccessFile> arrow_input(const File& file) {
  return std::make_shared<ArrowInput>(file);
}

std::unique_ptr<TableFile> open_table_file(const File& file, const TableOptions& options) {
  using namespace std::string_view_literals;
  const std::string start = file.read(0, 4096);
  const std::string extension = lowered(file.path().extension().native());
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
      fail_unsupported("it is ", what);
  }
  if (extension == ".parquet" || extension == ".arrow" || extension == ".feather") {
    fail_damaged("it is not Parquet or Arrow IPC, but begins with ", quote(start.substr(0, 12)));
  }
  if (const std::size_t nul = start.find('\0'); nul != std::string::npos) {
    fail_damaged("it is not Parquet or Arrow IPC, and as text it has a NUL at byte ", nul,
                 "; save it as UTF-8");
  }
  const bool is_json = extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
                       (extension != ".csv" && trimmed(start).starts_with('{'));
  return is_json ? open_json_lines(file, options) : open_csv(file, options);
}

}  // namespace hodcart::detail
