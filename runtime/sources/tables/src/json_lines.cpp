#include <arrow/io/memory.h>
#include <arrow/json/reader.h>
#include <arrow/table.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <set>

#include "json_literals.hpp"
#include "text_file.hpp"

namespace hodcart::detail {
namespace {

using TypePointer = std::shared_ptr<arrow::DataType>;

/// With a `schema`, other keys are passed over.
std::shared_ptr<arrow::Table> parse_json(std::string_view text,
                                         std::shared_ptr<arrow::Schema> schema) {
  arrow::json::ReadOptions reading;
  reading.use_threads = false;
  reading.block_size = static_cast<std::int32_t>(text.size() + 1);
  arrow::json::ParseOptions parsing;
  if (schema) parsing.unexpected_field_behavior = arrow::json::UnexpectedFieldBehavior::Ignore;
  parsing.explicit_schema = std::move(schema);
  const auto input =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(text));
  return value_of(value_of(arrow::json::TableReader::Make(arrow::default_memory_pool(), input,
                                                          reading, parsing))
                      ->Read());
}

/// What the lines so far have under one key. Times stay the text that they are.
class KeyTypes {
 public:
  explicit KeyTypes(const TableOptions& options) {
    for (const std::string& name : wanted_names(options)) wanted_.insert(column_key(name));
  }

  /// Whether the column is wanted, or lies inside one that is.
  [[nodiscard]] bool is_read(const std::string& column) const {
    const std::string key = column_key(column) + '.';
    return wanted_.empty() || std::ranges::any_of(wanted_, [&](const std::string& wanted) {
             return key.starts_with(wanted + '.');
           });
  }

  /// Throws Error if a key holds something else than before.
  TypePointer joined(const TypePointer& known, const TypePointer& found,
                     const std::string& name) const {
    using arrow::Type;
    const Type::type id = found->id() == Type::TIMESTAMP ? Type::STRING : found->id();
    const bool is_new = known->id() == Type::NA;
    if (id == Type::NA) return known;
    if (id == Type::LIST && (is_new || known->id() == id)) {
      return arrow::list(
          joined(is_new ? known : known->field(0)->type(), found->field(0)->type(), name));
    }
    if (id == Type::STRUCT && (is_new || known->id() == id))
      return joined_fields(*known, *found, name);
    if (is_new || known->id() == id) return id == Type::STRING ? arrow::utf8() : found;
    if (arrow::is_numeric(id) && arrow::is_numeric(known->id())) return arrow::float64();
    fail_damaged(quote(name), " holds ", word_for(*found), ", but ", word_for(*known),
                 " before; mend the line, or leave that key out of `columns`");
  }

 private:
  static std::string_view word_for(const arrow::DataType& type) {
    if (arrow::is_numeric(type.id())) return "a number";
    if (type.id() == arrow::Type::BOOL) return "true or false";
    if (type.id() == arrow::Type::LIST) return "a list";
    return type.id() == arrow::Type::STRUCT ? "an object" : "text";
  }

  [[nodiscard]] bool is_wanted(const std::string& name) const {
    const std::string key = column_key(name);
    const auto inside = wanted_.lower_bound(key + '.');
    return wanted_.empty() || wanted_.contains(key) ||
           (inside != wanted_.end() && inside->starts_with(key + '.'));
  }

  [[nodiscard]] TypePointer joined_fields(const arrow::DataType& known,
                                          const arrow::DataType& found,
                                          const std::string& name) const {
    arrow::FieldVector fields = known.fields();
    const bool is_whole = !name.empty() && wanted_.contains(column_key(name));
    for (const auto& field : found.fields()) {
      const std::string inner = name.empty() ? field->name() : name + '.' + field->name();
      if (!is_whole && !is_wanted(inner)) continue;
      const int place =
          known.id() == arrow::Type::STRUCT
              ? static_cast<const arrow::StructType&>(known).GetFieldIndex(field->name())
              : -1;
      auto& own = place < 0 ? fields.emplace_back(field->WithType(arrow::null())) : fields[place];
      own = own->WithType(joined(own->type(), field->type(), inner));
    }
    return arrow::struct_(fields);
  }

  std::set<std::string> wanted_;
};

using NumbersByColumn = boost::unordered_flat_map<std::string, NumberCensus>;

/// Arrow takes whole numbers past int64 for fractions.
TypePointer with_unsigned(const TypePointer& type, const std::string& column,
                          const NumbersByColumn& numbers) {
  if (type->id() == arrow::Type::LIST) {
    return arrow::list(with_unsigned(type->field(0)->type(), column, numbers));
  }
  if (type->id() == arrow::Type::STRUCT) {
    arrow::FieldVector fields;
    for (const auto& field : type->fields()) {
      const std::string inner = column.empty() ? field->name() : column + '.' + field->name();
      fields.push_back(field->WithType(with_unsigned(field->type(), inner, numbers)));
    }
    return arrow::struct_(fields);
  }
  const auto found = numbers.find(column);
  return found != numbers.end() && found->second.dtype() == at::kUInt64 ? arrow::uint64() : type;
}

class JsonLines final : public TextFile {
 public:
  JsonLines(const File& file, const TableOptions& options)
      : TextFile(file), options_(options), types_(options) {
    NumbersByColumn numbers;
    for (Span span{start_of_text()}; span.begin < file.size();) {
      const std::string written = whole_lines_at(span);
      span.end = span.begin + std::ssize(written);
      spans_.push_back(span);
      std::string text = respelt(written);
      for_each_literal(text, [&](const JsonLiteral& literal) {
        numbers[literal.column].add(literal.text, span.line + literal.line);
        has_huge_ = has_huge_ || literal.is_huge();
      });
      text = with_huge_as_fractions(std::move(text));
      parts.push_back({survey(text, span.line), std::ssize(written)});
      span = {span.end, 0, span.line + std::ranges::count(text, '\n')};
    }
    schema_ = arrow::schema(with_unsigned(type_, "", numbers)->fields());
    if (std::ranges::all_of(parts, [](const Part& part) { return part.rows == 0; })) return;
    std::vector<Column> all = columns_of(*schema_);
    for (Column& column : all) column.numbers = numbers[column.name];
    for (const std::string& key : first_keys_) {  // So that an error can list them.
      if (!wanted_names(options).empty() && !schema_->GetFieldByName(key)) all.push_back({key});
    }
    columns = chosen_columns(std::move(all), options);
  }

  void read(std::size_t part, BatchSink take) const override {
    const std::string text = with_huge_as_fractions(respelt(text_of(spans_[part])));
    const std::shared_ptr<arrow::Table> table = parse_json(text, schema_);
    arrow::TableBatchReader batches(*table);
    while (const auto batch = value_of(batches.Next())) take(*batch);
  }

  [[nodiscard]] std::string place_of(std::size_t part, std::int64_t row) const override {
    const std::string text = text_of(spans_[part]);
    std::int64_t line = spans_[part].line;
    for (std::size_t start = 0; start < text.size(); ++line) {
      const std::size_t end = std::min(text.find('\n', start), text.size());
      if (!trimmed(std::string_view(text).substr(start, end - start)).empty() && row-- == 0) break;
      start = end + 1;
    }
    return concat("line ", line);
  }

 private:
  /// Writes null for a NaN that `nulls` gives a value, and puts the numbers of `text` in quotes.
  /// Newer releases of Arrow refuse NaN and the infinities, so those that nobody reads go too.
  [[nodiscard]] std::string respelt(std::string text) const {
    const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
    if (options_.text.empty() && !has("NaN") && !has("Infinity")) return text;
    struct Rules {
      bool is_read = false;
      bool is_text = false;
      bool is_nan_null = false;
    };
    const NameIndex as_text(options_.text);
    boost::unordered_flat_map<std::string, Rules> known;
    const auto spell = [&](const JsonLiteral& literal) -> std::optional<std::string> {
      const auto [entry, is_new] = known.try_emplace(literal.column);
      Rules& rules = entry->second;
      if (is_new) {
        rules = {types_.is_read(literal.column), as_text.find(literal.column).has_value(),
                 has_value_for_null(options_, literal.column)};
      }
      if (literal.text == "NaN" && (rules.is_nan_null || rules.is_text)) return "null";
      if (rules.is_text) return '"' + std::string(literal.text) + '"';
      if (!rules.is_read && !literal.is_finite()) return "null";
      return std::nullopt;
    };
    return with_literals(std::move(text), spell);
  }

  /// Newer releases of Arrow also refuse whole numbers past 64 bits.
  [[nodiscard]] std::string with_huge_as_fractions(std::string text) const {
    if (!has_huge_) return text;
    return with_literals(std::move(text), [](const JsonLiteral& literal) {
      return literal.is_huge() ? std::optional(std::string(literal.text) + ".0") : std::nullopt;
    });
  }

  /// Throws Error if the line has NaN or an infinity, and this release of Arrow reads neither.
  static void blame_non_finite(std::string_view text, std::int64_t line) {
    try {
      parse_json(R"({"a": NaN})", nullptr);
    } catch (const Error&) {
      for_each_literal(text, [&](const JsonLiteral& literal) {
        if (literal.is_finite()) return;
        fail_unsupported("line ", line, ": the column ", quote(literal.column), " has ",
                         literal.text,
                         ", which is not JSON, and which this release of Arrow does not read; ",
                         literal.text == "NaN" ? "give it a value in `nulls`" : "mend the line",
                         ", or leave that key out of `columns`");
      });
    }
  }

  [[nodiscard]] std::string whole_lines_at(const Span& span) const {
    for (std::int64_t bytes = part_bytes; bytes <= longest_row; bytes *= 2) {
      std::string text = text_at(span.begin, bytes);
      if (span.line == 1 && trimmed(text).starts_with('[')) {
        fail_unsupported("it is one JSON list, but JSON Lines has an object on each line");
      }
      if (span.begin + bytes >= source.size()) return text;
      if (const std::size_t last = text.rfind('\n'); last != std::string::npos)
        return text.erase(last + 1);
    }
    fail_unsupported("line ", span.line, " is longer than 1 GiB");
  }

  // Arrow refuses lines that disagree under any key, also one that is not wanted. Halving finds
  // runs that agree, or the very line to blame.
  std::int64_t survey(std::string_view text, std::int64_t line) {
    if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) return 0;
    std::size_t middle = text.find('\n', text.size() / 2);
    if (middle >= text.size() - 1) middle = text.rfind('\n', text.size() - 2);
    try {
      const std::shared_ptr<arrow::Table> table = parse_json(text, nullptr);
      type_ = types_.joined(type_, arrow::struct_(table->schema()->fields()), "");
      if (first_keys_.empty()) first_keys_ = table->ColumnNames();
      return table->num_rows();
    } catch (const Error& error) {
      const std::string_view cause = error.what();
      if (text.size() < 2 || middle == std::string_view::npos) {
        blame_non_finite(text, line);
        fail_as(error.kind(), "line ", line, ": ", cause.substr(0, cause.rfind(" in row 0")));
      }
    }
    const std::string_view first = text.substr(0, middle + 1);
    const std::int64_t rows = survey(first, line);
    return rows + survey(text.substr(middle + 1), line + std::ranges::count(first, '\n'));
  }

  TableOptions options_;
  KeyTypes types_;
  bool has_huge_ = false;
  TypePointer type_ = arrow::struct_(arrow::FieldVector());
  std::vector<std::string> first_keys_;
  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace

std::unique_ptr<TableFile> open_json_lines(const File& file, const TableOptions& options) {
  return std::make_unique<JsonLines>(file, options);
}

}  // namespace hodcart::detail
