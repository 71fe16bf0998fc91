#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/descriptor.hpp>
#include <hodcart/detail/nodes.hpp>
#include <hodcart/detail/numpy.hpp>

namespace hodcart::detail {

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
      return quote(held_text(value));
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

ErrorKind kind_of(const std::exception_ptr& exception, ErrorKind otherwise) {
  if (!exception) return otherwise;
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error.kind();
  } catch (const std::bad_alloc&) {
    return ErrorKind::system;
  } catch (const c10::OutOfMemoryError&) {
    return ErrorKind::system;
  } catch (const c10::Error& error) {
    // The CPU's allocator has no type of error of its own.
    const bool lacks_memory = error.msg().find("can't allocate memory") != std::string::npos;
    return lacks_memory ? ErrorKind::system : otherwise;
  } catch (const std::system_error& error) {
    const std::error_condition cause = error.code().default_error_condition();
    return cause.category() == std::generic_category() ? kind_of_errno(cause.value()) : otherwise;
  } catch (...) {
    return otherwise;
  }
}

std::string dtype_name(at::ScalarType dtype) {
  return std::string(c10::getDtypeNames(dtype).first);
}

}  // namespace hodcart::detail
