#pragma once

// A bare token file has no signature, so only its content can show that it is something else.

#include <hodcart/detail/token_view.hpp>

namespace hodcart::detail {

/// What the file is, if it is in some other format, and what to do about it; else nothing.
std::string other_format_of(std::string_view file, at::ScalarType dtype);

/// Why these seem to have been written in another dtype; else nothing.
std::string sign_of_other_dtype(TokenView tokens, std::int64_t count);

}  // namespace hodcart::detail
