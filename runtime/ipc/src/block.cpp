#include "block.hpp"

#include <hodcart/ipc.hpp>

#include "heap.hpp"

namespace hodcart::detail::ipc {
namespace {

void delete_storage(void* block) { LetGo()(static_cast<Block*>(block)); }

}  // namespace

void Block::let_go() noexcept {
  if (--holds > 0) return;
  is_lost = is_lost || forks != fork_count();
  sent_on = 0;
  storage.reset();
  owner->take_back(*this);
}

Block* block_of(const c10::Storage& storage) {
  return storage.data_ptr().cast_context<Block>(delete_storage);
}

void LetGo::operator()(Block* block) const noexcept {
  const ProcessLock lock;
  block->let_go();
}

HeldBlock new_block(std::uint64_t bytes) {
  const ProcessLock lock;
  return HeldBlock(&allocate(bytes));
}

HeldBlock hold_block(const c10::Storage& storage) {
  Block* block = block_of(storage);
  const ProcessLock lock;
  ++block->holds;
  if (block->storage.expired()) block->storage = storage.getWeakStorageImpl();
  return HeldBlock(block);
}

c10::DataPtr pointer_to(HeldBlock block) noexcept {
  char* data = block->data;
  return {data, block.release(), delete_storage, at::kCPU};
}

c10::Storage storage_over(c10::function_ref<Block&()> find, std::uint64_t bytes) {
  c10::Storage fresh(c10::Storage::use_byte_size_t(), bytes, c10::DataPtr(nullptr, at::kCPU),
                     shared_allocator());
  c10::Storage known;  // It may be the last owner, and so must outlast the lock.
  const ProcessLock lock;
  Block& block = find();
  known = block.storage.lock();
  if (known && block_of(known) == &block && known.nbytes() == bytes) {
    block.let_go();
    return known;
  }
  fresh.set_data_ptr_noswap(pointer_to(HeldBlock(&block)));
  block.storage = fresh.getWeakStorageImpl();
  return fresh;
}

}  // namespace hodcart::detail::ipc
