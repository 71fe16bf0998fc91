// Arrow's file format, which is Feather 2, and its stream format, which Hugging Face keeps. Both
// are mapped, so a block of plain numbers is a view of its file.

#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/message.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/byte_size.h>

#include <hodcart/detail/token_view.hpp>

#include "../arrow_status.hpp"
#include "arrow_column.hpp"
#include "arrow_schema.hpp"
#include "formats.hpp"

namespace hodcart::detail {
namespace {

using BatchPointer = std::shared_ptr<arrow::RecordBatch>;

// The format has no checksum, and Arrow trusts a batch's offsets until it is asked not to.
void validate(const arrow::Array& array, bool are_dictionaries_valid) {
  expect_ok(array.Validate());
  // A field has a text's bytes as they are, so only its offsets matter.
  if (array.type_id() == arrow::Type::STRING)
    return expect_ok(value_of(array.View(arrow::binary()))->ValidateFull());
  const auto* coded = dynamic_cast<const arrow::DictionaryArray*>(&array);
  if (coded == nullptr || !are_dictionaries_valid) return expect_ok(array.ValidateFull());
  expect_ok(coded->indices()->ValidateFull());
  expect_ok(arrow::DictionaryArray::FromArrays(array.type(), coded->indices(), coded->dictionary())
                .status());
}

class BatchPart final : public PartReader {
 public:
  BatchPart(BatchPointer batch, const std::set<std::string>& wanted, std::string_view mapping,
            bool are_dictionaries_valid)
      : batch_(std::move(batch)), mapping_(mapping) {
    for (int i = 0; i < batch_->num_columns(); ++i) {
      if (!wanted.contains(batch_->column_name(i))) continue;
      const arrow::ArrayData& data = *batch_->column_data(i);
      if (data.length != batch_->num_rows()) fail_damaged("its columns differ in length");
      validate(*batch_->column(i), are_dictionaries_valid);
    }
    rows = batch_->num_rows();
  }

  std::unique_ptr<ColumnReader> reader_of(const Column& column) override {
    return arrow_column(batch_->GetColumnByName(column.path.front()), column, mapping_);
  }

 private:
  BatchPointer batch_;
  std::string_view mapping_;
};

class IpcFile : public TableFile {
 protected:
  explicit IpcFile(const File& file) : TableFile(file), mapping_(source.map()) {
    reading_.use_threads = false;
  }

  [[nodiscard]] std::shared_ptr<arrow::io::BufferReader> input() const {
    return std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(mapping_));
  }

  void choose(const arrow::Schema& schema, const TableRequest& request) {
    choose_columns(columns_of(schema, request, /*counts_leaves=*/false), request);
    std::set<int> fields;
    for (const Column& column : columns) {
      fields.insert(column.column_index);
      wanted_.insert(column.path.front());
      const ColumnType& type = column.type;
      if (type.kind == ColumnType::Kind::text || std::ranges::count(type.shape, -1) > 0) {
        varying_.insert(column.path.front());
      }
    }
    if (fields.empty() && schema.num_fields() > 0) fields.insert(0);  // With none, Arrow reads all.
    reading_.included_fields.assign(fields.begin(), fields.end());
  }

  /// For counting rows. A compressed file is then spared most of a second unpacking.
  [[nodiscard]] arrow::ipc::IpcReadOptions counting() const {
    arrow::ipc::IpcReadOptions options = reading_;
    if (varying_.empty() && !options.included_fields.empty())
      options.included_fields = {reading_.included_fields.front()};
    return options;
  }

  void add_part(const arrow::RecordBatch& batch) {
    Part& part = parts.emplace_back(Part{batch.num_rows()});
    for (int i = 0; i < batch.num_columns(); ++i) {
      if (!varying_.contains(batch.column_name(i))) continue;
      const arrow::ArrayData& data = *batch.column_data(i);
      const std::int64_t entries =
          data.dictionary ? std::max<std::int64_t>(data.dictionary->length, 1) : 1;
      part.varying_bytes +=
          data.dictionary ? arrow::util::TotalBufferSize(*data.dictionary) / entries * data.length
                          : arrow::util::TotalBufferSize(data);
    }
  }

  const std::string_view mapping_;
  arrow::ipc::IpcReadOptions reading_;
  std::set<std::string> wanted_;  // The outermost fields.

 private:
  std::set<std::string> varying_;
};

class ArrowFile final : public IpcFile {
 public:
  ArrowFile(const File& file, const TableRequest& request) : IpcFile(file) {
    choose(*open(reading_)->schema(), request);
    // Arrow copies the fields that it is told to read, but maps them if it reads all.
    if (!is_compressed()) reading_.included_fields.clear();
    const auto reader = open(counting());
    for (int i = 0; i < reader->num_record_batches(); ++i) {
      add_part(*value_of(reader->ReadRecordBatch(i)));
    }
  }

  [[nodiscard]] std::unique_ptr<PartReader> read(std::size_t part) const override {
    check_now(source);
    BatchPointer batch = value_of(open(reading_)->ReadRecordBatch(static_cast<int>(part)));
    return std::make_unique<BatchPart>(std::move(batch), wanted_, mapping_,
                                       /*are_dictionaries_valid=*/false);
  }

 private:
  /// Only then does reading a whole batch take memory.
  [[nodiscard]] bool is_compressed() const {
    arrow::ProxyMemoryPool memory(arrow::default_memory_pool());
    arrow::ipc::IpcReadOptions all_fields = reading_;
    all_fields.included_fields.clear();
    all_fields.memory_pool = &memory;
    const auto reader = open(all_fields);
    return reader->num_record_batches() > 0 &&
           (!reader->ReadRecordBatch(0).ok() || memory.max_memory() > 4096);
  }

  [[nodiscard]] std::shared_ptr<arrow::ipc::RecordBatchFileReader> open(
      const arrow::ipc::IpcReadOptions& options) const {
    return value_of(arrow::ipc::RecordBatchFileReader::Open(input(), options));
  }
};

/// The messages that start at some offsets of a stream.
class ChosenMessages final : public arrow::ipc::MessageReader {
 public:
  ChosenMessages(std::shared_ptr<arrow::io::BufferReader> input, std::vector<std::int64_t> starts)
      : input_(std::move(input)), starts_(std::move(starts)) {}

  arrow::Result<std::unique_ptr<arrow::ipc::Message>> ReadNextMessage() override {
    if (next_ == starts_.size()) return nullptr;
    ARROW_RETURN_NOT_OK(input_->Seek(starts_[next_++]));
    return arrow::ipc::ReadMessage(input_.get());
  }

 private:
  std::shared_ptr<arrow::io::BufferReader> input_;
  std::vector<std::int64_t> starts_;
  std::size_t next_ = 0;
};

/// A table of a flatbuffer that Arrow has verified. Arrow does not tell which dictionary a message
/// is for; Message.fbs has these numbers.
struct FlatTable {
  static constexpr int header_of_message = 2;
  static constexpr int id_of_dictionary = 0;
  static constexpr int is_delta_of_dictionary = 2;

  static FlatTable behind(const char* offset) {
    return {offset + load_at<std::uint32_t>(offset, 0)};
  }

  /// Null for a field that has its default.
  [[nodiscard]] const char* field(int number) const {
    const char* offsets = start - load_at<std::int32_t>(start, 0);
    if (2 * (number + 3) > load_at<std::uint16_t>(offsets, 0)) return nullptr;
    const auto offset = load_at<std::uint16_t>(offsets, number + 2);
    return offset == 0 ? nullptr : start + offset;
  }
  template <class T>
  [[nodiscard]] T scalar(int number) const {
    const char* own = field(number);
    return own == nullptr ? T() : load_at<T>(own, 0);
  }

  const char* start;
};

class ArrowStream final : public IpcFile {
 public:
  ArrowStream(const File& file, const TableRequest& request) : IpcFile(file) {
    find_messages();
    schema_ = value_of(arrow::ipc::ReadSchema(input().get(), &shared_));
    choose(*schema_, request);
    if (!is_replaced_ && !batches_.empty()) share_dictionaries();
    for (std::size_t part = 0; part < batches_.size(); ++part)
      add_part(*batch_at(part, counting()));
  }

  [[nodiscard]] std::unique_ptr<PartReader> read(std::size_t part) const override {
    check_now(source);
    return std::make_unique<BatchPart>(batch_at(part, reading_), wanted_, mapping_, !is_replaced_);
  }

 private:
  struct DictionaryMessage {
    std::int64_t start;
    bool is_delta;
  };

  void find_messages() {
    const auto stream = input();
    for (std::int64_t start = 0;; start = value_of(stream->Tell())) {
      if (start == source.size()) fail_damaged("it is cut short: its end marker is missing");
      const auto message = value_of(arrow::ipc::ReadMessage(stream.get()));
      if (!message && value_of(stream->Tell()) < source.size()) {
        fail_damaged("more follows the end of its stream, at byte ", start);
      }
      if (!message) return;
      const arrow::ipc::MessageType type = message->type();
      if (type == arrow::ipc::MessageType::RECORD_BATCH) {
        batches_.push_back(start);
      } else if (type == arrow::ipc::MessageType::DICTIONARY_BATCH) {
        add_dictionary(*message, start);
      } else if (start > 0) {
        fail_damaged("it has a message that is no batch at byte ", start);
      }
    }
  }

  void add_dictionary(const arrow::ipc::Message& message, std::int64_t start) {
    const char* header =
        FlatTable::behind(message.metadata()->data_as<char>()).field(FlatTable::header_of_message);
    if (header == nullptr) fail_damaged("its dictionary at byte ", start, " has no header");
    const FlatTable dictionary = FlatTable::behind(header);
    auto& messages = dictionaries_[dictionary.scalar<std::int64_t>(FlatTable::id_of_dictionary)];
    const bool is_delta = dictionary.scalar<std::uint8_t>(FlatTable::is_delta_of_dictionary) != 0;
    is_replaced_ = is_replaced_ || (!is_delta && !messages.empty());
    messages.push_back({start, is_delta});
  }

  /// A dictionary that only grows serves every batch in its last state.
  void share_dictionaries() {
    if (dictionaries_.empty()) return;
    arrow::ipc::IpcReadOptions all_fields = reading_;
    all_fields.included_fields.clear();
    const BatchPointer last = batch_with_own_dictionaries(batches_.size() - 1, all_fields);
    expect_ok(last->ValidateFull());
    for (const auto& [id, dictionary] :
         value_of(arrow::ipc::CollectDictionaries(*last, shared_.fields()))) {
      if (!shared_.HasDictionary(id)) expect_ok(shared_.AddDictionary(id, dictionary->data()));
    }
  }

  [[nodiscard]] BatchPointer batch_at(std::size_t part,
                                      const arrow::ipc::IpcReadOptions& options) const {
    if (is_replaced_) return batch_with_own_dictionaries(part, options);
    const auto stream = input();
    expect_ok(stream->Seek(batches_[part]));
    return value_of(arrow::ipc::ReadRecordBatch(schema_, &shared_, options, stream.get()));
  }

  /// Of each dictionary it reads the last whole one before the batch, and what was added to that.
  [[nodiscard]] BatchPointer batch_with_own_dictionaries(
      std::size_t part, const arrow::ipc::IpcReadOptions& options) const {
    std::vector<std::int64_t> starts{0, batches_[part]};
    for (const auto& [id, messages] : dictionaries_) {
      auto message =
          std::ranges::lower_bound(messages, batches_[part], {}, &DictionaryMessage::start);
      while (message != messages.begin()) {
        --message;
        starts.push_back(message->start);
        if (!message->is_delta) break;
      }
    }
    std::ranges::sort(starts);
    auto chosen = std::make_unique<ChosenMessages>(input(), std::move(starts));
    BatchPointer batch = value_of(
        value_of(arrow::ipc::RecordBatchStreamReader::Open(std::move(chosen), options))->Next());
    if (!batch) fail_damaged("it is cut short");
    return batch;
  }

  std::vector<std::int64_t> batches_;  // Where their messages start.
  std::map<std::int64_t, std::vector<DictionaryMessage>> dictionaries_;  // By id.
  bool is_replaced_ = false;                                             // Some dictionary is.
  std::shared_ptr<arrow::Schema> schema_;
  arrow::ipc::DictionaryMemo shared_;
};

}  // namespace

std::unique_ptr<TableFile> open_arrow_file(const File& file, const TableRequest& request) {
  return std::make_unique<ArrowFile>(file, request);
}

std::unique_ptr<TableFile> open_arrow_stream(const File& file, const TableRequest& request) {
  return std::make_unique<ArrowStream>(file, request);
}

}  // namespace hodcart::detail
