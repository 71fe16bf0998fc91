#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <hodcart/detail/writer.hpp>

#include "formats.hpp"
#include "t7/format.hpp"
#include "text.hpp"
#include "unfinished.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Form = ObjectNode::Form;
using t7::Tag;
using TableIndices = boost::unordered_flat_set<std::int32_t>;

enum class Encoding { binary, binary_with_short_longs, ascii };

/// Numbers, text and arrays in one encoding.
class Scanner {
 public:
  Scanner(Loading& loading, Encoding encoding)
      : loading_(loading), input_(loading.input), encoding_(encoding) {}

  template <class Number>
  Number number() {
    if (encoding_ == Encoding::ascii) return parse_number<Number>(token());
    if (std::same_as<Number, std::int64_t> && encoding_ == Encoding::binary_with_short_longs) {
      return input_.number<std::int32_t>();
    }
    return input_.number<Number>();
  }

  /// A count of things that each take a byte or more.
  template <class Number>
  std::int64_t count() {
    const auto claimed = number<Number>();
    input_.require(byte_count(claimed, 1));
    return claimed;
  }

  std::string text() {
    std::string bytes(input_.take(count<std::int32_t>()));
    end_raw_write(bytes.size());
    return bytes;
  }

  c10::Storage elements(at::ScalarType dtype) {
    const std::int64_t length = count<std::int64_t>();
    const std::size_t width = c10::elementSize(dtype);
    const bool is_as_in_memory = encoding_ == Encoding::binary || width == 1 ||
                                 (encoding_ != Encoding::ascii && dtype != at::kLong);
    if (is_as_in_memory) {
      c10::Storage storage = loading_.storage(length * width, width);
      end_raw_write(length);
      return storage;
    }
    c10::Storage storage = allocate_storage(length * width);
    t7::with_printed_type(dtype, [&]<class T>(T /*type*/) {
      std::generate_n(static_cast<T*>(storage.mutable_data()), length,
                      [&] { return element<T>(); });
    });
    return storage;
  }

 private:
  template <class T>
  T element() {
    const auto printed = number<t7::Printed<T>>();
    if constexpr (std::same_as<T, c10::Half>) {
      if (std::isnan(printed)) return {0x7fff, c10::Half::from_bits()};  // Torch7's own NaN.
    }
    return printed;
  }

  std::string_view token() {
    constexpr std::size_t longest = 64;
    const std::string_view next = input_.peek(longest);
    const std::size_t end = next.find_first_of(" \n\r");
    if (end == std::string_view::npos) input_.require(longest);
    if (end != std::string_view::npos && next[end] == '\r') {
      fail_damaged("its line endings were changed to CRLF, which also damages the raw bytes in it");
    }
    input_.skip(std::min(end, longest - 1) + 1);
    return next.substr(0, end);
  }

  void end_raw_write(std::size_t bytes) {
    if (encoding_ == Encoding::ascii && bytes > 0 && input_.take(1) != "\n") {
      fail_damaged("it is damaged: no newline follows the text that ends at byte ",
                   input_.position());
    }
  }

  Loading& loading_;
  Input& input_;
  Encoding encoding_;
};

Value from_double(double number) {
  const bool is_whole = std::abs(number) <= t7::largest_integer && number == std::trunc(number);
  return is_whole && !(number == 0 && std::signbit(number))
             ? Value(static_cast<std::int64_t>(number))
             : Value(number);
}

class Reader {
 public:
  /// Whether a table is an array shows only at its end, but a cycle needs the container before
  /// that. The reader adds such arrays to `cyclic_arrays`, and a second reading gets them right.
  Reader(Loading& loading, Encoding encoding, TableIndices& cyclic_arrays)
      : loading_(loading), in_(loading, encoding), cyclic_arrays_(cyclic_arrays) {}

  std::optional<Value> read_file() {
    const std::size_t known = cyclic_arrays_.size();
    loading_.input.seek(0);
    Value root = read();
    // torch.serialize leaves a zero at the end.
    if (loading_.input.left() > 2) {
      refuse_several_values(concat("the first ends at byte ", loading_.input.position()));
    }
    refuse_more_values(loading_.input);
    if (cyclic_arrays_.size() > known) return std::nullopt;
    may_have_cycle_ ? made_.keep_with_cycles(root) : made_.keep_all();
    return root;
  }

 private:
  struct Known {
    Value value;
    std::size_t sequence;
    bool was_referred_to = false;
  };

  Value read() {
    switch (const auto tag = static_cast<Tag>(in_.number<std::int32_t>())) {
      case Tag::nil:
        return {};
      case Tag::number:
        return from_double(in_.number<double>());
      case Tag::string:
        return string_or_bytes(in_.text());
      case Tag::boolean:
        return in_.number<std::int32_t>() == 1;
      case Tag::old_function:
        return read_new(tag, 0);
      case Tag::table:
      case Tag::instance:
      case Tag::legacy_function:
      case Tag::function: {
        const auto index = in_.number<std::int32_t>();
        const auto found = known_.find(index);
        return found == known_.end() ? read_new(tag, index) : refer_to(found->second);
      }
      default:
        fail_damaged("it is damaged: ", static_cast<int>(tag), ", before byte ",
                     loading_.input.position(), ", is no Torch7 type");
    }
  }

  Value refer_to(Known& known) {
    const Kind kind = known.value.kind();
    const bool is_snapshotted = kind == Kind::list || kind == Kind::dict || kind == Kind::object;
    if (is_snapshotted && known.sequence < tds_entry_start_) {
      fail_damaged("a tds container refers to a table outside itself, which tds does not allow");
    }
    known.was_referred_to = true;
    may_have_cycle_ = may_have_cycle_ || kind >= Kind::list;
    return known.value;
  }

  Value remember(std::int32_t index, Value value) {
    known_.insert_or_assign(index, Known{value, known_.size()});
    return value.kind() >= Kind::list ? made_.add(std::move(value)) : value;
  }

  Value read_new(Tag tag, std::int32_t index) {
    return one_level_down(depth_, [&]() -> Value {
      if (tag == Tag::table) return read_table(index);
      if (tag == Tag::instance) return read_instance(index);
      const Object function("function", {static_cast<int>(tag), Bytes{in_.text()}});
      return read_state(index, function, Form::lua_function);
    });
  }

  Value read_state(std::int32_t index, Object object, Form form) {
    object_node(object).form = form;
    remember(index, object);
    object.set_state(read());
    return object;
  }

  Value read_table(std::int32_t index) {
    const bool is_known_array = cyclic_arrays_.contains(index);
    Dict table;
    List array;
    remember(index, is_known_array ? Value(array) : Value(table));
    for (std::int64_t left = in_.count<std::int32_t>(); left > 0; --left) {
      Value key = read();
      table.set(std::move(key), read());
    }
    if (index < 0 ? !table.empty() : !t7::is_array(table)) return table;
    for (std::size_t key = 1; key <= table.size(); ++key) array.push_back(table[key]);
    Known& known = known_.at(index);
    if (known.was_referred_to) cyclic_arrays_.insert(index);
    known.value = made_.add(array);
    return array;
  }

  Value read_instance(std::int32_t index) {
    std::string name = in_.text();
    double version = 0;
    if (name.starts_with("V ")) {
      version = parse_number<double>(std::string_view(name).substr(2));
      name = in_.text();
    }
    if (const auto tensor = t7::array_class(name, "Tensor"))
      return remember(index, read_tensor(*tensor));
    if (const auto storage = t7::array_class(name, "Storage")) {
      return remember(index,
                      TypedStorage{loading_.placed(in_.elements(storage->dtype), storage->device),
                                   storage->dtype});
    }
    if (name == "tds.AtomicCounter")
      return remember(index, AtomicCounter(in_.number<std::int64_t>()));
    if (name == "tds.Hash" || name == "tds_hash")
      return read_hash(remember(index, Hash()).as<Hash>());
    if (name == "tds.Vec") return read_vec(remember(index, Vec()).as<Vec>());
    return read_state(index, Object(std::move(name), {from_double(version)}), Form::lua_instance);
  }

  at::Tensor read_tensor(const t7::ArrayClass& type) {
    const std::int64_t dimensions = in_.count<std::int32_t>();
    if (std::cmp_greater(dimensions, most_dimensions)) {
      fail_unsupported("a tensor has over ", most_dimensions, " dimensions");
    }
    std::vector<std::int64_t> sizes(dimensions);
    std::vector<std::int64_t> strides(dimensions);
    for (std::int64_t& size : sizes) size = in_.number<std::int64_t>();
    for (std::int64_t& stride : strides) stride = in_.number<std::int64_t>();
    const std::int64_t offset = std::max<std::int64_t>(in_.number<std::int64_t>(), 0) - 1;
    const Value held = read();
    const TypedStorage storage =
        held.is_none() ? TypedStorage{loading_.placed(allocate_storage(0), type.device), type.dtype}
                       : held.as<TypedStorage>();
    if (storage.dtype != type.dtype)
      fail_damaged("it is damaged: a tensor's storage is of another type");
    if (dimensions == 0) return checked_view(storage, {0}, {1}, offset);
    return checked_view(storage, sizes, strides, offset);
  }

  // A Hash or Vec snapshots each entry, so entries that shared a table would multiply it.
  Value read_tds_entry() {
    const std::size_t outer = std::exchange(tds_entry_start_, known_.size());
    Value value = read();
    tds_entry_start_ = outer;
    return value;
  }

  Value read_hash(const Hash& hash) {
    for (std::int64_t left = in_.count<std::int64_t>(); left > 0; --left) {
      const Value key = read_tds_entry();
      hash.set(key, read_tds_entry());
    }
    return hash;
  }

  Value read_vec(const Vec& vec) {
    for (std::int64_t left = in_.count<std::int64_t>(); left > 0; --left) {
      vec.push_back(read_tds_entry());
    }
    return vec;
  }

  Loading& loading_;
  Scanner in_;
  TableIndices& cyclic_arrays_;
  Unfinished made_;
  bool may_have_cycle_ = false;
  boost::unordered_flat_map<std::int32_t, Known> known_;
  std::size_t tds_entry_start_ = 0;
  int depth_ = 0;
};

Value read_as(Loading& loading, Encoding encoding) {
  TableIndices cyclic_arrays;
  if (auto root = Reader(loading, encoding, cyclic_arrays).read_file()) return *root;
  if (auto root = Reader(loading, encoding, cyclic_arrays).read_file()) return *root;
  fail_damaged("it is damaged: its tables share an index");
}

}  // namespace

// A file begins with a tag. A lone number or short string can go on as a safetensors file does, but
// their first bytes would be a header's length of 1 or of over 100 MB, which none has.
std::optional<Format> t7_encoding(std::string_view start) {
  const auto is_tag = [](int number) {
    return number >= 0 && number <= static_cast<int>(Tag::function);
  };
  if (start.size() < 2) return std::nullopt;
  if (is_tag(start[0]) && start.substr(1, 3) == std::string_view("\0\0\0", 3) &&
      (!is_safetensors(start) || start[0] == static_cast<char>(Tag::number))) {
    return Format::t7;
  }
  if (is_tag(start[0] - '0') && (start[1] == '\n' || start[1] == '\r') &&
      (!is_safetensors(start) || start[3] == '\n')) {
    return Format::t7_ascii;
  }
  return std::nullopt;
}

// Nothing in a file says how long its writer's `long` was, but only one length fits to its end.
Value read_t7(Loading& loading, Format format) {
  if (format == Format::t7_ascii) return read_as(loading, Encoding::ascii);
  try {
    return read_as(loading, Encoding::binary);
  } catch (const Error& with_8_bytes) {
    try {
      return read_as(loading, Encoding::binary_with_short_longs);
    } catch (const Error&) {
      throw Error(with_8_bytes);
    }
  }
}

}  // namespace hodcart::detail
