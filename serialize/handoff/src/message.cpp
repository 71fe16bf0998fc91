// The errors of writing and reading a message, out of line so that its templates stay small.

#include <c10/util/Type.h>

#include <hodcart/detail/text.hpp>
#include <hodcart/message.hpp>

namespace hodcart::detail {
namespace {

// The types of a message are recorded as those of a function's parameters.
std::string parameter_list(const std::type_info& signature) {
  const std::string name = c10::demangle(signature.name());
  return name.substr(name.find('('));
}

}  // namespace

void throw_too_deep() {
  fail_unsupported("values are nested more than ", max_nesting, " levels deep");
}

void throw_cannot_copy(const std::type_info& type) {
  fail_unsupported(
      "cannot copy a ", c10::demangle(type.name()),
      " in a handoff: specialise hodcart::Codec for it, or wrap it in hodcart::share() to pass it "
      "as it is");
}

void throw_wrong_unpack(const Payload* payload, const std::type_info& asked) {
  if (payload == nullptr) fail("cannot unpack an empty message: it was already read or moved from");
  fail("the message holds ", parameter_list(*payload->types), ", but unpack asked for ",
       parameter_list(asked));
}

}  // namespace hodcart::detail
