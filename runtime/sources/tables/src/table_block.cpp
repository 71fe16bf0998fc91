#include "table_block.hpp"

#include <hodcart/detail/prefetch.hpp>

#include "column_values.hpp"

namespace hodcart::detail {
namespace {

/// Writes `columns` side by side. A few rows at a time, so that they stay in the nearest cache.
template <class Element>
void interleave(std::span<const at::Tensor> columns, std::int64_t rows, char* out) {
  constexpr std::int64_t together = 64;
  const std::int64_t width = std::ssize(columns);
  std::vector<const char*> firsts;
  for (const at::Tensor& column : columns)
    firsts.push_back(static_cast<const char*>(column.const_data_ptr()));
  const auto copy = [&]<std::size_t Count>(std::int64_t column, std::int64_t first,
                                           std::int64_t last) {
    std::array<const char*, Count> in;
    std::copy_n(firsts.begin() + column, Count, in.begin());
    // There are too many columns for the processor to follow.
    for (const char* next : in)
      prefetch_run(next + last * sizeof(Element), together * sizeof(Element));
    for (std::int64_t row = first; row < last; ++row) {
      std::array<Element, Count> side_by_side;
      for (std::size_t i = 0; i < Count; ++i)
        std::memcpy(&side_by_side[i], in[i] + row * sizeof(Element), sizeof(Element));
      std::memcpy(out + (row * width + column) * sizeof(Element), side_by_side.data(),
                  sizeof(side_by_side));
    }
  };
  for (std::int64_t first = 0; first < rows; first += together) {
    const std::int64_t last = std::min(first + together, rows);
    std::int64_t column = 0;
    for (; column + 4 <= width; column += 4) copy.template operator()<4>(column, first, last);
    for (; column < width; ++column) copy.template operator()<1>(column, first, last);
  }
}

/// Adds one of Arrow's batches to a block.
class BatchCopier {
 public:
  BatchCopier(ExampleBlock& block, const TableFile& file, const arrow::RecordBatch& batch,
              std::int64_t first_row)
      : block_(block), file_(file), batch_(batch), first_row_(first_row), rows_(batch.num_rows()) {}

  void copy(const FieldPlan& plan, ExampleBlock::Column& data) {
    const std::int64_t row_bytes = fixed_bytes_of(plan.field);
    const bool is_fixed = plan.field.extent == Extent::fixed;
    char* out = (is_fixed ? data.values : data.extents).data() + first_row_ * row_bytes;
    if (plan.is_stack) return copy_stack(plan, out);
    const FieldPlan::Source& source = plan.sources.front();
    const ColumnValues values(batch_, file_.columns[source.column]);
    if (plan.is_label_from_text)
      return copy_labels(plan, values, reinterpret_cast<std::int64_t*>(out));
    if (is_fixed) {
      const at::Tensor numbers =
          fixed_numbers(plan, source, values, row_bytes / c10::elementSize(plan.field.dtype));
      if (row_bytes > 0) std::memcpy(out, numbers.const_data_ptr(), rows_ * row_bytes);
    } else if (plan.field.extent == Extent::ragged) {
      copy_texts(source, values, data.values, reinterpret_cast<std::int64_t*>(out));
    } else {
      copy_lists(plan, source, values, data.values, reinterpret_cast<std::int64_t*>(out));
    }
  }

 private:
  /// The leaf's numbers in a field's dtype, and which of them are not to be used.
  struct Numbers {
    at::Tensor tensor;
    std::vector<std::int64_t> misfits;
    std::string fault;  // What is wrong with those.
  };

  template <class... Parts>
  void blame(std::int64_t row, const FieldPlan::Source& source, const Parts&... parts) {
    if (block_.faults.of(first_row_ + row) != nullptr) return;
    block_.faults.add(first_row_ + row, concat("the column ", quote(source.name), parts...));
  }
  void blame_null(std::int64_t row, const FieldPlan::Source& source) {
    blame(row, source, " is null; the option `nulls` gives it a value");
  }

  /// Copies a cell's elements, with the value for nulls in their place.
  void copy_cell(std::int64_t row, const FieldPlan::Source& source, const ColumnValues& values,
                 const Numbers& numbers, const ColumnValues::Cell& cell, char* out) {
    const std::int64_t width = numbers.tensor.element_size();
    if (cell.begin == cell.end) return;
    std::memcpy(out, static_cast<const char*>(numbers.tensor.const_data_ptr()) + cell.begin * width,
                (cell.end - cell.begin) * width);
    for (std::int64_t i = cell.begin; i < cell.end && values.has_nulls(); ++i) {
      if (values.is_null(i)) fill_null(row, source, out + (i - cell.begin) * width, 1);
    }
    for (auto misfit = std::ranges::lower_bound(numbers.misfits, cell.begin);
         misfit != numbers.misfits.end() && *misfit < cell.end; ++misfit) {
      if (!values.is_null(*misfit)) blame(row, source, numbers.fault);
    }
  }

  void fill_null(std::int64_t row, const FieldPlan::Source& source, char* out, std::int64_t count) {
    if (source.null.is_none()) return blame_null(row, source);
    const auto null = source.null.as<at::Tensor>();
    for (std::int64_t i = 0; i < count; ++i)
      std::memcpy(out + i * null.nbytes(), null.const_data_ptr(), null.nbytes());
  }

  /// Gives each label the number that the options have for its name. A negative one has no name.
  static at::Tensor renumbered(const at::Tensor& stored, const Column& column,
                               const FieldPlan& plan, std::vector<std::int64_t>& misfits) {
    at::Tensor result = stored.to(at::kLong, /*non_blocking=*/false, /*copy=*/true);
    auto* labels = result.mutable_data_ptr<std::int64_t>();
    for (std::int64_t i = 0; i < result.numel(); ++i) {
      if (labels[i] < 0) continue;
      const auto found = labels[i] < std::ssize(column.classes)
                             ? plan.labels.find(column.classes[labels[i]])
                             : plan.labels.end();
      if (found == plan.labels.end()) misfits.push_back(i);
      labels[i] = found == plan.labels.end() ? 0 : found->second;
    }
    return result;
  }

  static void replace_nans(const at::Tensor& stored, const at::Tensor& null, Numbers& numbers) {
    const at::Tensor is_nan = stored.isnan();
    if (!is_nan.any().item<bool>()) return;
    const bool* flags = is_nan.const_data_ptr<bool>();
    numbers.tensor = numbers.tensor.clone();
    auto* out = static_cast<char*>(numbers.tensor.mutable_data_ptr());
    for (std::int64_t i = 0; i < stored.numel(); ++i) {
      if (flags[i]) std::memcpy(out + i * null.nbytes(), null.const_data_ptr(), null.nbytes());
    }
    std::erase_if(numbers.misfits, [&](std::int64_t i) { return flags[i]; });
  }

  [[nodiscard]] Numbers numbers_for(const FieldPlan& plan, const FieldPlan::Source& source,
                                    const ColumnValues& values) const {
    Numbers numbers;
    at::Tensor stored = values.numbers();
    if (plan.is_renumbered) {
      stored = renumbered(stored, file_.columns[source.column], plan, numbers.misfits);
      if (!numbers.misfits.empty()) numbers.fault = " has a label that is none of its classes";
    }
    numbers.tensor = converted(stored, plan.field.dtype, plan.has_given_dtype, numbers.misfits);
    std::ranges::sort(numbers.misfits);
    if (!numbers.misfits.empty() && numbers.fault.empty()) {
      numbers.fault = concat(" has a number that ", dtype_name(plan.field.dtype), " cannot hold");
    }
    if (!source.null.is_none() && stored.is_floating_point()) {
      replace_nans(stored, source.null.as<at::Tensor>(), numbers);
    }
    return numbers;
  }

  /// `count` for each row.
  at::Tensor fixed_numbers(const FieldPlan& plan, const FieldPlan::Source& source,
                           const ColumnValues& values, std::int64_t count) {
    const Numbers numbers = numbers_for(plan, source, values);
    if (values.is_dense() && !values.has_nulls() && numbers.misfits.empty()) {
      const std::int64_t first = values.cell(0).begin;
      return first == 0 ? numbers.tensor : numbers.tensor.slice(0, first);
    }
    at::Tensor mended = numbers.tensor.new_zeros({rows_ * count});
    for (std::int64_t row = 0; row < rows_; ++row) {
      const ColumnValues::Cell cell = values.cell(row);
      char* out =
          static_cast<char*>(mended.mutable_data_ptr()) + row * count * mended.element_size();
      cell.is_null ? fill_null(row, source, out, count)
                   : copy_cell(row, source, values, numbers, cell, out);
    }
    return mended;
  }

  void copy_stack(const FieldPlan& plan, char* out) {
    std::vector<at::Tensor> columns;
    columns.reserve(plan.sources.size());
    for (const FieldPlan::Source& source : plan.sources) {
      columns.push_back(
          fixed_numbers(plan, source, ColumnValues(batch_, file_.columns[source.column]), 1));
    }
    const std::size_t width = c10::elementSize(plan.field.dtype);
    (width == 1   ? interleave<std::uint8_t>
     : width == 2 ? interleave<std::uint16_t>
     : width == 4 ? interleave<std::uint32_t>
                  : interleave<std::uint64_t>)(columns, rows_, out);
  }

  void copy_lists(const FieldPlan& plan, const FieldPlan::Source& source,
                  const ColumnValues& values, BlockMemory& memory, std::int64_t* extents) {
    const Numbers numbers = numbers_for(plan, source, values);
    for (std::int64_t row = 0; row < rows_; ++row) {
      ColumnValues::Cell cell = values.cell(row);
      if (cell.is_null && source.null.is_none()) blame_null(row, source);
      if (cell.is_uneven) blame(row, source, " has inner lists of different lengths");
      if (cell.is_null || cell.is_uneven) {
        cell = {};
        for (const std::int64_t size : plan.field.shape)
          cell.sizes.push_back(std::max<std::int64_t>(size, 0));
      }
      copy_cell(row, source, values, numbers, cell,
                memory.extend((cell.end - cell.begin) * numbers.tensor.element_size()));
      *extents++ = memory.size() / numbers.tensor.element_size();
      extents = std::ranges::copy(cell.sizes, extents).out;
    }
  }

  /// Gives `take` each row's text.
  template <class Take>
  void for_each_text(const FieldPlan::Source& source, const ColumnValues& values, Take take) {
    const std::string null = source.null.is_none() ? "" : source.null.as<std::string>();
    for (std::int64_t row = 0; row < rows_; ++row) {
      const bool is_null = values.cell(row).is_null || values.is_null(row);
      if (is_null && source.null.is_none()) blame_null(row, source);
      take(row, is_null ? std::string_view(null) : values.text(row));
    }
  }

  void copy_texts(const FieldPlan::Source& source, const ColumnValues& values, BlockMemory& memory,
                  std::int64_t* extents) {
    for_each_text(source, values, [&](std::int64_t row, std::string_view text) {
      std::ranges::copy(text, memory.extend(std::ssize(text)));
      extents[2 * row] = memory.size();
      extents[2 * row + 1] = std::ssize(text);
    });
  }

  void copy_labels(const FieldPlan& plan, const ColumnValues& values, std::int64_t* labels) {
    const FieldPlan::Source& source = plan.sources.front();
    std::string name;
    for_each_text(source, values, [&](std::int64_t row, std::string_view text) {
      name = trimmed(text);
      if (name.empty() && !source.null.is_none()) name = source.null.as<std::string>();
      const auto found = plan.labels.find(name);
      labels[row] = found == plan.labels.end() ? -1 : found->second;
      if (found != plan.labels.end()) return;
      name.empty() ? blame_null(row, source)
                   : blame(row, source, " has ", quote(name), ", which is none of its classes");
    });
  }

  ExampleBlock& block_;
  const TableFile& file_;
  const arrow::RecordBatch& batch_;
  std::int64_t first_row_;
  std::int64_t rows_;
};

}  // namespace

std::shared_ptr<ExampleBlock> table_block(const TableFile& file, std::size_t part,
                                          std::span<const FieldPlan> plans,
                                          const std::shared_ptr<const Schema>& schema) {
  auto block = std::make_shared<ExampleBlock>(schema);
  block->rows = file.parts[part].rows;
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const Field& field = plans[i].field;
    auto& [values, extents] = block->columns[i];
    (field.extent == Extent::fixed ? values : extents).extend(block->rows * fixed_bytes_of(field));
  }
  std::int64_t done = 0;
  file.read(part, [&](const arrow::RecordBatch& batch) {
    if (batch.num_rows() > block->rows - done) fail_damaged("it has more rows than it said");
    if (batch.num_rows() == 0) return;
    BatchCopier copier(*block, file, batch, done);
    for (std::size_t i = 0; i < plans.size(); ++i) copier.copy(plans[i], block->columns[i]);
    done += batch.num_rows();
  });
  if (done < block->rows) fail_damaged("it has fewer rows than it said");
  return block;
}

}  // namespace hodcart::detail
