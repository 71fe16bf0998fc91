#pragma once

#include <cstdint>
#include <hodcart/detail/text.hpp>
#include <type_traits>

namespace hodcart::detail {

/// XXH3-64, which is the same on every platform and in every release.
std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed = 0);

/// The hash of a sequence of texts and numbers.
class Hasher {
 public:
  template <class... Parts>
  Hasher& add(const Parts&... parts) {
    (add_part(parts), ...);
    return *this;
  }

  [[nodiscard]] std::uint64_t value() const { return value_; }
  /// 16 hexadecimal digits.
  [[nodiscard]] std::string text() const;

 private:
  template <class Part>
  void add_part(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part> || std::is_enum_v<Part>) {
      add_bytes({reinterpret_cast<const char*>(&part), sizeof(part)});
    } else if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
      add_bytes(part);
    } else if constexpr (requires { part.has_value(); }) {
      add_part(part.has_value());
      if (part) add_part(*part);
    } else if constexpr (requires { part.second; }) {
      add(part.first, part.second);
    } else {
      add_part(std::size(part));
      for (const auto& element : part) add_part(element);
    }
  }
  // The old value is added again, because a seed's effect alone may cancel out.
  void add_bytes(std::string_view bytes) { value_ += hash_of(bytes, value_); }

  std::uint64_t value_ = 0;
};

/// 16 hexadecimal digits that no other call gives, in any process.
std::string unique_name();

}  // namespace hodcart::detail
