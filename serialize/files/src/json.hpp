#pragma once

#include <hodcart/value.hpp>

namespace hodcart::detail {

/// Objects keep their order, and may not repeat a key. An Error calls the text `subject`.
Value read_json(std::string_view text, std::string_view subject);

}  // namespace hodcart::detail
