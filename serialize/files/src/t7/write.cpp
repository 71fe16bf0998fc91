#include <boost/unordered/unordered_flat_map.hpp>
#include <charconv>
#include <cmath>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>
#include <span>

#include "formats.hpp"
#include "key_path.hpp"
#include "losses.hpp"
#include "t7/format.hpp"

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;
using Form = ObjectNode::Form;
using t7::Tag;

/// Numbers, text and arrays in one encoding.
class Printer {
 public:
  Printer(Output& out, bool is_ascii) : out_(out), is_ascii_(is_ascii) {}

  template <class Number>
  void number(Number value, bool ends_write = true) {
    if (!is_ascii_) return out_.numbers(value);
    std::array<char, 32> digits{};
    char* end = std::to_chars(digits.data(), &digits.back(), value).ptr;
    *end++ = ends_write ? '\n' : ' ';
    out_.write({digits.data(), end});
  }
  void tag(Tag value) { number(static_cast<std::int32_t>(value)); }
  void longs(at::IntArrayRef values) {
    for (const std::int64_t& value : values) number(value, &value == &values.back());
  }

  void text(std::string_view bytes) {
    number(static_cast<std::int32_t>(bytes.size()));
    out_.write(bytes);
    if (is_ascii_ && !bytes.empty()) out_.write("\n");
  }

  void next_source(Saving& saving, at::ScalarType dtype) {
    std::int64_t left = saving.next_bytes() / c10::elementSize(dtype);
    if (!is_ascii_ || c10::elementSize(dtype) == 1) {
      saving.write_next();
      if (is_ascii_ && left > 0) out_.write("\n");
      return;
    }
    t7::with_printed_type(dtype, [&]<class T>(T /*type*/) {
      saving.write_next([&](std::string_view chunk) {
        for (Input values(chunk); values.left() > 0;) {
          number<t7::Printed<T>>(values.number<T>(), --left == 0);
        }
      });
    });
  }

 private:
  Output& out_;
  bool is_ascii_;
};

/// Where the elements of a storage go among the other bytes.
struct Gap {
  std::uint64_t position;
  at::ScalarType dtype;
};

/// Writes all but the storages' elements, which it adds to the sources of the save.
class T7Writer {
 public:
  T7Writer(Output& description, Saving& saving, bool is_ascii)
      : description_(description), out_(description, is_ascii), saving_(saving) {}

  std::vector<Gap> gaps;

  void write(const Value& value) {
    switch (value.kind()) {
      case Kind::none:
        return out_.tag(Tag::nil);
      case Kind::boolean:
        out_.tag(Tag::boolean);
        return out_.number<std::int32_t>(value.as<bool>() ? 1 : 0);
      case Kind::integer:
        if (held_integer(value) > t7::largest_integer ||
            held_integer(value) < -t7::largest_integer) {
          path_.refuse("is ", describe(value), ", which a Lua number would round");
        }
        [[fallthrough]];
      case Kind::real:
        out_.tag(Tag::number);
        return out_.number(value.as<double>());
      case Kind::string:
      case Kind::bytes:
        if (!std::in_range<std::int32_t>(held_text(value).size())) path_.refuse("is over 2 GiB");
        out_.tag(Tag::string);
        return out_.text(held_text(value));
      case Kind::storage:
        return write_storage(value.as<TypedStorage>(), nullptr);
      default:
        const Value number = plain(value);
        return number.kind() == value.kind() ? write_referenced(value) : write(number);
    }
  }

 private:
  static Tag tag_of(const Value& value) {
    if (value.kind() == Kind::object && object_node(value).form == Form::lua_function) {
      return static_cast<Tag>(value.as<Object>().args()[0].as<int>());
    }
    const bool is_table =
        value.kind() == Kind::list || value.kind() == Kind::tuple || value.kind() == Kind::dict;
    return is_table ? Tag::table : Tag::instance;
  }

  /// Writes the index of a thing, and returns whether it is new.
  bool refer_to(const void* identity, const Value& value, bool is_marked = false) {
    const auto index = static_cast<std::int32_t>(written_.size() + 1);
    const auto [place, is_new] = written_.try_emplace(identity, is_marked ? -index : index, value);
    if (value.kind() == Kind::storage &&
        value.as<TypedStorage>().dtype != place->second.second.as<TypedStorage>().dtype) {
      path_.refuse("shares its storage with another dtype, which .t7 cannot hold");
    }
    out_.number(place->second.first);
    return is_new;
  }

  static bool looks_like_another_table(const Value& value) {
    if (value.kind() == Kind::dict) return t7::is_array(value.as<Dict>());
    return (value.kind() == Kind::list || value.kind() == Kind::tuple) &&
           elements_of(value).empty();
  }

  void write_referenced(const Value& value) {
    const Tag tag = tag_of(value);
    out_.tag(tag);
    const void* identity = identity_of(value);
    if (tag != Tag::old_function &&
        !refer_to(identity, value,
                  !written_.contains(identity) && looks_like_another_table(value))) {
      return;
    }
    one_level_down(depth_, [&] { write_contents(value); });
  }

  void write_contents(const Value& value) {
    switch (value.kind()) {
      case Kind::tensor:
        return write_tensor(held_tensor(value));
      case Kind::dict:
        out_.number(static_cast<std::int32_t>(value.as<Dict>().size()));
        for (const auto& [key, element] : value.as<Dict>()) write_entry(value, key, element);
        return;
      case Kind::hash: {
        const auto entries = value.as<Hash>().items();
        write_tds_class("tds.Hash", std::ssize(entries));
        for (const auto& [key, element] : entries) write_entry(value, key, element);
        return;
      }
      case Kind::vec: {
        const std::vector<Value> elements = value.as<Vec>().items();
        write_tds_class("tds.Vec", std::ssize(elements));
        for (std::size_t i = 0; i < elements.size(); ++i) write_at(i, elements[i]);
        return;
      }
      case Kind::atomic_counter:
        return write_tds_class("tds.AtomicCounter", value.as<AtomicCounter>().get());
      case Kind::object:
        return write_object(value.as<Object>());
      default:
        return write_array(elements_of(value));
    }
  }

  void write_at(const Value& key, const Value& value) {
    const KeyPath::Step step(path_, key);
    write(value);
  }

  void write_field(const Value& key, const Value& value) {
    const KeyPath::Step step(path_, key);
    if (value.is_none()) path_.refuse("is none, which a Lua table would drop");
    write(value);
  }

  void write_entry(const Value& table, const Value& key, const Value& value) {
    if (key.is_none() || (key.kind() == Kind::real && std::isnan(key.as<double>()))) {
      path_.refuse("has the key ", describe(key), ", which Lua does not allow");
    }
    if (key.kind() == Kind::tuple) {
      path_.refuse("has a Tuple as a key, which in Lua would equal no other");
    }
    if (key.kind() == Kind::bytes &&
        (table.kind() == Kind::dict ? table.as<Dict>().contains(held_text(key))
                                    : table.as<Hash>().contains(held_text(key)))) {
      path_.refuse("has ", quote(held_text(key)),
                   " as a string and as bytes, which are one key in Lua");
    }
    write(key);
    write_field(key, value);
  }

  void write_array(const std::vector<Value>& elements) {
    out_.number(static_cast<std::int32_t>(elements.size()));
    for (std::size_t i = 0; i < elements.size(); ++i) {
      write(i + 1);
      write_field(i, elements[i]);
    }
  }

  void write_class(std::string_view name, const std::string& version) {
    out_.text("V " + version);
    out_.text(name);
  }

  void write_tds_class(std::string_view name, std::int64_t number) {
    write_class(name, "0");
    out_.number(number);
  }

  void write_array_class(at::ScalarType dtype, c10::DeviceType device, std::string_view suffix) {
    std::string type(name_in(t7::element_types, dtype));
    if (type.empty()) path_.refuse("is ", dtype_name(dtype), ", which Torch7 does not have");
    if (device == at::kCUDA) type = dtype == at::kFloat ? "Cuda" : "Cuda" + type;
    write_class(concat("torch.", type, suffix), "1");
  }

  void write_storage(const TypedStorage& storage, const Compaction* part) {
    if (!storage.storage || storage.storage.device_type() == at::kMeta) path_.refuse("has no data");
    out_.tag(Tag::instance);
    if (!refer_to(part != nullptr ? part : identity_of(storage), storage)) return;
    one_level_down(depth_, [&] {
      write_array_class(storage.dtype, storage.storage.device_type(), "Storage");
      Source source{storage.storage, part};
      if (source.bytes() % c10::elementSize(storage.dtype) != 0) {
        source = {.storage = storage.storage,
                  .elements = flat_view_of(storage.storage, storage.dtype)};
      }
      out_.number(static_cast<std::int64_t>(source.bytes() / c10::elementSize(storage.dtype)));
      gaps.push_back({description_.position(), storage.dtype});
      saving_.add(std::move(source));
    });
  }

  void write_tensor(const at::Tensor& given) {
    if (const char* why_not = why_not_dense(given))
      path_.refuse(why_not, ", so .t7 cannot hold it");
    const at::Tensor tensor = given.resolve_neg();
    if (tensor.dim() == 0 || (tensor.numel() == 0 && tensor.dim() > 1)) {
      path_.refuse("has shape ", tensor.sizes(),
                   ", which Torch7 does not have; it would have to be [", tensor.numel(), ']');
    }
    if (const char* why_not = why_not_readable(tensor.sizes())) path_.refuse(why_not);
    if (!lies_inside(tensor)) path_.refuse("reaches past its storage");
    const Placed placed = saving_.place(tensor);
    write_array_class(tensor.scalar_type(), tensor.device().type(), "Tensor");
    const std::size_t dimensions = tensor.numel() == 0 ? 0 : tensor.dim();
    out_.number(static_cast<std::int32_t>(dimensions));
    out_.longs(tensor.sizes().slice(0, dimensions));
    out_.longs(placed.strides.slice(0, dimensions));
    out_.number(placed.offset + 1);
    write_storage({tensor.storage(), tensor.scalar_type()}, placed.part);
  }

  // A Lua instance has its class's version as its one argument, also after a trip through a pickle.
  void write_object(const Object& object) {
    const ObjectNode& node = object_node(object);
    const Tuple args = object.args();
    if (node.form == Form::lua_function) {
      out_.text(args[1].as<Bytes>().data);
      return write(node.state);
    }
    const bool has_version =
        node.form == Form::lua_instance ||
        (node.form == Form::allocation && args.size() == 1 && args[0].kind() == Kind::integer);
    const bool is_instance = (has_version || args.empty()) && node.entries.is_none() &&
                             node.elements.is_none() && node.keywords.is_none() &&
                             (node.form == Form::lua_instance || !node.state.is_none());
    if (!is_instance) {
      path_.refuse("is ", describe(object),
                   " that is more or less than a table of fields, so .t7 "
                   "cannot hold it");
    }
    if (t7::has_own_payload(object.class_name())) {
      path_.refuse("is ", describe(object), ", which Torch7 would take for its own");
    }
    write_class(object.class_name(), has_version ? describe(args[0]) : "1");
    write(node.state);
  }

  Output& description_;
  Printer out_;
  Saving& saving_;
  KeyPath path_;
  // The value is held, so that no snapshot's address is used twice.
  boost::unordered_flat_map<const void*, std::pair<std::int32_t, Value>> written_;
  int depth_ = 0;
};

}  // namespace

void write_t7(Saving& saving, const Value& value, Format format) {
  const bool is_ascii = format == Format::t7_ascii;
  Output description;
  T7Writer writer(description, saving, is_ascii);
  writer.write(value);
  refuse_losses(value, ".t7", /*keeps_objects=*/true);
  if (!is_ascii) saving.out.expect(description.position() + saving.source_bytes());

  const std::string described = description.release();
  std::size_t done = 0;
  for (const auto& [position, dtype] : writer.gaps) {
    saving.out.write(std::string_view(described).substr(done, position - done));
    done = position;
    Printer(saving.out, is_ascii).next_source(saving, dtype);
  }
  saving.out.write(std::string_view(described).substr(done));
}

}  // namespace hodcart::detail
