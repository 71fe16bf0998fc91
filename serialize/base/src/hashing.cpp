#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <hodcart/detail/hashing.hpp>
#include <random>

namespace hodcart::detail {

std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Hasher::text() const { return fmt::format("{:016x}", value_); }

std::string unique_name() {
  std::random_device entropy;
  return Hasher().add(entropy(), entropy()).text();
}

}  // namespace hodcart::detail
