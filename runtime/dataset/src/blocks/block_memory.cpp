#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <hodcart/detail/block_memory.hpp>
#include <new>

namespace hodcart::detail {
namespace {

constexpr std::int64_t smallest_mapping = 128 << 10;

}  // namespace

BlockMemory::~BlockMemory() {
  if (capacity_ >= smallest_mapping) {
    munmap(data_, capacity_);
  } else if (capacity_ > 0) {
    std::free(data_);
  }
}

void BlockMemory::grow(std::int64_t needed) {
  const std::int64_t capacity = std::max(needed, capacity_ + capacity_ / 2);
  void* moved = nullptr;
  if (capacity < smallest_mapping) {
    moved = std::realloc(data_, capacity);
  } else if (capacity_ >= smallest_mapping) {
    moved = mremap(data_, capacity_, capacity, MREMAP_MAYMOVE);
  } else {
    // Where the size is known and too small for a huge page, one call spares a fault for each page.
    constexpr std::int64_t huge_page = 2 << 20;
    const int at_once = size_ == 0 && capacity < huge_page ? MAP_POPULATE : 0;
    moved = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | at_once,
                 -1, 0);
    if (moved != MAP_FAILED) {
      // Only where the size is known: a huge page at the end of one that grows would be half empty.
      if (size_ == 0) madvise(moved, capacity, MADV_HUGEPAGE);
      if (size_ > 0) std::memcpy(moved, data_, size_);
      std::free(data_);
    }
  }
  if (moved == nullptr || moved == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(moved);
  capacity_ = capacity;
}

}  // namespace hodcart::detail
