#pragma once

// Memory for futures. One thread makes them and others free them, which costs malloc several cache
// misses each, and neighbours from malloc share cache lines though different workers run them. So
// each thread cuts whole lines from a small slab, which is freed with the last of its blocks.

#include <cstddef>
#include <memory>

namespace hodcart::detail {

inline constexpr std::size_t largest_slab_block = 504;

void* take_slab_block(std::size_t bytes);
void return_slab_block(void* block, std::size_t bytes) noexcept;

/// For `std::allocate_shared`.
template <class T>
struct SlabAllocator {
  using value_type = T;

  SlabAllocator() = default;
  template <class Other>
  SlabAllocator(SlabAllocator<Other> /*other*/) {}
  bool operator==(const SlabAllocator&) const = default;

  T* allocate(std::size_t count) {
    if (!fits(count)) return std::allocator<T>().allocate(count);
    return static_cast<T*>(take_slab_block(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept {
    fits(count) ? return_slab_block(block, count * sizeof(T))
                : std::allocator<T>().deallocate(block, count);
  }

 private:
  static constexpr bool fits(std::size_t count) {
    return count <= largest_slab_block / sizeof(T) && alignof(T) <= alignof(void*);
  }
};

}  // namespace hodcart::detail
