#include "json_part.hpp"

#include <simdjson.h>

#include <boost/locale/utf.hpp>

#include "byte_finder.hpp"

namespace hodcart::detail {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::string_view json_spaces = " \t\r\n";

/// simdjson refuses a whole line for one byte that is not UTF-8, but half a surrogate pair only if
/// that string is read.
std::string with_bad_bytes_escaped(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string escaped;
  for (auto next = text.begin(); next != text.end();) {
    const auto first = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      escaped += "\\ud800 ";
      next = first + 1;
    } else {
      escaped.append(first, next);
    }
  }
  return escaped;
}

std::string_view token_of(ondemand::value& value) {
  std::string_view token = value.raw_json_token();
  while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ') token.remove_suffix(1);
  return token;
}

bool is_json_literal(std::string_view token) {
  const char first = token.empty() ? '\0' : token.front();
  return (first >= '0' && first <= '9') || first == '-' || token == "true" || token == "false" ||
         token == "Infinity";
}

}  // namespace

std::size_t end_of_json(std::string_view text, std::size_t start) {
  text.remove_prefix(start);
  ByteFinder<6> finder(text, {'"', '\\', '{', '}', '[', ']'});
  std::int64_t depth = 0;
  bool is_in_string = false;
  for (std::size_t at = finder.next(0); at < text.size(); at = finder.next(at + 1)) {
    const char letter = text[at];
    if (letter == '\\') {
      ++at;
    } else if (letter == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string) {
      depth += letter == '{' || letter == '[' ? 1 : -1;
      if (depth <= 0) return start + at + 1;
    }
  }
  return std::string_view::npos;
}

std::size_t skip_between_rows(std::string_view text, std::size_t at, JsonLayout layout) {
  return std::min(text.find_first_not_of(layout == JsonLayout::list ? " \t\r\n," : json_spaces, at),
                  text.size());
}

/// Puts the wanted values of each row in the tree. simdjson passes over the others.
class JsonPart::Parser {
 public:
  Parser(JsonPart& part, std::int64_t line) : part_(part), text_(part.text_.view()), line_(line) {
    part_.root.become(JsonNode::Kind::object, line);
  }

  void read_lines() {
    for (std::size_t start = 0; start < text_.size(); ++line_) {
      const std::size_t end = std::min(text_.find('\n', start), text_.size());
      // Files that were joined may have two objects on a line.
      std::string_view rest = text_.substr(start, end - start);
      while (!(rest = trimmed(rest)).empty()) rest.remove_prefix(add_row(rest));
      start = end + 1;
    }
  }

  void read_objects() {
    const JsonLayout layout = part_.setting_.layout;
    for (std::size_t done = 0;;) {
      const std::size_t start = skip_between_rows(text_, done, layout);
      line_ += count_of('\n', text_.substr(done, start - done));
      if (start == text_.size() || (layout == JsonLayout::list && text_[start] == ']')) {
        return check_ending(text_.substr(start));
      }
      if (text_[start] != '{') fail_damaged("line ", line_, " has a row that is no JSON object");
      done = end_of_json(text_, start);
      if (done == text_.npos)
        fail_damaged("it is cut short: the object on line ", line_, " has no end");
      const std::string_view object = text_.substr(start, done - start);
      add_row(object);
      line_ += count_of('\n', object);
    }
  }

 private:
  static constexpr int deepest = 64;

  void check_ending(std::string_view rest) const {
    if (part_.setting_.layout != JsonLayout::list) return;
    if (!rest.empty() && !trimmed(rest.substr(1)).empty()) {
      fail_damaged("more follows the end of its list, on line ", line_);
    }
    if (part_.setting_.is_last && rest.empty())
      fail_damaged("it is cut short: its list has no end");
  }

  /// Returns how many bytes the row has.
  std::size_t add_row(std::string_view row) {
    part_.lines_.push_back(line_);
    simdjson::error_code error = try_row(row, text_.data() + text_.size());
    if (error == simdjson::TRAILING_CONTENT || error == simdjson::UTF8_ERROR) {
      row = row.substr(0, row.starts_with('{') ? end_of_json(row, 0) : row.npos);
      if (is_utf8(row)) {
        error = try_row(row, text_.data() + text_.size());
      } else {
        std::string& escaped = part_.copies_.emplace_back(with_bad_bytes_escaped(row));
        const std::size_t size = escaped.size();
        escaped.append(SpanText::padding, ' ');
        error = try_row({escaped.data(), size}, escaped.data() + size);
      }
    }
    if (error != simdjson::SUCCESS) blame(row, error);
    ++part_.rows;
    // Every key takes a slot in every row, so keys that are data would take the square of the text.
    if (part_.rows * keys_ > 16 * std::ssize(text_) + (1 << 20)) part_.root.refuse_free_keys();
    return row.size();
  }

  void blame(std::string_view row, simdjson::error_code error) {
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (!is_utf8(row)) return part_.blame_encoding(part_.rows);
    if (!row.starts_with('{')) return part_.blame(part_.rows, "is no JSON object");
    if (end_of_json(row, 0) == row.npos)
      return part_.blame(part_.rows, "has an object without an end");
    part_.blame(part_.rows, error == simdjson::STRING_ERROR
                                ? "has a string with a wrong escape, or with half a surrogate pair"
                                : concat("is not JSON: ", simdjson::error_message(error)));
  }

  /// A row that fails leaves nothing in the tree. `limit` is where the padding starts.
  simdjson::error_code try_row(std::string_view row, const char* limit) {
    limit_ = limit;
    ondemand::document document;
    const std::size_t capacity = limit - row.data() + SpanText::padding;
    if (const auto error = parser_.iterate(row.data(), row.size(), capacity).get(document))
      return error;
    try {
      read_object(part_.root, document.get_object(), part_.rows, 0);
      if (document.current_location().error() == simdjson::SUCCESS) {
        throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
      }
      return simdjson::SUCCESS;
    } catch (const simdjson::simdjson_error& failure) {
      part_.root.forget_row(part_.rows);
      part_.root.resize(part_.rows);
      return failure.error();
    }
  }

  /// Null for a key that is not wanted. Most rows have their keys in the order of the one before.
  JsonNode* child_for(JsonNode& node, std::size_t expected, ondemand::field& field) {
    if (expected < node.children.size()) {
      JsonNode& child = *node.children[expected];
      const std::string_view spelt(field.key().raw(), limit_);
      if (child.has_plain_key && spelt.starts_with(child.key) && spelt[child.key.size()] == '"')
        return &child;
    }
    const TableRequest& request = part_.setting_.request;
    std::string_view key;
    if (const auto error = field.unescaped_key().get(key)) {
      if (request.wanted().empty()) throw simdjson::simdjson_error(error);
      return nullptr;
    }
    if (JsonNode* known = node.find(key)) return known;
    constexpr std::size_t most_remembered = 1000;
    std::string name = &node == &part_.root ? std::string(key) : node.name + '.' += key;
    const bool is_wanted = request.needs(name);
    if (!is_wanted && node.children.size() >= most_remembered) return nullptr;
    JsonNode& child = node.add_child(std::string(key), std::move(name));
    child.first_row = part_.rows;
    child.kind = is_wanted ? JsonNode::Kind::unknown : JsonNode::Kind::unwanted;
    child.use = request.use_of(child.name);
    keys_ += is_wanted ? 1 : 0;
    return &child;
  }

  void read_object(JsonNode& node, ondemand::object object, std::int64_t slot, int depth) {
    std::size_t expected = 0;
    for (auto entry : object) {
      if (entry.error() != simdjson::SUCCESS) throw simdjson::simdjson_error(entry.error());
      ondemand::field field = std::move(entry).value_unsafe();
      JsonNode* child = child_for(node, expected, field);
      if (child == nullptr) continue;
      if (child->kind != JsonNode::Kind::unwanted) {
        // Of two values under one key the last counts, as in Python.
        if (child->child_index < expected && child->kind != JsonNode::Kind::scalars)
          child->resize(slot);
        read_value(*child, field.value(), slot, depth + 1);
      }
      expected = child->child_index + 1;
    }
  }

  void set_kind(JsonNode& node, JsonNode::Kind kind) const {
    if (node.kind == JsonNode::Kind::unknown) node.row_of_kind = part_.rows;
    node.become(kind, line_);
  }

  void add_cell(JsonNode& node, std::int64_t slot, std::string_view cell, JsonToken token) const {
    set_kind(node, JsonNode::Kind::scalars);
    if (std::ssize(node.cells) != slot) node.resize(slot);
    node.cells.push_back(cell);
    node.tokens.push_back(token);
  }

  void read_list(JsonNode& node, ondemand::array list, std::int64_t slot, int depth) {
    set_kind(node, JsonNode::Kind::list);
    if (std::ssize(node.ends) != slot) node.resize(slot);
    std::int64_t end = node.ends.empty() ? 0 : node.ends.back();
    for (ondemand::value element : list) {
      read_value(*node.children.front(), element, end, depth + 1);
      ++end;
    }
    node.ends.push_back(end);
    node.is_null.push_back(0);
  }

  void read_value(JsonNode& node, ondemand::value& value, std::int64_t slot, int depth) {
    if (depth > deepest) {
      fail_unsupported("line ", line_, ": ", quote(node.name), " is nested more than ", deepest,
                       " deep; leave that key out of `columns`");
    }
    const std::string_view token = token_of(value);
    const char first = token.empty() ? '\0' : token.front();
    if (first == '"') {
      std::string_view text = token.substr(1, token.size() - 2);
      if (text.find('\\') != text.npos) text = keep(value.get_string());
      add_cell(node, slot, text, JsonToken::string);
    } else if (first == '[') {
      read_list(node, value.get_array(), slot, depth);
    } else if (first == '{' && node.use.is_text) {
      add_cell(node, slot, trimmed(simdjson::to_json_string(value)), JsonToken::string);
    } else if (first == '{') {
      set_kind(node, JsonNode::Kind::object);
      read_object(node, value.get_object(), slot, depth);
    } else if (is_json_literal(token)) {
      add_cell(node, slot, token, JsonToken::literal);
    } else if (token == "NaN" && !node.use.fills_nulls && node.kind != JsonNode::Kind::list &&
               node.kind != JsonNode::Kind::object) {
      add_cell(node, slot, token, JsonToken::nan);
    } else if (token == "null" || token == "NaN") {
      if (node.kind == JsonNode::Kind::scalars) node.resize(slot);
    } else {
      throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
    }
  }

  /// simdjson's copy lasts only until the next row.
  std::string_view keep(std::string_view text) {
    constexpr std::size_t chunk_bytes = 64 << 10;
    if (chunk_ == nullptr || chunk_->capacity() - chunk_->size() < text.size()) {
      chunk_ = &part_.copies_.emplace_back();
      chunk_->reserve(std::max(chunk_bytes, text.size()));
    }
    return std::string_view(chunk_->append(text)).substr(chunk_->size() - text.size());
  }

  JsonPart& part_;
  const std::string_view text_;
  std::int64_t line_;
  ondemand::parser parser_;
  const char* limit_ = nullptr;
  std::int64_t keys_ = 0;  // That are wanted.
  std::string* chunk_ = nullptr;
};

class JsonPart::Reader final : public ColumnReader {
 public:
  Reader(const JsonPart& part, std::vector<JsonNode*> nodes, const Column& column)
      : part_(part), lists_(std::move(nodes)) {
    if (lists_.empty() || lists_.back()->kind != JsonNode::Kind::scalars) return;
    scalars_ = lists_.back();
    lists_.pop_back();
    const bool counts = part.setting_.is_surveyed && !scalars_->census;
    parser_.emplace(part.setting_.format, column.type, /*is_type_given=*/false,
                    counts ? &scalars_->census.emplace() : nullptr);
    is_text_ = column.type.kind == ColumnType::Kind::text && !scalars_->use.has_classes &&
               !scalars_->use.is_hashed;
  }

  [[nodiscard]] std::int64_t expected_size() const override {
    if (scalars_ == nullptr) return 0;
    if (!is_text_) return std::ssize(scalars_->cells);
    std::int64_t bytes = 0;
    for (const std::string_view cell : scalars_->cells) bytes += std::ssize(cell);
    return bytes;
  }

  const ColumnValues& next(std::int64_t count) override {
    values_.reset(lists_.size());
    values_.rows = count;
    std::int64_t begin = done_;
    std::int64_t end = done_ += count;
    for (std::size_t level = 0; level < lists_.size(); ++level) {
      const JsonNode& list = *lists_[level];
      auto& [starts, is_null] = values_.lists[level];
      const std::span flags = std::span(list.is_null).subspan(begin, end - begin);
      if (std::ranges::count(flags, 1) > 0) is_null.assign(flags.begin(), flags.end());
      const std::int64_t first = begin == 0 ? 0 : list.ends[begin - 1];
      starts.push_back(0);
      for (std::int64_t i = begin; i < end; ++i) starts.push_back(list.ends[i] - first);
      begin = first;
      end = first + starts.back();
    }
    values_.size = end - begin;
    if (!parser_) {
      values_.is_null.assign(values_.size, 1);
      return values_;
    }
    const auto line_of = [&](std::int64_t cell) {
      std::int64_t slot = begin + cell;
      for (const JsonNode* list : std::views::reverse(lists_)) {
        slot = std::ranges::upper_bound(list->ends, slot) - list->ends.begin();
      }
      return part_.line_of(slot);
    };
    parser_->parse(
        {scalars_->cells.data() + begin, 1, values_.size, scalars_->tokens.data() + begin, line_of},
        values_);
    return values_;
  }

 private:
  const JsonPart& part_;
  std::vector<JsonNode*> lists_;
  JsonNode* scalars_ = nullptr;
  std::optional<CellParser> parser_;
  bool is_text_ = false;
  std::int64_t done_ = 0;
  ColumnValues values_;
};

JsonPart::JsonPart(SpanText text, std::int64_t line, const Setting& setting)
    : TextPart(std::move(text)), setting_(setting) {
  Parser parser(*this, line);
  setting.layout == JsonLayout::lines ? parser.read_lines() : parser.read_objects();
  root.resize(rows);
}

std::vector<JsonNode*> JsonPart::nodes_of(const Column& column) {
  std::vector<JsonNode*> nodes;
  JsonNode* node = &root;
  for (const std::string& key : column.path) {
    node = node != nullptr && node->kind == JsonNode::Kind::object ? node->find(key) : nullptr;
    for (; node != nullptr && node->kind == JsonNode::Kind::list;
         node = node->children.front().get()) {
      nodes.push_back(node);
    }
  }
  // Only a guess at the column, which the survey will refute, can have too few lists.
  if (nodes.size() > column.type.shape.size()) return {};
  if (node != nullptr && node->kind == JsonNode::Kind::scalars) nodes.push_back(node);
  return nodes;
}

std::unique_ptr<ColumnReader> JsonPart::reader_of(const Column& column) {
  return std::make_unique<Reader>(*this, nodes_of(column), column);
}

void JsonPart::finish_census(std::span<const Column> likely) {
  const auto count = [&](const Column& column) {
    const std::vector<JsonNode*> nodes = nodes_of(column);
    if (!nodes.empty() && nodes.back()->kind == JsonNode::Kind::scalars && !nodes.back()->census)
      drain(column);
  };
  std::ranges::for_each(likely, count);
  std::vector<SurveyedColumn> all;
  root.list_columns({.type = {ColumnType::Kind::text}}, all);
  for (const SurveyedColumn& own : all) count(own.column);
}

}  // namespace hodcart::detail
