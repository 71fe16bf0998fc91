#pragma once

// Containers without locks. Copying one aliases it; a handoff takes a snapshot. Indices count from
// 0, and a missing index or key throws Error. A cycle that you close yourself leaks until
// you break it; those that hodcart makes, by loading or by copying, free themselves.
//
// The overloads for temporaries refuse a write to what a Hash or Vec has just given out.

#include <hodcart/detail/recycling.hpp>
#include <hodcart/value.hpp>
#include <initializer_list>
#include <list>
#include <optional>

namespace hodcart {

namespace detail {
struct DictNode;
struct ListNode;
struct ObjectNode;
struct TupleNode;
}  // namespace detail

/// Python's list, or a Lua array.
class List : public detail::Handle<detail::ListNode> {
 public:
  List();
  List(std::initializer_list<Value> elements);
  explicit List(std::vector<Value> elements);

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] Value operator[](std::int64_t index) const&;
  [[nodiscard]] Value operator[](std::int64_t index) && { return as_part((*this)[index]); }
  void set(std::int64_t index, Value value) &;
  void set(std::int64_t index, Value value) && {
    return refuse_lost_write(), set(index, std::move(value));
  }
  void push_back(Value value) &;
  void push_back(Value value) && { return refuse_lost_write(), push_back(std::move(value)); }
  void insert(std::int64_t index, Value value) &;
  void insert(std::int64_t index, Value value) && {
    return refuse_lost_write(), insert(index, std::move(value));
  }
  void erase(std::int64_t index) &;
  void erase(std::int64_t index) && { return refuse_lost_write(), erase(index); }
  void clear() &;
  void clear() && { return refuse_lost_write(), clear(); }
  [[nodiscard]] const Value* begin() const;
  [[nodiscard]] const Value* end() const { return begin() + size(); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// Python's tuple. It cannot be changed.
class Tuple : public detail::Handle<detail::TupleNode> {
 public:
  Tuple();
  Tuple(std::initializer_list<Value> elements);
  explicit Tuple(std::vector<Value> elements);

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] Value operator[](std::int64_t index) const&;
  [[nodiscard]] Value operator[](std::int64_t index) && { return as_part((*this)[index]); }
  [[nodiscard]] const Value* begin() const;
  [[nodiscard]] const Value* end() const { return begin() + size(); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// Python's dict, or a Lua table, in insertion order. Numbers, strings and tuples are equal keys
/// when their contents are, so 1 is 1.0; any other key equals only itself.
class Dict : public detail::Handle<detail::DictNode> {
 public:
  using Entry = std::pair<Value, Value>;
  using const_iterator = std::list<Entry, detail::RecyclingAllocator<Entry>>::const_iterator;

  Dict();
  Dict(std::initializer_list<Entry> entries);

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] bool contains(const Value& key) const;
  [[nodiscard]] std::optional<Value> get(const Value& key) const&;
  [[nodiscard]] Found get(const Value& key) &&;
  [[nodiscard]] Value operator[](const Value& key) const&;
  [[nodiscard]] Value operator[](const Value& key) && { return as_part((*this)[key]); }
  /// A key that is already there keeps its place.
  void set(Value key, Value value) &;
  void set(Value key, Value value) && {
    return refuse_lost_write(), set(std::move(key), std::move(value));
  }
  /// Returns whether the key was there.
  bool erase(const Value& key) &;
  bool erase(const Value& key) && { return refuse_lost_write(), erase(key); }
  void clear() &;
  void clear() && { return refuse_lost_write(), clear(); }
  [[nodiscard]] const_iterator begin() const;
  [[nodiscard]] const_iterator end() const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// An instance of a Python or Lua class, as inert data. Nothing in it is ever executed.
class Object : public detail::Handle<detail::ObjectNode> {
 public:
  /// To Python this is `class_name(*args)` with `state` set on it. `class_name` is dotted, as in
  /// "argparse.Namespace" or "nn.Linear".
  explicit Object(std::string class_name, const Tuple& args = {}, Value state = {});

  [[nodiscard]] std::string class_name() const;
  [[nodiscard]] Tuple args() const;
  /// Usually a Dict of the attributes.
  [[nodiscard]] Value state() const&;
  [[nodiscard]] Value state() && { return as_part(state()); }
  void set_state(Value state) &;
  void set_state(Value state) && { return refuse_lost_write(), set_state(std::move(state)); }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace hodcart
