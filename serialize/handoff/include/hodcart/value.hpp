#pragma once

#include <ATen/core/Tensor.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <hodcart/error.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hodcart {

class AtomicCounter;
class Dict;
class Found;
class Hash;
class List;
class Object;
class Tuple;
class Value;
class Vec;

/// Binary data, as opposed to text.
struct Bytes {
  std::string data{};
  bool operator==(const Bytes&) const = default;
};

/// A storage and the type of its elements.
struct TypedStorage {
  c10::Storage storage{};
  at::ScalarType dtype = at::kByte;
};

namespace detail {

struct Access;
struct Cycle;
[[noreturn]] void throw_out_of_range(const std::string& number, int bits, bool is_signed);

[[noreturn]] void throw_lost_write();

/// Marks what a Hash or Vec has just given out, where a write would be lost unless it has a name. A
/// copy is not marked.
enum class Snapshot : std::uint8_t { no, if_temporary, temporary };

/// A Value's pointer to a container. One that joins two members of a Cycle owns nothing, so that
/// the cycle can die, and a copy of it owns the whole Cycle.
struct Link {
  Link() = default;
  explicit Link(std::shared_ptr<void> owner) noexcept : node(std::move(owner)) {}
  Link(const Link& other) noexcept : node(other.owner()) {}
  Link(Link&&) noexcept = default;
  Link& operator=(Link&&) noexcept = default;

  [[nodiscard]] std::shared_ptr<void> owner() const noexcept {
    return cycle == nullptr ? node : owner_of_cycle();
  }
  [[nodiscard]] std::shared_ptr<void> owner_of_cycle() const noexcept;

  std::shared_ptr<void> node;
  Cycle* cycle = nullptr;
};

/// The base of the types that are a pointer to their contents. A handle is never null, so it has
/// no move operations.
template <class Node>
class Handle {
 public:
  Handle(const Handle& other) : node_(other.node_) {}
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): shared_ptr handles it.
  Handle& operator=(const Handle& other) {
    node_ = other.node_;
    is_snapshot_ = false;
    return *this;
  }

  /// Whether the two are one container, as Python's `is`.
  [[nodiscard]] bool is(const Handle& other) const { return node_ == other.node_; }

 protected:
  explicit Handle(std::shared_ptr<Node> node, bool is_snapshot = false)
      : node_(std::move(node)), is_snapshot_(is_snapshot) {}
  ~Handle() = default;
  [[nodiscard]] Node& node() const { return *node_; }
  /// For the methods of a temporary.
  void refuse_lost_write() const {
    if (is_snapshot_) throw_lost_write();
  }
  [[nodiscard]] Value as_part(Value part) const;

 private:
  friend struct Access;
  std::shared_ptr<Node> node_;
  bool is_snapshot_ = false;
};

}  // namespace detail

/// The one dynamic type, for containers and files alike. Copying a Value aliases its tensor or
/// container. It has no lock: threads may read one Value together, but not change it.
class Value {
 public:
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    real,
    string,
    bytes,
    tensor,
    storage,
    list,
    tuple,
    dict,
    hash,
    vec,
    atomic_counter,
    object,
  };

  Value() noexcept = default;
  template <std::same_as<bool> T>
  Value(T value) noexcept : data_(value ? 1 : 0), kind_(Kind::boolean) {}
  /// Throws Error for an unsigned number above 2^63 - 1.
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Value(T value) : data_(static_cast<std::int64_t>(value)), kind_(Kind::integer) {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(std::int64_t)) {
      if (!std::in_range<std::int64_t>(value)) {
        detail::throw_out_of_range(std::to_string(value), 64, true);
      }
    }
  }
  template <std::floating_point T>
  Value(T value) noexcept
      : data_(std::bit_cast<std::int64_t>(static_cast<double>(value))), kind_(Kind::real) {}
  Value(const char* text);
  Value(std::string text) noexcept;
  Value(std::string_view text);
  Value(Bytes bytes) noexcept;
  Value(at::Tensor tensor) noexcept;
  Value(TypedStorage storage) noexcept;
  /// A storage of bytes.
  Value(c10::Storage storage) noexcept;
  Value(const List& list) noexcept;
  Value(const Tuple& tuple) noexcept;
  Value(const Dict& dict) noexcept;
  Value(const Hash& hash) noexcept;
  Value(const Vec& vec) noexcept;
  Value(const AtomicCounter& counter) noexcept;
  Value(const Object& object) noexcept;
  /// A new List of the elements.
  template <std::convertible_to<Value> T>
  Value(const std::vector<T>& elements) : Value(list_of({elements.begin(), elements.end()})) {}

  Value(const Value& other);
  Value(Value&& other) noexcept;
  /// Only lvalues can be assigned: `value["key"] = 1` would change a temporary.
  Value& operator=(Value other) & noexcept;
  ~Value() {
    if (kind_ >= Kind::string) destroy();
  }

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] bool is_none() const noexcept { return kind_ == Kind::none; }

  /// The contents as a bool, a number, std::string, Bytes, at::Tensor, c10::Storage, TypedStorage,
  /// a container or an Object. An integer also reads as a floating-point type, and a NumPy scalar
  /// as its number. Throws Error for any other kind, and for an integer that T cannot hold.
  template <class T>
  [[nodiscard]] T as() const& {
    return read<T>(snapshot_ == detail::Snapshot::temporary);
  }
  template <class T>
  [[nodiscard]] T as() && {
    return read<T>(snapshot_ != detail::Snapshot::no);
  }

  /// An element of a container, or an attribute of an Object. Throws Error if there is none.
  [[nodiscard]] Value operator[](const Value& key) const&;
  [[nodiscard]] Value operator[](const Value& key) &&;

 private:
  friend struct detail::Access;
  friend class Found;
  template <class Node>
  friend class detail::Handle;

  template <class T>
  T read([[maybe_unused]] bool is_snapshot) const {
    if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      const auto number = get<std::int64_t>();
      const auto narrowed = static_cast<T>(number);
      if (static_cast<std::int64_t>(narrowed) != number || (std::is_unsigned_v<T> && number < 0)) {
        detail::throw_out_of_range(std::to_string(number), 8 * sizeof(T), std::is_signed_v<T>);
      }
      return narrowed;
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(get<double>());
    } else if constexpr (is_any_of<T, List, Tuple, Dict, Object>) {
      return container<T>(is_snapshot);
    } else {
      static_assert(is_any_of<T, bool, std::string, Bytes, at::Tensor, c10::Storage, TypedStorage,
                              Hash, Vec, AtomicCounter>,
                    "hodcart: a Value cannot hold this type");
      return get<T>();
    }
  }

  template <class T, class... Types>
  static constexpr bool is_any_of = (std::same_as<T, Types> || ...);
  template <class T>
  T get() const;
  template <class T>
  T container(bool is_snapshot) const;
  [[nodiscard]] Value look_up(const Value& key) const;
  static Value marked(Value value, bool is_snapshot) {
    value.snapshot_ = is_snapshot ? detail::Snapshot::if_temporary : detail::Snapshot::no;
    return value;
  }
  static Value list_of(std::vector<Value> elements);

  template <class Use>
  void with_member(Use use) const;
  void take(Value& other) noexcept;
  void destroy() noexcept;
  void expect(Kind kind, bool is_met) const {
    if (!is_met) throw_expected(kind);
  }
  void expect(Kind kind) const { expect(kind, kind_ == kind); }
  [[noreturn]] void throw_expected(Kind kind) const;

  struct HeldTensor {
    at::Tensor tensor;
    detail::Link extras{};  // What Python had attached to it.
  };

  // The moves and destructors of a std::variant would take a tenth of the time to read a pickle.
  union Data {
    explicit Data(std::int64_t bits) : number(bits) {}
    ~Data() {}  // NOLINT(modernize-use-equals-default): that would delete it.

    std::int64_t number;  // Also a bool, and the bits of a real.
    std::string text;
    HeldTensor held;
    TypedStorage storage;
    detail::Link link;
  } data_{0};
  Kind kind_ = Kind::none;
  bool is_parameter_ = false;  // A file's nn.Parameter is written back as one.
  detail::Snapshot snapshot_ = detail::Snapshot::no;
};

/// The result of a look-up that may find nothing. Use it as the `std::optional` that it is.
class Found : public std::optional<Value> {
 public:
  using optional::optional;
  using optional::operator=;
  Found(std::optional<Value> value) : optional(std::move(value)) {}

  const Value* operator->() const& { return optional::operator->(); }
  Value* operator->() & { return optional::operator->(); }
  Value* operator->() && {
    Value* const value = optional::operator->();
    if (value->snapshot_ != detail::Snapshot::no) value->snapshot_ = detail::Snapshot::temporary;
    return value;
  }
};

template <class Node>
Value detail::Handle<Node>::as_part(Value part) const {
  return Value::marked(std::move(part), is_snapshot_);
}

}  // namespace hodcart
