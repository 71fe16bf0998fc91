#include <ATen/ops/_empty_affine_quantized.h>
#include <ATen/ops/_empty_per_channel_affine_quantized.h>

#include <cstring>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/graph.hpp>
#include <hodcart/detail/tensor_checks.hpp>
#include <hodcart/detail/tensor_parts.hpp>
#include <hodcart/detail/writer.hpp>

#include "message.hpp"
#include "shared_memory.hpp"

namespace hodcart::detail::ipc {
namespace {

template <class... Parts>
[[noreturn]] void wrong(const Parts&... parts) {
  fail_damaged("its message is wrong: ", parts...);
}

class Input {
 public:
  explicit Input(std::string_view bytes = {}) : rest_(bytes) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  std::string_view take(std::uint64_t bytes) {
    if (bytes > rest_.size()) wrong("it ends too soon");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }
  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    return value;
  }
  /// Up to 2^63 - 1.
  std::int64_t number() {
    std::int64_t value = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::int64_t{byte & 0x7f} << shift;
      if (byte < 0x80) return value;
    }
    wrong("a number is too large");
  }
  std::int64_t below(std::uint64_t limit, std::string_view what) {
    const std::int64_t value = number();
    if (std::cmp_greater_equal(value, limit)) wrong("there is no ", what, ' ', value);
    return value;
  }
  bool flag() { return below(2, "truth value") != 0; }
  std::string_view text() { return take(number()); }
  at::ScalarType dtype() {
    return static_cast<at::ScalarType>(below(static_cast<int>(at::ScalarType::Undefined), "dtype"));
  }
  at::DimVector numbers(std::size_t count) {
    at::DimVector values(count);
    for (std::int64_t& value : values) value = number();
    return values;
  }
  at::DimVector sizes() { return numbers(below(most_dimensions + 1, "rank")); }

 private:
  std::string_view rest_;
};

bool has_sound_parts(const ObjectNode& object) {
  using Kind = Value::Kind;
  const auto is_none_or = [](const Value& part, Kind kind) {
    return part.is_none() || part.kind() == kind;
  };
  if (object.args.kind() != Kind::tuple || !is_none_or(object.callee, Kind::object) ||
      !is_none_or(object.keywords, Kind::dict) || !is_none_or(object.elements, Kind::list) ||
      !is_none_or(object.entries, Kind::dict)) {
    return false;
  }
  const auto has_args = [&](std::initializer_list<Kind> kinds) {
    return std::ranges::equal(elements_of(object.args), kinds, {}, &Value::kind);
  };
  switch (object.form) {
    case ObjectNode::Form::big_integer:
      return has_args({Kind::bytes});
    case ObjectNode::Form::lua_instance:
      return has_args({Kind::integer}) || has_args({Kind::real});
    case ObjectNode::Form::lua_function:
      return has_args({Kind::integer, Kind::bytes});
    default:
      return true;
  }
}

class Decoder {
 public:
  explicit Decoder(std::string_view message) : in_(message) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    if (is_whole_) return;
    for (const Value& made : made_) empty_container(made);  // Or their cycles would leak.
  }

  Value run(Resolve resolve) {
    const auto count = in_.fixed<std::uint32_t>();
    if (count > most_tickets) wrong("it has ", count, " storages");
    for (Input references(in_.take(count * sizeof(Reference))); !references.is_done();) {
      storages_.push_back(resolve(references.fixed<Reference>()));
    }
    views_ = Input(in_.text());
    Value root = read();
    if (!in_.is_done() || !views_.is_done()) wrong("it goes on after its value");
    if (may_have_cycle_) {
      made_.push_back(std::move(root));
      let_cycles_die({made_.data(), made_.size()});
      root = made_.back();
    }
    is_whole_ = true;
    return root;
  }

 private:
  struct View {
    TypedStorage storage;
    std::uint64_t lazy_bits;
    std::int64_t offset;
    at::DimVector sizes;
    at::DimVector strides;
  };

  Value read() {
    const auto tag = in_.fixed<Tag>();
    switch (tag) {
      case Tag::none:
        return {};
      case Tag::no:
      case Tag::yes:
        return tag == Tag::yes;
      case Tag::integer:
        return in_.fixed<std::int64_t>();
      case Tag::real:
        return in_.fixed<double>();
      case Tag::string:
        return in_.text();
      case Tag::bytes:
        return Bytes{std::string(in_.text())};
      case Tag::storage:
        return read_storage(in_);
      case Tag::known:
        return known(in_.number());
      case Tag::list:
      case Tag::tuple:
      case Tag::dict:
      case Tag::object:
        return one_level_down(depth_, [&] { return read_container(tag); });
      case Tag::marked:
        return read_marked();
      default:
        return read_tensor(tag);
    }
  }

  Value known(std::int64_t index) {
    if (index >= std::ssize(made_)) wrong("there is no value ", index);
    may_have_cycle_ = may_have_cycle_ || made_[index].kind() != Value::Kind::tensor;
    return made_[index];
  }

  Value keep(Value value) {
    made_.push_back(value);
    return value;
  }

  Value read_container(Tag tag) {
    if (tag == Tag::object) return read_object();
    if (tag == Tag::dict) {
      Dict dict;
      made_.push_back(dict);
      ordered_dict_parts(dict).is_ordered = in_.flag();
      for (std::int64_t left = in_.number(); left > 0; --left) {
        Value key = read();
        dict.set(std::move(key), read());
      }
      ordered_dict_parts(dict).attributes = read();
      return dict;
    }
    Value list = tag == Tag::list ? keep(List()) : Value();
    std::vector<Value> elements;
    for (std::int64_t left = in_.number(); left > 0; --left) elements.push_back(read());
    if (tag == Tag::list) {
      list_node(list).elements = std::move(elements);
      return list;
    }
    const std::int64_t earlier = in_.number();
    return earlier > 0 ? known(earlier - 1) : keep(Tuple(std::move(elements)));
  }

  Value read_object() {
    using Form = ObjectNode::Form;
    Value value = keep(Object(""));
    auto& object = object_node(value);
    object.form = static_cast<Form>(in_.below(static_cast<int>(Form::lua_function) + 1, "form"));
    object.module = in_.text();
    object.name = in_.text();
    for (Value* part : object.parts()) *part = read();
    if (!has_sound_parts(object)) wrong("a part of an Object is of the wrong kind");
    return value;
  }

  Value read_marked() {
    const bool is_parameter = in_.flag();
    const Value extras = one_level_down(depth_, [&] { return read(); });
    const auto tag = in_.fixed<Tag>();
    Value tensor = tag == Tag::known ? known(in_.number()).as<at::Tensor>() : read_tensor(tag);
    mark_parameter(tensor, is_parameter);
    if (!extras.is_none()) set_extras(tensor, extras);
    return tensor;
  }

  TypedStorage read_storage(Input& from) {
    return {storages_[from.below(storages_.size(), "storage")], from.dtype()};
  }

  View next_view() {
    View view{read_storage(views_),
              static_cast<std::uint64_t>(views_.below((conjugate_bit | negative_bit) + 1, "flag")),
              views_.number(),
              views_.sizes(),
              {}};
    view.strides = views_.numbers(view.sizes.size());
    check_view(view.storage, view.sizes, view.strides, view.offset);
    return view;
  }

  at::Tensor next_dense() {
    View view = next_view();
    const at::ScalarType dtype = view.storage.dtype;
    const bool is_conjugate = (view.lazy_bits & conjugate_bit) != 0;
    if (at::isQIntType(dtype) || (is_conjugate && !at::isComplexType(dtype))) {
      wrong("this tensor cannot be of ", dtype_name(dtype));
    }
    at::Tensor tensor =
        view_of(std::move(view.storage.storage), dtype, view.sizes, view.strides, view.offset);
    if (is_conjugate) tensor._set_conj(true);
    if ((view.lazy_bits & negative_bit) != 0) tensor._set_neg(true);
    return tensor;
  }

  /// One whose every element is about to be read.
  at::Tensor next_read_dense() {
    at::Tensor tensor = next_dense();
    if (tensor.nbytes() > tensor.storage().nbytes()) wrong("indices or scales overlap themselves");
    return tensor;
  }

  at::Tensor read_tensor(Tag tag) {
    if (tag == Tag::undefined) return {};
    if (tag < Tag::dense || tag > Tag::nested) wrong("there is no type ", static_cast<int>(tag));
    at::Tensor tensor = tag == Tag::dense    ? next_dense()
                        : tag == Tag::sparse ? read_sparse()
                        : tag == Tag::nested ? read_nested()
                                             : read_quantized(tag);
    if (in_.flag()) tensor.set_requires_grad(true);
    made_.push_back(tensor);
    return tensor;
  }

  at::Tensor read_sparse() {
    const auto layout =
        static_cast<at::Layout>(in_.below(static_cast<int>(at::Layout::NumOptions), "layout"));
    if (!is_sparse_layout(layout))
      wrong("a sparse tensor has the layout ", static_cast<int>(layout));
    const bool is_coalesced = in_.flag();
    const at::DimVector sizes = in_.sizes();
    std::vector<at::Tensor> parts{next_read_dense()};
    if (layout != at::kSparse) parts.push_back(next_read_dense());
    parts.push_back(next_dense());
    check_sparse(layout, parts, sizes, is_coalesced);
    return sparse_from_parts(layout, parts, sizes, is_coalesced);
  }

  at::Tensor read_nested() {
    std::vector<at::Tensor> components{next_dense()};
    for (std::int64_t left = in_.number() - 1; left > 0; --left) {
      const at::Tensor& last = components.emplace_back(next_dense());
      const at::Tensor& first = components.front();
      if (!last.is_alias_of(first) || last.dtype() != first.dtype() || last.dim() != first.dim()) {
        wrong("the components of a nested tensor do not match");
      }
    }
    return nested_from_parts(components);
  }

  at::Tensor read_quantized(Tag tag) {
    const View view = next_view();
    const at::ScalarType dtype = view.storage.dtype;
    if (!at::isQIntType(dtype)) wrong("a quantized tensor cannot be of ", dtype_name(dtype));
    at::Tensor tensor;
    if (tag == Tag::per_tensor) {
      const auto scale = in_.fixed<double>();
      tensor = at::_empty_affine_quantized({0}, dtype, scale, in_.fixed<std::int64_t>());
    } else {
      const std::int64_t axis = in_.below(view.sizes.size(), "axis");
      const at::Tensor scales = next_read_dense();
      const at::Tensor zero_points = next_read_dense();
      if (scales.sizes() != at::IntArrayRef(view.sizes[axis]) ||
          zero_points.sizes() != scales.sizes()) {
        wrong("a quantized tensor has not one scale and one zero point for each channel");
      }
      tensor = at::_empty_per_channel_affine_quantized({0}, scales, zero_points, axis, dtype);
    }
    tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(view.storage.storage);
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(at::IntArrayRef(view.sizes), view.strides,
                                                        view.offset);
    return tensor;
  }

  Input in_;
  Input views_;
  c10::SmallVector<c10::Storage, 4> storages_;
  c10::SmallVector<Value, 8> made_;
  int depth_ = 0;
  bool may_have_cycle_ = false;
  bool is_whole_ = false;
};

}  // namespace

Value decode(std::string_view message, Resolve resolve) {
  try {
    return Decoder(message).run(resolve);
  } catch (const c10::Error& error) {
    wrong(printable(error.what_without_backtrace()));
  }
}

Value decode(const Slot& slot, Resolve resolve) {
  if (slot.bytes <= slot.data.size()) return decode({slot.data.data(), slot.bytes}, resolve);
  const auto spilled = Input({slot.data.data(), slot.data.size()}).fixed<Reference>();
  if (slot.bytes > most_message_bytes || spilled.bytes != slot.bytes) {
    wrong("it claims to have ", slot.bytes, " bytes");
  }
  const c10::Storage source = resolve(spilled);
  const auto copy = std::make_unique_for_overwrite<char[]>(slot.bytes);
  copy_out(copy.get(), source.data(), slot.bytes);
  return decode({copy.get(), slot.bytes}, resolve);
}

}  // namespace hodcart::detail::ipc
