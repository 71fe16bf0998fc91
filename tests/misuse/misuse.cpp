// Each case must fail to compile with the error beside it. With no case chosen, the file compiles.

#include <hodcart/pool.hpp>
#include <hodcart/torch_dataset.hpp>

namespace {

struct WithPointer {
  int* pointer;
};

}  // namespace

void misuse([[maybe_unused]] hodcart::Pool& pool, [[maybe_unused]] const at::Tensor& tensor) {
  [[maybe_unused]] constexpr auto mode = hodcart::Handoff::share;
  [[maybe_unused]] const hodcart::Value value;
#if defined(RAW_POINTER)  // could dangle
  pool.addjob(hodcart::job([](float*) {}, tensor.data_ptr<float>()));
#elif defined(POINTER_IN_AGGREGATE)  // could dangle
  (void)hodcart::pack(mode, std::vector{WithPointer{}});
#elif defined(SPAN)                  // could dangle
  (void)hodcart::pack(mode, hodcart::share(std::span<int>()));
#elif defined(STRING_VIEW)           // could dangle before it is read. Pass a std::string
  (void)hodcart::pack(mode, std::string_view("a"));
#elif defined(ARRAY_REF_RESULT)      // could dangle
  pool.submit([tensor] { return tensor.sizes(); });
#elif defined(WRONG_CAPTURES)        // cannot be called with its captures
  pool.addjob(hodcart::job([](int) {}, tensor));
#elif defined(WRONG_CALLBACK)        // the callback cannot be called
  pool.addjob([] { return 1; }, [](const std::string&) {});
#elif defined(COPIED_MESSAGE)        // deleted .*Message
  const hodcart::Message message;
  const hodcart::Message copy = message;
#elif defined(ASSIGNED_ELEMENT)      // discards qualifiers|no viable overloaded|no match for
  value["key"] = 1;
#elif defined(TEXT_FROM_TORCH)       // carries only tensors and numbers
  hodcart::detail::members_of(std::pair(tensor, std::string("a name")));
#endif
}
