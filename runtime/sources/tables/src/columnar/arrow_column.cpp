#include "arrow_column.hpp"

#include <arrow/extension_type.h>
#include <arrow/util/byte_size.h>

#include "decimals.hpp"

namespace hodcart::detail {
namespace {

/// Returns whether it is a list.
template <class Use>
bool with_list(const arrow::Array& array, Use use) {
  const auto use_as = [&]<class List>(const List* list) {
    if (list != nullptr) use(*list);
    return list != nullptr;
  };
  return use_as(dynamic_cast<const arrow::ListArray*>(&array)) ||
         use_as(dynamic_cast<const arrow::LargeListArray*>(&array)) ||
         use_as(dynamic_cast<const arrow::FixedSizeListArray*>(&array));
}

std::string_view text_in(const arrow::Array& array, std::int64_t index) {
  const arrow::Type::type id = array.type_id();
  if (arrow::is_binary_like(id))
    return static_cast<const arrow::BinaryArray&>(array).GetView(index);
  if (arrow::is_large_binary_like(id)) {
    return static_cast<const arrow::LargeBinaryArray&>(array).GetView(index);
  }
  if (arrow::is_binary_view_like(id)) {
    return static_cast<const arrow::BinaryViewArray&>(array).GetView(index);
  }
  return static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(index);
}

const char* fixed_values_of(const arrow::Array& array) {
  if (array.length() == 0) return "";
  return array.data()->buffers[1]->data_as<char>() + array.offset() * array.type()->byte_width();
}

class ArrowColumn final : public ColumnReader {
 public:
  ArrowColumn(std::shared_ptr<arrow::Array> field, const Column& column, std::string_view mapping)
      : column_(column), mapping_(mapping), leaf_(std::move(field)) {
    for (std::size_t depth = 1; leaf_;) {
      const std::shared_ptr<arrow::Array> outer = leaf_;
      if (outer->type_id() == arrow::Type::EXTENSION) {
        leaf_ = static_cast<const arrow::ExtensionArray&>(*outer).storage();
        continue;
      }
      if (outer->type_id() == arrow::Type::STRUCT) {
        leaf_ =
            static_cast<const arrow::StructArray&>(*outer).GetFieldByName(column.path.at(depth++));
      } else if (!with_list(*outer, [&](const auto& list) { leaf_ = list.values(); })) {
        break;
      }
      levels_.push_back(outer);
    }
    if (!leaf_) fail("its column ", quote(column.name), " cannot be told from another");
    coded_ = dynamic_cast<const arrow::DictionaryArray*>(leaf_.get());
    entries_ = coded_ != nullptr ? coded_->dictionary() : leaf_;
  }

  [[nodiscard]] std::int64_t expected_size() const override {
    const bool is_text = column_.type.kind == ColumnType::Kind::text && coded_ == nullptr;
    return is_text ? arrow::util::TotalBufferSize(*leaf_) : leaf_->length();
  }

  const ColumnValues& next(std::int64_t rows) override {
    values_.reset(column_.type.shape.size());
    values_.rows = rows;
    begin_ = done_;
    end_ = done_ += rows;
    auto lists = values_.lists.begin();
    for (const std::shared_ptr<arrow::Array>& level : levels_) {
      flag_nulls(*level);
      with_list(*level, [&](const auto& list) { enter(list, *lists++); });
    }
    flag_nulls(*leaf_);
    values_.size = end_ - begin_;
    if (coded_ != nullptr && entries_->null_count() > 0) {
      values_.is_null.resize(values_.size);
      for (std::int64_t i = 0; i < values_.size; ++i) {
        if (values_.is_null[i] == 0 && entries_->IsNull(entry_of(i))) values_.is_null[i] = 1;
      }
    }
    if (column_.type.kind == ColumnType::Kind::text) read_texts();
    if (column_.type.kind == ColumnType::Kind::numbers) read_numbers();
    return values_;
  }

 private:
  /// A struct's nulls so pass on to the next list or leaf below it.
  void flag_nulls(const arrow::Array& array) {
    if (array.null_count() == 0) return;
    for (std::int64_t i = begin_; i < end_; ++i) {
      if (!array.IsNull(i)) continue;
      values_.is_null.resize(end_ - begin_);
      values_.is_null[i - begin_] = 1;
    }
  }

  template <class List>
  void enter(const List& list, ColumnValues::Lists& lists) {
    lists.is_null.swap(values_.is_null);
    // An empty array need have no offsets.
    const std::int64_t first = begin_ < end_ ? list.value_offset(begin_) : 0;
    lists.starts.push_back(0);
    for (std::int64_t i = begin_; i < end_; ++i)
      lists.starts.push_back(list.value_offset(i + 1) - first);
    begin_ = first;
    end_ = first + lists.starts.back();
  }

  [[nodiscard]] std::int64_t entry_of(std::int64_t element) const {
    return coded_ != nullptr ? coded_->GetValueIndex(begin_ + element) : begin_ + element;
  }

  [[nodiscard]] bool is_in_mapping(const char* bytes) const {
    return std::less_equal()(mapping_.data(), bytes) &&
           std::less()(bytes, mapping_.data() + mapping_.size());
  }

  void read_texts() {
    // A dictionary that many batches share may be far longer than this one.
    if (coded_ != nullptr &&
        entries_->length() <= std::min<std::int64_t>(leaf_->length(), INT32_MAX)) {
      for (auto i = std::ssize(texts_); i < entries_->length(); ++i) {
        texts_.push_back(entries_->IsNull(i) ? "" : text_in(*entries_, i));
      }
      codes_.resize(values_.size);
      for (std::int64_t i = 0; i < values_.size; ++i) {
        codes_[i] = values_.has_null_at(i) ? 0 : static_cast<std::int32_t>(entry_of(i));
      }
      values_.codes = codes_;
    } else {
      texts_.resize(values_.size);
      for (std::int64_t i = 0; i < values_.size; ++i) {
        texts_[i] = values_.has_null_at(i) ? "" : text_in(*entries_, entry_of(i));
      }
    }
    values_.texts = texts_;
    values_.is_mapped = arrow::is_base_binary_like(leaf_->type_id()) && values_.is_null.empty() &&
                        !texts_.empty() && is_in_mapping(texts_.front().data());
  }

  void read_numbers() {
    values_.dtype = column_.type.dtype;
    const auto width = static_cast<std::int64_t>(c10::elementSize(values_.dtype));
    const bool is_truth = entries_->type_id() == arrow::Type::BOOL;
    const auto* decimal = dynamic_cast<const arrow::DecimalType*>(entries_->type().get());
    if (coded_ == nullptr && !is_truth && decimal == nullptr) {
      values_.numbers = fixed_values_of(*leaf_) + begin_ * width;
      values_.is_mapped = is_in_mapping(values_.numbers);
      return;
    }
    char* const out = numbers_.resized<char>(values_.size * width);
    values_.numbers = out;
    const char* const stored = is_truth ? nullptr : fixed_values_of(*entries_);
    for (std::int64_t i = 0; i < values_.size; ++i) {
      if (values_.has_null_at(i)) {
        std::memset(out + i * width, 0, width);
      } else if (is_truth) {
        out[i] = static_cast<char>(
            static_cast<const arrow::BooleanArray&>(*entries_).Value(entry_of(i)));
      } else if (decimal != nullptr) {
        const int bytes = decimal->byte_width();
        const char* const own = stored + entry_of(i) * bytes;
        std::array<std::uint8_t, arrow::Decimal256::kByteWidth> wide{};
        wide.fill((own[bytes - 1] & 0x80) != 0 ? 0xff : 0);
        std::memcpy(wide.data(), own, bytes);
        put_decimal(arrow::Decimal256(wide.data()), decimal->scale(), i, values_, out);
      } else {
        std::memcpy(out + i * width, stored + entry_of(i) * width, width);
      }
    }
  }

  const Column& column_;
  std::string_view mapping_;
  std::vector<std::shared_ptr<arrow::Array>> levels_;  // The structs and lists above the leaf.
  std::shared_ptr<arrow::Array> leaf_;
  const arrow::DictionaryArray* coded_ = nullptr;  // The leaf, if it is one.
  std::shared_ptr<arrow::Array> entries_;          // The leaf, or its dictionary.

  std::int64_t done_ = 0;
  std::int64_t begin_ = 0;  // These bound the run in the level that has been reached.
  std::int64_t end_ = 0;
  ColumnValues values_;
  ColumnScratch numbers_;
  std::vector<std::string_view> texts_;
  std::vector<std::int32_t> codes_;
};

}  // namespace

std::unique_ptr<ColumnReader> arrow_column(std::shared_ptr<arrow::Array> field,
                                           const Column& column, std::string_view mapping) {
  return std::make_unique<ArrowColumn>(std::move(field), column, mapping);
}

}  // namespace hodcart::detail
