#include <hodcart/detail/graph.hpp>

#include "memo.hpp"

namespace hodcart::detail {

using Kind = Value::Kind;

// With no container inside, there is no cycle and nothing to meet twice.
static bool is_flat(const Value& container) {
  const auto is_leaf = [](const Value& part) {
    return part.kind() < Kind::list && !has_extras(part);
  };
  if (container.kind() == Kind::list || container.kind() == Kind::tuple) {
    return std::ranges::all_of(elements_of(container), is_leaf);
  }
  if (container.kind() != Kind::dict) return false;
  const auto dict = container.as<Dict>();
  return ordered_dict_parts(dict).attributes.is_none() &&
         std::ranges::all_of(dict, [&](const Dict::Entry& entry) {
           return is_leaf(entry.first) && is_leaf(entry.second);
         });
}

void Writer::MemoDeleter::operator()(Memo* memo) const noexcept { delete memo; }

Writer::Memo& Writer::memo() {
  if (!memo_) memo_.reset(new Memo);
  return *memo_;
}

Value Writer::write(const Value& value) {
  switch (value.kind()) {
    case Kind::tensor: {
      Value written = write(held_tensor(value));
      mark_parameter(written, holds_parameter(value));
      if (has_extras(value)) set_extras(written, write(extras_of(value)));
      return written;
    }
    case Kind::storage: {
      auto [storage, dtype] = value.as<TypedStorage>();
      return TypedStorage{write(std::move(storage)), dtype};
    }
    case Kind::hash:
    case Kind::vec:
    case Kind::atomic_counter:
      return mode == Handoff::share ? value : write_root(value);
    case Kind::list:
    case Kind::tuple:
    case Kind::dict:
    case Kind::object:
      return write_root(value);
    default:
      return value;
  }
}

// The containers of one Value are all made before any of them is used, so the outermost call can
// see to their cycles.
Value Writer::write_root(const Value& value) {
  if (depth_ > 0) return write_container(value);
  if (has_one_value && is_flat(value)) return fill_container(value, /*is_remembered=*/false);
  std::vector<Value>& results = memo().results;
  const std::size_t first = results.size();
  try {
    Value root = write_container(value);
    if (!std::exchange(memo().has_cycle, false)) return root;
    auto& earlier = memo().earlier_results;
    while (earlier.size() < first) earlier.insert(identity_of(results[earlier.size()]));
    let_cycles_die(std::span(results).subspan(first), [&](const Value& container) {
      const bool is_shared = container.kind() >= Kind::hash && container.kind() < Kind::object;
      return (is_shared && mode == Handoff::share) || earlier.contains(identity_of(container));
    });
    return write_container(value);
  } catch (...) {
    for (const Value& result : std::span(results).subspan(first)) empty_container(result);
    throw;
  }
}

Value Writer::write_container(const Value& value) {
  const std::pair key(identity_of(value), mode);
  auto& written = memo().containers;
  if (const auto found = written.find(key); found != written.end()) {
    memo().has_cycle = memo().has_cycle || found->second.is_open;
    before_reuse();
    return memo().results[found->second.result];
  }
  Value result = fill_container(value, /*is_remembered=*/true);
  written.at(key).is_open = false;
  return result;
}

Value Writer::fill_container(const Value& value, bool is_remembered) {
  // A container is remembered before its contents are written, so that a cycle finds it.
  const auto remember = [&](const Value& result) {
    if (!is_remembered) return result;
    std::vector<Value>& results = memo().results;
    const auto [place, is_new] = memo().containers.try_emplace(
        {identity_of(value), mode}, Memo::WrittenContainer{value, results.size()});
    if (is_new) results.push_back(result);
    return results[place->second.result];
  };

  return one_level_down(depth_, [&]() -> Value {
    switch (value.kind()) {
      case Kind::list: {
        auto list = remember(List()).as<List>();
        for (const Value& element : elements_of(value)) list.push_back(write(element));
        return list;
      }
      case Kind::tuple: {
        // A cycle through a tuple also passes a mutable container, which ends the recursion. The
        // innermost visit then makes the tuple that all of them return.
        std::vector<Value> elements;
        for (const Value& element : elements_of(value)) elements.push_back(write(element));
        return remember(Tuple(std::move(elements)));
      }
      case Kind::dict: {
        const auto source = value.as<Dict>();
        auto dict = remember(Dict()).as<Dict>();
        for (const auto& [name, element] : source) dict.set(write(name), write(element));
        const OrderedDictParts& ordered = ordered_dict_parts(source);
        ordered_dict_parts(dict) = {ordered.is_ordered, write(ordered.attributes)};
        return dict;
      }
      case Kind::object: {
        Value result = remember(Object(""));
        auto& object = object_node(result);
        object = object_node(value);
        for (Value* part : object.parts()) *part = write(*part);
        return result;
      }
      case Kind::hash: {
        const auto hash = remember(Hash()).as<Hash>();
        for (const auto& [name, element] : copy_plain_entries(value.as<Hash>(), hash)) {
          hash.set(write(name), write(element));
        }
        return hash;
      }
      case Kind::vec: {
        const auto vec = remember(Vec()).as<Vec>();
        for (const Value& element : value.as<Vec>().items()) vec.push_back(write(element));
        return vec;
      }
      default:
        return remember(AtomicCounter(value.as<AtomicCounter>().get()));
    }
  });
}

}  // namespace hodcart::detail
