#pragma once

#include <hodcart/detail/buffers.hpp>
#include <hodcart/detail/mutex.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>

namespace hodcart::detail {

/// Where one worker puts the rows of one padded or ragged field, each right after the one before.
class RowArena {
 public:
  /// Never null. `replaced` is the same row's earlier memory, if it has had any.
  void* allocate(std::size_t bytes, const void* replaced) {
    if (replaced != nullptr && replaced == last_ && chunks_.back().use_count() == 1) next_ = last_;
    if (bytes > static_cast<std::size_t>(end_ - next_) || next_ == nullptr) [[unlikely]] {
      add_chunk(bytes);
    }
    last_ = next_;
    next_ += bytes;
    return last_;
  }
  /// Gives up all rows. Memory that a tensor still holds is left to it.
  void clear();

  /// What the latest row lies in.
  [[nodiscard]] const c10::Storage& chunk() const { return chunks_.back(); }

 private:
  friend class RowCursor;

  void add_chunk(std::size_t bytes);

  const BufferPool* pool_ = nullptr;
  c10::SmallVector<c10::Storage, 2> chunks_;
  std::byte* last_ = nullptr;
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
};

/// The memory of one field, for some rows.
struct FieldMemory {
  c10::Storage buffer;              // If it is fixed.
  std::vector<const void*> starts;  // If not: where each row lies in some arena,
  std::vector<std::int64_t> sizes;  // and the sizes of one row after another.
};

/// One cursor's rows of other datasets.
using InnerRows = boost::unordered_flat_map<std::uint64_t, std::unique_ptr<InnerRow>>;

/// What all the rows of one loop or pass have in common. Any thread may use it.
class FillContext {
 public:
  explicit FillContext(std::uint64_t loader_seed);
  FillContext(const FillContext&) = delete;
  FillContext& operator=(const FillContext&) = delete;
  ~FillContext();

  const std::uint64_t seed;
  const DatasetId id;
  /// Is told of each dataset that another reads from, at least once.
  std::function<void(const Dataset&)> on_inner_dataset;
  /// Whether an example that was read through `RowAccess::read` has drawn a random number.
  std::atomic<bool> has_drawn = false;

 private:
  friend class RowCursor;

  // Making inner rows again for each batch would take as long as filling a small one.
  Mutex mutex_;
  std::vector<InnerRows> idle_ HODCART_GUARDED_BY(mutex_);
};

/// Points a Row at one row of some memory after another. Each worker has its own.
class RowCursor {
 public:
  /// Rows that vary go into chunks from `pool`, if there is one.
  RowCursor(const Schema& schema, std::span<FieldMemory> memory, FillContext& context,
            const BufferPool* pool = nullptr);
  RowCursor(const RowCursor&) = delete;
  RowCursor& operator=(const RowCursor&) = delete;
  ~RowCursor();

  Row& point_at(std::int64_t row, const Dataset* dataset, std::int64_t index, std::int64_t epoch,
                const Random& random) {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      RowField& field = fields_[i];
      field.is_taken = false;
      if (field.arena == nullptr) {
        field.data = static_cast<std::byte*>(first_row_[i].data) + row * schema_[i].unit_bytes;
      } else {
        field.data = nullptr;
        field.sizes = first_row_[i].sizes + row * schema_[i].shape.size();
      }
    }
    return identify(dataset, index, epoch, random);
  }
  /// Notes where the row's fields lie. Throws Error if `fill` has left one out.
  void finish(std::int64_t row) {
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      if (!fields_[i].is_taken) accept_untaken(i);
      if (fields_[i].arena != nullptr) memory_[i].starts[row] = fields_[i].data;
    }
  }
  /// For a caller that has copied the rows elsewhere.
  void clear_arenas();
  /// For a caller that needs the rows for longer than this cursor lives.
  void hand_over_chunks(std::vector<c10::Storage>& keeper);

  [[nodiscard]] const Schema& schema() const { return schema_; }
  [[nodiscard]] std::span<const RowField> first_row() const { return first_row_; }
  /// The innermost example that `cause` came through, as its source knows it; or nothing.
  [[nodiscard]] std::string name_behind(const std::exception_ptr& cause) const {
    return cause == failure_ ? failed_example_ : std::string();
  }

 private:
  friend class InnerRow;
  friend struct RowAccess;

  Row& identify(const Dataset* dataset, std::int64_t index, std::int64_t epoch,
                const Random& random) {
    row_.dataset_ = dataset;
    row_.index_ = index;
    row_.epoch_ = epoch;
    row_.random_ = random;
    return row_;
  }
  /// Throws Error, unless the field has no elements.
  void accept_untaken(std::size_t field);
  InnerRows& inner_rows();
  /// In a handler. `inner` filled the example.
  void note_failure(const InnerExample& example, const RowCursor& inner);

  const Schema& schema_;
  std::span<FieldMemory> memory_;
  FillContext& context_;
  std::vector<RowArena> arenas_;
  c10::SmallVector<RowField, 6> first_row_;
  c10::SmallVector<RowField, 6> fields_;
  Row row_;
  std::optional<InnerRows> inner_rows_;
  bool has_borrowed_inner_rows_ = false;
  std::exception_ptr failure_;
  std::string failed_example_;
};

/// A tensor of a fixed field's shape and memory format, after `leading` sizes.
at::Tensor field_view(c10::Storage storage, const Field& field, at::IntArrayRef leading);

/// Memory for that many rows of a field that varies.
FieldMemory varying_memory(const Field& field, std::int64_t rows);

}  // namespace hodcart::detail
