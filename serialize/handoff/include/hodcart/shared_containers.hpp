#pragma once

// Containers that threads share. Copying one aliases it, and any thread may call any method, also
// through a const handle. A List, Dict or Object is snapshotted on its way in and on its way out;
// a tensor is shared. A write to such a snapshot throws Error unless it has been given a name.
//
// The function given to `update` or `sort` runs while other writers wait. It may read the container
// but throws Error if it writes to it. If it throws, the container stays as it was.

#include <atomic>
#include <functional>
#include <hodcart/containers.hpp>

namespace hodcart {

namespace detail {
struct HashNode;
struct VecNode;
}  // namespace detail

/// A hash table whose readers do not wait for each other. Keys compare as a Dict's do; a List, Dict
/// or Object cannot be a key.
class Hash : public detail::Handle<detail::HashNode> {
 public:
  Hash();

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool contains(const Value& key) const;
  [[nodiscard]] Found get(const Value& key) const;
  /// Throws Error if the key is missing.
  [[nodiscard]] Value operator[](const Value& key) const;
  void set(const Value& key, Value value) const;
  /// Returns whether the key was there.
  bool erase(const Value& key) const;
  void clear() const;
  /// Atomically stores and returns `fn(old)`, where `old` is none for a missing key.
  Value update(const Value& key, const std::function<Value(Value)>& fn) const;
  /// The entries at one moment, in no particular order.
  [[nodiscard]] std::vector<std::pair<Value, Value>> items() const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

/// A growing array. Holes read as none; an index out of range throws Error.
class Vec : public detail::Handle<detail::VecNode> {
 public:
  Vec();
  Vec(std::initializer_list<Value> elements);

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] Value get(std::int64_t index) const;
  [[nodiscard]] Value operator[](std::int64_t index) const { return get(index); }
  /// An index past the end grows the Vec, with holes.
  void set(std::int64_t index, Value value) const;
  void push_back(Value value) const;
  void push_back(const std::same_as<std::string> auto& text) const { push_text(text); }
  /// Moves later elements up. An index past the end grows the Vec, with holes.
  void insert(std::int64_t index, Value value) const;
  /// Moves later elements down and returns the one removed.
  Value remove(std::int64_t index) const;
  /// Removes and returns the last element, or nothing if the Vec is empty.
  std::optional<Value> pop_back() const;
  void resize(std::int64_t size) const;
  /// Atomically stores and returns `fn(old)`.
  Value update(std::int64_t index, const std::function<Value(Value)>& fn) const;
  /// A stable sort. Without `less`, the elements must be all numbers or all strings.
  void sort(const std::function<bool(const Value&, const Value&)>& less = {}) const;
  /// Joins the strings and numbers from `first` up to, and not including, `last`.
  [[nodiscard]] std::string concat(std::string_view separator = {}, std::int64_t first = 0,
                                   std::optional<std::int64_t> last = {}) const;
  /// The elements at one moment.
  [[nodiscard]] std::vector<Value> items() const;

 private:
  friend struct detail::Access;
  using Handle::Handle;
  void push_text(std::string_view text) const;
};

/// A 64-bit counter. It takes no lock.
class AtomicCounter : public detail::Handle<std::atomic<std::int64_t>> {
 public:
  AtomicCounter() : AtomicCounter(0) {}
  explicit AtomicCounter(std::int64_t value)
      : Handle(std::make_shared<std::atomic<std::int64_t>>(value)) {}

  [[nodiscard]] std::int64_t get() const { return node().load(); }
  void set(std::int64_t value) const { node().store(value); }
  /// Adds `step` and returns the value before.
  std::int64_t inc(std::int64_t step = 1) const { return node().fetch_add(step); }
  /// Atomically stores and returns `fn(old)`. `fn` is called again if another thread came between.
  template <class Fn>
  std::int64_t update(Fn fn) const {
    for (std::int64_t old = get();;) {
      const std::int64_t next = fn(std::as_const(old));
      if (node().compare_exchange_strong(old, next)) return next;
    }
  }

 private:
  friend struct detail::Access;
  using Handle::Handle;
};

}  // namespace hodcart
