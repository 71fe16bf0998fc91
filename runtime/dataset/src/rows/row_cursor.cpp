#include <bit>
#include <boost/container/small_vector.hpp>
#include <hodcart/detail/describe.hpp>
#include <hodcart/detail/tensor_parts.hpp>

#include "inner_row.hpp"

namespace hodcart::detail {

// Chunks double, so that a batch has few. Their sizes are powers of two, so that they are reused.
void RowArena::add_chunk(std::size_t bytes) {
  constexpr std::size_t smallest = 16 << 10;
  constexpr std::size_t largest_doubled = 1 << 20;
  const std::size_t doubled = chunks_.empty() ? smallest : 2 * chunk().nbytes();
  std::size_t size = std::max(bytes, std::min(doubled, largest_doubled));
  if (pool_ != nullptr) size = std::bit_ceil(size);
  chunks_.push_back(pool_ != nullptr ? pool_->take(size, size) : allocate_storage(size));
  last_ = nullptr;
  next_ = static_cast<std::byte*>(chunk().mutable_data());
  end_ = next_ + size;
}

void RowArena::clear() {
  last_ = nullptr;
  if (chunks_.empty() || chunk().use_count() > 1) {
    chunks_.clear();
    next_ = nullptr;
    end_ = nullptr;
    return;
  }
  chunks_.erase(chunks_.begin(), chunks_.end() - 1);
  next_ = static_cast<std::byte*>(chunk().mutable_data());
}

FillContext::FillContext(std::uint64_t loader_seed) : seed(loader_seed) {}
FillContext::~FillContext() = default;

RowCursor::RowCursor(const Schema& schema, std::span<FieldMemory> memory, FillContext& context,
                     const BufferPool* pool)
    : schema_(schema),
      memory_(memory),
      context_(context),
      arenas_(schema.is_all_fixed() ? 0 : schema.size()),
      first_row_(schema.size()),
      fields_(schema.size()),
      row_(*this, {fields_.data(), fields_.size()}, schema.names()) {
  for (std::size_t i = 0; i < schema.size(); ++i) {
    RowField& field = first_row_[i];
    field.dtype = schema[i].dtype;
    if (schema[i].extent == Extent::fixed) {
      field.data = memory[i].buffer ? memory[i].buffer.mutable_data() : nullptr;
      field.count = schema[i].unit_bytes / schema[i].width;
      field.buffer = &memory[i].buffer;
    } else {
      arenas_[i].pool_ = pool;
      field.arena = &arenas_[i];
      field.sizes = memory[i].sizes.data();
    }
    fields_[i] = field;
  }
}

RowCursor::~RowCursor() {
  // A `fill` that makes a dataset for each example would otherwise add rows without end.
  constexpr std::size_t most_kept = 256;
  if (!has_borrowed_inner_rows_ || inner_rows_->size() > most_kept) return;
  try {
    const Lock lock(context_.mutex_);
    context_.idle_.push_back(std::move(*inner_rows_));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they are made again.
  }
}

InnerRows& RowCursor::inner_rows() {
  if (inner_rows_) return *inner_rows_;
  inner_rows_.emplace();
  has_borrowed_inner_rows_ = true;
  const Lock lock(context_.mutex_);
  if (!context_.idle_.empty()) {
    inner_rows_->swap(context_.idle_.back());
    context_.idle_.pop_back();
  }
  return *inner_rows_;
}

void RowCursor::clear_arenas() {
  for (RowArena& arena : arenas_) arena.clear();
}

void RowCursor::hand_over_chunks(std::vector<c10::Storage>& keeper) {
  for (const RowArena& arena : arenas_) {
    keeper.insert(keeper.end(), arena.chunks_.begin(), arena.chunks_.end());
  }
}

void RowCursor::accept_untaken(std::size_t field) {
  row_.check(field, std::nullopt);
  if (fields_[field].count > 0) fail("fill did not write field ", quote(schema_[field].name));
  fields_[field].is_taken = true;
}

void RowCursor::note_failure(const InnerExample& example, const RowCursor& inner) {
  std::exception_ptr cause = std::current_exception();
  std::string name = inner.name_behind(cause);
  if (name.empty()) name = example.dataset.name_of(example.index);
  // An ExampleReader's row has no fields, and its caller knows the index.
  const bool has_own_index = example.source < 0 && example.index == row_.index_;
  if (name.empty() && schema_.size() > 0 && !has_own_index) {
    name = concat("example ", example.index, " of ",
                  example.source < 0 ? "its source" : concat("source ", example.source));
  }
  failed_example_ = std::move(name);
  failure_ = std::move(cause);
}

at::Tensor field_view(c10::Storage storage, const Field& field, at::IntArrayRef leading) {
  boost::container::small_vector<std::int64_t, 5> all(leading.begin(), leading.end());
  for (const std::int64_t size : field.shape) all.push_back(size);
  const at::IntArrayRef sizes(all.data(), all.size());
  if (!field.channels_last) return contiguous_view_of(std::move(storage), field.dtype, sizes);
  const std::int64_t channels = field.shape[0];
  const std::int64_t line = field.shape[2] * channels;
  const std::array<std::int64_t, 4> strides{field.shape[1] * line, 1, line, channels};
  return view_of(std::move(storage), field.dtype, sizes,
                 at::IntArrayRef(strides).slice(strides.size() - sizes.size()), 0);
}

FieldMemory varying_memory(const Field& field, std::int64_t rows) {
  return {{}, std::vector<const void*>(rows), std::vector<std::int64_t>(rows * field.shape.size())};
}

}  // namespace hodcart::detail
