#pragma once

// Memory for small objects that one thread makes and another destroys. With `new` and `delete`,
// each of those takes the lock of the maker's arena. Here they go back to the makers in bundles.

#include <cstddef>
#include <memory>

namespace hodcart::detail {

/// As `operator new` and `operator delete`, with their alignment. Both must get the same size.
[[nodiscard]] void* take_block(std::size_t bytes);
void give_block(void* block, std::size_t bytes) noexcept;

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) noexcept {}
  bool operator==(const RecyclingAllocator&) const = default;

  [[nodiscard]] T* allocate(std::size_t count) const {
    if (is_overaligned()) return std::allocator<T>().allocate(count);
    return static_cast<T*>(take_block(count * sizeof(T)));
  }
  void deallocate(T* objects, std::size_t count) const noexcept {
    if (is_overaligned()) return std::allocator<T>().deallocate(objects, count);
    give_block(objects, count * sizeof(T));
  }

 private:
  static constexpr bool is_overaligned() { return alignof(T) > __STDCPP_DEFAULT_NEW_ALIGNMENT__; }
};

template <class T, class... Args>
std::shared_ptr<T> make_recycled(Args&&... args) {
  return std::allocate_shared<T>(RecyclingAllocator<T>(), std::forward<Args>(args)...);
}

}  // namespace hodcart::detail
