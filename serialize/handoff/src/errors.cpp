#include <c10/util/Type.h>
#include <fmt/format.h>

#include <boost/locale/utf.hpp>
#include <charconv>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>
#include <hodcart/message.hpp>

namespace hodcart::detail {
namespace {

// Controls, and the marks that reorder text on a terminal.
bool is_unprintable(char32_t point) {
  return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
         (point >= 0x2066 && point <= 0x2069);
}

// The types of a message are recorded as those of a function's parameters.
std::string parameter_list(const std::type_info& signature) {
  const std::string name = c10::demangle(signature.name());
  return name.substr(name.find('('));
}

}  // namespace

std::string_view describe(Value::Kind kind) {
  static constexpr std::array names{
      "none",   "a bool",   "an integer", "a real",           "a string",
      "bytes",  "a tensor", "a storage",  "a List",           "a Tuple",
      "a Dict", "a Hash",   "a Vec",      "an AtomicCounter", "an Object"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string describe(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::boolean:
      return value.as<bool>() ? "true" : "false";
    case Value::Kind::integer:
      return std::to_string(value.as<std::int64_t>());
    case Value::Kind::real:
      return number_text(value.as<double>());
    case Value::Kind::string:
      return quote(Access::text(value));
    case Value::Kind::object:
      if (const Value number = plain(value); number.kind() != value.kind()) return describe(number);
      return "an Object of class " + quote(value.as<Object>().class_name());
    default:
      return std::string(describe(value.kind()));
  }
}

std::string describe(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

std::string number_text(double number) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr};
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string out;
  for (auto next = text.begin(); next != text.end();) {
    const auto first = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(*first));
      next = first + 1;
    } else if (is_unprintable(point)) {
      out += fmt::format("\\u{:04x}", static_cast<unsigned>(point));
    } else {
      out.append(first, next);
    }
  }
  return out;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return '"' + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

void throw_too_deep() { fail("values are nested more than ", max_nesting, " levels deep"); }

void throw_out_of_range(const std::string& number, int bits, bool is_signed) {
  fail("the integer ", number, " does not fit in ", bits, is_signed ? " signed" : " unsigned",
       " bits");
}

void throw_cannot_copy(const std::type_info& type) {
  fail("cannot copy a ", c10::demangle(type.name()),
       " in a handoff: specialise hodcart::Codec for it, or wrap it in hodcart::share() to pass it "
       "as it is");
}

void throw_wrong_unpack(const Payload* payload, const std::type_info& asked) {
  if (payload == nullptr) fail("cannot unpack an empty message: it was already read or moved from");
  fail("the message holds ", parameter_list(*payload->types), ", but unpack asked for ",
       parameter_list(asked));
}

}  // namespace hodcart::detail
