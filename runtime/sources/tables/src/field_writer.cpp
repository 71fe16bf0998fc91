#include "field_writer.hpp"

#include <ATen/ops/arange.h>

namespace hodcart::detail {
namespace {

void blame_row(RowFaults& faults, std::int64_t row, const FieldPlan::Source& source,
               std::string_view why) {
  if (faults.of(row) == nullptr) faults.add(row, "the column " + quote(source.name) += why);
}

/// One row's part of the elements.
struct Cell {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  at::DimVector sizes{};
  bool is_null = false;    // A list on the way is.
  bool is_uneven = false;  // Its lists differ in length from each other, or from the type's.
};

Cell cell_of(const ColumnValues& values, const ColumnType& type, std::int64_t row) {
  Cell cell{row, row + 1};
  for (const auto& [starts, is_null] : values.lists) {
    const std::int64_t fixed = type.shape.at(cell.sizes.size());
    const std::int64_t length = cell.begin < cell.end ? starts[cell.begin + 1] - starts[cell.begin]
                                                      : std::max<std::int64_t>(fixed, 0);
    for (std::int64_t i = cell.begin; i < cell.end; ++i) {
      cell.is_null = cell.is_null || (!is_null.empty() && is_null[i] != 0);
      cell.is_uneven = cell.is_uneven || starts[i + 1] - starts[i] != (fixed < 0 ? length : fixed);
    }
    cell.sizes.push_back(length);
    cell.begin = starts[cell.begin];
    cell.end = starts[cell.end];
  }
  // A file with only nulls or empty lists may have fewer levels than its table.
  cell.is_null = cell.is_null || (cell.sizes.size() < type.shape.size() && cell.begin < cell.end);
  while (cell.sizes.size() < type.shape.size()) {
    cell.sizes.push_back(std::max<std::int64_t>(type.shape[cell.sizes.size()], 0));
  }
  return cell;
}

class FieldWriter {
 public:
  FieldWriter(ElementReader& elements, std::int64_t rows, const FieldPlan& plan,
              const ColumnType& type, ExampleBlock::Column& out, RowFaults& faults)
      : elements_(elements),
        rows_(rows),
        plan_(plan),
        source_(plan.sources.front()),
        type_(type),
        out_(out),
        faults_(faults),
        width_(static_cast<std::int64_t>(c10::elementSize(plan.field.dtype))),
        is_fixed_(plan.field.extent == Extent::fixed) {
    if (!is_fixed_) {
      extents_ =
          reinterpret_cast<std::int64_t*>(out.extents.extend(rows * fixed_bytes_of(plan.field)));
    }
    if (std::ranges::is_sorted(type.permutation)) return;
    const at::Tensor element_indices = at::arange(type.shape.back()).view(type.stored_shape);
    stored_element_indices_ = element_indices.permute(type.permutation).flatten().contiguous();
  }

  bool write() {
    // Each run stays in the processor's cache between its reader and the block.
    constexpr std::int64_t run_bytes = 256 << 10;
    constexpr std::int64_t most_reserved = std::int64_t{1} << 30;  // A damaged file may claim more.
    const std::int64_t expected = is_fixed_
                                      ? rows_ * fixed_bytes_of(plan_.field)
                                      : std::min(elements_.expected_size(), most_reserved) * width_;
    const std::int64_t run = std::clamp<std::int64_t>(run_bytes / (expected / rows_ + 1), 1, 65536);
    for (; first_row_ < rows_; first_row_ += values_->rows) {
      values_ = &elements_.next(std::min(run, rows_ - first_row_));
      next_fault_ = 0;
      if (borrows()) continue;
      if (out_.values.size() == 0) out_.values.reserve(std::min(expected, most_reserved));
      write_run();
    }
    if (!borrowed_.empty()) out_.values = BlockMemory(borrowed_);
    return !borrowed_.empty();
  }

 private:
  [[nodiscard]] std::int64_t written_bytes() const {
    return out_.values.size() + std::ssize(borrowed_);
  }

  /// Whether the rows' elements simply follow each other, as the field needs them.
  [[nodiscard]] bool is_dense() const {
    if (plan_.form != FieldPlan::Form::numbers || stored_element_indices_.defined()) return false;
    if (values_->lists.size() != type_.shape.size()) return false;
    for (std::size_t level = 0; level < type_.shape.size(); ++level) {
      const auto& [starts, is_null] = values_->lists[level];
      const std::int64_t fixed = type_.shape[level];
      if (!is_null.empty() || (fixed < 0 && level > 0)) return false;
      const auto is_other = [&](std::int64_t start, std::int64_t end) {
        return end - start != fixed;
      };
      if (fixed >= 0 && std::ranges::adjacent_find(starts, is_other) != starts.end()) return false;
    }
    return true;
  }

  /// The run's bytes, if the mapped file has them as the field does.
  [[nodiscard]] std::optional<std::string_view> mapped_run() const {
    if (plan_.form == FieldPlan::Form::text && values_->is_mapped) {
      const std::string_view last = values_->texts.back();
      return std::string_view(values_->texts.front().data(), last.data() + last.size());
    }
    if (!elements_.is_mapped() || !is_dense()) return std::nullopt;
    return std::string_view(elements_.numbers(), values_->size * width_);
  }

  /// Leaves the run in the mapped file, if all before it lie there too.
  bool borrows() {
    const std::optional<std::string_view> run = mapped_run();
    const char* const first = borrowed_.empty() && run ? run->data() : borrowed_.data();
    if (!run || out_.values.size() > 0 || run->data() != first + borrowed_.size()) {
      append(std::exchange(borrowed_, {}));
      return false;
    }
    plan_.form == FieldPlan::Form::text ? describe_texts() : describe_dense();
    borrowed_ = {first, borrowed_.size() + run->size()};
    return true;
  }

  void append(std::string_view bytes) {
    if (!bytes.empty())
      std::memcpy(out_.values.extend(std::ssize(bytes)), bytes.data(), bytes.size());
  }

  void write_run() {
    if (is_dense()) {
      describe_dense();
      return append({elements_.numbers(), static_cast<std::size_t>(values_->size * width_)});
    }
    if (plan_.form == FieldPlan::Form::text) return write_texts();
    for (std::int64_t row = 0; row < values_->rows; ++row) {
      Cell cell = cell_of(*values_, type_, row);
      if (plan_.form == FieldPlan::Form::numbers) {
        write_numbers(row, cell);
      } else {
        write_text_lists(row, cell);
      }
    }
  }

  /// Blames the row for the first fault among the cell's elements.
  void blame_elements(std::int64_t row, const Cell& cell) {
    const std::span<const ElementFault> faults = elements_.faults();
    for (; next_fault_ < faults.size() && faults[next_fault_].element < cell.end; ++next_fault_) {
      const auto& [element, why] = faults[next_fault_];
      if (element >= cell.begin) blame_row(faults_, first_row_ + row, source_, why);
    }
  }

  /// Writes the extents and the faults of a dense run, before its elements are added.
  void describe_dense() {
    if (is_fixed_ && elements_.faults().empty()) return;
    const std::int64_t before = written_bytes() / width_;
    const bool is_flat_list = type_.shape.size() == 1 && type_.permutation.empty();
    for (std::int64_t row = 0; row < values_->rows; ++row) {
      if (is_flat_list && elements_.faults().empty()) {
        const std::vector<std::int64_t>& starts = values_->lists.front().starts;
        *extents_++ = before + starts[row + 1];
        *extents_++ = starts[row + 1] - starts[row];
        continue;
      }
      const Cell cell = cell_of(*values_, type_, row);
      blame_elements(row, cell);
      if (!is_fixed_) add_extent(before + cell.end, type_.sizes_of(cell.sizes));
    }
  }

  void add_extent(std::int64_t end, at::IntArrayRef sizes) {
    *extents_++ = end;
    extents_ = std::ranges::copy(sizes, extents_).out;
  }

  void write_numbers(std::int64_t row, Cell& cell) {
    if (cell.is_null || cell.is_uneven) return write_missing(row, cell);
    blame_elements(row, cell);
    const char* in = elements_.numbers() + cell.begin * width_;
    const std::int64_t count = cell.end - cell.begin;
    if (stored_element_indices_.defined()) {
      char* out = out_.values.extend(count * width_);
      const std::int64_t size = stored_element_indices_.numel();
      const auto* element_indices = stored_element_indices_.const_data_ptr<std::int64_t>();
      for (std::int64_t i = 0; i < count; ++i) {
        std::memcpy(out + i * width_, in + (i - i % size + element_indices[i % size]) * width_,
                    width_);
      }
    } else {
      append({in, static_cast<std::size_t>(count * width_)});
    }
    if (!is_fixed_) add_extent(out_.values.size() / width_, type_.sizes_of(cell.sizes));
  }

  /// A null list of varying length becomes empty, and any other is filled.
  void write_missing(std::int64_t row, const Cell& cell) {
    at::DimVector sizes;
    for (const std::int64_t size : plan_.field.shape)
      sizes.push_back(std::max<std::int64_t>(size, 0));
    const std::int64_t count = c10::multiply_integers(sizes);
    const std::optional<std::string> null =
        cell.is_null && count > 0 ? elements_.null_number() : source_.null;
    if (!cell.is_null || !null) {
      blame_row(faults_, first_row_ + row, source_,
                cell.is_null ? ElementReader::null_fault : " has inner lists of different lengths");
    }
    const std::string element = cell.is_null && null ? *null : std::string(width_, '\0');
    for (std::int64_t i = 0; i < count; ++i) append(element);
    if (!is_fixed_) add_extent(out_.values.size() / width_, sizes);
  }

  /// Writes the extents and the faults of a run of texts, before their bytes are added.
  void describe_texts() {
    for (const auto& [row, why] : elements_.faults())
      blame_row(faults_, first_row_ + row, source_, why);
    std::int64_t end = written_bytes();
    for (std::int64_t row = 0; row < values_->rows; ++row) {
      const std::int64_t size = std::ssize(elements_.text(row));
      end += size;
      *extents_++ = end;
      *extents_++ = size;
    }
  }

  void write_texts() {
    describe_texts();
    for (std::int64_t row = 0; row < values_->rows; ++row) append(elements_.text(row));
  }

  void write_text_lists(std::int64_t row, Cell& cell) {
    if (cell.is_null && !source_.null)
      blame_row(faults_, first_row_ + row, source_, ElementReader::null_fault);
    const bool has_all_levels = values_->lists.size() == type_.shape.size();
    const bool is_missing = values_->lists.empty() || (!values_->lists.front().is_null.empty() &&
                                                       values_->lists.front().is_null[row] != 0);
    if (is_missing || !has_all_levels) cell.end = cell.begin;
    blame_elements(row, cell);
    const std::int64_t before = out_.values.size();
    if (plan_.form == FieldPlan::Form::text_list) {
      texts_.clear();
      for (std::int64_t i = cell.begin; i < cell.end; ++i) texts_.push_back(elements_.text(i));
      write_text_list(texts_, out_.values.extend(text_list_bytes(texts_)));
    } else if (!is_missing) {
      const std::vector<std::int64_t>& outer = values_->lists.front().starts;
      const std::vector<std::int64_t>& inner = values_->lists.back().starts;
      for (std::int64_t i = outer[row]; i < outer[row + 1]; ++i) {
        const std::int64_t count = has_all_levels ? inner[i + 1] - inner[i] : 0;
        append({reinterpret_cast<const char*>(&count), sizeof(count)});
      }
    }
    add_extent(out_.values.size() / width_, (out_.values.size() - before) / width_);
  }

  ElementReader& elements_;
  const std::int64_t rows_;
  const FieldPlan& plan_;
  const FieldPlan::Source& source_;
  const ColumnType& type_;
  ExampleBlock::Column& out_;
  RowFaults& faults_;
  const std::int64_t width_;
  const bool is_fixed_;
  at::Tensor stored_element_indices_;  // Of the elements of one tensor, if it is permuted.

  std::int64_t* extents_ = nullptr;  // Those of the next row.
  std::string_view borrowed_;
  const ColumnValues* values_ = nullptr;
  std::int64_t first_row_ = 0;  // Of `values_`.
  std::size_t next_fault_ = 0;
  std::vector<std::string_view> texts_;
};

}  // namespace

bool write_field(ElementReader& elements, std::int64_t rows, const FieldPlan& plan,
                 const ColumnType& type, ExampleBlock::Column& out, RowFaults& faults) {
  return rows > 0 && FieldWriter(elements, rows, plan, type, out, faults).write();
}

void copy_scalars(ElementReader& elements, const FieldPlan::Source& source, LengthRange rows,
                  std::int64_t width, char* out, RowFaults& faults) {
  for (std::int64_t first = rows.begin; first < rows.end;) {
    const std::int64_t count = elements.next(rows.end - first).rows;
    std::memcpy(out + (first - rows.begin) * width, elements.numbers(), count * width);
    for (const auto& [row, why] : elements.faults()) blame_row(faults, first + row, source, why);
    first += count;
  }
}

}  // namespace hodcart::detail
