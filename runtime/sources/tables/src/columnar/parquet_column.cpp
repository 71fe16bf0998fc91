#include "parquet_column.hpp"

#include <parquet/encoding.h>

#include <deque>

#include "../arrow_status.hpp"
#include "decimals.hpp"
#include "parquet_levels.hpp"

namespace hodcart::detail {
namespace {

/// Moves the `stored` values at the start to their elements' indices. A null gets any of them.
template <class T>
void spread(T* values, std::int64_t stored, const NullFlags& is_null) {
  const std::uint8_t* flags = is_null.data();
  std::int64_t element_index = std::ssize(is_null);
  while (stored > 0 && element_index > stored) {
    --element_index;
    // Nulls come at random, so a branch on them would often be mispredicted.
    values[element_index] = values[stored - 1];
    stored -= 1 - flags[element_index];
  }
  if (stored == 0) std::fill_n(values, element_index, T());
}

template <class Physical>
class ParquetColumn final : public ColumnReader {
  using Stored = typename Physical::c_type;
  static constexpr bool has_bytes =
      std::is_same_v<Stored, parquet::ByteArray> || std::is_same_v<Stored, parquet::FLBA>;

 public:
  ParquetColumn(std::unique_ptr<parquet::PageReader> pages, const ParquetLeaf& leaf,
                const Column& column, std::int64_t expected_size)
      : pages_(std::move(pages)),
        descriptor_(leaf.descriptor),
        column_(column),
        expected_size_(expected_size),
        levels_(leaf) {}

  [[nodiscard]] std::int64_t expected_size() const override { return expected_size_; }

  const ColumnValues& next(std::int64_t rows) override {
    values_.reset(descriptor_.max_repetition_level());
    stored_count_ = 0;
    copies_.clear();
    for (bool is_full = false; !is_full && (!levels_.is_page_done() || start_page());) {
      const ParquetLevels::Step step = levels_.add_to(values_, rows);
      decode(step.stored);
      // Without lists, bytes are given as views of their page, and so one page at a time.
      is_full = step.is_full || (has_bytes && !levels_.has_lists() && values_.rows > 0);
    }
    ParquetLevels::finish(values_);
    if (column_.type.kind == ColumnType::Kind::text) finish_texts();
    if (column_.type.kind == ColumnType::Kind::numbers) finish_numbers();
    return values_;
  }

 private:
  /// Returns false at the column's end.
  bool start_page() {
    while ((page_ = pages_->NextPage())) {
      const parquet::PageType::type type = page_->type();
      if (type == parquet::PageType::DICTIONARY_PAGE) {
        read_dictionary(static_cast<const parquet::DictionaryPage&>(*page_));
      } else if (type == parquet::PageType::DATA_PAGE || type == parquet::PageType::DATA_PAGE_V2) {
        start_values(static_cast<const parquet::DataPage&>(*page_));
        return true;
      }
    }
    return false;
  }

  void read_dictionary(const parquet::DictionaryPage& page) {
    if (dictionary_) fail_damaged("a column of it has two dictionaries");
    if (page.num_values() < 0 || page.num_values() > std::max(page.size(), 1)) {
      fail_damaged("it has a dictionary with fewer values than it said");
    }
    const auto plain = parquet::MakeTypedDecoder<Physical>(parquet::Encoding::PLAIN, &descriptor_);
    plain->SetData(page.num_values(), page.data(), page.size());
    dictionary_ = parquet::MakeDictDecoder<Physical>(&descriptor_);
    dictionary_->SetDict(plain.get());
    if constexpr (has_bytes) {
      const Stored* entries = nullptr;
      std::int32_t count = 0;
      dictionary_->GetDictionary(&entries, &count);
      entries_.resize(count);
      for (std::int32_t i = 0; i < count; ++i) entries_[i] = bytes_of(entries[i]);
    }
  }

  void start_values(const parquet::DataPage& page) {
    const std::int32_t used = levels_.start_page(page);
    const parquet::Encoding::type encoding = page.encoding();
    if (encoding == parquet::Encoding::RLE_DICTIONARY ||
        encoding == parquet::Encoding::PLAIN_DICTIONARY) {
      if (!dictionary_) fail_damaged("it has a page that refers to a missing dictionary");
      decoder_ = dictionary_.get();
    } else {
      if (!other_ || other_->encoding() != encoding) {
        other_ = parquet::MakeTypedDecoder<Physical>(encoding, &descriptor_);
      }
      decoder_ = other_.get();
    }
    decoder_->SetData(page.num_values(), page.data() + used, page.size() - used);
  }

  [[nodiscard]] std::string_view bytes_of(const Stored& value) const
    requires has_bytes
  {
    const auto* first = reinterpret_cast<const char*>(value.ptr);
    if constexpr (std::is_same_v<Stored, parquet::ByteArray>) {
      return {first, value.len};
    } else {
      return {first, static_cast<std::size_t>(descriptor_.type_length())};
    }
  }

  [[nodiscard]] bool gives_codes() const {
    return has_bytes && column_.type.kind == ColumnType::Kind::text && !levels_.has_lists() &&
           dictionary_ && decoder_ == dictionary_.get();
  }

  void decode(std::int64_t wanted) {
    const auto count = static_cast<int>(wanted);
    const std::int64_t before = std::exchange(stored_count_, stored_count_ + count);
    if (count == 0) return;
    int found = 0;
    if (gives_codes()) {
      found = dictionary_->DecodeIndices(count, codes_.resized<std::int32_t>(values_.size));
    } else if constexpr (has_bytes) {
      Stored* own = stored_.resized<Stored>(count);
      found = decoder_->Decode(own, count);
      keep_bytes({own, static_cast<std::size_t>(found)}, before);
    } else {
      found = decoder_->Decode(stored_.resized<Stored>(values_.size, before) + before, count);
    }
    if (found != count) fail_damaged("it has fewer values than it said");
  }

  void keep_bytes(std::span<const Stored> found, std::int64_t before)
    requires has_bytes
  {
    const std::span texts(texts_.resized<std::string_view>(values_.size, before) + before,
                          found.size());
    std::ranges::transform(found, texts.begin(), [&](const Stored& own) { return bytes_of(own); });
    if (!levels_.has_lists() || decoder_ != other_.get()) return;
    // A list may go on in the next page, which takes the memory of this one.
    std::size_t bytes = 0;
    for (const std::string_view text : texts) bytes += text.size();
    char* out = copies_.emplace_back(std::make_unique_for_overwrite<char[]>(bytes)).get();
    for (std::string_view& text : texts) {
      text = {out, text.copy(out, text.size())};
      out += text.size();
    }
  }

  template <class T>
  T* spread_in(ColumnScratch& memory) {
    T* all = memory.resized<T>(values_.size, stored_count_);
    spread(all, stored_count_, values_.is_null);
    return all;
  }

  void finish_texts() {
    const auto size = static_cast<std::size_t>(values_.size);
    if (!gives_codes()) {
      values_.texts = {spread_in<std::string_view>(texts_), size};
      return;
    }
    const auto* codes = reinterpret_cast<const std::uint32_t*>(codes_.data());
    const auto entries = static_cast<std::uint32_t>(entries_.size());
    std::uint32_t strays = 0;
    for (std::int64_t i = 0; i < stored_count_; ++i) strays |= codes[i] >= entries;
    if (strays != 0) fail_damaged("it has a code that its dictionary lacks");
    values_.codes = {spread_in<std::int32_t>(codes_), size};
    values_.texts = entries_;
  }

  /// Makes each stored value into an element of that dtype.
  template <class From, class Put>
  void put_each(ColumnScratch& memory, at::ScalarType dtype, Put put) {
    const From* stored = spread_in<From>(memory);
    const auto width = static_cast<std::int64_t>(c10::elementSize(dtype));
    char* const out = made_.resized<char>(values_.size * width);
    values_.dtype = dtype;
    values_.numbers = out;
    std::memset(out, 0, values_.size * width);
    for (std::int64_t i = 0; i < values_.size; ++i) {
      if (!values_.has_null_at(i)) put(stored[i], i, out);
    }
  }

  void finish_numbers() {
    const bool is_decimal = descriptor_.logical_type()->is_decimal();
    const int scale =
        is_decimal
            ? static_cast<const parquet::DecimalLogicalType&>(*descriptor_.logical_type()).scale()
            : 0;
    if constexpr (has_bytes) {
      const at::ScalarType dtype = is_decimal ? column_.type.dtype : at::kHalf;
      put_each<std::string_view>(
          texts_, dtype, [&](std::string_view bytes, std::int64_t i, char* out) {
            if (!is_decimal)
              return static_cast<void>(bytes.copy(out + i * sizeof(at::Half), sizeof(at::Half)));
            const auto digits = arrow::Decimal256::FromBigEndian(
                reinterpret_cast<const std::uint8_t*>(bytes.data()),
                static_cast<std::int32_t>(bytes.size()));
            put_decimal(value_of(digits), scale, i, values_, out);
          });
    } else if constexpr (std::is_same_v<Stored, parquet::Int96>) {
      put_each<Stored>(stored_, at::kLong, [](const Stored& moment, std::int64_t i, char* out) {
        const std::int64_t nanoseconds = parquet::Int96GetNanoSeconds(moment);
        std::memcpy(out + i * sizeof(nanoseconds), &nanoseconds, sizeof(nanoseconds));
      });
    } else if (is_decimal) {
      put_each<Stored>(stored_, column_.type.dtype, [&](Stored digits, std::int64_t i, char* out) {
        put_decimal(arrow::Decimal256(static_cast<std::int64_t>(digits)), scale, i, values_, out);
      });
    } else {
      values_.numbers = reinterpret_cast<const char*>(spread_in<Stored>(stored_));
      values_.dtype = c10::CppTypeToScalarType<Stored>::value;
      // Parquet keeps unsigned numbers in the bits of signed ones.
      if (values_.dtype == at::kInt && column_.type.dtype == at::kUInt32)
        values_.dtype = at::kUInt32;
      if (values_.dtype == at::kLong && column_.type.dtype == at::kUInt64)
        values_.dtype = at::kUInt64;
    }
  }

  std::unique_ptr<parquet::PageReader> pages_;
  const parquet::ColumnDescriptor& descriptor_;
  const Column& column_;
  std::int64_t expected_size_;
  std::shared_ptr<parquet::Page> page_;
  ParquetLevels levels_;
  std::unique_ptr<parquet::DictDecoder<Physical>> dictionary_;
  std::unique_ptr<parquet::TypedDecoder<Physical>> other_;
  parquet::TypedDecoder<Physical>* decoder_ = nullptr;  // One of those two.
  std::vector<std::string_view> entries_;               // Of the dictionary.

  ColumnValues values_;
  std::int64_t stored_count_ = 0;  // The elements of `values_` that are not null.
  ColumnScratch stored_;
  ColumnScratch codes_;
  ColumnScratch texts_;
  ColumnScratch made_;
  std::vector<std::unique_ptr<char[]>> copies_;
};

parquet::schema::NodePtr copy_of(const parquet::ColumnDescriptor& leaf) {
  return parquet::schema::PrimitiveNode::Make(leaf.name(), leaf.schema_node()->repetition(),
                                              leaf.logical_type(), leaf.physical_type(),
                                              leaf.type_length());
}

}  // namespace

ParquetLeaf::ParquetLeaf(const parquet::ColumnDescriptor& own)
    : descriptor(copy_of(own), own.max_definition_level(), own.max_repetition_level()) {
  std::int16_t level = own.max_definition_level();
  for (const auto* node = own.schema_node().get(); node->parent() != nullptr;
       node = node->parent()) {
    if (node->is_repeated()) filled_levels.insert(filled_levels.begin(), level);
    if (!node->is_required()) --level;
  }
}

std::unique_ptr<ColumnReader> parquet_column(std::unique_ptr<parquet::PageReader> pages,
                                             const ParquetLeaf& leaf, const Column& column,
                                             std::int64_t expected_size) {
  const auto reader_for = [&]<class Physical>(Physical /*type*/) -> std::unique_ptr<ColumnReader> {
    return std::make_unique<ParquetColumn<Physical>>(std::move(pages), leaf, column, expected_size);
  };
  const parquet::Type::type physical = leaf.descriptor.physical_type();
  const bool has_bytes =
      physical == parquet::Type::BYTE_ARRAY || physical == parquet::Type::FIXED_LEN_BYTE_ARRAY;
  if (leaf.filled_levels.size() != column.type.shape.size() ||
      (column.type.kind == ColumnType::Kind::text && !has_bytes)) {
    fail_damaged("its column ", quote(column.name), " is not stored as its type says");
  }
  switch (physical) {
    case parquet::Type::BOOLEAN:
      return reader_for(parquet::BooleanType());
    case parquet::Type::INT32:
      return reader_for(parquet::Int32Type());
    case parquet::Type::INT64:
      return reader_for(parquet::Int64Type());
    case parquet::Type::INT96:
      return reader_for(parquet::Int96Type());
    case parquet::Type::FLOAT:
      return reader_for(parquet::FloatType());
    case parquet::Type::DOUBLE:
      return reader_for(parquet::DoubleType());
    case parquet::Type::BYTE_ARRAY:
      return reader_for(parquet::ByteArrayType());
    default:
      return reader_for(parquet::FLBAType());
  }
}

}  // namespace hodcart::detail
