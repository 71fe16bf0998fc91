#include <algorithm>
#include <cmath>
#include <deque>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/spin_lock.hpp>
#include <mutex>

#include "indices.hpp"
#include "shared_support.hpp"

namespace hodcart {
namespace detail {

struct VecNode {
  using Elements = std::deque<PackedValue>;

  /// Keeps the other writers out, and leaves readers free, while a user's function runs.
  class Reservation {
   public:
    explicit Reservation(VecNode& node)
        : node_(node), writers_(node.wait_for_turn()), scope_(&node) {
      const SpinGuard guard(node_.lock);
      node_.is_reserved = true;
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
      const SpinGuard guard(node_.lock);
      node_.is_reserved = false;
    }

   private:
    VecNode& node_;
    std::unique_lock<std::mutex> writers_;
    UserCodeScope scope_;
  };

  /// For readers, and for the holder of a reservation.
  template <class Use>
  auto locked(Use use) {
    const SpinGuard guard(lock);
    return use(elements);
  }

  template <class Change>
  auto write(Change change) {
    if (const SpinGuard guard(lock); !is_reserved) return change(elements);
    const auto turn = wait_for_turn();
    return locked(change);
  }

  std::unique_lock<std::mutex> wait_for_turn() {
    UserCodeScope::refuse_write_to(this);
    return std::unique_lock(reservations);
  }

  std::mutex reservations;
  SpinLock lock;  // It guards the other two.
  bool is_reserved = false;
  Elements elements;
};

void for_each_stored(const Vec& vec, c10::function_ref<void(const Value&)> visit) {
  for (const PackedValue& element : Access::node(vec).elements) {
    if (const Value* boxed = element.boxed()) visit(*boxed);
  }
}

}  // namespace detail

namespace {

using detail::checked_index;
using detail::PackedValue;
using detail::snapshot;
using Elements = detail::VecNode::Elements;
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
  return node().locked([](const Elements& elements) { return elements.size(); });
}

Value Vec::get(std::int64_t index) const {
  Value element = node().locked([&](const Elements& elements) {
    return elements[checked_index(index, elements.size(), "Vec")].unpacked();
  });
  if (element.kind() >= Kind::list)
    element = detail::Access::given_out(snapshot(std::move(element)));
  return element;
}

void Vec::set(std::int64_t index, Value value) const {
  const std::size_t place = non_negative(index, "index");
  PackedValue packed = detail::packed_snapshot(std::move(value));
  node().write([&](Elements& elements) {
    if (place >= elements.size()) elements.resize(place + 1);
    std::swap(elements[place], packed);
  });
}

void Vec::push_back(Value value) const {
  PackedValue packed = detail::packed_snapshot(std::move(value));
  node().write([&](Elements& elements) { elements.push_back(std::move(packed)); });
}

void Vec::push_text(std::string_view text) const {
  PackedValue packed(text);
  node().write([&](Elements& elements) { elements.push_back(std::move(packed)); });
}

void Vec::insert(std::int64_t index, Value value) const {
  const std::size_t place = non_negative(index, "index");
  PackedValue packed = detail::packed_snapshot(std::move(value));
  node().write([&](Elements& elements) {
    if (place > elements.size()) elements.resize(place);
    elements.insert(elements.begin() + index, std::move(packed));
  });
}

Value Vec::remove(std::int64_t index) const {
  return snapshot(node().write([&](Elements& elements) {
    Value removed = elements[checked_index(index, elements.size(), "Vec")].unpacked();
    elements.erase(elements.begin() + index);
    return removed;
  }));
}

std::optional<Value> Vec::pop_back() const {
  std::optional<Value> last;
  node().write([&](Elements& elements) {
    if (elements.empty()) return;
    last = elements.back().unpacked();
    elements.pop_back();
  });
  if (last) last = snapshot(std::move(*last));
  return last;
}

void Vec::resize(std::int64_t size) const {
  node().write([&](Elements& elements) { elements.resize(non_negative(size, "size")); });
}

Value Vec::update(std::int64_t index, const std::function<Value(Value)>& fn) const {
  PackedValue stored;
  const detail::VecNode::Reservation reservation(node());
  Value next = fn(get(index));
  stored = detail::packed_snapshot(Value(next));
  node().locked(
      [&](Elements& elements) { std::swap(elements[static_cast<std::size_t>(index)], stored); });
  return detail::Access::given_out(std::move(next));
}

void Vec::sort(const std::function<bool(const Value&, const Value&)>& less) const {
  const detail::VecNode::Reservation reservation(node());
  // A list's merge sort stays in bounds even if `less` is no strict order.
  std::list<Value> sorted;
  for (const PackedValue& element : node().elements) sorted.push_back(snapshot(element.unpacked()));
  sorted.sort(less ? less : natural_order);
  Elements packed;
  for (Value& element : sorted) packed.push_back(detail::packed_snapshot(std::move(element)));
  node().locked([&](Elements& elements) { elements.swap(packed); });
}

std::string Vec::concat(std::string_view separator, std::int64_t first,
                        std::optional<std::int64_t> last) const {
  const detail::SpinGuard guard(node().lock);
  const Elements& elements = node().elements;
  std::string text;
  for (std::int64_t i = first; i < last.value_or(std::ssize(elements)); ++i) {
    const Value element = elements[checked_index(i, elements.size(), "Vec")].unpacked();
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
  std::vector<Value> items;
  node().locked([&](const Elements& elements) {
    items.reserve(elements.size());
    for (const PackedValue& element : elements) items.push_back(element.unpacked());
  });
  for (Value& item : items) {
    if (item.kind() >= Kind::list) item = snapshot(std::move(item));
  }
  return items;
}

}  // namespace hodcart
