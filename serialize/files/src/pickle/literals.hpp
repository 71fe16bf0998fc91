#pragma once

// Values from the ways in which a pickle spells them.

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>

namespace hodcart::detail {

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail_damaged("its pickle is damaged: ", parts...);
}

Value make_object(ObjectNode::Form form, std::string module, std::string name, Value args);
/// Built-in types get the names that protocol 2 has for them.
Value builtin(const char* type, const Value& contents);

/// Both give an Object for a number past 64 bits.
Value from_twos_complement(std::string_view bytes);
Value from_decimal(std::string_view text);

/// Protocol 2 has no bytes, and spells them as text whose code points are the bytes.
Value from_latin1_text(const std::string& text);

}  // namespace hodcart::detail
