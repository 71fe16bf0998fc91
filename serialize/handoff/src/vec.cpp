#include <algorithm>
#include <cmath>
#include <hodcart/detail/nodes.hpp>
#include <mutex>
#include <shared_mutex>

#include "indices.hpp"
#include "shared_support.hpp"

namespace hodcart {
namespace detail {

struct VecNode {
  // Holding it is enough to read `elements`, so `update` and `sort` leave readers free.
  std::unique_lock<std::mutex> lock_out_writers() {
    UserCodeScope::refuse_write_to(this);
    return std::unique_lock(writers);
  }

  template <class Change>
  auto write(Change change) {
    const auto writer = lock_out_writers();
    const std::unique_lock exclusive(readers);
    return change(elements);
  }

  std::mutex writers;
  std::shared_mutex readers;
  std::vector<Value> elements;  // Changed only under both locks.
};

void for_each_stored(const Vec& vec, c10::function_ref<void(const Value&)> visit) {
  for (const Value& element : Access::node(vec).elements) visit(element);
}

}  // namespace detail

namespace {

using detail::checked_index;
using detail::snapshot;
using Kind = Value::Kind;

std::size_t non_negative(std::int64_t number, std::string_view what) {
  if (number < 0) detail::fail("a Vec's ", what, " cannot be negative, but it is ", number);
  return static_cast<std::size_t>(number);
}

bool is_number(const Value& value) {
  return value.kind() == Kind::integer ||
         (value.kind() == Kind::real && !std::isnan(value.as<double>()));
}

// A long double holds every 64-bit integer and every double exactly.
long double exact_number(const Value& value) {
  if (value.kind() == Kind::integer) return static_cast<long double>(value.as<std::int64_t>());
  return value.as<double>();
}

bool natural_order(const Value& a, const Value& b) {
  if (is_number(a) && is_number(b)) return exact_number(a) < exact_number(b);
  if (a.kind() == Kind::string && b.kind() == Kind::string) {
    return detail::held_text(a) < detail::held_text(b);
  }
  detail::fail("sort cannot compare ", detail::describe(a), " with ", detail::describe(b),
               "; give it a comparison");
}

}  // namespace

Vec::Vec() : Handle(std::make_shared<detail::VecNode>()) {}
Vec::Vec(std::initializer_list<Value> elements) : Vec() {
  for (const Value& element : elements) push_back(element);
}

std::size_t Vec::size() const {
  const std::shared_lock lock(node().readers);
  return node().elements.size();
}

Value Vec::get(std::int64_t index) const {
  std::shared_lock lock(node().readers);
  Value element = node().elements[checked_index(index, node().elements.size(), "Vec")];
  lock.unlock();
  return detail::Access::given_out(snapshot(std::move(element)));
}

void Vec::set(std::int64_t index, Value value) const {
  const std::size_t place = non_negative(index, "index");
  value = snapshot(std::move(value));
  node().write([&](auto& elements) {
    if (place >= elements.size()) elements.resize(place + 1);
    std::swap(elements[place], value);
  });
}

void Vec::push_back(Value value) const {
  value = snapshot(std::move(value));
  node().write([&](auto& elements) { elements.push_back(std::move(value)); });
}

void Vec::insert(std::int64_t index, Value value) const {
  const std::size_t place = non_negative(index, "index");
  value = snapshot(std::move(value));
  node().write([&](auto& elements) {
    if (place > elements.size()) elements.resize(place);
    elements.insert(elements.begin() + index, std::move(value));
  });
}

Value Vec::remove(std::int64_t index) const {
  return snapshot(node().write([&](auto& elements) {
    Value removed = std::move(elements[checked_index(index, elements.size(), "Vec")]);
    elements.erase(elements.begin() + index);
    return removed;
  }));
}

std::optional<Value> Vec::pop_back() const {
  std::optional<Value> last;
  node().write([&](auto& elements) {
    if (elements.empty()) return;
    last = std::move(elements.back());
    elements.pop_back();
  });
  if (last) last = snapshot(std::move(*last));
  return last;
}

void Vec::resize(std::int64_t size) const {
  node().write([&](auto& elements) { elements.resize(non_negative(size, "size")); });
}

Value Vec::update(std::int64_t index, const std::function<Value(Value)>& fn) const {
  Value stored;
  const auto writer = node().lock_out_writers();
  const detail::UserCodeScope scope(&node());
  Value next = fn(get(index));
  stored = snapshot(next);
  const std::unique_lock exclusive(node().readers);
  std::swap(node().elements[static_cast<std::size_t>(index)], stored);
  return detail::Access::given_out(std::move(next));
}

void Vec::sort(const std::function<bool(const Value&, const Value&)>& less) const {
  const auto writer = node().lock_out_writers();
  const detail::UserCodeScope scope(&node());
  // A list's merge sort stays in bounds even if `less` is no strict order.
  std::list<Value> sorted;
  for (const Value& element : node().elements) sorted.push_back(snapshot(element));
  sorted.sort(less ? less : natural_order);
  std::vector<Value> elements;
  elements.reserve(sorted.size());
  for (Value& element : sorted) elements.push_back(snapshot(std::move(element)));
  const std::unique_lock exclusive(node().readers);
  node().elements.swap(elements);
}

std::string Vec::concat(std::string_view separator, std::int64_t first,
                        std::optional<std::int64_t> last) const {
  const std::shared_lock lock(node().readers);
  const std::vector<Value>& elements = node().elements;
  std::string text;
  for (std::int64_t i = first; i < last.value_or(std::ssize(elements)); ++i) {
    const Value& element = elements[checked_index(i, elements.size(), "Vec")];
    if (i > first) text += separator;
    if (element.kind() == Kind::string) {
      text += detail::held_text(element);
    } else if (element.kind() == Kind::integer || element.kind() == Kind::real) {
      text += detail::describe(element);
    } else {
      detail::fail("concat joins strings and numbers, but element ", i, " is ",
                   detail::describe(element.kind()));
    }
  }
  return text;
}

std::vector<Value> Vec::items() const {
  std::shared_lock lock(node().readers);
  std::vector<Value> elements = node().elements;
  lock.unlock();
  for (Value& element : elements) element = snapshot(std::move(element));
  return elements;
}

}  // namespace hodcart
