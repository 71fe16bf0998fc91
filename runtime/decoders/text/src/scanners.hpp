#pragma once

#include "matchers.hpp"

namespace hodcart::detail::text {

inline constexpr std::string_view gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What `regex_matcher` gives for the pattern of GPT-2, Llama 3 or Qwen, but faster. Their matches
/// leave no gaps. It is empty for any other pattern.
Matcher scanner_for(std::string_view pattern);

}  // namespace hodcart::detail::text
