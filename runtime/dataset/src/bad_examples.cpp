#include <hodcart/detail/bad_examples.hpp>
#include <hodcart/detail/describe.hpp>

namespace hodcart::detail {
namespace {

std::string called(const SkippedExample& example) {
  const std::string name = printable(example.name);
  const bool is_named = name.empty() || example.message.starts_with(name + ": ");
  return concat("example ", example.index, is_named ? "" : " (" + name + ')');
}

}  // namespace

bool is_fault_of_example(const std::exception_ptr& cause) {
  const ErrorKind kind = kind_of(cause);
  return kind != ErrorKind::system && kind != ErrorKind::changed;
}

void BadExamplePolicy::apply(const SkippedExample& example, std::int64_t& skipped,
                             const std::function<Dict()>& position) const {
  const ErrorKind kind = kind_of(example.cause, ErrorKind::damaged);
  // It is no ExampleError, or a loop that goes on after those would lose sound examples.
  if (kind == ErrorKind::system) {
    try {
      std::rethrow_exception(example.cause);
    } catch (...) {
      std::throw_with_nested(
          Error(concat(called(example), " could not be read: ", example.message), kind));
    }
  }
  const auto refuse = [&](const auto&... more) {
    throw ExampleError(concat(called(example), " failed: ", example.message, more...),
                       example.index, example.cause, position(), kind);
  };
  if (on_error != OnError::skip || !is_fault_of_example(example.cause)) refuse();
  ++skipped;
  if (skipped > max_skipped) refuse(" (that is more than max_skipped, ", max_skipped, ')');
  if (on_skip) return on_skip(example);
  log_line("skipped ", called(example), ": ", printable(example.message));
}

}  // namespace hodcart::detail
