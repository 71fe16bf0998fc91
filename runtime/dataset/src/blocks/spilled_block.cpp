// A block on disk. It is read, and not mapped, so that it takes none of the process's memory. Each
// row's fields lie together, so that a row takes one read:
//
//     row = sizes:i64[of every field that varies] bytes[of every field]
//
// Where rows differ in size, memory keeps the offset of about one in each KiB.

#include <boost/container/small_vector.hpp>
#include <hodcart/detail/disk_cache.hpp>
#include <hodcart/detail/example_block.hpp>

namespace hodcart::detail {
namespace {

/// Reads within a range of the file. Small reads that follow each other share a system call.
class SpillReader {
 public:
  SpillReader(const SpilledBytes& file, std::int64_t end) : file_(file), end_(end) {}

  void read(std::int64_t offset, std::span<char> into) {
    if (offset < held_from_ || offset + std::ssize(into) > held_to_) {
      if (into.size() >= buffer_.size() / 2) return file_.read(offset, into);
      held_from_ = offset;
      held_to_ = std::min(end_, offset + std::ssize(buffer_));
      file_.read(offset, std::span(buffer_).first(held_to_ - held_from_));
    }
    std::memcpy(into.data(), buffer_.data() + (offset - held_from_), into.size());
  }

 private:
  const SpilledBytes& file_;
  std::int64_t end_;
  std::int64_t held_from_ = 0;
  std::int64_t held_to_ = 0;
  std::array<char, 4096> buffer_;
};

class SpilledBlock final : public DecodedBlock {
 public:
  SpilledBlock(const ExampleBlock& block, SpilledBytes file, std::int64_t file_bytes)
      : DecodedBlock(block.schema), file_(std::move(file)) {
    constexpr std::int64_t group_bytes = 1024;
    rows = block.rows;
    faults = block.faults;
    for (const CheckedField& field : schema->fields()) {
      if (field.extent == Extent::fixed) {
        fixed_bytes_ += static_cast<std::int64_t>(field.unit_bytes);
      } else {
        size_count_ += field.shape.size();
      }
    }
    if (size_count_ > 0 && file_bytes > 0)
      group_rows_ = std::max<std::int64_t>(group_bytes * rows / file_bytes, 1);
    store(block);
  }

  [[nodiscard]] std::int64_t bytes() const override {
    return faults.bytes() + std::ssize(group_starts_) * std::int64_t{sizeof(std::int64_t)};
  }

  void write(std::int64_t row, Row& out, std::optional<RowSlice> slice) const override {
    SpillReader reader = reader_for(row);
    Sizes sizes(size_count_);
    for_each_field(seek(reader, row, sizes), sizes,
                   [&](std::size_t field, at::IntArrayRef own, std::int64_t start) {
                     if (!out.wants(field)) return;
                     write_field(field, own, out, slice,
                                 [&](std::int64_t offset, std::span<char> into) {
                                   reader.read(start + offset, into);
                                 });
                   });
  }

  void write(std::int64_t row, const Rows& out, std::int64_t batch_row) const override {
    SpillReader reader = reader_for(row);
    for_each_field(
        row * fixed_bytes_, {}, [&](std::size_t field, at::IntArrayRef, std::int64_t start) {
          const RowField& first = RowAccess::first_row(out, field);
          const std::size_t bytes = (*schema)[field].unit_bytes;
          if (!first.is_wanted || bytes == 0) return;
          reader.read(start, {static_cast<char*>(first.data) + batch_row * bytes, bytes});
        });
  }

  [[nodiscard]] std::int64_t length(std::int64_t row) const override {
    SpillReader reader = reader_for(row);
    Sizes sizes(size_count_);
    std::int64_t longest = faults.of(row) != nullptr ? 1 : 0;
    for_each_field(seek(reader, row, sizes), sizes,
                   [&](std::size_t field, at::IntArrayRef own, std::int64_t) {
                     if (std::ranges::count(schema->measured(), field) == 0) return;
                     longest = std::max(longest, own[(*schema)[field].length_dim]);
                   });
    return longest;
  }

 private:
  using Sizes = boost::container::small_vector<std::int64_t, 16>;

  void store(const ExampleBlock& block) {
    constexpr std::size_t buffer_bytes = 256 << 10;
    std::string buffer;
    buffer.reserve(buffer_bytes);
    std::int64_t written = 0;
    const auto write_out = [&](std::string_view bytes) {
      file_.write(written, bytes);
      written += std::ssize(bytes);
    };
    const auto add = [&](std::string_view bytes) {
      if (buffer.size() + bytes.size() > buffer_bytes) {
        write_out(buffer);
        buffer.clear();
      }
      if (bytes.size() > buffer_bytes) return write_out(bytes);
      buffer.append(bytes);
    };
    for (std::int64_t row = 0; row < rows; ++row) {
      if (size_count_ > 0 && row % group_rows_ == 0) {
        group_starts_.push_back(written + std::ssize(buffer));
      }
      for (std::size_t i = 0; size_count_ > 0 && i < schema->size(); ++i) {
        if ((*schema)[i].extent == Extent::fixed) continue;
        const at::IntArrayRef sizes = block.cell(i, row).second;
        add({reinterpret_cast<const char*>(sizes.data()), sizes.size() * sizeof(std::int64_t)});
      }
      for (std::size_t i = 0; i < schema->size(); ++i) add(block.cell(i, row).first);
    }
    write_out(buffer);
    group_starts_.push_back(written);
  }

  [[nodiscard]] SpillReader reader_for(std::int64_t row) const {
    if (size_count_ == 0) return {file_, (row + 1) * fixed_bytes_};
    return {file_, group_starts_[row / group_rows_ + 1]};
  }

  /// Reads the row's sizes, and returns where its bytes start.
  std::int64_t seek(SpillReader& reader, std::int64_t row, Sizes& sizes) const {
    if (size_count_ == 0) return row * fixed_bytes_;
    const std::span size_bytes(reinterpret_cast<char*>(sizes.data()),
                               size_count_ * sizeof(std::int64_t));
    std::int64_t offset = group_starts_[row / group_rows_];
    for (std::int64_t rows_before = row % group_rows_;; --rows_before) {
      reader.read(offset, size_bytes);
      offset += std::ssize(size_bytes);
      if (rows_before == 0) return offset;
      offset = for_each_field(offset, sizes, [](auto...) {});
    }
  }

  /// Gives `visit` each field of the row that starts there, with its sizes and its offset. Returns
  /// where the row ends.
  template <class Visit>
  std::int64_t for_each_field(std::int64_t offset, const Sizes& sizes, Visit visit) const {
    const std::int64_t* next_sizes = sizes.data();
    for (std::size_t i = 0; i < schema->size(); ++i) {
      const CheckedField& field = (*schema)[i];
      at::IntArrayRef own = field.shape;
      if (field.extent != Extent::fixed) {
        own = {next_sizes, field.shape.size()};
        next_sizes += own.size();
      }
      visit(i, own, offset);
      offset += c10::multiply_integers(own) * static_cast<std::int64_t>(field.width);
    }
    return offset;
  }

  SpilledBytes file_;
  std::int64_t fixed_bytes_ = 0;
  std::size_t size_count_ = 0;
  std::int64_t group_rows_ = 1;
  std::vector<std::int64_t> group_starts_;  // And then the end.
};

}  // namespace

std::shared_ptr<const DecodedBlock> spilled(const ExampleBlock& block) {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < block.columns.size(); ++i) {
    const CheckedField& field = (*block.schema)[i];
    bytes += block.rows * fixed_bytes_of(field);
    if (field.extent == Extent::fixed) continue;
    bytes += block.columns[i].values.size() - block.rows * std::int64_t{sizeof(std::int64_t)};
  }
  std::optional<SpilledBytes> file = SpilledBytes::allocate(bytes);
  return file ? std::make_shared<SpilledBlock>(block, std::move(*file), bytes) : nullptr;
}

}  // namespace hodcart::detail
