#include <boost/unordered/unordered_flat_set.hpp>
#include <hodcart/containers.hpp>
#include <hodcart/detail/nodes.hpp>

#include "indices.hpp"
#include "keys.hpp"

namespace hodcart {
namespace detail {

struct DictNode {
  using Entries = std::list<Dict::Entry, RecyclingAllocator<Dict::Entry>>;
  // The hash is kept so that a growing index need not fetch every key again.
  struct Slot {
    std::size_t hash;
    Entries::iterator entry;
  };
  struct ByKey {
    using is_transparent = void;
    std::size_t operator()(const Slot& slot) const { return slot.hash; }
    std::size_t operator()(const Value& key) const { return hash_key(key); }
    bool operator()(const Slot& a, const Slot& b) const {
      return a.hash == b.hash && (*this)(a.entry->first, b);
    }
    bool operator()(const Value& key, const Slot& slot) const {
      return same_key(key, slot.entry->first);
    }
  };

  using Index = boost::unordered_flat_set<Slot, ByKey, ByKey>;

  Entries::iterator find(const Value& key) {
    if (!index)
      return std::ranges::find_if(entries,
                                  [&](const auto& entry) { return same_key(key, entry.first); });
    const auto found = index->find(key);
    return found == index->end() ? entries.end() : found->entry;
  }

  /// Gives an entry that is not in `entries` its place in the index, unless its key has one.
  /// Returns the entry that has it.
  Entries::iterator find_or_index(Entries::iterator added) {
    constexpr std::size_t most_without_index = 8;
    if (!index && entries.size() >= most_without_index) {
      auto made = std::make_unique<Index>();
      for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
        made->insert({hash_key(entry->first), entry});
      }
      index = std::move(made);
    }
    if (index) return index->insert({hash_key(added->first), added}).first->entry;
    const auto found = find(added->first);
    return found == entries.end() ? added : found;
  }

  Entries entries;
  std::unique_ptr<Index>
      index;  // A small Dict has none, since a search is quicker than making one.
  OrderedDictParts ordered;
};

void TupleNode::reset_summary() {
  hash.store(0, std::memory_order_relaxed);
  weight = 1;
  for (const Value& element : elements) {
    weight = std::min(weight + key_weight(element), max_key_weight + 2);
  }
}

OrderedDictParts& ordered_dict_parts(const Dict& dict) { return Access::node(dict).ordered; }

const std::vector<Value>& elements_of(const Value& sequence) {
  if (sequence.kind() == Value::Kind::list) return list_node(sequence).elements;
  if (sequence.kind() == Value::Kind::tuple) return tuple_node(sequence).elements;
  fail("expected a List or a Tuple, but the value is ", describe(sequence.kind()));
}

const Value* wrapped_container(const ObjectNode& object) {
  if (object.args.kind() != Value::Kind::tuple) return nullptr;
  const std::vector<Value>& args = elements_of(object.args);
  // Protocol 1 passes the contents of any subclass of dict, list or tuple third.
  const bool is_subclass = object.name == "_reconstructor" && args.size() == 3;
  const bool is_wrapper =
      object.module == "torch.return_types" ||
      (object.module == "torch" && object.name == "Size") ||
      (object.module == "collections" && (object.name == "Counter" || object.name == "deque"));
  if (args.empty() || !(is_subclass || is_wrapper) || !object.elements.is_none()) return nullptr;
  const Value& contents = args[is_subclass ? 2 : 0];
  const bool is_plain =
      contents.kind() >= Value::Kind::list && contents.kind() <= Value::Kind::dict;
  return is_plain ? &contents : nullptr;
}

}  // namespace detail

using detail::checked_index;

List::List() : Handle(std::make_shared<detail::ListNode>()) {}
List::List(std::initializer_list<Value> elements) : List(std::vector<Value>(elements)) {}
List::List(std::vector<Value> elements) : List() { node().elements = std::move(elements); }

std::size_t List::size() const { return node().elements.size(); }
const Value* List::begin() const { return node().elements.data(); }

Value List::operator[](std::int64_t index) const& {
  return node().elements[checked_index(index, size(), "List")];
}

void List::set(std::int64_t index, Value value) & {
  node().elements[checked_index(index, size(), "List")] = std::move(value);
}

void List::push_back(Value value) & { node().elements.push_back(std::move(value)); }

void List::insert(std::int64_t index, Value value) & {
  if (std::cmp_not_equal(index, size())) checked_index(index, size(), "List");
  node().elements.insert(node().elements.begin() + index, std::move(value));
}

void List::erase(std::int64_t index) & {
  checked_index(index, size(), "List");
  node().elements.erase(node().elements.begin() + index);
}

void List::clear() & { node().elements.clear(); }

Tuple::Tuple() : Handle(std::make_shared<detail::TupleNode>()) {}
Tuple::Tuple(std::initializer_list<Value> elements) : Tuple(std::vector<Value>(elements)) {}
Tuple::Tuple(std::vector<Value> elements) : Tuple() {
  node().elements = std::move(elements);
  node().reset_summary();
}

std::size_t Tuple::size() const { return node().elements.size(); }
const Value* Tuple::begin() const { return node().elements.data(); }

Value Tuple::operator[](std::int64_t index) const& {
  return node().elements[checked_index(index, size(), "Tuple")];
}

Dict::Dict() : Handle(detail::make_recycled<detail::DictNode>()) {}
Dict::Dict(std::initializer_list<Entry> entries) : Dict() {
  for (const auto& [key, value] : entries) set(key, value);
}

std::size_t Dict::size() const { return node().entries.size(); }
Dict::const_iterator Dict::begin() const { return node().entries.begin(); }
Dict::const_iterator Dict::end() const { return node().entries.end(); }
bool Dict::contains(const Value& key) const { return node().find(key) != end(); }

std::optional<Value> Dict::get(const Value& key) const& {
  const auto found = node().find(key);
  if (found == end()) return std::nullopt;
  return found->second;
}

Found Dict::get(const Value& key) && {
  std::optional<Value> value = get(key);
  return value ? Found(as_part(std::move(*value))) : Found();
}

Value Dict::operator[](const Value& key) const& {
  if (auto value = get(key)) return std::move(*value);
  constexpr int most_keys_named = 8;
  std::string known;
  int named = 0;
  for (auto entry = begin(); entry != end() && named < most_keys_named; ++entry) {
    known += (named++ == 0 ? "; it has " : ", ") + detail::describe(entry->first);
  }
  if (size() > most_keys_named) known += detail::concat(" and ", size() - most_keys_named, " more");
  detail::fail_not_found("the Dict has no key ", detail::describe(key), known);
}

void Dict::set(Value key, Value value) & {
  detail::check_key_weight(key);
  detail::DictNode::Entries added;
  added.emplace_back(std::move(key), std::move(value));
  const auto place = node().find_or_index(added.begin());
  if (&*place == &added.front()) {
    node().entries.splice(node().entries.end(), added);
  } else {
    std::swap(place->second, added.front().second);
  }
}

bool Dict::erase(const Value& key) & {
  const auto entry = node().find(key);
  if (entry == end()) return false;
  if (node().index) node().index->erase(key);
  node().entries.erase(entry);
  return true;
}

void Dict::clear() & {
  node().index.reset();
  node().entries.clear();
  node().ordered.attributes = {};
}

Object::Object(std::string class_name, const Tuple& args, Value state)
    : Handle(std::make_shared<detail::ObjectNode>()) {
  if (const auto dot = class_name.rfind('.'); dot != std::string::npos && dot > 0) {
    node().module = class_name.substr(0, dot);
    class_name.erase(0, dot + 1);
  }
  node().name = std::move(class_name);
  node().args = args;
  node().state = std::move(state);
}

std::string Object::class_name() const {
  return node().module.empty() ? node().name : node().module + '.' + node().name;
}

Tuple Object::args() const { return node().args.as<Tuple>(); }
Value Object::state() const& { return node().state; }
void Object::set_state(Value state) & { node().state = std::move(state); }

}  // namespace hodcart
