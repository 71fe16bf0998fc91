#pragma once

// Many examples together: what a source decodes, what a pass computes, and what goes to disk.

#include <hodcart/detail/block_memory.hpp>
#include <hodcart/detail/row_access.hpp>
#include <hodcart/detail/schema.hpp>

namespace hodcart::detail {

/// What is wrong with those of a block's rows that are bad examples.
class RowFaults {
 public:
  /// Only a row's first fault counts.
  void add(std::int64_t row, std::string fault);
  /// Null for a good row.
  [[nodiscard]] const std::string* of(std::int64_t row) const {
    return row < std::ssize(numbers_) && numbers_[row] >= 0 ? &faults_[numbers_[row]] : nullptr;
  }
  [[nodiscard]] std::int64_t bytes() const;

 private:
  std::vector<std::string> faults_;
  std::vector<std::int32_t> numbers_;  // By row, up to the last bad one.
};

/// A part of an example that has this length. It cuts the fields whose first size is that length.
struct RowSlice {
  LengthRange range;
  std::int64_t length;
};

/// Examples that are ready to be copied, from memory or from disk. Any thread may read it.
class DecodedBlock {
 public:
  explicit DecodedBlock(std::shared_ptr<const Schema> fields) : schema(std::move(fields)) {}
  virtual ~DecodedBlock() = default;

  /// What it takes of the memory.
  [[nodiscard]] virtual std::int64_t bytes() const = 0;
  /// Writes the wanted ones of the row's first fields, which are this block's.
  virtual void write(std::int64_t row, Row& out, std::optional<RowSlice> slice) const = 0;
  /// The same where all are fixed, into one row of a batch.
  virtual void write(std::int64_t row, const Rows& out, std::int64_t batch_row) const = 0;
  /// That of the longest measured field. A bad row's is never 0, or `packed` would pass over it.
  [[nodiscard]] virtual std::int64_t length(std::int64_t row) const = 0;

  const std::shared_ptr<const Schema> schema;
  std::int64_t rows = 0;
  RowFaults faults;

 protected:
  /// Gives a field of `out` its size, and has `copy` fill it from a row that has these sizes.
  /// `copy` gets an offset into that row's bytes, and where to put them.
  template <class Copy>
  void write_field(std::size_t field, at::IntArrayRef sizes, Row& out,
                   const std::optional<RowSlice>& slice, Copy copy) const {
    const CheckedField& spec = (*schema)[field];
    std::int64_t offset = 0;
    if (spec.extent != Extent::fixed && slice) {
      offset = resize_to_slice(field, sizes, out, *slice);
    } else if (spec.extent != Extent::fixed) {
      out.resize(field, sizes);
    }
    const RowField& slot = RowAccess::take(out, field);
    const std::size_t bytes = slot.count * spec.width;
    if (bytes > 0) copy(offset, std::span(static_cast<char*>(slot.data), bytes));
  }

 private:
  /// Returns the offset of the slice's bytes.
  std::int64_t resize_to_slice(std::size_t field, at::IntArrayRef sizes, Row& out,
                               const RowSlice& slice) const;
};

/// A block in memory, with each field laid out as its rows are in a batch.
class ExampleBlock final : public DecodedBlock {
 public:
  struct Column {
    /// For a fixed field, whose rows have that many bytes.
    [[nodiscard]] char* fixed_row(std::int64_t row, std::int64_t bytes) const {
      return values.data() + row * (stride != 0 ? stride : bytes);
    }

    BlockMemory values;
    /// For a field that varies, as int64: where each row ends, in elements, and then its sizes.
    BlockMemory extents;
    /// For a field that lies among others in `records`: the bytes from one row to the next.
    std::int64_t stride = 0;
  };

  explicit ExampleBlock(const std::shared_ptr<const Schema>& fields)
      : DecodedBlock(fields), columns(fields->size()) {}

  /// Adds a copy of a row whose first fields are this block's. Those that it lacks are left empty.
  void append(const Row& row);
  void append_bad_row(std::string fault);
  /// For a block whose one field is an int64.
  void append_number(std::int64_t number);

  /// One row of one field.
  [[nodiscard]] std::pair<std::string_view, at::IntArrayRef> cell(std::size_t field,
                                                                  std::int64_t row) const;

  [[nodiscard]] std::int64_t bytes() const override;
  void write(std::int64_t row, Row& out, std::optional<RowSlice> slice) const override;
  void write(std::int64_t row, const Rows& out, std::int64_t batch_row) const override;
  [[nodiscard]] std::int64_t length(std::int64_t row) const override;

  std::vector<Column> columns;
  /// Narrow fields may lie next to each other in these, so that a row costs few cache misses. Every
  /// block of a source has the same fields there.
  std::vector<BlockMemory> records;
  /// The files that the columns are views of, if they are.
  std::vector<File> mapped;

 private:
  void append_cell(std::size_t field, const void* values, const std::int64_t* sizes);
};

/// The bytes of a row of a fixed field, or of the extents of one that varies.
std::int64_t fixed_bytes_of(const Field& field);

/// A copy in an unnamed file of the disk cache. Null if that has no space for it.
std::shared_ptr<const DecodedBlock> spilled(const ExampleBlock& block);

}  // namespace hodcart::detail
