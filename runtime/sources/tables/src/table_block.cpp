#include "table_block.hpp"

#include <hodcart/pool.hpp>

#include "conversion.hpp"
#include "field_writer.hpp"

namespace hodcart::detail {
namespace {

/// Interleaves columns into rows of `stride` elements. It takes a few rows at a time, so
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

/// One of the columns that are interleaved in each row.
struct SideBySide {
  const FieldPlan* plan;
  const FieldPlan::Source* source;
};

/// One field, or some neighbouring columns of a stack or a record.
struct BlockTask {
  std::size_t field = 0;
  std::vector<SideBySide> columns{};
  char* out = nullptr;      // The first of those, in the first row.
  std::int64_t stride = 0;  // In elements.
  RowFaults faults{};
  bool has_borrowed = false;
};

class TableBlockWriter {
 public:
  TableBlockWriter(PartReader& part, const BlockRequest& request)
      : part_(part),
        request_(request),
        block_(std::make_shared<ExampleBlock>(request.layout.schema)) {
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
  std::vector<BlockTask> tasks_for(int threads) {
    std::vector<BlockTask> tasks;
    const std::vector<FieldPlan>& plans = request_.layout.plans;
    std::map<std::size_t, std::vector<std::size_t>> scalars;  // By their widths.
    for (std::size_t field = 0; field < plans.size(); ++field) {
      const FieldPlan& plan = plans[field];
      if (plan.form == FieldPlan::Form::stack) {
        std::vector<SideBySide> columns;
        columns.reserve(plan.sources.size());
        for (const FieldPlan::Source& source : plan.sources) columns.push_back({&plan, &source});
        char* const out =
            block_->columns[field].values.extend(part_.rows * fixed_bytes_of(plan.field));
        add_tasks(columns, out, threads, tasks);
      } else if (plan.field.shape.empty()) {
        scalars[c10::elementSize(plan.field.dtype)].push_back(field);
      } else {
        tasks.push_back({field});
      }
    }
    for (const auto& [width, fields] : scalars) {
      if (fields.size() == 1) tasks.push_back({fields.front()});
      if (fields.size() > 1) add_record(fields, static_cast<std::int64_t>(width), threads, tasks);
    }
    return tasks;
  }

  void add_record(std::span<const std::size_t> fields, std::int64_t width, int threads,
                  std::vector<BlockTask>& tasks) {
    const std::int64_t stride = width * std::ssize(fields);
    BlockMemory& record = block_->records.emplace_back();
    char* const out = record.extend(part_.rows * stride);
    std::vector<SideBySide> columns;
    for (const std::size_t field : fields) {
      const FieldPlan& plan = request_.layout.plans[field];
      block_->columns[field].values = BlockMemory(record.bytes().substr(columns.size() * width));
      block_->columns[field].stride = stride;
      columns.push_back({&plan, &plan.sources.front()});
    }
    add_tasks(columns, out, threads, tasks);
  }

  // The columns go about a cache line at a time, so that few readers and their pages are alive.
  static void add_tasks(std::span<const SideBySide> columns, char* out, int threads,
                        std::vector<BlockTask>& tasks) {
    const std::size_t together = std::size_t{16} * threads;
    const std::size_t count =
        std::min(columns.size(), (columns.size() + together - 1) / together * threads);
    const std::size_t width = c10::elementSize(columns.front().plan->field.dtype);
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t first = columns.size() * i / count;
      const std::span own = columns.subspan(first, columns.size() * (i + 1) / count - first);
      tasks.push_back({0, {own.begin(), own.end()}, out + first * width, std::ssize(columns)});
    }
  }

  void run(BlockTask& task) const {
    if (!task.columns.empty()) return write_side_by_side(task);
    const FieldPlan& plan = request_.layout.plans[task.field];
    const FieldPlan::Source& source = plan.sources.front();
    ElementReader elements(part_, request_.columns[source.column], plan, source);
    task.has_borrowed =
        write_field(elements, part_.rows, plan, request_.layout.columns[source.column].type,
                    block_->columns[task.field], task.faults);
  }

  void write_side_by_side(BlockTask& task) const {
    // It is long enough that a column's dictionary is used many times while it is in the cache.
    constexpr std::int64_t most_rows = 65536;
    constexpr std::int64_t cache_line = 64;  // Or the columns would contend for the same few sets.
    const auto width =
        static_cast<std::int64_t>(c10::elementSize(task.columns.front().plan->field.dtype));
    const std::int64_t column_bytes = std::min(most_rows, part_.rows) * width + cache_line;
    ColumnScratch runs;
    runs.resized<char>(column_bytes * std::ssize(task.columns));
    std::vector<std::optional<ElementReader>> readers(task.columns.size());
    std::vector<const char*> columns(task.columns.size());
    for (std::int64_t first = 0; first < part_.rows; first += most_rows) {
      const std::int64_t rows = std::min(most_rows, part_.rows - first);
      for (std::size_t i = 0; i < readers.size(); ++i) {
        const auto [plan, source] = task.columns[i];
        if (!readers[i])
          readers[i].emplace(part_, request_.columns[source->column], *plan, *source);
        char* const run = runs.data() + column_bytes * i;
        copy_scalars(*readers[i], *source, {first, first + rows}, width, run, task.faults);
        columns[i] = run;
        if (first + rows == part_.rows) readers[i].reset();
      }
      char* const out = task.out + first * task.stride * width;
      with_width(width,
                 [&]<class Bits>(Bits) { interleave<Bits>(columns, rows, task.stride, out); });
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
