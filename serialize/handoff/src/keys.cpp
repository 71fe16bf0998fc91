#include "keys.hpp"

#include <algorithm>
#include <bit>
#include <boost/container_hash/hash.hpp>
#include <cmath>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>

namespace hodcart::detail {
namespace {

using Kind = Value::Kind;

std::optional<std::int64_t> whole_number(const Value& key) {
  if (key.kind() == Kind::integer) return held_integer(key);
  if (key.kind() != Kind::real) return std::nullopt;
  const auto real = key.as<double>();
  if (real >= -0x1p63 && real < 0x1p63 && real == std::trunc(real)) {
    return static_cast<std::int64_t>(real);
  }
  return std::nullopt;
}

// One pattern for every NaN, so that a NaN key can be found again.
std::uint64_t real_bits(const Value& key) {
  const auto real = key.as<double>();
  return std::isnan(real) ? ~std::uint64_t{0} : std::bit_cast<std::uint64_t>(real);
}

// A tuple that is too large to be a key can still be looked up, and is not walked.
std::size_t tuple_hash(TupleNode& tuple) {
  std::size_t hash = tuple.hash.load(std::memory_order_relaxed);
  if (hash != 0 || tuple.weight - 1 > max_key_weight) return hash;
  for (const Value& element : tuple.elements) boost::hash_combine(hash, hash_key(element));
  tuple.hash.store(hash, std::memory_order_relaxed);
  return hash;
}

}  // namespace

std::size_t hash_text(std::string_view text) { return boost::hash_range(text.begin(), text.end()); }

std::size_t hash_key(const Value& key) {
  if (const auto whole = whole_number(key)) return static_cast<std::size_t>(*whole);
  switch (key.kind()) {
    case Kind::boolean:
      return key.as<bool>() ? 1 : 0;
    case Kind::real:
      return real_bits(key);
    case Kind::string:
    case Kind::bytes:
      return hash_text(held_text(key));
    case Kind::tuple:
      return tuple_hash(tuple_node(key));
    default:
      return boost::hash_value(identity_of(key));
  }
}

bool same_key(const Value& a, const Value& b) {
  if (a.kind() == Kind::string) return b.kind() == Kind::string && held_text(a) == held_text(b);
  if (const auto whole = whole_number(a)) return whole == whole_number(b);
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::boolean:
      return a.as<bool>() == b.as<bool>();
    case Kind::real:
      return real_bits(a) == real_bits(b);
    case Kind::bytes:
      return held_text(a) == held_text(b);
    case Kind::tuple:
      return key_weight(a) == key_weight(b) &&
             std::ranges::equal(elements_of(a), elements_of(b), same_key);
    default:
      return identity_of(a) == identity_of(b);
  }
}

std::size_t key_weight(const Value& key) {
  return key.kind() == Kind::tuple ? tuple_node(key).weight : 1;
}

void check_key_weight(const Value& key) {
  if (key_weight(key) - 1 > max_key_weight) {
    fail("a Tuple of more than ", max_key_weight, " values cannot be a key");
  }
}

}  // namespace hodcart::detail
