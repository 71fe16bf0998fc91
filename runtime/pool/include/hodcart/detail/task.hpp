#pragma once

#include <c10/core/AutogradState.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <source_location>
#include <type_traits>
#include <utility>

namespace hodcart::detail {

/// What a job takes over from the call that adds it.
struct Origin {
  [[gnu::always_inline]] static Origin here(std::source_location where) {
    // Asking libtorch takes two calls between libraries, and the address never changes.
    static constinit thread_local const c10::AutogradState* known = nullptr;
    if (known == nullptr) known = &c10::AutogradState::get_tls_state();
    const c10::AutogradState& state = *known;
    return {where, (state.get_grad_mode() ? 1U : 0U) | (state.get_inference_mode() ? 2U : 0U)};
  }
  [[nodiscard]] bool grad_mode() const { return (modes & 1) != 0; }
  [[nodiscard]] bool inference_mode() const { return (modes & 2) != 0; }

  std::source_location where{};
  std::uint32_t modes = 0;
};

/// A job or an end callback with its type erased. A small body lives in the Task, and so in the
/// queue's slot. Running a body may leave another Task, its end, for the driver.
class Task {
 public:
  static constexpr std::size_t inline_bytes = 88;

  Task() noexcept {}  // NOLINT(modernize-use-equals-default): `Task{}` must not zero the storage.
  Task(Task&& other) noexcept { take(other); }
  ~Task() { reset(); }

  /// Builds a `Body` in an empty Task. A Body has `void operator()(Task& end)`.
  template <class Body, class... Args>
  void emplace(Args&&... args) {
    if constexpr (fits<Body>) {
      ::new (static_cast<void*>(storage_)) Body{std::forward<Args>(args)...};
      ops_ = &ops_of<Body>;
    } else {
      emplace<Boxed<Body>>(std::unique_ptr<Body>(new Body{std::forward<Args>(args)...}));
    }
  }

  /// Moves another into an empty Task.
  void take(Task& other) noexcept {
    relocate(other);
    other.ops_ = nullptr;
  }

  /// The same, but `other` is over: it must not be destroyed. It goes field by field: a load that
  /// spans two recent stores waits for every earlier store, those to a queue's slot among them.
  void relocate(Task& other) noexcept {
    origin.where = other.origin.where;
    origin.modes = other.origin.modes;
    kind = other.kind;
    era = other.era;
    ops_ = other.ops_;
    if (ops_ != nullptr) ops_->relocate(other.storage_, storage_);
  }

  explicit operator bool() const noexcept { return ops_ != nullptr; }
  void run(Task& end) { ops_->run(storage_, end); }
  void reset() noexcept {
    const Ops* ops = std::exchange(ops_, nullptr);
    if (ops != nullptr && ops->destroy != nullptr) ops->destroy(storage_);
  }

  enum class Kind : std::uint8_t {
    added,      // The driver sees its end.
    mailed,     // The same, and it came through the Mailbox.
    submitted,  // A future sees its end.
    failure,    // An end that rethrows what its job threw.
  };

  Origin origin;
  Kind kind = Kind::added;
  std::uint32_t era = 0;  // How often the pool had been cancelled when this was added.

 private:
  struct Ops {
    void (*run)(void* body, Task& end);
    void (*relocate)(void* from, void* to) noexcept;
    void (*destroy)(void* body) noexcept;  // Null if it would do nothing.
  };

  template <class Body>
  struct Boxed {
    void operator()(Task& end) { (*body)(end); }
    std::unique_ptr<Body> body;
  };

  template <class Body>
  static constexpr bool fits = sizeof(Body) <= inline_bytes && alignof(Body) <= alignof(void*) &&
                               std::is_nothrow_move_constructible_v<Body>;

  template <class Body>
  static Body* as(void* storage) {
    return std::launder(static_cast<Body*>(storage));
  }

  template <class Body>
  static void destroy(void* body) noexcept {
    std::destroy_at(as<Body>(body));
  }

  template <class Body>
  static constexpr Ops ops_of{[](void* body, Task& end) { (*as<Body>(body))(end); },
                              [](void* from, void* to) noexcept {
                                ::new (to) Body(std::move(*as<Body>(from)));
                                std::destroy_at(as<Body>(from));
                              },
                              std::is_trivially_destructible_v<Body> ? nullptr : destroy<Body>};

  const Ops* ops_ = nullptr;
  alignas(void*) std::byte storage_[inline_bytes];
};

}  // namespace hodcart::detail
