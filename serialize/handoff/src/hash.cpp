#include <boost/unordered/unordered_flat_map.hpp>
#include <hodcart/detail/nodes.hpp>
#include <mutex>

#include "keys.hpp"
#include "memo.hpp"
#include "read_biased_lock.hpp"
#include "shared_support.hpp"

namespace hodcart {
namespace detail {

// It is not Boost's concurrent map, because each look-up there writes to a lock that all share.
struct HashNode {
  /// A key with its hash, which serves both to choose the shard and to look in it.
  struct Probe {
    explicit Probe(const Value& wanted) : key(wanted), hash(hash_key(wanted)) {}
    const Value& key;
    std::size_t hash;
  };
  struct KeyHash {
    using is_transparent = void;
    std::size_t operator()(const PackedValue& key) const {
      if (const std::optional<std::string_view> text = key.text()) return hash_text(*text);
      return key.boxed() != nullptr ? hash_key(*key.boxed()) : hash_key(key.unpacked());
    }
    std::size_t operator()(const Probe& probe) const { return probe.hash; }
  };
  struct KeyEqual {
    using is_transparent = void;
    bool operator()(const PackedValue& a, const PackedValue& b) const {
      return matches(a.unpacked(), b);
    }
    bool operator()(const Probe& a, const PackedValue& b) const { return matches(a.key, b); }

    static bool matches(const Value& key, const PackedValue& stored) {
      if (key.kind() == Value::Kind::integer && stored.is_integer(held_integer(key))) return true;
      if (const auto text = stored.text())
        return key.kind() == Value::Kind::string && held_text(key) == *text;
      return stored.boxed() != nullptr ? same_key(key, *stored.boxed())
                                       : same_key(key, stored.unpacked());
    }
  };
  using Map = boost::unordered_flat_map<PackedValue, PackedValue, KeyHash, KeyEqual>;
  using WriterLock = std::unique_lock<std::mutex>;

  // A writer holds `writers` throughout, and `lock` only to change the map. So `update` is atomic,
  // and its function stalls no reader.
  struct alignas(128) Shard {
    std::mutex writers;
    ReadBiasedLock lock;
    alignas(64) Map map;
  };
  static constexpr std::size_t shard_count = 16;  // Each that has a key takes about 1 KiB.

  // It mixes the hash in another way than the map does, or a shard's keys would crowd together.
  Shard& shard_of(const Probe& probe) {
    std::size_t mixed = 0;
    boost::hash_combine(mixed, probe.hash);
    return shards[mixed % shard_count];
  }

  WriterLock lock_writers(Shard& shard) const {
    UserCodeScope::refuse_write_to(this);
    return WriterLock(shard.writers);
  }

  /// Gives `use` the key's value, or null.
  template <class Use>
  auto look_up(const Value& key, Use use) {
    const Probe probe(key);
    Shard& shard = shard_of(probe);
    const ReadBiasedLock::Reading reading(shard.lock, marks);
    const auto found = shard.map.find(probe);
    return use(found == shard.map.end() ? nullptr : &found->second);
  }

  /// Under the writers' lock. It leaves the old value in `value`, so that it is destroyed outside
  /// the locks.
  void exchange(Shard& shard, const Probe& probe, PackedValue& value) {
    const auto found = shard.map.find(probe);
    const ReadBiasedLock::Writing writing(shard.lock, marks);
    if (found != shard.map.end()) return std::swap(found->second, value);
    shard.map.emplace(PackedValue(Value(probe.key)), std::move(value));
    size.fetch_add(1);
  }

  /// Holds one kind of lock on every shard, so that what is done meanwhile is done at one moment.
  /// It allocates nothing, because destructors call `clear`.
  template <class Guard, class Action>
  void with_all_locked(Action action) {
    std::array<std::optional<Guard>, shard_count> guards;
    for (std::size_t i = 0; i < shard_count; ++i) guards[i].emplace(shards[i].lock, marks);
    action();
  }

  std::array<Shard, shard_count> shards;
  ReadBiasedLock::Marks marks;
  std::atomic<std::size_t> size = 0;
};

std::vector<std::pair<Value, Value>> copy_plain_entries(const Hash& from, const Hash& to) {
  HashNode& source = Access::node(from);
  HashNode& copy = Access::node(to);
  source.with_all_locked<ReadBiasedLock::Reading>([&] {
    for (std::size_t i = 0; i < HashNode::shard_count; ++i) {
      copy.shards[i].map = HashNode::Map(source.shards[i].map);  // Faster than an assignment.
    }
  });
  std::vector<std::pair<Value, Value>> others;
  for (HashNode::Shard& shard : copy.shards) {
    erase_if(shard.map, [&](const auto& entry) {
      if (entry.first.boxed() == nullptr && entry.second.boxed() == nullptr) return false;
      others.emplace_back(entry.first.unpacked(), entry.second.unpacked());
      return true;
    });
    copy.size += shard.map.size();
  }
  return others;
}

void for_each_stored(const Hash& hash, c10::function_ref<void(const Value&)> visit) {
  for (const HashNode::Shard& shard : Access::node(hash).shards) {
    for (const auto& [key, value] : shard.map) {
      if (key.boxed() != nullptr) visit(*key.boxed());
      if (value.boxed() != nullptr) visit(*value.boxed());
    }
  }
}

}  // namespace detail

namespace {

using detail::HashNode;
using detail::PackedValue;
using detail::ReadBiasedLock;

void check_key(const Value& key) {
  using Kind = Value::Kind;
  if (key.kind() == Kind::list || key.kind() == Kind::dict || key.kind() == Kind::object) {
    detail::fail(detail::describe(key.kind()),
                 " cannot be a key of a Hash, which would store a snapshot of it; use a Tuple");
  }
  if (key.kind() == Kind::tuple) {
    detail::check_key_weight(key);
    for (const Value& element : detail::elements_of(key)) check_key(element);
  }
}

}  // namespace

Hash::Hash() : Handle(std::make_shared<HashNode>()) {}

std::size_t Hash::size() const { return node().size.load(); }

bool Hash::contains(const Value& key) const {
  return node().look_up(key, [](const PackedValue* value) { return value != nullptr; });
}

Found Hash::get(const Value& key) const {
  Found found = node().look_up(key, [](const PackedValue* value) {
    return value == nullptr ? Found() : Found(value->unpacked());
  });
  if (found && found->kind() >= Value::Kind::list) {
    *found = detail::Access::given_out(detail::snapshot(std::move(*found)));
  }
  return found;
}

Value Hash::operator[](const Value& key) const {
  if (auto value = get(key)) return std::move(*value);
  detail::fail_not_found("the Hash has no key ", detail::describe(key));
}

void Hash::set(const Value& key, Value value) const {
  check_key(key);
  PackedValue packed = detail::packed_snapshot(std::move(value));
  const HashNode::Probe probe(key);
  HashNode::Shard& shard = node().shard_of(probe);
  const auto writer = node().lock_writers(shard);
  node().exchange(shard, probe, packed);
}

bool Hash::erase(const Value& key) const {
  PackedValue old;
  const HashNode::Probe probe(key);
  HashNode::Shard& shard = node().shard_of(probe);
  const auto writer = node().lock_writers(shard);
  const auto found = shard.map.find(probe);
  if (found == shard.map.end()) return false;
  const ReadBiasedLock::Writing writing(shard.lock, node().marks);
  old = std::move(found->second);
  shard.map.erase(found);
  node().size.fetch_sub(1);
  return true;
}

void Hash::clear() const {
  auto& shards = node().shards;
  std::array<HashNode::Map, HashNode::shard_count> old;
  std::array<HashNode::WriterLock, HashNode::shard_count> writers;
  for (std::size_t i = 0; i < shards.size(); ++i) writers[i] = node().lock_writers(shards[i]);
  node().with_all_locked<ReadBiasedLock::Writing>([&] {
    for (std::size_t i = 0; i < shards.size(); ++i) old[i].swap(shards[i].map);
    node().size.store(0);
  });
}

Value Hash::update(const Value& key, const std::function<Value(Value)>& fn) const {
  check_key(key);
  PackedValue stored;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): `fn` may assign to `key`.
  const Value own_key = key;
  const HashNode::Probe probe(own_key);
  HashNode::Shard& shard = node().shard_of(probe);
  const auto writer = node().lock_writers(shard);
  const detail::UserCodeScope scope(&node());
  Value next = fn(get(key).value_or(Value()));
  stored = detail::packed_snapshot(Value(next));
  node().exchange(shard, probe, stored);
  return detail::Access::given_out(std::move(next));
}

std::vector<std::pair<Value, Value>> Hash::items() const {
  std::vector<std::pair<Value, Value>> entries;
  node().with_all_locked<ReadBiasedLock::Reading>([&] {
    entries.reserve(size());
    for (const HashNode::Shard& shard : node().shards) {
      for (const auto& [key, value] : shard.map)
        entries.emplace_back(key.unpacked(), value.unpacked());
    }
  });
  for (auto& entry : entries) entry.second = detail::snapshot(std::move(entry.second));
  return entries;
}

}  // namespace hodcart
