#pragma once

// The shared memory of one storage, and this process's count of what holds it.

#include <c10/core/Storage.h>
#include <c10/util/FunctionRef.h>

#include "process.hpp"

namespace hodcart::detail::ipc {

struct Block;
class Incoming;

class BlockOwner {
 public:
  /// Nothing holds the block any more.
  virtual void take_back(Block& block) noexcept = 0;

 protected:
  ~BlockOwner() = default;
};

/// Its first five fields do not change while it is held. The others need the process's lock.
struct Block {
  void let_go() noexcept;

  BlockOwner* owner = nullptr;
  Incoming* lender = nullptr;  // Null for one of this process's own.
  char* data = nullptr;
  std::uint64_t segment = 0;  // As its maker calls it.
  std::uint64_t offset = 0;

  std::int64_t holds = 0;
  std::uint64_t forks = 0;  // At its first hold.
  bool is_lost = false;
  std::uint64_t sent_on = 0;  // A bit for each connection, of which many may share one.
  /// So that it is one storage in this process, however often it arrives.
  c10::weak_intrusive_ptr<c10::StorageImpl> storage{c10::intrusive_ptr<c10::StorageImpl>()};
};

/// Null for a storage that is not in shared memory.
Block* block_of(const c10::Storage& storage);

// These take the process's lock.

struct LetGo {
  void operator()(Block* block) const noexcept;
};
using HeldBlock = std::unique_ptr<Block, LetGo>;

HeldBlock new_block(std::uint64_t bytes);
/// Another hold on the block of a storage that has one.
HeldBlock hold_block(const c10::Storage& storage);

c10::DataPtr pointer_to(HeldBlock block) noexcept;
/// `find` runs under the lock, and gives a block with a hold for the storage.
c10::Storage storage_over(c10::function_ref<Block&()> find, std::uint64_t bytes);

}  // namespace hodcart::detail::ipc
