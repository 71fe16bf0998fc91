#pragma once

#include <hodcart/detail/buffers.hpp>
#include <hodcart/detail/row_cursor.hpp>
#include "batch_data.hpp"
#include "pinned_arena.hpp"

namespace hodcart::detail {

/// A schema, and the memory that its batches are made of. Any thread may use it.
class BatchMemory {
 public:
  /// `usual_rows` is the size of most batches. Throws Error for a bad Field.
  BatchMemory(std::vector<Field> fields, std::int64_t usual_rows, std::size_t most_kept,
              int workers, c10::Allocator* allocator = nullptr);

  [[nodiscard]] const Schema& schema() const { return *schema_; }
  /// For the arenas of its cursors.
  [[nodiscard]] const BufferPool* chunks() const { return &chunks_; }
  /// With a `pinned` allocator the fixed fields come from that. It has a cache of its own, and it
  /// alone knows whether a copy to the device is still reading a block.
  [[nodiscard]] std::vector<FieldMemory> take(std::int64_t rows,
                                              c10::Allocator* pinned = nullptr) const;
  /// Turns filled rows into the batch's tensors, leaving out the `skipped` rows, which are sorted.
  /// Padded and ragged fields are made in the `arena`, as far as it has space.
  void stack(std::span<FieldMemory> memory, std::span<const std::int64_t> skipped, BatchData& batch,
             PinnedArena* arena = nullptr) const;

 private:
  std::shared_ptr<const Schema> schema_;
  std::int64_t usual_rows_;
  std::vector<BufferPool> pools_;
  BufferPool chunks_;
};

/// Copies those of a batch's dense CPU tensors that were not made with the allocator.
void move_to(c10::Allocator* allocator, BatchData& batch);

}  // namespace hodcart::detail
