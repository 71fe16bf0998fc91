#include "partitions.hpp"

#include <hodcart/detail/text.hpp>

#include "column_values.hpp"

namespace hodcart::detail {
namespace {

/// Hive, Spark and Arrow write the bytes that a name cannot have as "%2F" and the like.
std::string percent_decoded(std::string_view text) {
  constexpr int hexadecimal = 16;
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    std::uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, hexadecimal).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

std::vector<Column> partitions_in(const std::filesystem::path& path) {
  std::vector<Column> columns;
  for (const std::string folder : path.parent_path().lexically_normal()) {
    const std::size_t equals = folder.find('=');
    if (equals == 0 || equals == folder.npos || equals != folder.rfind('=')) continue;
    Column column{.name = percent_decoded(folder.substr(0, equals)),
                  .origin = Column::Origin::folder};
    const std::string value = percent_decoded(folder.substr(equals + 1));
    if (value != "__HIVE_DEFAULT_PARTITION__") column.constant = value;
    std::erase_if(columns, [&](const Column& outer) { return outer.name == column.name; });
    columns.push_back(std::move(column));
  }
  return columns;
}

class ConstantReader final : public ColumnReader {
 public:
  explicit ConstantReader(const Column& column) : column_(column) {}

  const ColumnValues& next(std::int64_t rows) override {
    values_.rows = rows;
    values_.size = rows;
    if (!column_.constant) {
      values_.is_null.assign(rows, 1);
    } else if (column_.type.kind == ColumnType::Kind::text) {
      text_ = *column_.constant;
      codes_.assign(rows, 0);
      values_.texts = {&text_, 1};
      values_.codes = codes_;
    } else {
      numbers_.assign(rows, parsed_as<std::int64_t>(*column_.constant).value_or(0));
      values_.dtype = at::kLong;
      values_.numbers = reinterpret_cast<const char*>(numbers_.data());
    }
    return values_;
  }

 private:
  const Column& column_;
  std::string_view text_;
  std::vector<std::int32_t> codes_;
  std::vector<std::int64_t> numbers_;
  ColumnValues values_;
};

}  // namespace

std::unique_ptr<ColumnReader> constant_reader(const Column& column) {
  return std::make_unique<ConstantReader>(column);
}

std::vector<std::vector<Column>> partition_columns(std::span<const std::filesystem::path> paths,
                                                   const TableRequest& request) {
  struct Tally {
    std::size_t files = 0;
    bool are_whole = true;
  };
  std::map<std::string, Tally> tallies;
  std::vector<std::vector<Column>> files;
  for (const std::filesystem::path& path : paths) {
    for (const Column& column : files.emplace_back(partitions_in(path))) {
      Tally& tally = tallies[column.name];
      ++tally.files;
      if (column.constant && !parsed_as<std::int64_t>(*column.constant)) tally.are_whole = false;
    }
  }
  for (std::vector<Column>& columns : files) {
    std::erase_if(columns,
                  [&](const Column& own) { return tallies[own.name].files < paths.size(); });
    for (Column& column : columns) {
      const bool are_whole = tallies[column.name].are_whole;
      const bool is_text = !are_whole || request.use_of(column.name).is_text;
      column.type = is_text ? ColumnType{ColumnType::Kind::text, at::kByte}
                            : ColumnType{ColumnType::Kind::numbers, at::kLong};
    }
    columns = request.chosen_of(std::move(columns));
  }
  return files;
}

}  // namespace hodcart::detail
