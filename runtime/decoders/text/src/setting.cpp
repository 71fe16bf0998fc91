#include "setting.hpp"

#include "unicode.hpp"

namespace hodcart::detail::text {

std::optional<Setting> Setting::find(std::string_view key) const {
  simdjson::dom::element member;
  if (as<simdjson::dom::object>("an object")[key].get(member) != simdjson::SUCCESS ||
      member.is_null()) {
    return std::nullopt;
  }
  return Setting(member, key);
}

Setting Setting::operator[](std::string_view key) const {
  const std::optional<Setting> member = find(key);
  if (!member) fail_damaged(quote(name_), " lacks ", quote(key));
  return *member;
}

bool Setting::flag(std::string_view key, bool otherwise) const {
  const std::optional<Setting> member = find(key);
  return member ? member->as<bool>("true or false") : otherwise;
}

std::string_view Setting::text(std::string_view key, std::string_view otherwise) const {
  const std::optional<Setting> member = find(key);
  return member ? member->text() : otherwise;
}

std::string_view Setting::character() const {
  if (text().empty() || first_character(text()) != text())
    fail_damaged(quote(name_), " is not one character");
  return text();
}

TokenId Setting::id() const {
  constexpr std::uint64_t limit = (1U << id_bits) - 1;
  const auto id = as<std::uint64_t>("an id");
  if (id >= limit) fail_unsupported(quote(name_), " has the id ", id, "; ids are below ", limit);
  return static_cast<TokenId>(id);
}

void refuse_component(std::string_view kind, std::string_view type) {
  fail_unsupported("the ", kind, " ", quote(type), " is not supported");
}

}  // namespace hodcart::detail::text
