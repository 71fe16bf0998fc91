#pragma once

#include <functional>

#include "setting.hpp"

namespace hodcart::detail::text {

using Pieces = std::vector<std::string_view>;

/// Appends the parts of a text that match, in order. None is empty.
using Matcher = std::function<void(std::string_view text, Pieces& matches)>;

Matcher literal_matcher(std::string literal);
/// It matches single characters that have any of these properties.
Matcher property_matcher(std::uint32_t any_of);
/// For a pattern in Oniguruma's syntax. Throws Error for one that PCRE2 would read differently.
Matcher regex_matcher(std::string_view pattern);
/// For {"String": ...} or {"Regex": ...}.
Matcher read_matcher(const Setting& pattern);

void append_replaced(std::string_view text, const Matcher& matcher, std::string_view replacement,
                     std::string& out);

}  // namespace hodcart::detail::text
