#pragma once

#include <simdjson.h>

#include <hodcart/detail/text.hpp>

namespace hodcart::detail::text {

using TokenId = std::int32_t;
/// Two ids and a rank fit one entry of the table of merges.
inline constexpr int id_bits = 21;

/// A value of tokenizer.json. Each method throws Error, with its name, for a value of another type.
class Setting {
 public:
  Setting(simdjson::dom::element value, std::string_view name) : value_(value), name_(name) {}

  /// Nothing if the member is absent or null.
  [[nodiscard]] std::optional<Setting> find(std::string_view key) const;
  [[nodiscard]] Setting operator[](std::string_view key) const;
  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;
  [[nodiscard]] std::string_view text(std::string_view key, std::string_view otherwise) const;

  [[nodiscard]] bool is_text() const { return value_.is_string(); }
  [[nodiscard]] std::string_view text() const { return as<std::string_view>("text"); }
  [[nodiscard]] std::string_view character() const;
  [[nodiscard]] double number() const { return as<double>("a number"); }
  [[nodiscard]] std::uint64_t count() const { return as<std::uint64_t>("a count"); }
  [[nodiscard]] TokenId id() const;

  template <class Use>
  void for_each(Use use) const {
    for (const auto element : as<simdjson::dom::array>("a list")) use(Setting(element, name_));
  }
  template <class Use>
  void for_each_member(Use use) const {
    for (const auto member : as<simdjson::dom::object>("an object"))
      use(member.key, Setting(member.value, name_));
  }
  /// Calls `use` with the type and the settings of a component, or of each in a Sequence of `list`.
  template <class Use>
  void for_each_step(std::string_view list, Use use) const {
    const std::string_view type = (*this)["type"].text();
    if (type != "Sequence") return use(type, *this);
    (*this)[list].for_each([&](const Setting& step) { step.for_each_step(list, use); });
  }

 private:
  template <class T>
  [[nodiscard]] T as(std::string_view expected) const {
    T result{};
    if (value_.get(result) != simdjson::SUCCESS)
      fail_damaged(quote(name_), " has a value that is not ", expected);
    return result;
  }

  simdjson::dom::element value_;
  std::string_view name_;
};

[[noreturn]] void refuse_component(std::string_view kind, std::string_view type);

}  // namespace hodcart::detail::text
