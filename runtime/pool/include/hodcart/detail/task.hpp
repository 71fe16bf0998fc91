#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <hodcart/detail/recycling.hpp>
#include <memory>
#include <source_location>
#include <span>
#include <type_traits>
#include <utility>

namespace hodcart::detail {

/// What a job takes over from the call that adds it.
struct Origin {
  std::source_location where{};
  std::uint32_t era = 0;  // How often the pool had been cancelled.
  bool grad_mode = true;
  bool inference_mode = false;
  std::int8_t device = -1;  // The current accelerator's index, if the process uses one.
};

/// Eras wrap around.
inline bool is_before(std::uint32_t era, std::uint32_t other) {
  return static_cast<std::int32_t>(era - other) < 0;
}

/// A job or an end callback with its type erased. A small body lives in the Task, and so in the
/// queue's slot. Running a body may leave another Task, its end, for the driver.
class Task {
 public:
  static constexpr std::size_t inline_bytes = 96;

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
      Boxed<Body> boxed;
      std::unique_ptr<Body, typename Boxed<Body>::Free> memory(
          RecyclingAllocator<Body>().allocate(1));
      ::new (static_cast<void*>(memory.get())) Body{std::forward<Args>(args)...};
      boxed.body.reset(memory.release());
      emplace<Boxed<Body>>(std::move(boxed));
    }
  }

  /// Moves another into an empty Task. It goes field by field: a load that spans two recent stores
  /// waits for every earlier store, those to a queue's slot among them.
  void take(Task& other) noexcept {
    origin.where = other.origin.where;
    origin.era = other.origin.era;
    origin.grad_mode = other.origin.grad_mode;
    origin.inference_mode = other.origin.inference_mode;
    origin.device = other.origin.device;
    is_submitted = other.is_submitted;
    ops_ = std::exchange(other.ops_, nullptr);
    if (ops_ != nullptr) ops_->relocate(other.storage_, storage_);
  }

  explicit operator bool() const noexcept { return ops_ != nullptr; }
  void run(Task& end) { ops_->run(storage_, end); }
  /// The first word of a body that owns something. It is most often a tensor, or the body's own
  /// box.
  [[nodiscard]] const void* first_owned() const {
    const void* word = nullptr;
    if (ops_ != nullptr && ops_->destroy != nullptr)
      std::memcpy(static_cast<void*>(&word), storage_, sizeof(word));
    return word;
  }
  /// The memory of its body, and so of what that has captured.
  [[nodiscard]] std::span<const std::byte> extent() {
    return ops_ == nullptr ? std::span<const std::byte>() : ops_->extent(storage_);
  }
  void reset() noexcept {
    const Ops* ops = std::exchange(ops_, nullptr);
    if (ops != nullptr && ops->destroy != nullptr) ops->destroy(storage_);
  }

  [[no_unique_address]] Origin origin;
  bool is_submitted = false;  // A future sees its end, and not the driver.

 private:
  struct Ops {
    void (*run)(void* body, Task& end);
    void (*relocate)(void* from, void* to) noexcept;
    void (*destroy)(void* body) noexcept;  // Null if it would do nothing.
    std::span<const std::byte> (*extent)(void* body);
  };

  template <class Body>
  struct Boxed {
    struct Free {
      void operator()(Body* memory) const { RecyclingAllocator<Body>().deallocate(memory, 1); }
    };
    struct Delete {
      void operator()(Body* made) const {
        std::destroy_at(made);
        Free()(made);
      }
    };

    void operator()(Task& end) { (*body)(end); }
    [[nodiscard]] std::span<const std::byte> extent() const {
      return std::as_bytes(std::span(body.get(), 1));
    }

    std::unique_ptr<Body, Delete> body;
  };

  template <class Body>
  static std::span<const std::byte> extent_of(void* body) {
    if constexpr (requires { as<Body>(body)->extent(); }) {
      return as<Body>(body)->extent();
    } else {
      return std::as_bytes(std::span(as<Body>(body), 1));
    }
  }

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
                              std::is_trivially_destructible_v<Body> ? nullptr : destroy<Body>,
                              extent_of<Body>};

  const Ops* ops_ = nullptr;
  alignas(void*) std::byte storage_[inline_bytes];
};

}  // namespace hodcart::detail
