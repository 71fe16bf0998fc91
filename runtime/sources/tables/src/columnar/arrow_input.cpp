#include "arrow_input.hpp"

#include <arrow/buffer.h>
#include <arrow/memory_pool.h>

#include "../arrow_status.hpp"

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
    std::shared_ptr<arrow::Buffer> buffer =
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

std::shared_ptr<arrow::io::RandomAccessFile> arrow_input(const File& file) {
  return std::make_shared<ArrowInput>(file);
}

}  // namespace hodcart::detail
