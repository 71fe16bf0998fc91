#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdint>
#include <exception>
#include <hodcart/detail/stack.hpp>
#include <memory>
#include <utility>

// They are null unless AddressSanitizer is linked, which must be told of each change of stack.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* low, std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** low,
                                                   std::size_t* size);
[[gnu::weak]] void* __asan_get_current_fake_stack();
[[gnu::weak]] void* __asan_addr_is_in_fake_stack(void* stack, void* address, void** first,
                                                 void** end);
}
// NOLINTEND(readability-identifier-naming)

namespace hodcart::detail {
namespace {

struct StackBounds {
  void* low = nullptr;
  std::size_t size = 0;
};

constinit thread_local StackBounds current_stack;

[[gnu::noinline]] StackBounds own_stack() {
  StackBounds bounds{.size = 1};  // If it cannot be known, it is never low.
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return bounds;
  pthread_attr_getstack(&attributes, &bounds.low, &bounds.size);
  pthread_attr_destroy(&attributes);
  return bounds;
}

struct StackVisit {
  c10::function_ref<void()> action;
  std::exception_ptr error{};
};

constinit thread_local StackVisit* starting_visit = nullptr;  // `makecontext` passes only ints.

void visit_stack() {
  StackVisit& visit = *starting_visit;
  const void* old_low = nullptr;
  std::size_t old_size = 0;
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(nullptr, &old_low, &old_size);
  try {
    visit.action();
  } catch (...) {
    visit.error = std::current_exception();
  }
  // No call may follow this one, so the sanitizer's record of this frame has to outlive it.
  static constinit thread_local void* frames = nullptr;
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&frames, old_low, old_size);
}

// AddressSanitizer keeps local variables elsewhere, but knows where their frame really is.
std::uintptr_t place_in_stack(const void* address) {
  void* const frame =
      __asan_get_current_fake_stack == nullptr
          ? nullptr
          : __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(),
                                         const_cast<void*>(address), nullptr, nullptr);
  return reinterpret_cast<std::uintptr_t>(frame != nullptr ? frame : address);
}

}  // namespace

bool is_in_callers_frame(const void* address, const void* limit) noexcept {
  if (current_stack.size == 0) current_stack = own_stack();
  const auto low = reinterpret_cast<std::uintptr_t>(current_stack.low);
  const std::uintptr_t place = place_in_stack(address);
  return place - low < current_stack.size && (limit == nullptr || place < place_in_stack(limit));
}

// On a stack of the user's own, such as a coroutine's, the difference is out of range.
bool is_stack_low() noexcept {
  if (current_stack.size == 0) current_stack = own_stack();
  const std::uintptr_t left = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) -
                              reinterpret_cast<std::uintptr_t>(current_stack.low);
  return left < current_stack.size / 4;
}

void run_on_new_stack(c10::function_ref<void()> action) {
  static constexpr std::size_t size = 8 << 20;  // A thread's usual.
  void* const low =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (low == MAP_FAILED) throw std::bad_alloc();
  const std::unique_ptr<void, decltype([](void* start) { munmap(start, size); })> mapping(low);
  if (mprotect(low, getpagesize(), PROT_NONE) != 0) throw std::bad_alloc();

  ucontext_t here;
  ucontext_t there;
  getcontext(&there);
  there.uc_stack = {.ss_sp = low, .ss_flags = 0, .ss_size = size};
  there.uc_link = &here;
  makecontext(&there, visit_stack, 0);

  StackVisit visit{action};
  starting_visit = &visit;
  const StackBounds outer = std::exchange(current_stack, {low, size});
  void* frames = nullptr;
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&frames, low, size);
  swapcontext(&here, &there);
  if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(frames, nullptr, nullptr);
  current_stack = outer;
  starting_visit = nullptr;
  if (visit.error) std::rethrow_exception(visit.error);
}

}  // namespace hodcart::detail
