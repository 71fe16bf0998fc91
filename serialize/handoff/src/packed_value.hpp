#pragma once

#include <array>
#include <cstring>
#include <hodcart/detail/nodes.hpp>

namespace hodcart::detail {

/// A Value as a Hash or Vec keeps it, in 16 bytes where a Value has 40. A number or a short string
/// lies inside it, a longer string is only its characters, and all else is a Value of its own.
class PackedValue {
 public:
  PackedValue() = default;
  explicit PackedValue(Value&& value) {
    const Value::Kind kind = value.kind();
    if (kind < Value::Kind::string) {
      hold(static_cast<Form>(kind), Access::data(value).number);
    } else if (kind == Value::Kind::string && held_text(value).size() <= longest_text) {
      hold_text(held_text(value));
    } else {
      hold(Form::boxed, new Value(std::move(value)));
    }
  }
  explicit PackedValue(std::string_view text) {
    text.size() <= longest_text ? hold_text(text) : hold(Form::boxed, new Value(text));
  }
  PackedValue(const PackedValue& other) : bytes_(other.bytes_), form_(other.form_) {
    if (form_ == Form::long_text) hold_text(*other.text());
    if (form_ == Form::boxed) hold(form_, new Value(*other.boxed()));
  }
  PackedValue(PackedValue&& other) noexcept
      : bytes_(other.bytes_), form_(std::exchange(other.form_, Form::none)) {}
  PackedValue& operator=(PackedValue other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(form_, other.form_);
    return *this;
  }
  ~PackedValue() {
    if (form_ == Form::long_text) delete[] held<char*>();
    if (form_ == Form::boxed) delete boxed();
  }

  [[nodiscard]] Value unpacked() const {
    if (form_ <= Form::real)
      return Access::plain_value(static_cast<Value::Kind>(form_), held<std::int64_t>());
    if (form_ == Form::boxed) return *boxed();
    return *text();
  }
  /// Null unless it is kept as a Value, which every tensor and container is.
  [[nodiscard]] const Value* boxed() const {
    return form_ == Form::boxed ? held<Value*>() : nullptr;
  }
  [[nodiscard]] bool is_integer(std::int64_t number) const {
    return form_ == Form::integer && held<std::int64_t>() == number;
  }
  /// Nothing, unless it is kept as characters.
  [[nodiscard]] std::optional<std::string_view> text() const {
    if (form_ == Form::long_text) return std::string_view(held<char*>(), bytes_.back());
    if (form_ < Form::short_text) return std::nullopt;
    return std::string_view(
        reinterpret_cast<const char*>(bytes_.data()),
        static_cast<std::size_t>(form_) - static_cast<std::size_t>(Form::short_text));
  }

 private:
  // The first four are those of Value::Kind. A short text adds its length to the last.
  enum class Form : std::uint8_t { none, boolean, integer, real, boxed, long_text, short_text };
  static_assert(static_cast<Form>(Value::Kind::real) == Form::real);
  static constexpr std::size_t longest_text = 255;

  template <class T>
  [[nodiscard]] T held() const {
    T word;
    std::memcpy(static_cast<void*>(&word), bytes_.data(), sizeof(std::int64_t));
    return word;
  }
  template <class T>
  void hold(Form form, T word) {
    std::memcpy(bytes_.data(), static_cast<const void*>(&word), sizeof(std::int64_t));
    form_ = form;
  }
  void hold_text(std::string_view text) {
    if (text.size() <= bytes_.size()) {
      std::memcpy(bytes_.data(), text.data(), text.size());
      form_ = static_cast<Form>(static_cast<std::size_t>(Form::short_text) + text.size());
      return;
    }
    char* const characters = new char[text.size()];
    text.copy(characters, text.size());
    hold(Form::long_text, characters);
    bytes_.back() = static_cast<std::uint8_t>(text.size());
  }

  alignas(std::int64_t) std::array<std::uint8_t, 15> bytes_{};
  Form form_ = Form::none;
};

}  // namespace hodcart::detail
