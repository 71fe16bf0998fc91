#pragma once

// When two Values are the same key of a Dict or a Hash.

#include <hodcart/value.hpp>

namespace hodcart::detail {

/// The most values that a tuple may hold, at any depth, to serve as a key.
inline constexpr std::size_t max_key_weight = 1000;

std::size_t hash_text(std::string_view text);
std::size_t hash_key(const Value& key);
bool same_key(const Value& a, const Value& b);
std::size_t key_weight(const Value& key);
/// Throws Error past `max_key_weight`.
void check_key_weight(const Value& key);

}  // namespace hodcart::detail
