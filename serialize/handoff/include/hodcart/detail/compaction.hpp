#pragma once

// The part of a storage that some views reach, as a storage of its own.

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <span>
#include <vector>

namespace hodcart::detail {

/// True of a dense view of all of its storage, and of one whose storage cannot be cut.
bool needs_whole_storage(const at::Tensor& view);

/// Views that overlap still do, in the same elements, and a dense one keeps its strides. Where that
/// leaves a gap, the gap holds zeros.
class Compaction {
 public:
  struct Placement {
    std::int64_t offset = 0;
    at::DimVector strides{};
  };

  /// Throws Error for a view that reaches past the storage, or that overlaps itself so irregularly
  /// that copying it would take out of all proportion to its memory.
  Compaction(c10::Storage source, std::span<const at::Tensor> views);

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] const Placement& placement(std::size_t view) const { return placements_[view]; }
  /// The new storage is the elements of these tensors, each in its logical order.
  void for_each_piece(c10::function_ref<void(const at::Tensor&)> take) const;
  /// The new storage, as bytes on the source's device.
  [[nodiscard]] at::Tensor clone() const;
  /// The same, in the bytes of a storage that is as large.
  void copy_to(const at::Tensor& bytes) const;

  // Everything below counts bytes. `from` is in the source, and `to` in the new storage.
  struct Dimension {
    std::int64_t size;
    std::int64_t from;
    std::int64_t to;
    bool operator==(const Dimension&) const = default;
  };
  /// A strided copy. Its dimensions go from the innermost, which is a run of bytes.
  struct Move {
    std::int64_t from;
    std::int64_t to;
    c10::SmallVector<Dimension, 4> dimensions;
    bool operator==(const Move&) const = default;
  };
  /// A stretch of the new storage: zeros, but for its moves.
  struct Segment {
    std::int64_t start;
    std::int64_t bytes;
    std::vector<Move> moves{};
  };

 private:
  void fill(const at::Tensor& bytes, std::int64_t start, const Segment& segment) const;

  c10::Storage source_;
  std::vector<Placement> placements_;
  std::vector<Segment> segments_;
  std::uint64_t bytes_ = 0;
};

}  // namespace hodcart::detail
