#include "table_block.hpp"

#include <hodcart/pool.hpp>

#include "conversion.hpp"
#include "field_writer.hpp"

namespace hodcart::detail {
namespace {

/// Writes columns side by side, into rows of `stride` elements. It takes a few rows at a time, so
/// that they stay in the nearest cache.
template <class Element>
void interleave(std::span<const char* const> columns, std::int64_t rows, std::int64_t stride,
                char* out) {
  constexpr std::int64_t together = 64;
  const std::int64_t width = std::ssize(columns);
  const auto copy = [&]<std::size_t Count>(std::int64_t column, std::int64_t first,
                                           std::int64_t last) {
    std::array<const char*, Count> in;
    std::copy_n(columns.begin() + column, Count, in.begin());
    for (std::int64_t row = first; row < last; ++row) {
      std::array<Element, Count> side_by_side;
      for (std::size_t i = 0; i < Count; ++i) {
        std::memcpy(&side_by_side[i], in[i] + row * sizeof(Element), sizeof(Element));
      }
      std::memcpy(out + (row * stride + column) * sizeof(Element), side_by_side.data(),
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

/// One field, or some neighbouring columns of a stack.
struct BlockTask {
  std::size_t field = 0;
  std::size_t first_source = 0;
  std::size_t sources = 1;
  RowFaults faults{};
  bool has_borrowed = false;
};

class TableBlockWriter {
 public:
  TableBlockWriter(PartReader& part, const BlockRequest& request)
      : part_(part), request_(request), block_(std::make_shared<ExampleBlock>(request.layout.schema)) {
    block_->rows = part.rows;
    block_->faults = part.faults;
  }

  std::shared_ptr<ExampleBlock> write() && {
    const int threads = part_.is_thread_safe() ? request_.threads : 1;
    std::vector<BlockTask> tasks = tasks_for(threads);
    if (threads > 1 && tasks.size() > 1) {
      std::atomic<std::size_t> next = 0;
      const auto helpers = static_cast<int>(std::min<std::size_t>(threads, tasks.size()));
      Pool(helpers).parallel_for(0, helpers, [&](std::int64_t /*first*/, std::int64_t /*last*/) {
        for (std::size_t i = next++; i < tasks.size(); i = next++) run(tasks[i]);
      });
    } else {
      for (BlockTask& task : tasks) run(task);
    }
    for (const BlockTask& task : tasks) {
      if (task.has_borrowed && block_->mapped.empty()) block_->mapped.push_back(request_.file);
      for (std::int64_t row = 0; task.faults.bytes() > 0 && row < part_.rows; ++row) {
        if (const std::string* fault = task.faults.of(row)) block_->faults.add(row, *fault);
      }
    }
    return std::move(block_);
  }

 private:
  // A stack's columns go a cache line at a time, so that few readers and their pages are alive.
  std::vector<BlockTask> tasks_for(int threads) {
    constexpr std::size_t most_together = 16;
    std::vector<BlockTask> tasks;
    const std::vector<FieldPlan>& plans = request_.layout.plans;
    for (std::size_t field = 0; field < plans.size(); ++field) {
      const std::size_t width = plans[field].sources.size();
      if (plans[field].form == FieldPlan::Form::stack) {
        block_->columns[field].values.extend(part_.rows * fixed_bytes_of(plans[field].field));
      }
      const std::size_t rounds = (width + most_together * threads - 1) / (most_together * threads);
      const std::size_t count = std::min(width, rounds * threads);
      for (std::size_t i = 0; i < count; ++i) {
        const std::size_t first = width * i / count;
        tasks.push_back({field, first, width * (i + 1) / count - first});
      }
    }
    return tasks;
  }

  void run(BlockTask& task) const {
    const FieldPlan& plan = request_.layout.plans[task.field];
    if (plan.form == FieldPlan::Form::stack) return write_stacked(plan, task);
    const FieldPlan::Source& source = plan.sources.front();
    ElementReader elements(part_, request_.columns[source.column], plan, source);
    task.has_borrowed =
        write_field(elements, part_.rows, plan, request_.layout.columns[source.column].type,
                    block_->columns[task.field], task.faults);
  }

  void write_stacked(const FieldPlan& plan, BlockTask& task) const {
    // It is long enough that a column's dictionary is used many times while it is in the cache.
    constexpr std::int64_t most_rows = 65536;
    const auto width = static_cast<std::int64_t>(c10::elementSize(plan.field.dtype));
    const std::int64_t stride = std::ssize(plan.sources);
    const std::int64_t column_bytes = std::min(most_rows, part_.rows) * width + 64;
    Scratch side_by_side;
    side_by_side.resized<char>(column_bytes * static_cast<std::int64_t>(task.sources));
    std::vector<std::optional<ElementReader>> readers(task.sources);
    std::vector<const char*> columns(task.sources);
    for (std::int64_t first = 0; first < part_.rows; first += most_rows) {
      const std::int64_t rows = std::min(most_rows, part_.rows - first);
      for (std::size_t i = 0; i < task.sources; ++i) {
        const FieldPlan::Source& source = plan.sources[task.first_source + i];
        if (!readers[i]) readers[i].emplace(part_, request_.columns[source.column], plan, source);
        char* const out = side_by_side.data() + column_bytes * i;
        copy_scalars(*readers[i], source, {first, first + rows}, width, out, task.faults);
        columns[i] = out;
        if (first + rows == part_.rows) readers[i].reset();
      }
      char* const out = block_->columns[task.field].values.data() +
                        (first * stride + static_cast<std::int64_t>(task.first_source)) * width;
      with_width(width, [&]<class Bits>(Bits) { interleave<Bits>(columns, rows, stride, out); });
    }
  }

  PartReader& part_;
  const BlockRequest& request_;
  std::shared_ptr<ExampleBlock> block_;
};

}  // namespace

std::shared_ptr<ExampleBlock> table_block(PartReader& part, const BlockRequest& request) {
  return TableBlockWriter(part, request).write();
}

void find_classes_in(PartReader& part, const BlockRequest& request) {
  constexpr std::int64_t most_rows = 65536;
  for (const FieldPlan& plan : request.layout.plans) {
    for (const FieldPlan::Source& source : plan.sources) {
      if (!source.labeller || !source.labeller->is_finding()) continue;
      ElementReader elements(part, request.columns[source.column], plan, source);
      for (std::int64_t left = part.rows; left > 0;) {
        left -= elements.next(std::min(left, most_rows)).rows;
      }
    }
  }
}

}  // namespace hodcart::detail
