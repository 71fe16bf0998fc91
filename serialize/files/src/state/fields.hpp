#pragma once

#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/numpy.hpp>
#include <hodcart/shared_containers.hpp>

namespace hodcart::detail {

/// Reads a saved Dict in the many ways that Python spells a number. Errors name the key.
class Fields {
 public:
  explicit Fields(const Value& saved) : saved_(saved.as<Dict>()) {}

  [[nodiscard]] const Dict& all() const { return saved_; }
  [[nodiscard]] bool has(std::string_view key) const {
    return !saved_.get(key).value_or(Value()).is_none();
  }

  /// `convert` of the key's value.
  template <class Convert>
  auto read(std::string_view key, Convert convert) const {
    if (!saved_.contains(key)) fail(quote(key), " is missing");
    try {
      return convert(saved_[key]);
    } catch (const Error& error) {
      fail_as(error.kind(), quote(key), ": ", error.what());
    } catch (const c10::Error& error) {
      fail(quote(key), ": ", printable(error.what_without_backtrace()));
    }
  }

  static double number_in(const Value& value) {
    if (value.kind() == Value::Kind::tensor) return value.as<at::Tensor>().item<double>();
    const Value number = plain(value);
    return number.kind() == Value::Kind::boolean ? number.as<bool>() : number.as<double>();
  }

  [[nodiscard]] double number(std::string_view key) const { return read(key, number_in); }
  [[nodiscard]] bool flag(std::string_view key) const { return has(key) && number(key) != 0; }

  template <class Integer>
  [[nodiscard]] Integer count(std::string_view key) const {
    return read(key, [](const Value& value) {
      const double number = number_in(value);
      if (!(std::abs(number) <= 0x1p53) || number != std::trunc(number)) {
        fail("expected a whole number, but found ", number);
      }
      return Value(static_cast<std::int64_t>(number)).as<Integer>();
    });
  }

 private:
  Dict saved_;
};

}  // namespace hodcart::detail
