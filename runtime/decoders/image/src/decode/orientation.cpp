// exif      = ["Exif\0\0"] ("II" | "MM") 42 offset-of-directory ...
// directory = count, (tag in 2 bytes, type in 2, count in 4, value in 4)*

#include "orientation.hpp"

#include <cstdint>
#include <optional>

namespace hodcart::detail {
namespace {

std::optional<std::uint64_t> exif_orientation(std::string_view exif) {
  using namespace std::string_view_literals;
  constexpr std::uint64_t orientation_tag = 0x0112;
  constexpr std::uint64_t long_type = 4;
  constexpr std::uint64_t entry_bytes = 12;

  while (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) return std::nullopt;
  const auto number = [&](std::uint64_t offset, std::uint64_t bytes) {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i) {
      value = value << 8 |
              static_cast<std::uint8_t>(exif[offset + (is_big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };

  const std::uint64_t directory = number(4, 4);
  for (std::uint64_t i = 0; i < number(directory, 2); ++i) {
    const std::uint64_t entry = directory + 2 + i * entry_bytes;
    if (number(entry, 2) != orientation_tag) continue;
    return number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
  }
  return std::nullopt;
}

// As an attribute, or as an element.
std::optional<std::uint64_t> xmp_orientation(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  const std::size_t found = xmp.find(name);
  const std::size_t digit = found == std::string_view::npos
                                ? found
                                : xmp.find_first_not_of("=\"'> \t\r\n", found + name.size());
  if (digit == std::string_view::npos) return std::nullopt;
  return xmp[digit] - '0';
}

}  // namespace

int orientation_in(std::string_view exif, std::string_view xmp) {
  const std::uint64_t value = exif_orientation(exif).value_or(xmp_orientation(xmp).value_or(1));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace hodcart::detail
