// Arrow's file format, which is Feather 2, and its stream format, which Hugging Face keeps.

#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/byte_size.h>

#include <deque>
#include <set>

#include "table_file.hpp"

namespace hodcart::detail {
namespace {

class IpcFile : public TableFile {
 protected:
  explicit IpcFile(const File& file) : TableFile(file) { reading_.use_threads = false; }

  void choose(const arrow::Schema& schema, const TableOptions& options) {
    columns = chosen_columns(columns_of(schema), options);
    std::set<int> fields;
    for (const Column& column : columns) fields.insert(column.source);
    reading_.included_fields.assign(fields.begin(), fields.end());
  }

  // The format has no checksum, and Arrow trusts a batch's offsets until it is asked not to.
  static const arrow::RecordBatch& checked(const std::shared_ptr<arrow::RecordBatch>& batch) {
    if (!batch) fail_damaged("it is cut short");
    expect_ok(batch->ValidateFull());
    return *batch;
  }

  void add_part(const arrow::RecordBatch& batch) {
    std::set<std::string> varying;
    for (const Column& column : columns) {
      if (column.type.kind == ColumnType::Kind::text ||
          std::ranges::count(column.type.shape, -1) > 0) {
        varying.insert(column.path.front());
      }
    }
    Part& part = parts.emplace_back(Part{batch.num_rows()});
    for (int i = 0; i < batch.num_columns(); ++i) {
      if (varying.contains(batch.column_name(i)))
        part.varying_bytes += arrow::util::TotalBufferSize(*batch.column_data(i));
    }
  }

  arrow::ipc::IpcReadOptions reading_;
};

class ArrowFile final : public IpcFile {
 public:
  ArrowFile(const File& file, const TableOptions& options) : IpcFile(file) {
    choose(*open()->schema(), options);
    const auto reader = open();
    for (int i = 0; i < reader->num_record_batches(); ++i)
      add_part(*value_of(reader->ReadRecordBatch(i)));
  }

  void read(std::size_t part, BatchSink take) const override {
    take(checked(value_of(open()->ReadRecordBatch(static_cast<int>(part)))));
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::ipc::RecordBatchFileReader> open() const {
    return value_of(arrow::ipc::RecordBatchFileReader::Open(arrow_input(source), reading_));
  }
};

/// The messages that start at some places of a stream or, once those are used up, all that follow.
class ChosenMessages final : public arrow::ipc::MessageReader {
 public:
  using Listener = std::function<void(std::int64_t start, arrow::ipc::MessageType type)>;

  ChosenMessages(const File& file, std::deque<std::int64_t> starts, Listener hear)
      : input_(arrow_input(file)), starts_(std::move(starts)), hear_(std::move(hear)) {}

  arrow::Result<std::unique_ptr<arrow::ipc::Message>> ReadNextMessage() override {
    if (!starts_.empty()) {
      ARROW_RETURN_NOT_OK(input_->Seek(starts_.front()));
      starts_.pop_front();
    }
    const arrow::Result<std::int64_t> start = input_->Tell();
    ARROW_RETURN_NOT_OK(start.status());
    auto message = arrow::ipc::ReadMessage(input_.get());
    if (hear_ && message.ok())
      hear_(*start, *message ? (*message)->type() : arrow::ipc::MessageType::NONE);
    return message;
  }

 private:
  std::shared_ptr<arrow::io::RandomAccessFile> input_;
  std::deque<std::int64_t> starts_;
  Listener hear_;
};

class ArrowStream final : public IpcFile {
 public:
  ArrowStream(const File& file, const TableOptions& options) : IpcFile(file) {
    using arrow::ipc::MessageType;
    choose(*open({0}, {})->schema(), options);
    std::int64_t end = 0;
    const auto reader = open({0}, [&](std::int64_t start, MessageType type) {
      if (type == MessageType::DICTIONARY_BATCH) dictionaries_.push_back(start);
      if (type == MessageType::RECORD_BATCH) batches_.push_back(start);
      end = start;
    });
    while (const auto batch = value_of(reader->Next())) add_part(*batch);
    constexpr std::int64_t end_marker = 8;
    if (end == file.size()) fail_damaged("it is cut short: its end marker is missing");
    if (end + end_marker < file.size())
      fail_damaged("more follows the end of its stream, at byte ", end);
  }

  // A dictionary may add to those before it, so all are read.
  void read(std::size_t part, BatchSink take) const override {
    std::deque<std::int64_t> starts(dictionaries_.begin(),
                                    std::ranges::lower_bound(dictionaries_, batches_[part]));
    starts.push_front(0);
    starts.push_back(batches_[part]);
    take(checked(value_of(open(std::move(starts), {})->Next())));
  }

 private:
  [[nodiscard]] std::shared_ptr<arrow::RecordBatchReader> open(
      std::deque<std::int64_t> starts, ChosenMessages::Listener hear) const {
    return value_of(arrow::ipc::RecordBatchStreamReader::Open(
        std::make_unique<ChosenMessages>(source, std::move(starts), std::move(hear)), reading_));
  }

  std::vector<std::int64_t> dictionaries_;  // Where their messages start.
  std::vector<std::int64_t> batches_;
};

}  // namespace

std::unique_ptr<TableFile> open_arrow_file(const File& file, const TableOptions& options) {
  return std::make_unique<ArrowFile>(file, options);
}

std::unique_ptr<TableFile> open_arrow_stream(const File& file, const TableOptions& options) {
  return std::make_unique<ArrowStream>(file, options);
}

}  // namespace hodcart::detail
